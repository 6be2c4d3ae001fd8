//! A Messages request.

use std::borrow::Cow;

use crate::ToolChoice;
use crate::base::write::{ToJson, items, list, members, object, separated, written};
use crate::conversation::{
    Budget, ClientTool, ContentBlock, Conversation, Effort, Json, Media, MediaKind, Message,
    MessageContent, Object, Offer, OutputFormat, Pairing, ReplyOptions, Role, Source, Thinking,
    Toolbox,
};
use crate::http::Request;
use crate::protocol::request::Outgoing;
use crate::protocol::request::common::{Carryover, NO_ARGUMENTS, output_limit, post, sampling};
use crate::upstreams::{Profile, Quirk};
use toolgate_parser::ToolKind;
use toolgate_parser::json::walk;

/// The API demands a limit. This one serves when neither the client nor the model list gives any.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const LEAST_THINKING_BUDGET: u64 = 1024;
const ADAPTIVE: &str = r#"{"type":"adaptive"}"#;

pub(super) fn write(outgoing: &Outgoing<'_>) -> Request {
    let Outgoing {
        conversation,
        upstream,
        earlier: paused,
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
    let most = upstream.model(model).max_output_tokens;
    let limit = output_limit(conversation, upstream)
        .or(most)
        .unwrap_or(DEFAULT_MAX_TOKENS);
    let same_protocol = Pairing::new(conversation.api, upstream).same_protocol();
    let profile = &upstream.profile;
    let mut extra = if same_protocol {
        options.extra.clone()
    } else {
        translated_options(options)
    };
    fit_thinking(&mut extra, conversation, limit, profile);
    // A thinking model refuses sampling settings, which an OpenAI client cannot know.
    let samples = same_protocol || options.effort.is_none();
    let temperature = options
        .temperature
        .clone()
        .map(|it| if same_protocol { it } else { at_most_one(it) });
    extra.retain(|key| key != "container" || paused.container_id.is_none());
    let turns = (
        items(messages.iter().map(message)),
        separated(b"", resumed(paused)),
    );
    let body = object! {
        "model": model,
        "system": (!system.blocks.is_empty()).then(|| content(system)),
        "messages": (b"[", (turns, b"]")),
        ..(!toolbox.offers.is_empty()).then(|| tools(toolbox)),
        "max_tokens": limit,
        "stop_sequences": (!options.stop.is_empty()).then(|| list(options.stop.iter())),
        "container": &paused.container_id,
        ..extra.spread(),
        ..samples.then(|| sampling(options, temperature, profile)),
        // OpenAI's API caches a prompt unasked, so its clients never ask.
        "cache_control": (!same_protocol && !profile.has(Quirk::NoCacheControl)).then_some(object! { "type": "ephemeral" }),
        "stream": true,
    };
    let size = conversation.footprint() + paused.blocks.iter().map(String::len).sum::<usize>();
    let mut request = post(
        upstream,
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

/// A paused turn goes back as it came, with no user message after it. Only blank text stays
/// behind, which the API writes but does not take.
fn resumed(paused: &Carryover) -> impl ToJson {
    let is_text = |block: &str| walk::text(block, "type").is_some_and(|kind| kind == "text");
    let is_blank =
        |block: &str| walk::text(block, "text").is_some_and(|text| text.trim().is_empty());
    let blocks = paused
        .blocks
        .iter()
        .filter(move |block| !(is_text(block) && is_blank(block)));
    blocks
        .clone()
        .next()
        .map(|_| object! { "role": "assistant", "content": list(blocks.map(String::as_bytes)) })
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
        // Only a stored history has these: history repair keeps them from the upstream.
        ContentBlock::Thinking(it) => {
            object! { "type": "thinking", "thinking": &it.text, "signature": "" }.put(out)
        }
        ContentBlock::Opaque(opaque) => opaque.json.put(out),
        ContentBlock::Media(Media { kind, source, .. }) => {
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
            object! { "type": kind, "source": source }.put(out);
        }
    }
}

fn tools(toolbox: &Toolbox) -> impl ToJson {
    let offers = toolbox
        .offers
        .iter()
        .map(|it| written(move |out| offer(out, it)));
    let is_chosen = toolbox.choice.is_some() || toolbox.parallel == Some(false);
    members! { "tools": list(offers), "tool_choice": is_chosen.then(|| tool_choice(toolbox)) }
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
            let (name, schema) = (
                tool.upstream_name(),
                (tool.kind != ToolKind::Builtin).then(|| schema.as_bytes()),
            );
            object! { "name": name, "description": description, "input_schema": schema, ..extra.spread() }
                .put(out);
        }
    }
}

/// The API refuses a schema that does not say it is an object's, which OpenAI clients may leave unsaid.
fn object_schema(schema: &str) -> Cow<'_, str> {
    let is_untyped = walk::get(schema, "type").is_none_or(|kind| kind == "null");
    match schema
        .strip_prefix('{')
        .filter(|_| is_untyped)
        .map(str::trim_start)
    {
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
    let single = toolbox
        .parallel
        .filter(|_| kind != "none")
        .map(|parallel| !parallel);
    object! { "type": kind, "name": name, "disable_parallel_tool_use": single, ..toolbox.choice_extra.spread() }
}

/// Puts `thinking` and the effort in the form that the model takes.
fn fit_thinking(
    extra: &mut Object,
    Conversation {
        options, toolbox, ..
    }: &Conversation,
    limit: u64,
    profile: &Profile,
) {
    let kind = extra
        .get("thinking")
        .and_then(|it| walk::text(it, "type"))
        .unwrap_or_default()
        .into_owned();
    let as_budget = kind == "adaptive" && profile.has(Quirk::NoAdaptiveThinking);
    if as_budget || kind == "disabled" && profile.has(Quirk::NoThinkingOff) {
        extra.retain(|key| key != "thinking");
    }
    // A budget rules out a forced call.
    let is_forced = matches!(
        toolbox.choice,
        Some(ToolChoice::Required | ToolChoice::Named(_))
    );
    let tokens = usual_budget(options.effort).min(limit / 2);
    let thinking = match &options.budget {
        Some(_) if profile.has(Quirk::NoThinkingBudget) => ADAPTIVE.into(),
        Some(budget) => manual_thinking(budget, options.max_tokens, limit).to_json(),
        None if as_budget && !is_forced && tokens >= LEAST_THINKING_BUDGET => {
            object! { "type": "enabled", "budget_tokens": tokens }.to_json()
        }
        None => String::new(),
    };
    if !thinking.is_empty() {
        extra.fill("thinking", thinking.as_bytes());
    }
    if profile.has(Quirk::NoEffort) {
        extra.remove_inner("output_config", "effort");
    } else if let Some(effort) = options
        .effort
        .filter(|it| profile.has(Quirk::PlainEfforts) && *it > Effort::High)
    {
        extra.set_inner("output_config", "effort", effort.plain().as_str());
    }
}

fn usual_budget(effort: Option<Effort>) -> u64 {
    match effort.map(Effort::plain) {
        Some(Effort::Low) => LEAST_THINKING_BUDGET,
        Some(Effort::High) => 16384,
        _ => 4096,
    }
}

/// A budget must stay below the limit, so it follows when the limit has been lowered.
fn manual_thinking(budget: &Budget, asked: Option<u64>, limit: u64) -> impl ToJson {
    let lowered = asked != Some(limit) && budget.tokens >= limit;
    let tokens = if lowered {
        limit.saturating_sub(1)
    } else {
        budget.tokens
    };
    (!lowered || tokens >= LEAST_THINKING_BUDGET)
        .then(|| object! { ..budget.extra.spread(), "budget_tokens": tokens })
}

/// OpenAI's scale of temperature goes up to 2, and Anthropic's to 1.
fn at_most_one(number: Json) -> Json {
    if number.as_str().parse().is_ok_and(|value: f64| value > 1.0) {
        Json::new("1")
    } else {
        number
    }
}

/// The members that an Anthropic client would have sent for the same wishes.
fn translated_options(options: &ReplyOptions) -> Object {
    let mut extra = Object::default();
    if options.thinking_off {
        extra.fill("thinking", br#"{"type":"disabled"}"#);
    } else if let Some(effort) = options.effort {
        extra.fill("thinking", ADAPTIVE.as_bytes());
        extra.set_inner("output_config", "effort", effort.max(Effort::Low).as_str());
    }
    if let Some(OutputFormat::Schema { schema, .. }) = &options.format {
        extra.set_inner(
            "output_config",
            "format",
            object! { "type": "json_schema", "schema": schema },
        );
    }
    extra
}
