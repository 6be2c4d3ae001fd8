//! Writes a chat completions request: its settings and tools. `history` writes the messages.

use std::borrow::Cow;

use super::{history, schema};
use crate::base::write::{ToJson, escaped, list, object, written};
use crate::conversation::{ClientTool, Effort, Offer, OutputFormat};
use crate::http::Request;
use crate::json::{EscapedText, Object};
use crate::protocol::request::common::{NO_ARGUMENTS, post};
use crate::protocol::request::{Draft, LIMIT_KEYS};
use crate::upstreams::Quirk;
use crate::{Api, ToolChoice};
use toolgate_parser::json::walk;

/// With any of these, the tools' schemas are rewritten.
const SCHEMA_QUIRKS: [Quirk; 5] = [
    Quirk::InlineRefs,
    Quirk::NoRefs,
    Quirk::NoPatterns,
    Quirk::NeedsProperties,
    Quirk::PlainSchemas,
];
const EFFORT: &str = "reasoning_effort";
const TEMPLATE_ARGUMENTS: &str = "chat_template_kwargs";

pub(super) fn write(draft: &mut Draft<'_>) -> Request {
    let conversation = draft.conversation;
    set_members(draft);
    // The turn always asks for a stream, whatever the client gets, so that it can cut a reply that
    // never ends.
    draft.body.set("stream", true);
    if draft.pairing.has(Quirk::NoStreamOptions) {
        draft.body.remove("stream_options");
    } else {
        draft
            .body
            .set_inner("stream_options", "include_usage", true);
    }
    let messages = history::write(conversation, draft.pairing, &mut draft.changes);
    let body = draft.body.with("messages", messages);
    post(
        draft.upstream,
        "/chat/completions",
        None,
        body,
        conversation.footprint(),
    )
}

/// Sets the members for the tools and for the reply's options.
pub(in crate::protocol) fn set_members(draft: &mut Draft<'_>) {
    let conversation = draft.conversation;
    set_tools(draft);
    set_limit(draft);
    draft.set_sampling();
    if !draft.pairing.same_protocol() {
        translate_options(draft);
    }
    // The parser cannot leave a sequence in the answer, so a client that asks for that needs the server's help.
    if !conversation.options.wants_stop_in_output() {
        draft.apply(Quirk::NoStop, |body| body.remove("stop"));
    }
    fit_thinking(draft);
    if let Some(format) = &conversation.options.format {
        draft.body.fill("response_format", response_format(format));
    }
}

fn set_limit(draft: &mut Draft<'_>) {
    let limit = draft.output_limit();
    if draft.earlier.omits_limit {
        draft.body.retain(|key| !LIMIT_KEYS.contains(&key));
        draft.changes.rewrite("limit_lowered");
        return;
    }
    if let Some(limit) = limit {
        if !draft.pairing.same_protocol() {
            // A server that does not know the newer name ignores it, while one that wants it says so.
            draft.body.set("max_tokens", limit);
        } else if Some(limit) != draft.conversation.options.max_tokens {
            for key in LIMIT_KEYS {
                if draft.body.get(key).is_some() {
                    draft.body.set(key, limit);
                }
            }
        }
    }
    if draft.pairing.has(Quirk::MaxCompletionTokens) {
        draft.apply(Quirk::MaxCompletionTokens, |body| {
            if body.get("max_completion_tokens").is_some() {
                body.remove("max_tokens");
            }
            body.rename("max_tokens", "max_completion_tokens");
        });
    } else {
        draft.apply(Quirk::MaxTokens, |body| {
            if body.get("max_completion_tokens").is_some() {
                body.rename("max_completion_tokens", "max_tokens");
            }
        });
    }
}

/// Adds the members that a chat client would have sent for the same options.
fn translate_options(draft: &mut Draft<'_>) {
    let options = &draft.conversation.options;
    let body = &mut draft.body;
    if !options.stop.is_empty() {
        // The parser enforces the sequences beyond the server's limit.
        body.set(
            "stop",
            list(options.stop.iter().take(draft.pairing.profile.max_stops)),
        );
    }
    if options.thinking_off {
        // Servers read one form or the other.
        body.set(EFFORT, "none");
        body.set_inner(TEMPLATE_ARGUMENTS, "enable_thinking", false);
    } else if let Some(effort) = options.effort {
        body.set(EFFORT, effort.plain().as_str());
        if effort != effort.plain() {
            draft.changes.quirk(Quirk::PlainEfforts);
        }
    } else if options.thinking && draft.conversation.api == Api::Ollama {
        // Its `think` is a switch that the user has set, where Anthropic's agents ask every model to think.
        body.set_inner(TEMPLATE_ARGUMENTS, "enable_thinking", true);
    }
    if let Some(alternatives) = options.logprobs {
        body.set("logprobs", true);
        if alternatives > 0 {
            body.set("top_logprobs", alternatives);
        }
    }
}

fn fit_thinking(draft: &mut Draft<'_>) {
    let written = draft.body.string(EFFORT).unwrap_or_default();
    if written == "none" {
        draft.apply(Quirk::NoThinkingOff, |body| body.remove(EFFORT));
        draft.apply(Quirk::TemplateEffort, |body| {
            fill_template_argument(body, "enable_thinking", false)
        });
    } else if let Some(effort) = Effort::named(&written) {
        let plain = effort.plain().as_str();
        draft.apply(Quirk::PlainEfforts, |body| body.set(EFFORT, plain));
        draft.apply(Quirk::NoEffort, |body| body.remove(EFFORT));
        if draft.body.get(EFFORT).is_some() {
            draft.apply(Quirk::TemplateEffort, |body| {
                fill_template_argument(body, EFFORT, plain)
            });
        }
    }
    draft.apply(Quirk::NoTemplateKwargs, |body| {
        body.remove(TEMPLATE_ARGUMENTS)
    });
}

/// The client's own value for the template wins.
fn fill_template_argument(body: &mut Object, key: &str, value: impl ToJson) {
    if body
        .get(TEMPLATE_ARGUMENTS)
        .and_then(|json| walk::get(json, key))
        .is_none()
    {
        body.set_inner(TEMPLATE_ARGUMENTS, key, value);
    }
}

pub(in crate::protocol) fn set_tools(draft: &mut Draft<'_>) {
    let toolbox = &draft.conversation.toolbox;
    let schemas: Vec<Cow<'_, [u8]>> = toolbox
        .client_tools()
        .map(|offer| fitted_schema(offer, draft))
        .collect();
    let has_new_schema = schemas.iter().any(|schema| matches!(schema, Cow::Owned(_)));
    let must_write = draft.clear_tools();
    if must_write || has_new_schema {
        if draft.conversation.has_custom_tools {
            draft.changes.quirk(Quirk::NoCustomTools);
        }
        let mut schemas = schemas.iter();
        let mut declarations = Vec::new();
        for offer in &toolbox.offers {
            match offer {
                Offer::Client(offer) => {
                    declarations.extend(schemas.next().map(|schema| function(offer, schema)))
                }
                Offer::Server(tool) => {
                    declarations.extend(tool.declaration.as_ref().map(ToJson::to_bytes))
                }
            }
        }
        if !declarations.is_empty() {
            draft.body.remove("functions");
            draft.body.remove("function_call");
            draft.body.set("tools", list(declarations.iter()));
            set_choice(draft);
        }
    }
    draft.apply(Quirk::NoParallelFlag, |body| {
        body.remove("parallel_tool_calls")
    });
}

fn set_choice(draft: &mut Draft<'_>) {
    let toolbox = &draft.conversation.toolbox;
    let body = &mut draft.body;
    match &toolbox.choice {
        None => {}
        Some(ToolChoice::None) => body.set("tool_choice", "none"),
        Some(ToolChoice::Required) => body.set("tool_choice", "required"),
        Some(ToolChoice::Named(name)) if toolbox.client_tool(name).is_some() => {
            let function = object! { "name": toolbox.upstream_name(name) };
            body.set(
                "tool_choice",
                object! { "type": "function", "function": function },
            );
        }
        Some(ToolChoice::Named(kind)) => body.set("tool_choice", object! { "type": kind }),
        Some(_) => body.set("tool_choice", "auto"),
    }
    if let Some(parallel) = toolbox.parallel {
        body.set("parallel_tool_calls", parallel);
    }
}

/// The tool's schema in the keywords that the upstream takes. It is borrowed if that is the client's own.
fn fitted_schema<'a>(offer: &'a ClientTool, draft: &mut Draft<'_>) -> Cow<'a, [u8]> {
    let own = offer.tool.schema.as_ref().map(|schema| schema.get());
    let json = own.unwrap_or(NO_ARGUMENTS);
    if !SCHEMA_QUIRKS.iter().any(|quirk| draft.pairing.has(*quirk)) {
        return json.as_bytes().into();
    }
    let fitted = schema::fitted(json, draft.pairing.profile.quirks);
    let is_same = matches!(fitted, Cow::Borrowed(_))
        || walk::tokens(json).eq(walk::tokens(&String::from_utf8_lossy(&fitted)));
    let lacks_properties = own.is_none() && draft.pairing.has(Quirk::NeedsProperties);
    if is_same && !lacks_properties {
        return json.as_bytes().into();
    }
    draft.changes.rewrite("schema_rewritten");
    Cow::Owned(fitted.into_owned())
}

fn function(offer: &ClientTool, schema: &[u8]) -> Vec<u8> {
    let function = object! {
        "name": offer.tool.upstream_name(),
        "description": &offer.description,
        "parameters": schema,
        ..offer.extra.spread(),
    };
    object! { "type": "function", "function": function }.to_bytes()
}

fn response_format(format: &OutputFormat) -> impl ToJson {
    written(move |out| match format {
        OutputFormat::AnyObject => object! { "type": "json_object" }.put(out),
        OutputFormat::Schema {
            name,
            schema,
            strict,
        } => {
            let name = escaped([name.as_ref().map_or("output", EscapedText::escaped)]);
            let inner = object! { "name": name, "schema": schema, "strict": strict };
            object! { "type": "json_schema", "json_schema": inner }.put(out);
        }
    })
}
