//! Decodes the parts that the client APIs write alike.

use serde_json::value::RawValue;

use crate::Error;
use crate::conversation::{
    CallArguments, ContentBlock, EscapedText, Json, MessageContent, Object, Opaque, Reference,
    ReplyOptions, Role,
};
use crate::json::Node;
use toolgate_parser::ToolSpec;

pub(crate) fn role(message: Node<'_>) -> Result<Role, Error> {
    let role = message.require("role")?;
    match role.string()?.to_ascii_lowercase().as_str() {
        "system" | "developer" => Ok(Role::System),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        _ => Err(role.error("must be \"user\", \"assistant\" or \"system\"")),
    }
}

/// False for a message that only toolgate's lenient reading makes sense of, and that therefore cannot be forwarded as it is.
pub(crate) fn is_well_formed(message: Node<'_>) -> bool {
    let has_valid_content = |holder: Node<'_>| {
        holder
            .get("content")
            .is_none_or(|it| is_content(it) && !it.is_object())
    };
    let blocks = message
        .get("content")
        .and_then(Node::as_list)
        .into_iter()
        .flatten();
    has_valid_content(message)
        && blocks
            .filter(|block| block.word("type") == "tool_result")
            .all(has_valid_content)
        && !message.word("role").contains(char::is_uppercase)
}

/// Reads content that is absent, a string, one block, or a list of blocks.
pub(crate) fn content(
    content: Option<Node<'_>>,
    read_block: impl Fn(Node<'_>) -> Result<ContentBlock, Error>,
) -> Result<MessageContent, Error> {
    let Some(content) = content else {
        return Ok(MessageContent::default());
    };
    if let Some(text) = content.as_text() {
        return Ok(MessageContent::of(text));
    }
    if content.is_object() {
        return Ok(MessageContent {
            blocks: vec![read_block(content)?],
            listed: false,
        });
    }
    let list = content
        .as_list()
        .ok_or_else(|| content.error("must be a string or a list of content blocks"))?;
    Ok(MessageContent {
        blocks: list
            .map(|block| read_block(block.object()?))
            .collect::<Result<_, _>>()?,
        listed: true,
    })
}

/// Reads a tool's output. Clients also put plain data there, which is then shown as its JSON.
pub(crate) fn output(
    output: Option<Node<'_>>,
    read_block: impl Fn(Node<'_>) -> Result<ContentBlock, Error>,
) -> Result<MessageContent, Error> {
    match output {
        Some(data) if !is_content(data) => Ok(MessageContent::of(EscapedText::new(data.raw()))),
        _ => content(output, read_block),
    }
}

/// Whether a tool's output is text or content blocks, and not plain data.
fn is_content(output: Node<'_>) -> bool {
    // A directory listing has the type "file" too.
    let is_block = |node: Node<'_>| match &*node.word("type") {
        "" => false,
        "file" => node.get("file").is_some(),
        _ => true,
    };
    match output.as_list() {
        Some(mut items) => items.all(is_block),
        None => output.as_text().is_some() || output.word("type") == "text",
    }
}

pub(crate) fn text_block(block: Node<'_>, key: &str) -> Result<ContentBlock, Error> {
    let text = block
        .read(key, Node::text)?
        .unwrap_or_else(|| EscapedText::new(""));
    Ok(ContentBlock::Text(text, block.extra(&["type", key])))
}

/// A block of a type that toolgate does not know. Other protocols get its text, if it has any.
pub(crate) fn unknown_block(block: Node<'_>) -> ContentBlock {
    let stand_in = ["text", "content"]
        .iter()
        .find_map(|key| block.get(key)?.as_text());
    ContentBlock::Opaque(Opaque {
        json: block.json(),
        stand_in,
        link: Reference::None,
    })
}

pub(crate) fn arguments(stored: Option<Node<'_>>) -> CallArguments {
    match stored {
        Some(object) if object.is_object() => CallArguments::Object(object.json()),
        Some(other) => {
            CallArguments::Unchecked(Json::new(other.as_str().unwrap_or(other.raw().into())))
        }
        None => CallArguments::Unchecked(Json::new("")),
    }
}

/// A call's id, or the id that a result answers. History repair deals with a missing one.
pub(crate) fn id(object: Node<'_>, key: &str) -> String {
    object
        .get(key)
        .map(|id| id.as_str().unwrap_or(id.raw().into()).into_owned())
        .unwrap_or_default()
}

pub(crate) fn tool(declaration: Node<'_>, schema_key: &str) -> Result<ToolSpec, Error> {
    let name = declaration.require("name")?;
    if name.string()?.is_empty() {
        return Err(name.error("must not be empty"));
    }
    let schema = declaration.read(schema_key, Node::object)?;
    let schema = schema.and_then(|schema| RawValue::from_string(schema.raw().into()).ok());
    Ok(ToolSpec {
        name: name.string()?,
        schema: schema.map(Into::into),
        ..ToolSpec::default()
    })
}

pub(crate) fn sampling(request: Node<'_>) -> Result<ReplyOptions, Error> {
    Ok(ReplyOptions {
        temperature: request.read("temperature", Node::number)?,
        top_p: request.read("top_p", Node::number)?,
        top_k: request.read("top_k", Node::number)?,
        ..ReplyOptions::default()
    })
}

/// Those of `keys` that `holder` has, as written.
pub(crate) fn members(holder: Node<'_>, keys: &[&str]) -> Object {
    let member = |key: &&str| Some(((*key).to_owned(), holder.get(key)?.json()));
    keys.iter().filter_map(member).collect()
}

/// A limit on the reply. llama.cpp's clients write -1 for none.
pub(crate) fn token_limit(request: Node<'_>, key: &str) -> Result<Option<u64>, Error> {
    let Some(limit) = request.get(key) else {
        return Ok(None);
    };
    match limit.whole_number()? {
        -1 => Ok(None),
        tokens => u64::try_from(tokens)
            .map(Some)
            .map_err(|_| limit.error("must not be negative")),
    }
}

pub(crate) fn stop_sequences(request: Node<'_>, key: &str) -> Result<Vec<String>, Error> {
    let mut sequences = match request.get(key).and_then(Node::as_str) {
        Some(one) => vec![one.into_owned()],
        None => request
            .items(key)?
            .map(Node::string)
            .collect::<Result<_, _>>()?,
    };
    sequences.retain(|sequence| !sequence.is_empty());
    Ok(sequences)
}
