//! Reads a client's Responses request.

use std::collections::BTreeSet;

use super::items::unseal_thinking;
use super::stored;
use crate::Error;
use crate::conversation::{
    CallArguments, ContentBlock, Conversation, Effort, EscapedText, HistoryRepair, Json, Message,
    MessageContent, Object, Offer, PastCall, ReplyOptions, Role, Thinking, ToolResult, flatten,
};
use crate::json::{IndexedJson, Node};
use crate::protocol::decode::KeptItems;
use crate::protocol::decode::openai::{self, TOOL_SEARCH};
use crate::protocol::decode::{Incoming, common};
use toolgate_parser::hints;
use toolgate_parser::json::DEEPEST_JSON;

pub(super) const TRANSLATED: &[&str] = &[
    "model",
    "stream",
    "instructions",
    "input",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "max_output_tokens",
    "temperature",
    "top_p",
    "top_k",
    "top_logprobs",
    "text",
    "reasoning",
    "include",
    "store",
    "background",
    "previous_response_id",
    "conversation",
    "prompt",
];
pub(super) const UNTRANSLATED: &[&str] = &[
    "metadata",
    "client_metadata",
    "user",
    "safety_identifier",
    "service_tier",
    "truncation",
    "max_tool_calls",
    "prompt_cache_key",
    "prompt_cache_retention",
    "context_management",
    "stream_options",
    "text.verbosity",
];

/// Members that point at something that only OpenAI stores, each with what to send in its place.
const UNSUPPORTED: [(&str, &str); 2] = [
    (
        "conversation",
        "previous_response_id, or the whole conversation in \"input\"",
    ),
    ("prompt", "the prompt's text in \"instructions\""),
];
const UNKNOWN_ITEM: &str = "is an item_reference to an item that toolgate does not have: it keeps only a key's recent \
                            items. Send whole items, with \"store\": false";

pub(super) fn decode(incoming: &Incoming<'_>, into: &mut Conversation) -> Result<(), Error> {
    let Incoming { request, kept, .. } = *incoming;
    for (key, instead) in UNSUPPORTED {
        if let Some(member) = request.get(key) {
            return Err(member.error(&format!("is not supported: send {instead}")));
        }
    }
    if let Some(background) = request
        .get("background")
        .filter(|background| background.raw() == "true")
    {
        return Err(background.error("is not supported: a turn ends when its client disconnects"));
    }
    into.system = common::content(request.get("instructions"), openai::part)?;
    openai::add_offers(request, &mut into.toolbox.offers)?;
    if let Some(reasoning) = request.get("reasoning") {
        set_effort(reasoning, &mut into.options);
    }
    let has_previous = add_previous(request, kept, into)?;
    if !has_previous {
        request.require("input")?;
    }
    if let Some(text) = request.get("input").and_then(Node::as_text) {
        add(Role::User, vec![ContentBlock::text(text)], into);
    } else {
        for node in request.items("input")? {
            item_or_reference(node.object()?, kept, into)?;
        }
    }
    if has_previous {
        drop_resent_calls(into);
    }
    openai::choose(request, &mut into.toolbox)?;
    let wants_store = request.get("store").is_none_or(|it| it.raw() != "false");
    into.stores_items = wants_store && kept.has_store();
    let wants_logprobs = request
        .items("include")?
        .any(|it| it.raw() == r#""message.output_text.logprobs""#);
    let logprobs = match common::token_limit(request, "top_logprobs")? {
        Some(top) if top > 0 => Some(top),
        _ if wants_logprobs => Some(0),
        _ => None,
    };
    into.options = ReplyOptions {
        logprobs,
        thinking_off: into.options.thinking_off,
        max_tokens: common::token_limit(request, "max_output_tokens")?,
        format: request
            .get("text")
            .and_then(|text| text.get("format"))
            .map(openai::format)
            .transpose()?
            .flatten(),
        effort: into.options.effort,
        ..common::sampling(request)?
    };
    Ok(())
}

/// Adds the conversation that the request continues, and says whether there is one. As at OpenAI, the
/// instructions and tools of the earlier requests are no part of it.
fn add_previous(
    request: Node<'_>,
    kept: &KeptItems<'_>,
    into: &mut Conversation,
) -> Result<bool, Error> {
    let Some(member) = request.get(stored::PREVIOUS) else {
        return Ok(false);
    };
    let id = member.string()?;
    if id.is_empty() {
        return Ok(false);
    }
    let json = (kept.find)(&id).ok_or_else(|| stored::previous_not_found(&id, &id))?;
    add_stored(member, &json, kept, into)?;
    Ok(true)
}

/// Some clients send the previous response's calls again, in front of their results. A second copy would have no
/// result, and the model would make the call once more.
fn drop_resent_calls(into: &mut Conversation) {
    for message in &mut into.messages {
        let mut seen = BTreeSet::new();
        let blocks = &mut message.content.blocks;
        let count = blocks.len();
        blocks.retain(|block| match block {
            ContentBlock::Call(call) if !call.id.is_empty() => seen
                .insert([call.id.as_str(), &call.name, call.arguments.as_str()].map(String::from)),
            _ => true,
        });
        if blocks.len() < count {
            into.repairs.insert(HistoryRepair::BlockLeftOut);
        }
    }
}

fn item_or_reference(
    node: Node<'_>,
    kept: &KeptItems<'_>,
    into: &mut Conversation,
) -> Result<(), Error> {
    let Some(id) = stored::referenced_id(node.raw()) else {
        return item(node, into);
    };
    let json = (kept.find)(&id).filter(|kept| kept.starts_with('{'));
    let json = json.ok_or_else(|| node.error(UNKNOWN_ITEM))?;
    add_stored(node, &json, kept, into)
}

/// Adds the stored item, or the list of them, that `reference` stands for.
fn add_stored(
    reference: Node<'_>,
    json: &str,
    kept: &KeptItems<'_>,
    into: &mut Conversation,
) -> Result<(), Error> {
    into.body_bytes += json.len();
    if into.body_bytes > kept.max_body_bytes {
        return Err(reference.error(
            "makes the request larger than MAX_BODY_BYTES, with the items that it refers to",
        ));
    }
    let document = IndexedJson::parse("a stored item", json.into(), DEEPEST_JSON)?;
    let root = document.root();
    match root.as_list() {
        Some(mut items) => items.try_for_each(|node| item(node, into)),
        None => item(root, into),
    }
}

fn item(item: Node<'_>, into: &mut Conversation) -> Result<(), Error> {
    let name = || flatten(&item.word("namespace"), &item.word("name"));
    let arguments = || common::arguments(item.get("arguments"));
    let by_client = item.word("execution") != "server";
    match &*item.word("type") {
        "" | "message" => add(
            common::role(item)?,
            common::content(item.get("content"), openai::part)?.blocks,
            into,
        ),
        "reasoning" => add(
            Role::Assistant,
            reasoning(item)?.into_iter().collect(),
            into,
        ),
        "function_call" => add_call(item, name(), arguments(), into),
        "custom_tool_call" => add_call(item, name(), openai::freeform_arguments(item), into),
        "function_call_output" | "custom_tool_call_output" => {
            add_result(
                item,
                common::output(item.get("output"), openai::part)?,
                into,
            );
        }
        "tool_search_call" if by_client => add_call(item, TOOL_SEARCH.into(), arguments(), into),
        "tool_search_output" if by_client => {
            add_result(item, load_tools(item, &mut into.toolbox.offers)?, into)
        }
        "tool_search_output" | "additional_tools" => {
            openai::add_offers(item, &mut into.toolbox.offers)?
        }
        // The search was the server's own, and its output brings the tools that it found.
        "tool_search_call" => {
            into.repairs.insert(HistoryRepair::BlockLeftOut);
        }
        // Codex passes tasks and results between its agents this way.
        "agent_message" if !is_encrypted(item) => add(
            Role::User,
            common::content(item.get("content"), openai::part)?.blocks,
            into,
        ),
        "configuration_update" if changes_only_effort(item) => {
            if let Some(reasoning) = item.get("reasoning") {
                set_effort(reasoning, &mut into.options);
            }
        }
        "item_reference" => drop(item.require("id")?.string()?),
        kind => {
            return Err(item.error(&format!(
                "has the type \"{kind:.100}\", which toolgate cannot translate for the model server. \
                 Remove the item, or send what it says as a message"
            )));
        }
    }
    Ok(())
}

fn is_encrypted(message: Node<'_>) -> bool {
    let parts = message.get("content").and_then(Node::as_list);
    parts.is_some_and(|mut parts| parts.any(|part| part.word("type") == "encrypted_content"))
}

fn changes_only_effort(update: Node<'_>) -> bool {
    update.get("text").or(update.get("tools")).is_none()
}

/// A later effort replaces an earlier one.
fn set_effort(reasoning: Node<'_>, options: &mut ReplyOptions) {
    let effort = reasoning.word("effort");
    if !effort.is_empty() {
        options.thinking_off = effort == "none";
        options.effort = Effort::named(&effort);
    }
}

/// Items of one role that follow each other are one message.
fn add(role: Role, blocks: Vec<ContentBlock>, into: &mut Conversation) {
    match into.messages.last_mut().filter(|last| last.role == role) {
        Some(last) => last.content.blocks.extend(blocks),
        None => into.messages.push(Message::new(role, blocks)),
    }
}

fn add_call(item: Node<'_>, name: String, arguments: CallArguments, into: &mut Conversation) {
    let call = PastCall {
        id: common::id(item, "call_id"),
        name,
        arguments,
        extra: Object::default(),
    };
    add(Role::Assistant, vec![ContentBlock::Call(call)], into);
}

fn add_result(item: Node<'_>, content: MessageContent, into: &mut Conversation) {
    add(
        Role::User,
        vec![ContentBlock::Result(ToolResult::new(
            common::id(item, "call_id"),
            content,
        ))],
        into,
    );
}

fn reasoning(item: Node<'_>) -> Result<Option<ContentBlock>, Error> {
    let texts = |key| -> Result<Vec<EscapedText>, Error> {
        Ok(item
            .items(key)?
            .filter_map(|part| part.get("text")?.as_text())
            .collect())
    };
    let mut parts = texts("content")?;
    if parts.is_empty() {
        parts = texts("summary")?;
    }
    let sealed = item.word("encrypted_content");
    let signed = unseal_thinking(&sealed)
        .filter(|block| is_sound_object(block))
        .map(Json::new);
    let text = EscapedText::join(&parts, "\n\n");
    if signed.is_none() && text.is_blank() {
        return Ok(None);
    }
    Ok(Some(ContentBlock::Thinking(Thinking { text, signed })))
}

/// The client may have changed what it echoes, and this goes into the upstream's request as it is.
fn is_sound_object(json: &str) -> bool {
    serde_json::from_str::<serde_json::Map<_, _>>(json).is_ok()
}

/// Offers the tools that a search found, and gives the result that tells the model so.
fn load_tools(item: Node<'_>, offers: &mut Vec<Offer>) -> Result<MessageContent, Error> {
    let known = offers.len();
    openai::add_offers(item, offers)?;
    let found: Vec<&str> = offers
        .iter()
        .skip(known)
        .filter_map(|offer| match offer {
            Offer::Client(offer) => Some(offer.tool.name.as_str()),
            Offer::Server(_) => None,
        })
        .collect();
    Ok(MessageContent::of(EscapedText::new(&hints::tools_found(
        &found,
    ))))
}
