//! A chat completions request.

use super::common::{NO_ARGUMENTS, output_limit, post};
use super::writer::Writer;
use crate::conversation::prompt::FAILED;
use crate::conversation::{
    Block, Content, Conversation, Media, Message, OutputFormat, Pairing, Role, Source, Text, ToolCall,
    ToolResult, Toolbox,
};
use crate::http::Request;
use crate::settings::ModelServer;
use crate::tool::ToolChoice;

/// However full the window seems, a reply may have this many tokens, or a quarter of a small window.
const LEAST_ROOM: u64 = 4096;

pub(super) fn request(conversation: &Conversation, upstream: &ModelServer) -> Request {
    let body = Writer::value(conversation.footprint(), |out| {
        out.object(|out| {
            out.key("model").string(&conversation.model);
            out.key("messages").list(|out| messages(out, conversation));
            tools(out, &conversation.toolbox);
            options(out, conversation, upstream);
            out.key("stream").literal(true);
            out.key("stream_options").raw(r#"{"include_usage":true}"#);
        });
    });
    post(upstream, "/chat/completions", None, body)
}

fn messages(out: &mut Writer, conversation: &Conversation) {
    if !conversation.system.blocks.is_empty() {
        out.object(|out| {
            out.key("role").string("system");
            content(out.key("content"), &conversation.system.blocks.iter().collect::<Vec<_>>());
        });
    }
    for message in &conversation.messages {
        match message.role {
            Role::Assistant => assistant(out, message),
            Role::User | Role::System => user(out, message),
        }
    }
}

/// The blocks that `content` can hold.
fn parts(content: &Content) -> impl Iterator<Item = &Block> {
    content
        .blocks
        .iter()
        .filter(|block| matches!(block, Block::Text(..) | Block::Media(_) | Block::Opaque(_)))
}

fn assistant(out: &mut Writer, message: &Message) {
    let thoughts = message.content.blocks.iter().filter_map(|block| match block {
        Block::Thinking(thinking) => Some(&thinking.text),
        _ => None,
    });
    let thoughts: Vec<&Text> = thoughts.collect();
    out.object(|out| {
        out.key("role").string("assistant");
        // An empty string, not null: many chat templates add the content to another string.
        content(out.key("content"), &parts(&message.content).collect::<Vec<_>>());
        if !thoughts.is_empty() && message.extra.get("reasoning").is_none_or(|it| it.as_str() == "null") {
            out.key("reasoning_content").text(&Text::join(thoughts, "\n\n"));
        }
        if message.calls().next().is_some() {
            out.key("tool_calls").list(|out| message.calls().for_each(|it| call(out, it)));
        }
        out.extra(&message.extra);
    });
}

fn call(out: &mut Writer, call: &ToolCall) {
    out.object(|out| {
        out.key("id").string(&call.id);
        out.key("type").string("function");
        out.key("function").object(|out| {
            out.key("name").string(&call.name);
            out.key("arguments").string(call.arguments.as_str());
        });
        out.extra(&call.extra);
    });
}

/// A tool message holds only text, so the results' images go into the user message after them.
fn user(out: &mut Writer, message: &Message) {
    message.results().for_each(|it| result(out, it));
    let attached = message.results().flat_map(|result| &result.content.blocks);
    let attached = attached.filter(|block| !matches!(block, Block::Text(..)));
    let blocks: Vec<&Block> = attached.chain(parts(&message.content)).collect();
    if !blocks.is_empty() {
        out.object(|out| {
            out.key("role").string("user");
            content(out.key("content"), &blocks);
            out.extra(&message.extra);
        });
    }
}

fn result(out: &mut Writer, result: &ToolResult) {
    let text = result.content.joined();
    let text = if text.is_blank() { "(see the attachment in the next message)" } else { text.escaped() };
    out.object(|out| {
        out.key("role").string("tool");
        out.key("tool_call_id").string(&result.call_id);
        out.key("content").escaped(&[if result.failed() { FAILED } else { "" }, text]);
        out.extra(&result.extra);
    });
}

/// One string where that loses nothing, since every server and template takes it.
fn content(out: &mut Writer, blocks: &[&Block]) {
    let texts = blocks.iter().map(|block| match block {
        Block::Text(text, extra) if extra.is_empty() => Some(text),
        _ => None,
    });
    match texts.collect::<Option<Vec<&Text>>>() {
        Some(texts) => out.text(&Text::join(texts, "\n\n")),
        None => out.list(|out| blocks.iter().for_each(|block| part(out, block))),
    }
}

fn part(out: &mut Writer, block: &Block) {
    match block {
        Block::Text(text, extra) => out.typed("text", |out| {
            out.key("text").text(text);
            out.extra(extra);
        }),
        Block::Opaque(opaque) => out.raw(opaque.json.as_str()),
        Block::Media(Media { original: Some(json), .. }) => out.raw(json.as_str()),
        Block::Media(Media { source: Source::Url(url), .. }) => image(out, &[url.escaped()]),
        Block::Media(Media { source: Source::Base64 { media_type, data }, .. }) => {
            image(out, &["data:", media_type.escaped(), ";base64,", data.escaped()]);
        }
        Block::Media(_) | Block::Thinking(_) | Block::Call(_) | Block::Result(_) => {}
    }
}

fn image(out: &mut Writer, url: &[&str]) {
    out.typed("image_url", |out| out.key("image_url").object(|out| out.key("url").escaped(url)));
}

fn function(out: &mut Writer, members: impl FnOnce(&mut Writer)) {
    out.typed("function", |out| out.key("function").object(members));
}

fn tools(out: &mut Writer, toolbox: &Toolbox) {
    if toolbox.offers.is_empty() {
        return;
    }
    out.key("tools").list(|out| {
        for offer in toolbox.client_tools() {
            function(out, |out| {
                out.key("name").string(offer.tool.upstream_name());
                if let Some(description) = &offer.description {
                    out.key("description").text(description);
                }
                out.key("parameters")
                    .raw(offer.tool.schema.as_ref().map_or(NO_ARGUMENTS, |schema| schema.get()));
                out.extra(&offer.extra);
            });
        }
    });
    match &toolbox.choice {
        None => {}
        Some(ToolChoice::Auto) => out.key("tool_choice").string("auto"),
        Some(ToolChoice::None) => out.key("tool_choice").string("none"),
        Some(ToolChoice::Required) => out.key("tool_choice").string("required"),
        Some(ToolChoice::Named(name)) => {
            function(out.key("tool_choice"), |out| out.key("name").string(toolbox.upstream_name(name)));
        }
    }
    if let Some(parallel) = toolbox.parallel {
        out.key("parallel_tool_calls").literal(parallel);
    }
}

fn options(out: &mut Writer, conversation: &Conversation, upstream: &ModelServer) {
    let options = &conversation.options;
    let same_protocol = Pairing::new(conversation.api, upstream).same_protocol();
    let profile = &upstream.profile;
    if let Some(limit) = output_limit(conversation, upstream) {
        let renamed = options.says_completion_tokens || profile.says_completion_tokens;
        let key = if renamed { "max_completion_tokens" } else { "max_tokens" };
        out.key(key).literal(limit.min(room(conversation, upstream)));
    }
    out.optional("temperature", options.temperature.as_ref());
    out.optional("top_p", options.top_p.as_ref());
    out.optional("top_k", options.top_k.as_ref().filter(|_| profile.takes_top_k));
    if !options.stop.is_empty() {
        let stops = options.stop.iter().take(if same_protocol { usize::MAX } else { profile.max_stops });
        out.key("stop").list(|out| stops.for_each(|stop| out.string(stop)));
    }
    if same_protocol {
        return out.extra(&options.extra);
    }
    if let Some(format) = &options.format {
        response_format(out.key("response_format"), format);
    }
    if let Some(effort) = options.effort {
        out.key("reasoning_effort").string(effort.as_str());
    }
}

/// The tokens that the prompt leaves in the window. vLLM and SGLang refuse a limit above that, and
/// agents ask for 32,000 whatever the model. The estimate is raised by a third to be safe.
fn room(conversation: &Conversation, upstream: &ModelServer) -> u64 {
    upstream.model(&conversation.model).context_window.map_or(u64::MAX, |window| {
        let prompt = conversation.estimate_input_tokens();
        window.saturating_sub(prompt + prompt / 3).max(LEAST_ROOM.min(window.div_ceil(4)))
    })
}

fn response_format(out: &mut Writer, format: &OutputFormat) {
    let OutputFormat::Schema { name, schema, strict } = format else {
        return out.typed("json_object", |_| {});
    };
    out.typed("json_schema", |out| {
        out.key("json_schema").object(|out| {
            out.key("name").escaped(&[name.as_ref().map_or("output", Text::escaped)]);
            out.key("schema").raw(schema.as_str());
            if let Some(strict) = strict {
                out.key("strict").literal(strict);
            }
        });
    });
}
