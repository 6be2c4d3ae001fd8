//! What OpenAI's two APIs write alike. Chat wraps an object in a member named after its type where
//! Responses leaves it flat, so both ways are read everywhere.

use std::collections::BTreeSet;

use toolgate_parser::hints;

use super::common;
use crate::base::write::{ToJson, object};
use crate::conversation::{
    CallArguments, ClientTool, ContentBlock, EscapedText, Json, Media, MediaKind, Object, Offer,
    OutputFormat, ServerTool, Source, Toolbox, WEB_SEARCH, flatten,
};
use crate::json::Node;
use crate::{Error, ToolChoice};
use toolgate_parser::ToolSpec;
use toolgate_parser::{FREEFORM_KEY, ToolKind};

pub(crate) const TOOL_SEARCH: &str = "tool_search";
/// Each tool in a namespace gets a copy of its name.
const MAX_NAMESPACE: usize = 256;

/// The object that holds the members of `node`.
pub(crate) fn unwrapped(node: Node<'_>) -> Node<'_> {
    let kind = node.word("type");
    node.get(if kind.is_empty() { "function" } else { &kind })
        .filter(|inner| inner.is_object())
        .unwrap_or(node)
}

pub(crate) fn part(part: Node<'_>) -> Result<ContentBlock, Error> {
    let inner = unwrapped(part);
    let media = |kind, source| {
        ContentBlock::Media(Media {
            kind,
            source,
            name: inner.get("filename").and_then(Node::as_text),
            detail: inner.get("detail").and_then(Node::as_text),
            original: Some(part.json()),
        })
    };
    Ok(match &*part.word("type") {
        "text" | "input_text" | "output_text" => common::text_block(part, "text")?,
        "" if part.get("text").is_some() => common::text_block(part, "text")?,
        "" => return Err(part.error("has no \"type\"")),
        "refusal" => common::text_block(part, "refusal")?,
        "image_url" | "input_image" => {
            media(MediaKind::Image, source(inner, &["url", "image_url"]))
        }
        "file" | "input_file" => media(
            MediaKind::Document,
            source(inner, &["file_data", "file_url"]),
        ),
        "input_audio" => media(MediaKind::Audio, audio(inner)),
        _ => common::unknown_block(part),
    })
}

fn audio(holder: Node<'_>) -> Source {
    match holder.get("data").and_then(Node::as_text) {
        Some(data) => Source::Base64 {
            media_type: EscapedText::new(&format!("audio/{}", holder.word("format"))),
            data,
        },
        None => Source::Private,
    }
}

fn source(holder: Node<'_>, keys: &[&str]) -> Source {
    let Some(url) = keys.iter().find_map(|key| holder.get(key)?.as_text()) else {
        return Source::Private;
    };
    let inline = url.split_once(',').and_then(|(head, data)| {
        let head = head.decode();
        let media_type = head
            .strip_prefix("data:")?
            .strip_suffix(";base64")?
            .split(';')
            .next()?;
        Some(Source::Base64 {
            media_type: EscapedText::new(media_type),
            data,
        })
    });
    match inline {
        Some(inline) => inline,
        // Only a URL has a colon.
        None if url.escaped().contains(':') => Source::Url(url),
        None if holder.get("file_data").is_some() => Source::Base64 {
            media_type: EscapedText::new("application/octet-stream"),
            data: url,
        },
        None => Source::Private,
    }
}

/// A free-text tool's input, as the one argument that the model knows it by.
pub(crate) fn freeform_arguments(call: Node<'_>) -> CallArguments {
    let input = call
        .get("input")
        .filter(|input| input.as_text().is_some())
        .map_or("\"\"", Node::raw);
    CallArguments::Object(Json::new(format!("{{\"{FREEFORM_KEY}\":{input}}}")))
}

/// Reads the `tools` member of a request or of an item.
pub(crate) fn add_offers(holder: Node<'_>, offers: &mut Vec<Offer>) -> Result<(), Error> {
    for declaration in holder.items("tools")? {
        match &*declaration.object()?.word("type") {
            "namespace" => add_namespace(declaration, offers)?,
            // Gemini's own tools have no type, as in `{"google_search": {}}`.
            "" if is_bare_server_tool(declaration) => offers.push(Offer::Server(ServerTool {
                kind: String::new(),
                name: None,
                extra: Object::default(),
                declaration: Some(declaration.json()),
            })),
            "" | "function" | "custom" => offers.push(Offer::Client(client_tool(declaration)?)),
            TOOL_SEARCH if declaration.word("execution") == "client" => {
                offers.push(tool_search(declaration)?)
            }
            // Codex says so when the user has not allowed searching the live web.
            _ if declaration
                .get("external_web_access")
                .is_some_and(|live| live.raw() == "false") => {}
            kind if kind.starts_with(WEB_SEARCH) => offers.push(Offer::Server(ServerTool {
                declaration: Some(declaration.json()),
                ..web_search(declaration)
            })),
            kind => offers.push(Offer::Server(ServerTool {
                kind: kind.into(),
                name: declaration
                    .get("function")
                    .map(|it| it.word("name").into_owned()),
                extra: Object::default(),
                declaration: Some(declaration.json()),
            })),
        }
    }
    Ok(())
}

/// Whether a declaration is one member that holds an object, and that is not how a function is declared.
pub(crate) fn is_bare_server_tool(declaration: Node<'_>) -> bool {
    let own = declaration.extra(&[]);
    let mut members = own.members();
    match (members.next(), members.next()) {
        (Some((key, json)), None) => {
            json.starts_with(b"{") && !matches!(key, "function" | "parameters")
        }
        _ => false,
    }
}

fn add_namespace(namespace: Node<'_>, offers: &mut Vec<Offer>) -> Result<(), Error> {
    let name = namespace.require("name")?;
    let prefix = name.string()?;
    if prefix.len() > MAX_NAMESPACE {
        return Err(name.error(&format!("must be at most {MAX_NAMESPACE} bytes long")));
    }
    // The namespace's description can be long, so only its first tool gets it.
    let mut about = namespace
        .read("description", Node::text)?
        .filter(|about| !about.is_blank());
    for declaration in namespace.items("tools")? {
        let mut offer = client_tool(declaration)?;
        let flat = flatten(&prefix, &offer.tool.name);
        offer.tool.namespace = Some((
            prefix.clone(),
            std::mem::replace(&mut offer.tool.name, flat),
        ));
        if let Some(about) = about.take() {
            offer.description = Some(EscapedText::join(
                offer.description.iter().chain([&about]),
                "\n\n",
            ));
        }
        offers.push(Offer::Client(offer));
    }
    Ok(())
}

fn client_tool(declaration: Node<'_>) -> Result<ClientTool, Error> {
    let inner = unwrapped(declaration.object()?);
    let tool = common::tool(inner, "parameters")?;
    let description = inner.read("description", Node::text)?;
    if declaration.word("type") != "custom" {
        return Ok(ClientTool {
            tool,
            description,
            extra: inner.extra(&["type", "name", "description", "parameters"]),
        });
    }
    let about = hints::FREE_TEXT_INPUT;
    let schema = format!(
        r#"{{"type":"object","properties":{{"{FREEFORM_KEY}":{{"type":"string","description":"{about}"}}}},"required":["{FREEFORM_KEY}"]}}"#
    );
    let grammar = inner
        .get("format")
        .map(unwrapped)
        .and_then(|format| format.get("definition")?.as_text());
    let lead_in = grammar
        .as_ref()
        .map(|_| EscapedText::new(hints::GRAMMAR_FOLLOWS));
    Ok(ClientTool {
        tool: ToolSpec {
            kind: ToolKind::Freeform,
            ..ToolSpec::new(&tool.name, &schema)?
        },
        description: Some(EscapedText::join(
            [description, lead_in, grammar].iter().flatten(),
            "\n\n",
        )),
        extra: Object::default(),
    })
}

fn tool_search(declaration: Node<'_>) -> Result<Offer, Error> {
    let schema = declaration
        .read("parameters", Node::object)?
        .map_or(r#"{"type":"object"}"#, Node::raw);
    Ok(Offer::Client(ClientTool {
        tool: ToolSpec {
            kind: ToolKind::Search,
            ..ToolSpec::new(TOOL_SEARCH, schema)?
        },
        description: declaration.read("description", Node::text)?,
        extra: Object::default(),
    }))
}

/// Web search with those of its options that Anthropic's has too.
pub(crate) fn web_search(options: Node<'_>) -> ServerTool {
    let domains = options
        .get("filters")
        .and_then(|filters| filters.get("allowed_domains"))
        .map(Node::json);
    let location = options.get("user_location").map(|location| {
        Json::new(
            object! { "type": "approximate", ..unwrapped(location).extra(&["type"]).spread() }
                .to_json(),
        )
    });
    let members = [("allowed_domains", domains), ("user_location", location)].into_iter();
    let extra = members
        .filter_map(|(key, value)| Some((key.to_owned(), value?)))
        .collect();
    ServerTool {
        kind: WEB_SEARCH.into(),
        name: Some(WEB_SEARCH.into()),
        extra,
        declaration: None,
    }
}

/// Reads `tool_choice` and `parallel_tool_calls`, once the offers are in `toolbox`.
pub(crate) fn choose(request: Node<'_>, toolbox: &mut Toolbox) -> Result<(), Error> {
    toolbox.parallel = request.read("parallel_tool_calls", Node::boolean)?;
    let Some(choice) = request.get("tool_choice").or(request.get("function_call")) else {
        return Ok(());
    };
    let inner = unwrapped(choice);
    let mode = match choice.word("type") {
        kind if kind == "allowed_tools" => {
            let allowed: BTreeSet<String> = inner.items("tools")?.filter_map(chosen_name).collect();
            toolbox.offers.retain(|offer| match offer {
                Offer::Client(offer) => allowed.contains(&offer.tool.name),
                Offer::Server(tool) => allowed.contains(&tool.kind),
            });
            inner
                .get("mode")
                .and_then(Node::as_str)
                .unwrap_or("auto".into())
        }
        kind => choice.as_str().unwrap_or(kind),
    };
    toolbox.choice = Some(match &*mode {
        "auto" => ToolChoice::Auto,
        "none" => ToolChoice::None,
        "required" | "any" => ToolChoice::Required,
        _ => ToolChoice::Named(chosen_name(choice).ok_or_else(|| {
            choice.error("must be \"auto\", \"none\", \"required\" or a named tool")
        })?),
    });
    Ok(())
}

fn chosen_name(choice: Node<'_>) -> Option<String> {
    let inner = unwrapped(choice);
    match (
        inner.get("name").and_then(Node::as_str),
        &*choice.word("type"),
    ) {
        (Some(name), _) => Some(flatten(&inner.word("namespace"), &name)),
        (None, "" | "function" | "custom") => None,
        (None, kind) => Some(
            if kind.starts_with(WEB_SEARCH) {
                WEB_SEARCH
            } else {
                kind
            }
            .into(),
        ),
    }
}

pub(crate) fn format(format: Node<'_>) -> Result<Option<OutputFormat>, Error> {
    let inner = unwrapped(format.object()?);
    Ok(match (&*format.word("type"), inner.get("schema")) {
        ("json_schema" | "json_object", Some(schema)) => Some(OutputFormat::Schema {
            name: inner.read("name", Node::text)?,
            schema: schema.json(),
            strict: inner.read("strict", Node::boolean)?,
        }),
        ("json_schema" | "json_object", None) => Some(OutputFormat::AnyObject),
        _ => None,
    })
}
