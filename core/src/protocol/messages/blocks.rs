//! Decodes Anthropic's content blocks.

use crate::Error;
use crate::conversation::{
    ContentBlock, EscapedText, Media, MediaKind, Opaque, Original, PastCall, Reference, Source,
    Thinking, ToolResult,
};
use crate::json::Node;
use crate::protocol::decode::common;
use crate::protocol::reply::UNSIGNED;
use toolgate_parser::hints;

pub(super) fn block(block: Node<'_>) -> Result<ContentBlock, Error> {
    Ok(match &*block.word("type") {
        "thinking" | "redacted_thinking" => ContentBlock::Thinking(thinking(block)?),
        "tool_use" => ContentBlock::Call(PastCall {
            id: common::id(block, "id"),
            name: block.word("name").into_owned(),
            arguments: common::arguments(block.get("input")),
            extra: block.extra(&["type", "id", "name", "input"]),
        }),
        "tool_result" => ContentBlock::Result(ToolResult {
            call_id: common::id(block, "tool_use_id"),
            content: common::output(block.get("content"), leaf)?,
            is_error: block.read("is_error", Node::boolean)?,
            extra: block.extra(&["type", "tool_use_id", "content", "is_error"]),
            original: Original::default(),
        }),
        _ => leaf(block)?,
    })
}

/// A block that may also stand inside a result.
fn leaf(block: Node<'_>) -> Result<ContentBlock, Error> {
    let opaque = |stand_in, link| {
        ContentBlock::Opaque(Opaque {
            json: block.json(),
            stand_in,
            link,
        })
    };
    let source = block.get("source");
    Ok(match &*block.word("type") {
        "text" => common::text_block(block, "text")?,
        "" if block.get("text").is_some() => common::text_block(block, "text")?,
        "" => return Err(block.error("has no \"type\"")),
        "image" => media(block, MediaKind::Image)?,
        "document" => {
            match source.filter(|source| matches!(&*source.word("type"), "text" | "content")) {
                Some(source) => opaque(words([block, source]), Reference::None),
                None => media(block, MediaKind::Document)?,
            }
        }
        "search_result" => opaque(words([block]), Reference::None),
        "tool_reference" => opaque(None, Reference::Tool(block.word("tool_name").into_owned())),
        "server_tool_use" | "mcp_tool_use" => {
            let input = block.get("input").map_or("{}", Node::raw);
            let said = EscapedText::new(&hints::server_call(&block.word("name"), input));
            opaque(Some(said), Reference::ServerCall(common::id(block, "id")))
        }
        kind if kind.ends_with("_tool_result") => opaque(
            words([block]),
            Reference::ServerResult(common::id(block, "tool_use_id")),
        ),
        _ => common::unknown_block(block),
    })
}

fn thinking(block: Node<'_>) -> Result<Thinking, Error> {
    let seal = block.word(if block.word("type") == "thinking" {
        "signature"
    } else {
        "data"
    });
    let is_signed = !seal.trim().is_empty() && seal != UNSIGNED;
    Ok(Thinking {
        text: block
            .read("thinking", Node::text)?
            .unwrap_or_else(|| EscapedText::new("")),
        signed: if is_signed { Some(block.json()) } else { None },
    })
}

fn media(block: Node<'_>, kind: MediaKind) -> Result<ContentBlock, Error> {
    let source = block.require("source")?.object()?;
    let source = match &*source.word("type") {
        "url" => Source::Url(source.require("url")?.text()?),
        "base64" => Source::Base64 {
            media_type: source.require("media_type")?.text()?,
            data: source.require("data")?.text()?,
        },
        _ => Source::Private,
    };
    Ok(ContentBlock::Media(Media {
        kind,
        source,
        name: block.get("title").and_then(Node::as_text),
        detail: None,
        original: Some(block.json()),
    }))
}

/// The readable members of `objects` and of what their `content` holds, one on each line.
fn words<'a>(objects: impl IntoIterator<Item = Node<'a>>) -> Option<EscapedText> {
    const READABLE: &[&str] = &[
        "title", "context", "url", "source", "text", "data", "content", "stdout", "stderr",
    ];
    let with_content = |object: Node<'a>| {
        let content = object.get("content");
        let items = content.and_then(Node::as_list).into_iter().flatten();
        std::iter::once(object).chain(content).chain(items)
    };
    let members = |object: Node<'a>| {
        READABLE
            .iter()
            .filter_map(move |key| object.get(key)?.as_text())
    };
    let lines: Vec<EscapedText> = objects
        .into_iter()
        .flat_map(with_content)
        .flat_map(members)
        .collect();
    if lines.is_empty() {
        return None;
    }
    Some(EscapedText::join(&lines, "\n"))
}
