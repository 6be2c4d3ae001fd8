//! A chat completions request.

use super::schema;
use crate::ToolChoice;
use crate::base::write::{ToJson, escaped, items, list, members, object, separated, written};
use crate::conversation::prompt::FAILED;
use crate::conversation::seal::{CALL_SIGNATURE, DETAILS};
use crate::conversation::{
    ClientTool, ContentBlock, Conversation, EscapedText, Media, Message, MessageContent, Object,
    OutputFormat, Pairing, PastCall, ReplyOptions, Role, Source, ToolResult, Toolbox,
};
use crate::http::Request;
use crate::protocol::request::Outgoing;
use crate::protocol::request::common::{NO_ARGUMENTS, output_limit, post, sampling};
use crate::upstreams::{ModelServer, Profile, Quirk};

/// What Gemini takes in place of a signature that is lost.
const NO_SIGNATURE: &str = r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;
/// However full the window seems, a reply may have this many tokens, or a quarter of a small window.
const LEAST_ROOM: u64 = 4096;

pub(super) fn write(outgoing: &Outgoing<'_>) -> Request {
    let Outgoing {
        conversation,
        upstream,
        ..
    } = *outgoing;
    let Conversation {
        model,
        system,
        messages,
        toolbox,
        options,
        ..
    } = conversation;
    let same_protocol = Pairing::new(conversation.api, upstream).same_protocol();
    let profile = &upstream.profile;
    // A server that does not know the newer name ignores it, while one that wants it says so.
    let limit_key = if profile.has(Quirk::MaxCompletionTokens) {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    let stops = options.stop.iter().take(if same_protocol {
        usize::MAX
    } else {
        profile.max_stops
    });
    let system = system
        .blocks
        .first()
        .map(|_| object! { "role": "system", "content": content(system.blocks.iter()) });
    let turns = items(
        messages
            .iter()
            .map(|it| written(move |out| message(out, it, profile))),
    );
    let others = with_thinking(options, same_protocol, profile);
    let body = object! {
        "model": model,
        "messages": (b"[", ((system, turns), b"]")),
        ..(!toolbox.offers.is_empty()).then(|| tools(toolbox, profile)),
        limit_key: output_limit(conversation, upstream).map(|limit| limit.min(room(conversation, upstream))),
        ..sampling(options, options.temperature.clone(), profile),
        "stop": (!options.stop.is_empty()).then(|| list(stops)),
        ..others.spread(),
    "response_format": options.format.as_ref().filter(|_| !same_protocol || options.extra.get("response_format").is_none()).map(response_format),
        "logprobs": options.logprobs.map(|_| true),
        "top_logprobs": options.logprobs.filter(|&top| top > 0),
        "stream": true,
        "stream_options": (!profile.has(Quirk::NoStreamOptions)).then_some(object! { "include_usage": true }),
    };
    post(
        upstream,
        "/chat/completions",
        None,
        body,
        conversation.footprint(),
    )
}

/// The client's other members, with its wish about thinking in each form that a server may read.
fn with_thinking(options: &ReplyOptions, same_protocol: bool, profile: &Profile) -> Object {
    let as_asked = same_protocol && !profile.has(Quirk::PlainEfforts);
    let effort = options
        .effort
        .map(|effort| if as_asked { effort } else { effort.plain() });
    let (level, for_template) = match effort.filter(|_| !profile.has(Quirk::NoEffort)) {
        _ if options.thinking_off => (
            (!profile.has(Quirk::NoThinkingOff)).then_some("none"),
            Some(object! { "enable_thinking": false }.to_json()),
        ),
        Some(effort) => {
            let for_template = object! { "reasoning_effort": effort.plain().as_str() };
            (
                Some(effort.as_str()),
                profile
                    .has(Quirk::TemplateEffort)
                    .then(|| for_template.to_json()),
            )
        }
        None => (None, None),
    };
    let mut extra = options.extra.clone();
    // An effort that toolgate does not know is the server's to judge.
    extra.retain(|key| key != "reasoning_effort" || effort.is_none() && !options.thinking_off);
    level.inspect(|level| extra.fill("reasoning_effort", level));
    for_template
        .into_iter()
        .for_each(|json| extra.fill("chat_template_kwargs", json.as_bytes()));
    extra.retain(|key| key != "chat_template_kwargs" || !profile.has(Quirk::NoTemplateKwargs));
    extra
}

/// A tool message holds only text, so the results' images go into the user message after them.
fn message(out: &mut Vec<u8>, message: &Message, profile: &Profile) {
    if message.role == Role::Assistant {
        return assistant(message, profile).put(out);
    }
    items(message.results().map(result)).put(out);
    let attached = message.results().flat_map(|result| &result.content.blocks);
    let blocks = attached
        .filter(|block| !matches!(block, ContentBlock::Text(..)))
        .chain(parts(&message.content));
    if blocks.clone().next().is_some() {
        separated(
            b"",
            object! { "role": "user", "content": content(blocks), ..message.extra.spread() },
        )
        .put(out);
    }
}

/// The blocks that `content` can hold.
fn parts(
    MessageContent { blocks, .. }: &MessageContent,
) -> impl Iterator<Item = &ContentBlock> + Clone {
    blocks.iter().filter(|block| {
        matches!(
            block,
            ContentBlock::Text(..) | ContentBlock::Media(_) | ContentBlock::Opaque(_)
        )
    })
}

fn assistant(message: &Message, profile: &Profile) -> impl ToJson {
    let mut extra = message.extra.clone();
    let drops_signatures = profile.has(Quirk::NoSignatures);
    let reasoning = reasoning(message, profile);
    extra.retain(|key| {
        key != "reasoning" && !(drops_signatures && matches!(key, DETAILS | CALL_SIGNATURE))
    });
    // Of calls made together, Gemini signs only the first.
    let is_signed = !drops_signatures
        && message
            .calls()
            .any(|call| call.extra.get(CALL_SIGNATURE).is_some());
    let calls = message.calls().map(
        move |PastCall {
                  id,
                  name,
                  arguments,
                  extra,
              }| {
            let mut extra = extra.clone();
            extra.retain(|key| is_signed || key != CALL_SIGNATURE);
            if !is_signed && profile.has(Quirk::SignedCalls) {
                extra.fill(CALL_SIGNATURE, NO_SIGNATURE.as_bytes());
            }
            let function = object! { "name": name, "arguments": arguments.as_str() };
            object! { "id": id, "type": "function", "function": function, ..extra.spread() }
                .to_bytes()
        },
    );
    object! {
    "role": "assistant",
    // An empty string, not null: many chat templates add the content to another string.
    "content": content(parts(&message.content)),
    ..reasoning,
    "tool_calls": message.calls().next().map(|_| list(calls)),
    ..extra.spread(), }
    .to_bytes()
}

fn reasoning(message: &Message, profile: &Profile) -> impl ToJson + use<> {
    let thoughts = message
        .content
        .blocks
        .iter()
        .filter_map(|block| match block {
            ContentBlock::Thinking(thinking) if !profile.has(Quirk::NoReasoning) => {
                Some(&thinking.text)
            }
            _ => None,
        });
    let text = thoughts
        .clone()
        .next()
        .map(|_| EscapedText::join(thoughts, "\n\n"));
    let client_renamed = message.extra.get("reasoning").is_some();
    let (key, text) = match text {
        // Kimi takes an empty string for none.
        text if profile.has(Quirk::PaddedReasoning) => (
            "reasoning_content",
            text.filter(|it| !it.is_blank())
                .or_else(|| Some(EscapedText::new(" "))),
        ),
        text if client_renamed || profile.has(Quirk::ReasoningField) => ("reasoning", text),
        text => ("reasoning_content", text),
    };
    members! { key: text }
}

fn result(result: &ToolResult) -> impl ToJson {
    let content = written(move |out| {
        let text = result.content.joined();
        let text = if text.is_blank() {
            "(see the attachment in the next message)"
        } else {
            text.escaped()
        };
        escaped([if result.failed() { FAILED } else { "" }, text]).put(out);
    });
    object! { "role": "tool", "tool_call_id": &result.call_id, "content": content, ..result.extra.spread() }
}

/// One string where that loses nothing, since every server and template takes it.
fn content<'a>(blocks: impl Iterator<Item = &'a ContentBlock> + Clone) -> impl ToJson {
    let plain = |block: &'a ContentBlock| match block {
        ContentBlock::Text(text, extra) if extra.is_empty() => Some(text),
        _ => None,
    };
    written(move |out| {
        match blocks
            .clone()
            .map(plain)
            .collect::<Option<Vec<&EscapedText>>>()
        {
            Some(texts) => EscapedText::join(texts, "\n\n").put(out),
            None => list(blocks.clone().map(|it| written(move |out| part(out, it)))).put(out),
        }
    })
}

fn part(out: &mut Vec<u8>, block: &ContentBlock) {
    let image = |url| object! { "type": "image_url", "image_url": object! { "url": escaped(url) } };
    match block {
        ContentBlock::Text(text, extra) => {
            object! { "type": "text", "text": text, ..extra.spread() }.put(out)
        }
        ContentBlock::Opaque(opaque) => opaque.json.put(out),
        ContentBlock::Media(Media {
            original: Some(json),
            ..
        }) => json.put(out),
        ContentBlock::Media(Media {
            source: Source::Url(url),
            ..
        }) => image(vec![url.escaped()]).put(out),
        ContentBlock::Media(Media {
            source: Source::Base64 { media_type, data },
            ..
        }) => {
            image(vec![
                "data:",
                media_type.escaped(),
                ";base64,",
                data.escaped(),
            ])
            .put(out);
        }
        ContentBlock::Media(_)
        | ContentBlock::Thinking(_)
        | ContentBlock::Call(_)
        | ContentBlock::Result(_) => {}
    }
}

fn tools(toolbox: &Toolbox, profile: &Profile) -> impl ToJson {
    let choice = written(move |out| match &toolbox.choice {
        None => {}
        Some(ToolChoice::None) => "none".put(out),
        Some(ToolChoice::Required | ToolChoice::Named(_)) => "required".put(out),
        Some(_) => "auto".put(out),
    });
    let tools = list(toolbox.client_tools().map(|it| tool(it, profile)));
    let parallel = toolbox
        .parallel
        .filter(|_| !profile.has(Quirk::NoParallelFlag));
    members! { "tools": tools, "tool_choice": choice, "parallel_tool_calls": parallel }
}

fn tool(
    ClientTool {
        tool,
        description,
        extra,
    }: &ClientTool,
    profile: &Profile,
) -> impl ToJson {
    let schema = tool
        .schema
        .as_ref()
        .map_or(NO_ARGUMENTS, |schema| schema.get());
    let schema = written(move |out| schema::fitted(schema, profile.quirks).put(out));
    let function = object! { "name": tool.upstream_name(), "description": description, "parameters": schema, ..extra.spread() };
    object! { "type": "function", "function": function }
}

/// The tokens that the prompt leaves in the window. vLLM and SGLang refuse a limit above that, and
/// agents ask for 32,000 whatever the model. The estimate is raised by a third to be safe.
fn room(conversation: &Conversation, upstream: &ModelServer) -> u64 {
    upstream
        .model(&conversation.model)
        .context_window
        .map_or(u64::MAX, |window| {
            let prompt = conversation.estimate_input_tokens();
            window
                .saturating_sub(prompt + prompt / 3)
                .max(LEAST_ROOM.min(window.div_ceil(4)))
        })
}

fn response_format(format: &OutputFormat) -> impl ToJson {
    let (kind, schema) = match format {
        OutputFormat::AnyObject => ("json_object", None),
        OutputFormat::Schema {
            name,
            schema,
            strict,
        } => {
            let name = escaped([name.as_ref().map_or("output", EscapedText::escaped)]);
            (
                "json_schema",
                Some(object! { "name": name, "schema": schema, "strict": strict }),
            )
        }
    };
    object! { "type": kind, "json_schema": schema }
}
