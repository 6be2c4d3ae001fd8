//! A Messages request.

use std::borrow::Cow;

use super::common::{NO_ARGUMENTS, Paused, output_limit, post};
use super::writer::Writer;
use crate::conversation::{
    Block, Budget, ClientTool, Content, Conversation, Json, Media, MediaKind, Message, Offer, Options,
    OutputFormat, Pairing, Role, Source, Thinking, Toolbox,
};
use crate::http::Request;
use crate::json::walk;
use crate::settings::ModelServer;
use crate::tool::{ToolChoice, ToolKind};

/// The API demands a limit. This one serves when neither the client nor the model list gives any.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const LEAST_THINKING_BUDGET: u64 = 1024;

pub(super) fn request(conversation: &Conversation, upstream: &ModelServer, paused: &Paused) -> Request {
    let body = Writer::value(
        conversation.footprint() + paused.blocks.iter().map(String::len).sum::<usize>(),
        |out| {
            out.object(|out| {
                out.key("model").string(&conversation.model);
                if !conversation.system.blocks.is_empty() {
                    content(out.key("system"), &conversation.system);
                }
                out.key("messages").list(|out| {
                    conversation.messages.iter().for_each(|it| message(out, it));
                    resumed(out, paused);
                });
                tools(out, &conversation.toolbox);
                options(out, conversation, upstream, paused);
                out.key("stream").literal(true);
            });
        },
    );
    let mut request = post(upstream, "/v1/messages", conversation.options.version.as_deref(), body);
    if let Some(betas) = &conversation.options.betas {
        request.headers.push("anthropic-beta", betas);
    }
    request
}

pub(crate) fn message(out: &mut Writer, message: &Message) {
    out.object(|out| {
        out.key("role").string(match message.role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
        });
        content(out.key("content"), &message.content);
        out.extra(&message.extra);
    });
}

/// A paused turn goes back as it came, with no user message after it. Only blank text stays
/// behind, which the API writes but does not take.
fn resumed(out: &mut Writer, paused: &Paused) {
    let is_text = |block: &str| walk::text(block, "type").is_some_and(|kind| kind == "text");
    let is_blank = |block: &str| walk::text(block, "text").is_some_and(|text| text.trim().is_empty());
    let blocks: Vec<_> = paused.blocks.iter().filter(|block| !(is_text(block) && is_blank(block))).collect();
    if !blocks.is_empty() {
        out.object(|out| {
            out.key("role").string("assistant");
            out.key("content").list(|out| blocks.iter().for_each(|block| out.raw(block)));
        });
    }
}

fn content(out: &mut Writer, content: &Content) {
    match content.blocks.as_slice() {
        [Block::Text(text, extra)] if extra.is_empty() && !content.listed => out.text(text),
        blocks => out.list(|out| blocks.iter().for_each(|it| block(out, it))),
    }
}

fn block(out: &mut Writer, block: &Block) {
    match block {
        Block::Text(text, extra) => out.typed("text", |out| {
            out.key("text").text(text);
            out.extra(extra);
        }),
        Block::Call(call) => out.typed("tool_use", |out| {
            out.key("id").string(&call.id);
            out.key("name").string(&call.name);
            out.key("input").raw(call.arguments.as_str());
            out.extra(&call.extra);
        }),
        Block::Result(result) => out.typed("tool_result", |out| {
            out.key("tool_use_id").string(&result.call_id);
            content(out.key("content"), &result.content);
            if let Some(is_error) = result.is_error {
                out.key("is_error").literal(is_error);
            }
            out.extra(&result.extra);
        }),
        Block::Thinking(Thinking { signed: Some(json), .. }) => out.raw(json.as_str()),
        // Only a stored history has these: history repair keeps them from the upstream.
        Block::Thinking(Thinking { text, signed: None }) => out.typed("thinking", |out| {
            out.key("thinking").text(text);
            out.key("signature").string("");
        }),
        Block::Opaque(opaque) => out.raw(opaque.json.as_str()),
        Block::Media(it) => media(out, it),
    }
}

fn media(out: &mut Writer, media: &Media) {
    let kind = if media.kind == MediaKind::Image { "image" } else { "document" };
    match (&media.original, &media.source) {
        (Some(json), _) => out.raw(json.as_str()),
        (None, Source::Url(url)) => {
            out.typed(kind, |out| out.key("source").typed("url", |out| out.key("url").text(url)));
        }
        (None, Source::Base64 { media_type, data }) => out.typed(kind, |out| {
            out.key("source").typed("base64", |out| {
                out.key("media_type").text(media_type);
                out.key("data").text(data);
            });
        }),
        (None, Source::Private) => {}
    }
}

fn tools(out: &mut Writer, toolbox: &Toolbox) {
    if toolbox.offers.is_empty() {
        return;
    }
    out.key("tools").list(|out| {
        for offer in &toolbox.offers {
            match offer {
                Offer::Client(offer) => client_tool(out, offer),
                Offer::Server(tool) => out.typed(&tool.kind, |out| {
                    tool.name.iter().for_each(|name| out.key("name").string(name));
                    out.extra(&tool.extra);
                }),
            }
        }
    });
    if toolbox.choice.is_some() || toolbox.parallel == Some(false) {
        tool_choice(out.key("tool_choice"), toolbox);
    }
}

fn client_tool(out: &mut Writer, ClientTool { tool, description, extra }: &ClientTool) {
    out.object(|out| {
        out.key("name").string(tool.upstream_name());
        description.iter().for_each(|description| out.key("description").text(description));
        if tool.kind != ToolKind::Builtin {
            out.key("input_schema").raw(&object_schema(tool.schema.as_ref().map(|schema| schema.get())));
        }
        out.extra(extra);
    });
}

/// The API refuses a schema that does not say it is an object's, which OpenAI clients may leave unsaid.
fn object_schema(schema: Option<&str>) -> Cow<'_, str> {
    let schema = schema.unwrap_or(NO_ARGUMENTS);
    let is_untyped = walk::get(schema, "type").is_none_or(|kind| kind == "null");
    match schema.strip_prefix('{').filter(|_| is_untyped).map(str::trim_start) {
        None => schema.into(),
        Some("}") => NO_ARGUMENTS.into(),
        Some(members) => format!("{{\"type\":\"object\",{members}").into(),
    }
}

fn tool_choice(out: &mut Writer, toolbox: &Toolbox) {
    let choice = toolbox.choice.clone().unwrap_or_default();
    let kind = match choice {
        ToolChoice::Auto => "auto",
        ToolChoice::None => "none",
        ToolChoice::Required => "any",
        ToolChoice::Named(_) => "tool",
    };
    out.typed(kind, |out| {
        if let ToolChoice::Named(name) = &choice {
            out.key("name").string(toolbox.upstream_name(name));
        }
        if let Some(parallel) = toolbox.parallel.filter(|_| choice != ToolChoice::None) {
            out.key("disable_parallel_tool_use").literal(!parallel);
        }
        out.extra(&toolbox.choice_extra);
    });
}

fn options(out: &mut Writer, conversation: &Conversation, upstream: &ModelServer, paused: &Paused) {
    let options = &conversation.options;
    let most = upstream.model(&conversation.model).max_output_tokens;
    let limit = output_limit(conversation, upstream).or(most).unwrap_or(DEFAULT_MAX_TOKENS);
    out.key("max_tokens").literal(limit);
    if !options.stop.is_empty() {
        out.key("stop_sequences").list(|out| options.stop.iter().for_each(|stop| out.string(stop)));
    }
    let mut extra = options.extra.clone();
    if let Some(id) = &paused.container_id {
        extra.retain(|key| key != "container");
        out.key("container").string(id);
    }
    out.extra(&extra);
    if Pairing::new(conversation.api, upstream).same_protocol() {
        sampling(out, options, options.temperature.as_ref());
        options.budget.iter().for_each(|budget| manual_thinking(out, budget, options.max_tokens, limit));
    } else {
        translated_options(out, options);
    }
}

fn sampling(out: &mut Writer, options: &Options, temperature: Option<&Json>) {
    out.optional("temperature", temperature);
    out.optional("top_p", options.top_p.as_ref());
    out.optional("top_k", options.top_k.as_ref());
}

/// A budget must stay below the limit, so it follows when the limit has been lowered.
fn manual_thinking(out: &mut Writer, budget: &Budget, asked: Option<u64>, limit: u64) {
    let lowered = asked != Some(limit) && budget.tokens >= limit;
    let tokens = if lowered { limit.saturating_sub(1) } else { budget.tokens };
    if !lowered || tokens >= LEAST_THINKING_BUDGET {
        out.key("thinking").object(|out| {
            out.extra(&budget.extra);
            out.key("budget_tokens").literal(tokens);
        });
    }
}

fn translated_options(out: &mut Writer, options: &Options) {
    if options.effort.is_some() {
        // A thinking model refuses sampling settings.
        out.key("thinking").typed("adaptive", |_| {});
    } else {
        // OpenAI's scale goes up to 2, and Anthropic's to 1.
        let too_hot = |temperature: &&Json| temperature.as_str().parse().is_ok_and(|value: f64| value > 1.0);
        let capped = options.temperature.as_ref().filter(too_hot).map(|_| Json::new("1"));
        sampling(out, options, capped.as_ref().or(options.temperature.as_ref()));
    }
    let schema = match &options.format {
        Some(OutputFormat::Schema { schema, .. }) => Some(schema),
        _ => None,
    };
    if options.effort.is_some() || schema.is_some() {
        out.key("output_config").object(|out| {
            options.effort.iter().for_each(|effort| out.key("effort").string(effort.as_str()));
            if schema.is_some() {
                out.key("format").typed("json_schema", |out| out.optional("schema", schema));
            }
        });
    }
}
