//! Reads an Ollama client's request: a chat, or the one question of `/api/generate`.

use super::members::{ANY_JSON, LIMIT, MORE_OPTIONS, OPTIONS};
use super::pairing::OpenCalls;
use crate::Error;
use crate::conversation::call_id::HistoryDigest;
use crate::conversation::{
    ContentBlock, Conversation, Effort, EscapedText, Media, MediaKind, Message, MessageContent,
    Object, Original, OutputFormat, PastCall, ReplyOptions, Role, Source, Thinking, ToolResult,
};
use crate::json::Node;
use crate::protocol::chat;
use crate::protocol::decode::{Incoming, common, openai};

pub(super) const TRANSLATED: &[&str] = &[
    "model",
    "stream",
    "messages",
    "tools",
    "format",
    "think",
    "options",
    "logprobs",
    "top_logprobs",
    "prompt",
    "system",
    "images",
];
pub(super) const UNTRANSLATED: &[&str] = &[
    "keep_alive",
    "truncate",
    "shift",
    "raw",
    "suffix",
    "template",
    "context",
    "options.num_ctx",
    "options.num_keep",
    "options.num_batch",
    "options.num_gpu",
    "options.main_gpu",
    "options.num_thread",
    "options.use_mmap",
    "options.use_mlock",
    "options.numa",
    "options.low_vram",
    "options.f16_kv",
    "options.tfs_z",
    "options.penalize_newline",
];
/// What `/api/generate` has in place of `messages`.
pub(super) const PROMPT_MEMBERS: [&str; 3] = ["prompt", "system", "images"];

/// How the base64 of each type of image starts. The API gives no type, and other APIs need one.
const IMAGE_TYPES: [(&str, &str); 4] = [
    ("iVBOR", "image/png"),
    ("/9j/", "image/jpeg"),
    ("UklGR", "image/webp"),
    ("R0lGOD", "image/gif"),
];

/// Whether a request with these members is one of `/api/generate`.
pub(super) fn is_generate(members: &Object) -> bool {
    members.get("messages").is_none() && members.get("prompt").is_some()
}

pub(super) fn decode(incoming: &Incoming<'_>, into: &mut Conversation) -> Result<(), Error> {
    let request = incoming.request;
    if is_generate(&request.extra(&[])) {
        read_prompt(request, into)?;
    } else {
        read_messages(request, into)?;
    }
    into.toolbox = chat::decode::toolbox(request)?;
    into.options = options(request)?;
    into.stream = true;
    Ok(())
}

fn read_prompt(request: Node<'_>, into: &mut Conversation) -> Result<(), Error> {
    if let Some(system) = request.read("system", Node::text)?
        && !system.is_blank()
    {
        into.system = MessageContent::of(system);
    }
    let mut blocks = images(request)?;
    blocks.push(ContentBlock::text(request.require("prompt")?.text()?));
    into.messages.push(Message::new(Role::User, blocks));
    Ok(())
}

fn read_messages(request: Node<'_>, into: &mut Conversation) -> Result<(), Error> {
    let mut digest = HistoryDigest::default();
    let mut open = OpenCalls::default();
    let mut is_answered = false;
    for node in request.require("messages")?.list()? {
        if node.word("role").eq_ignore_ascii_case("tool") {
            let result = result(node, &mut open)?;
            digest.add(&result.content);
            chat::decode::add_result(result, &mut into.messages);
            is_answered = true;
            continue;
        }
        let role = chat::decode::role(node)?;
        match role {
            Role::Assistant if std::mem::take(&mut is_answered) => open = OpenCalls::default(),
            Role::Assistant | Role::System => {}
            Role::User => is_answered = true,
        }
        let message = message(node, role, &mut open, digest)?;
        if role == Role::User {
            digest.add(&message.content);
        }
        into.messages.push(message);
    }
    into.history_digest = Some(digest);
    Ok(())
}

fn result(message: Node<'_>, open: &mut OpenCalls) -> Result<ToolResult, Error> {
    let mut name = message.word("tool_name");
    if name.is_empty() {
        name = message.word("name");
    }
    let call_id = open.answer(common::id(message, "tool_call_id"), &name);
    let mut content = common::output(message.get("content"), openai::part)?;
    complete(&mut content, message)?;
    let mut result = ToolResult::new(call_id, content);
    if has_plain_content(message) {
        result.original = Original::new(message.json(), &result);
    }
    Ok(result)
}

fn message(
    message: Node<'_>,
    role: Role,
    open: &mut OpenCalls,
    digest: HistoryDigest,
) -> Result<Message, Error> {
    let mut content = common::content(message.get("content"), openai::part)?;
    complete(&mut content, message)?;
    let mut blocks = content.blocks;
    let thinking = message.read("thinking", Node::text)?;
    let thinking = thinking.filter(|text| !text.escaped().is_empty());
    // The API writes "" for no words, which is no blank text to repair.
    if blocks.len() > 1 || thinking.is_some() || message.items("tool_calls")?.next().is_some() {
        blocks.retain(|it| !matches!(it, ContentBlock::Text(text, _) if text.escaped().is_empty()));
    }
    if let Some(text) = thinking {
        blocks.insert(0, ContentBlock::Thinking(Thinking { text, signed: None }));
    }
    let mut is_forwardable = has_plain_content(message);
    for stored in message.items("tool_calls")? {
        let function = stored.require("function")?.object()?;
        let written = function.get("arguments");
        is_forwardable &= written.is_some_and(Node::is_object);
        let (name, arguments) = (function.word("name"), common::arguments(written));
        blocks.push(ContentBlock::Call(PastCall {
            id: open.add(common::id(stored, "id"), &name, arguments.as_str(), digest),
            name: name.into_owned(),
            arguments,
            extra: Object::default(),
        }));
    }
    let decoded = Message {
        extra: message.extra(&["role", "content", "thinking", "images", "tool_calls"]),
        ..Message::new(role, blocks)
    };
    if is_forwardable {
        Ok(decoded.written_as(message.json()))
    } else {
        Ok(decoded)
    }
}

/// Ollama itself takes only a string.
fn has_plain_content(message: Node<'_>) -> bool {
    message
        .get("content")
        .is_none_or(|content| content.as_text().is_some())
}

/// Adds the message's images to its content, and the empty text that clients leave out.
fn complete(content: &mut MessageContent, message: Node<'_>) -> Result<(), Error> {
    if content.blocks.is_empty() {
        content.blocks.push(ContentBlock::note(""));
    }
    content.blocks.splice(..0, images(message)?);
    Ok(())
}

fn images(holder: Node<'_>) -> Result<Vec<ContentBlock>, Error> {
    let image = |node: Node<'_>| {
        let data = node.text()?;
        let start: String = data.decode().chars().take(8).collect();
        let known = IMAGE_TYPES.iter().find(|(it, _)| start.starts_with(it));
        let media_type = EscapedText::new(known.map_or("image/jpeg", |(_, name)| name));
        Ok(ContentBlock::Media(Media {
            kind: MediaKind::Image,
            source: Source::Base64 { media_type, data },
            name: None,
            detail: None,
            original: None,
        }))
    };
    holder.items("images")?.map(image).collect()
}

fn options(request: Node<'_>) -> Result<ReplyOptions, Error> {
    let mut options = ReplyOptions::default();
    if let Some(given) = request.read(OPTIONS, Node::object)? {
        options = common::sampling(given)?;
        options.stop = common::stop_sequences(given, "stop")?;
        // A limit of 0 or less stands for none.
        let limit = given.read(LIMIT, Node::whole_number)?.unwrap_or(0);
        options.max_tokens = u64::try_from(limit).ok().filter(|&tokens| tokens > 0);
        options.more_sampling = common::members(given, &MORE_OPTIONS);
    }
    if request.read("logprobs", Node::boolean)? == Some(true) {
        let wanted = common::members(request, &["logprobs", "top_logprobs"]);
        options.more_sampling.merge(&wanted, &[]);
    }
    options.format = request.read("format", format)?.flatten();
    if let Some(think) = request.get("think") {
        options.thinking = think.raw() == "true";
        options.thinking_off = think.raw() == "false";
        options.effort = Effort::named(&request.word("think"));
        if !options.thinking && !options.thinking_off && think.as_str().is_none() {
            return Err(think.error("must be true, false or a level such as \"low\""));
        }
    }
    Ok(options)
}

fn format(format: Node<'_>) -> Result<Option<OutputFormat>, Error> {
    match format.as_str().as_deref() {
        Some("") => Ok(None),
        Some(ANY_JSON) => Ok(Some(OutputFormat::AnyObject)),
        None if format.is_object() => Ok(Some(OutputFormat::Schema {
            name: None,
            schema: format.json(),
            strict: None,
        })),
        _ => Err(format.error("must be \"json\" or a JSON schema")),
    }
}
