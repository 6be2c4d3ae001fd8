//! Reads a client's Responses request.

use super::items::unseal_thinking;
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

/// Members that point at something stored on the server.
const STATEFUL: &[&str] = &["previous_response_id", "conversation", "prompt"];
const STATELESS: &str = "is not supported: toolgate stores no conversation. Send the whole conversation in \"input\", \
                         with \"store\": false";
const UNKNOWN_ITEM: &str = "is an item_reference to an item that toolgate does not have: it keeps only a key's recent \
                            items, until it restarts. Send whole items, with \"store\": false";

pub(super) fn decode(incoming: &Incoming<'_>, into: &mut Conversation) -> Result<(), Error> {
    let Incoming { request, kept, .. } = *incoming;
    if let Some(stored) = STATEFUL.iter().find_map(|key| request.get(key)) {
        return Err(stored.error(STATELESS));
    }
    if let Some(background) = request
        .get("background")
        .filter(|background| background.raw() == "true")
    {
        return Err(
            background.error("is not supported: toolgate stores no response to fetch later")
        );
    }
    into.system = common::content(request.get("instructions"), openai::part)?;
    openai::add_offers(request, &mut into.toolbox.offers)?;
    let input = request.require("input")?;
    match input.as_text() {
        Some(text) => add(Role::User, vec![ContentBlock::text(text)], into),
        None => input
            .list()?
            .try_for_each(|node| item_or_reference(node.object()?, kept, into))?,
    }
    openai::choose(request, &mut into.toolbox)?;
    into.stores_items = request
        .get("store")
        .is_none_or(|store| store.raw() != "false");
    let effort = request
        .get("reasoning")
        .map(|reasoning| reasoning.word("effort"))
        .unwrap_or_default();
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
        thinking_off: effort == "none",
        max_tokens: common::token_limit(request, "max_output_tokens")?,
        format: request
            .get("text")
            .and_then(|text| text.get("format"))
            .map(openai::format)
            .transpose()?
            .flatten(),
        effort: Effort::named(&effort),
        ..common::sampling(request)?
    };
    Ok(())
}

/// An `item_reference` may be written with no `type`, as a bare `id`.
fn item_or_reference(
    node: Node<'_>,
    kept: &KeptItems<'_>,
    into: &mut Conversation,
) -> Result<(), Error> {
    let is_bare = || node.get("type").or(node.get("role")).is_none() && node.get("id").is_some();
    if node.word("type") != "item_reference" && !is_bare() {
        return item(node, into);
    }
    let json = (kept.find)(&node.require("id")?.string()?).filter(|kept| kept.starts_with('{'));
    let json = json.ok_or_else(|| node.error(UNKNOWN_ITEM))?;
    into.body_bytes += json.len();
    if into.body_bytes > kept.max_body_bytes {
        return Err(node.error(
            "makes the request larger than MAX_BODY_BYTES, with the items that it refers to",
        ));
    }
    item(
        IndexedJson::parse("a stored item", json.as_bytes().into(), DEEPEST_JSON)?.root(),
        into,
    )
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
        _ => {
            into.repairs.insert(HistoryRepair::BlockLeftOut);
        }
    }
    Ok(())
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
