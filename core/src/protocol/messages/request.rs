//! Writes a Messages request. A message that nothing has changed is forwarded as the client wrote it.

use std::borrow::Cow;

use crate::ToolChoice;

use crate::base::write::{ToJson, items, list, object, separated, written};
use crate::conversation::{
    ClientTool, ContentBlock, Effort, Media, MediaKind, Message, MessageContent, Offer,
    OutputFormat, Role, Source, Thinking, Toolbox,
};
use crate::http::Request;
use crate::protocol::request::Draft;
use crate::protocol::request::common::{Carryover, NO_ARGUMENTS, post};
use crate::upstreams::Quirk;
use toolgate_parser::ToolKind;
use toolgate_parser::json::walk;

/// The API demands a limit. This one serves when neither the client nor the model list gives any.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const LEAST_THINKING_BUDGET: u64 = 1024;
const ADAPTIVE: &[u8] = br#"{"type":"adaptive"}"#;

pub(super) fn write(draft: &mut Draft<'_>) -> Request {
    let conversation = draft.conversation;
    let options = &conversation.options;
    let paused = draft.earlier;
    if conversation
        .system_original
        .if_unchanged(&conversation.system)
        .is_none()
    {
        if conversation.system.blocks.is_empty() {
            draft.body.remove("system");
        } else {
            draft.body.set("system", content(&conversation.system));
        }
    }
    if draft.clear_tools() {
        set_tools(draft);
    }
    let most = draft.upstream.model(&conversation.model).max_output_tokens;
    let limit = draft
        .output_limit()
        .or(paused.room)
        .or(most)
        .unwrap_or(DEFAULT_MAX_TOKENS);
    draft.body.set("max_tokens", limit);
    if let Some(id) = &paused.container_id {
        draft.body.set("container", id);
    }
    if draft.pairing.same_protocol() {
        draft.set_sampling();
    } else {
        translate_options(draft);
    }
    fit_thinking(draft, limit);
    draft.body.set("stream", true);

    let messages = conversation.messages.iter().map(|it| {
        written(move |out| match it.as_written() {
            Some(json) => json.put(out),
            None => message(it).put(out),
        })
    });
    let messages = (items(messages), separated(b"", resumed(paused)));
    let body = draft.body.with("messages", (b"[", (messages, b"]")));
    let size = conversation.footprint() + paused.blocks.iter().map(String::len).sum::<usize>();
    let mut request = post(
        draft.upstream,
        "/v1/messages",
        options.version.as_deref(),
        body,
        size,
    );
    if let Some(betas) = &options.betas {
        request.headers.push("anthropic-beta", betas);
    }
    request
}

pub(crate) fn message(message: &Message) -> impl ToJson {
    let role = match message.role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
    };
    object! { "role": role, "content": content(&message.content), ..message.extra.spread() }
}

/// A paused turn goes back as it came, with no user message after it. Blank text is left out:
/// the API writes it, but refuses it in a request.
fn resumed(paused: &Carryover) -> Option<impl ToJson> {
    let is_text = |block: &str| walk::text(block, "type").is_some_and(|kind| kind == "text");
    let is_blank =
        |block: &str| walk::text(block, "text").is_some_and(|text| text.trim().is_empty());
    let blocks = paused
        .blocks
        .iter()
        .filter(move |block| !(is_text(block) && is_blank(block)));
    blocks.clone().next()?;
    Some(object! { "role": "assistant", "content": list(blocks.map(String::as_bytes)) })
}

fn content(content: &MessageContent) -> impl ToJson {
    written(move |out| match content.blocks.as_slice() {
        [ContentBlock::Text(text, extra)] if extra.is_empty() && !content.listed => text.put(out),
        blocks => list(blocks.iter().map(|it| written(move |out| block(out, it)))).put(out),
    })
}

fn block(out: &mut Vec<u8>, block: &ContentBlock) {
    match block {
        ContentBlock::Text(text, extra) => {
            object! { "type": "text", "text": text, ..extra.spread() }.put(out)
        }
        ContentBlock::Call(call) => {
            let input = call.arguments.as_str().as_bytes();
            object! { "type": "tool_use", "id": &call.id, "name": &call.name, "input": input, ..call.extra.spread() }
                .put(out);
        }
        ContentBlock::Result(result) => object! {
            "type": "tool_result",
            "tool_use_id": &result.call_id,
            "content": content(&result.content),
            "is_error": result.is_error,
            ..result.extra.spread(),
        }
        .put(out),
        ContentBlock::Thinking(Thinking {
            signed: Some(json), ..
        })
        | ContentBlock::Media(Media {
            original: Some(json),
            ..
        }) => json.put(out),
        // History repair keeps these from an upstream that wants a signature.
        ContentBlock::Thinking(it) => {
            object! { "type": "thinking", "thinking": &it.text, "signature": "" }.put(out)
        }
        ContentBlock::Opaque(opaque) => opaque.json.put(out),
        ContentBlock::Media(Media {
            kind, source, name, ..
        }) => {
            let kind = if *kind == MediaKind::Image {
                "image"
            } else {
                "document"
            };
            let (form, url, media_type, data) = match source {
                Source::Url(url) => ("url", Some(url), None, None),
                Source::Base64 { media_type, data } => {
                    ("base64", None, Some(media_type), Some(data))
                }
                Source::Private => return,
            };
            let source =
                object! { "type": form, "url": url, "media_type": media_type, "data": data };
            object! { "type": kind, "source": source, "title": name }.put(out);
        }
    }
}

fn set_tools(draft: &mut Draft<'_>) {
    let toolbox = &draft.conversation.toolbox;
    let offers = toolbox
        .offers
        .iter()
        .map(|it| written(move |out| offer(out, it)));
    draft.body.set("tools", list(offers));
    if toolbox.choice.is_some() || toolbox.parallel == Some(false) {
        draft.body.set("tool_choice", tool_choice(toolbox));
    }
}

fn offer(out: &mut Vec<u8>, offer: &Offer) {
    match offer {
        Offer::Server(tool) => {
            object! { "type": &tool.kind, "name": &tool.name, ..tool.extra.spread() }.put(out)
        }
        Offer::Client(ClientTool {
            tool,
            description,
            extra,
        }) => {
            let schema = object_schema(
                tool.schema
                    .as_ref()
                    .map_or(NO_ARGUMENTS, |schema| schema.get()),
            );
            let name = tool.upstream_name();
            let schema = if tool.kind == ToolKind::Builtin {
                None
            } else {
                Some(schema.as_bytes())
            };
            object! { "name": name, "description": description, "input_schema": schema, ..extra.spread() }
                .put(out);
        }
    }
}

/// The API refuses a schema that does not say it is an object's, which OpenAI clients may leave unsaid.
fn object_schema(schema: &str) -> Cow<'_, str> {
    let is_untyped = walk::get(schema, "type").is_none_or(|kind| kind == "null");
    if !is_untyped {
        return schema.into();
    }
    match schema.strip_prefix('{').map(str::trim_start) {
        None => schema.into(),
        Some("}") => NO_ARGUMENTS.into(),
        Some(members) => format!("{{\"type\":\"object\",{members}").into(),
    }
}

fn tool_choice(toolbox: &Toolbox) -> impl ToJson {
    let (kind, name) = match &toolbox.choice {
        Some(ToolChoice::None) => ("none", None),
        Some(ToolChoice::Required) => ("any", None),
        Some(ToolChoice::Named(name)) => ("tool", Some(toolbox.upstream_name(name))),
        _ => ("auto", None),
    };
    let single = if kind == "none" {
        None
    } else {
        toolbox.parallel.map(|parallel| !parallel)
    };
    object! { "type": kind, "name": name, "disable_parallel_tool_use": single, ..toolbox.choice_extra.spread() }
}

/// Adds the members that an Anthropic client would have sent for the same options.
fn translate_options(draft: &mut Draft<'_>) {
    let options = &draft.conversation.options;
    if !options.stop.is_empty() {
        draft.body.set("stop_sequences", list(options.stop.iter()));
    }
    if options.thinking_off {
        draft.body.set("thinking", object! { "type": "disabled" });
    } else if let Some(effort) = options.effort {
        draft.body.set("thinking", ADAPTIVE);
        draft
            .body
            .set_inner("output_config", "effort", effort.max(Effort::Low).as_str());
    }
    if let Some(OutputFormat::Schema { schema, .. }) = &options.format {
        draft.body.set_inner(
            "output_config",
            "format",
            object! { "type": "json_schema", "schema": schema },
        );
    }
    if options.logprobs.is_some() {
        draft.changes.leave_out("top_logprobs");
    }
    if options.effort.is_some() {
        // A thinking model refuses sampling settings, which an OpenAI client cannot know.
        draft.leave_out_sampling();
    } else {
        draft.set_sampling();
    }
    // OpenAI's scale of temperature goes up to 2, and Anthropic's to 1.
    if draft
        .body
        .get("temperature")
        .is_some_and(|json| json.parse().is_ok_and(|value: f64| value > 1.0))
    {
        draft.body.set("temperature", 1);
        draft.changes.rewrite("temperature_lowered");
    }
    // OpenAI's API caches a prompt by itself, so its clients never ask for that.
    if !draft.pairing.has(Quirk::NoCacheControl) {
        draft
            .body
            .fill("cache_control", object! { "type": "ephemeral" });
    }
}

/// Puts `thinking` and the effort in the form that the model takes.
fn fit_thinking(draft: &mut Draft<'_>, limit: u64) {
    let options = &draft.conversation.options;
    let kind = draft
        .body
        .get("thinking")
        .and_then(|json| walk::text(json, "type"))
        .unwrap_or_default()
        .into_owned();
    if kind == "disabled" {
        draft.apply(Quirk::NoThinkingOff, |body| body.remove("thinking"));
    } else if kind == "adaptive" {
        // A budget rules out a forced call.
        let is_forced = matches!(
            draft.conversation.toolbox.choice,
            Some(ToolChoice::Required | ToolChoice::Named(_))
        );
        let tokens = usual_budget(options.effort).min(limit / 2);
        draft.apply(Quirk::NoAdaptiveThinking, |body| {
            if is_forced || tokens < LEAST_THINKING_BUDGET {
                body.remove("thinking");
            } else {
                body.set(
                    "thinking",
                    object! { "type": "enabled", "budget_tokens": tokens },
                );
            }
        });
    } else if let Some(budget) = options.budget {
        // A budget must remain below the limit, so it follows when the limit has been lowered.
        if options.max_tokens != Some(limit) && budget >= limit {
            if limit > LEAST_THINKING_BUDGET {
                draft.body.set_inner("thinking", "budget_tokens", limit - 1);
            } else {
                draft.body.remove("thinking");
                draft.changes.leave_out("thinking");
            }
        }
        draft.apply(Quirk::NoThinkingBudget, |body| {
            body.set("thinking", ADAPTIVE)
        });
    }
    if let Some(effort) = options.effort
        && effort > Effort::High
    {
        draft.apply(Quirk::PlainEfforts, |body| {
            body.set_inner("output_config", "effort", effort.plain().as_str())
        });
    }
    draft.apply(Quirk::NoEffort, |body| {
        body.remove_inner("output_config", "effort")
    });
}

fn usual_budget(effort: Option<Effort>) -> u64 {
    match effort.map(Effort::plain) {
        Some(Effort::Low) => LEAST_THINKING_BUDGET,
        Some(Effort::High) => 16384,
        _ => 4096,
    }
}
