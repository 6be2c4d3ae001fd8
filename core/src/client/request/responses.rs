//! OpenAI's `/v1/responses`.

use super::common;
use super::node::Node;
use super::openai::{self, TOOL_SEARCH};
use crate::Error;
use crate::client::reply::unseal_thinking;
use crate::conversation::{
    CallArguments, ContentBlock, Conversation, EscapedText, Extra, HistoryRepair, Json, Message,
    MessageContent, Offer, PastCall, ReplyOptions, Role, Thinking, ToolResult, flatten, nearest_effort,
};

/// Members that point at something stored on the server.
const STATEFUL: &[&str] = &["previous_response_id", "conversation", "prompt"];
const STATELESS: &str = "is not supported: toolgate stores nothing. Send the whole conversation in \"input\", \
                         with \"store\": false";

pub(super) fn decode(request: Node<'_>, into: &mut Conversation) -> Result<(), Error> {
    if let Some(stored) = STATEFUL.iter().find_map(|key| request.get(key)) {
        return Err(stored.error(STATELESS));
    }
    if let Some(background) = request.get("background").filter(|background| background.raw() == "true") {
        return Err(background.error("is not supported: toolgate stores no response to fetch later"));
    }
    into.system = common::content(request.get("instructions"), openai::part)?;
    openai::add_offers(request, &mut into.toolbox.offers)?;
    let input = request.require("input")?;
    match input.as_text() {
        Some(text) => add(Role::User, vec![ContentBlock::text(text)], into),
        None => input.list()?.try_for_each(|node| item(node.object()?, into))?,
    }
    openai::choose(request, &mut into.toolbox)?;
    into.options = ReplyOptions {
        max_tokens: common::token_limit(request, "max_output_tokens")?,
        format: request
            .get("text")
            .and_then(|text| text.get("format"))
            .map(openai::format)
            .transpose()?
            .flatten(),
        effort: request.get("reasoning").and_then(|reasoning| nearest_effort(&reasoning.word("effort"))),
        ..common::sampling(request)?
    };
    Ok(())
}

fn item(item: Node<'_>, into: &mut Conversation) -> Result<(), Error> {
    let name = || flatten(&item.word("namespace"), &item.word("name"));
    let arguments = || common::arguments(item.get("arguments"));
    let by_client = item.word("execution") != "server";
    match &*item.word("type") {
        "" | "message" => {
            add(common::role(item)?, common::content(item.get("content"), openai::part)?.blocks, into)
        }
        "reasoning" => add(Role::Assistant, reasoning(item)?.into_iter().collect(), into),
        "function_call" => add_call(item, name(), arguments(), into),
        "custom_tool_call" => add_call(item, name(), openai::freeform_arguments(item), into),
        "function_call_output" | "custom_tool_call_output" => {
            add_result(item, common::output(item.get("output"), openai::part)?, into);
        }
        "tool_search_call" if by_client => add_call(item, TOOL_SEARCH.into(), arguments(), into),
        "tool_search_output" if by_client => {
            add_result(item, load_tools(item, &mut into.toolbox.offers)?, into)
        }
        "tool_search_output" | "additional_tools" => openai::add_offers(item, &mut into.toolbox.offers)?,
        "item_reference" => return Err(item.error(&format!("is an item_reference, which {STATELESS}"))),
        _ => drop(into.repairs.insert(HistoryRepair::BlockLeftOut)),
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
    let call = PastCall { id: common::id(item, "call_id"), name, arguments, extra: Extra::default() };
    add(Role::Assistant, vec![ContentBlock::Call(call)], into);
}

fn add_result(item: Node<'_>, content: MessageContent, into: &mut Conversation) {
    add(Role::User, vec![ContentBlock::Result(ToolResult::new(common::id(item, "call_id"), content))], into);
}

fn reasoning(item: Node<'_>) -> Result<Option<ContentBlock>, Error> {
    let texts = |key| -> Result<Vec<EscapedText>, Error> {
        Ok(item.items(key)?.filter_map(|part| part.get("text")?.as_text()).collect())
    };
    let mut parts = texts("content")?;
    if parts.is_empty() {
        parts = texts("summary")?;
    }
    let sealed = item.word("encrypted_content");
    let signed = unseal_thinking(&sealed).filter(|block| is_sound_object(block)).map(Json::new);
    let text = EscapedText::join(&parts, "\n\n");
    Ok((signed.is_some() || !text.is_blank()).then_some(ContentBlock::Thinking(Thinking { text, signed })))
}

/// The client may have changed what it echoes, and this goes into the upstream's request as it is.
fn is_sound_object(json: &str) -> bool {
    serde_json::from_str::<serde_json::Map<_, _>>(json).is_ok()
}

/// Offers the tools that a search found, and gives the result that tells the model so.
fn load_tools(item: Node<'_>, offers: &mut Vec<Offer>) -> Result<MessageContent, Error> {
    let known = offers.len();
    openai::add_offers(item, offers)?;
    let found = offers.iter().skip(known).filter_map(|offer| match offer {
        Offer::Client(offer) => Some(offer.tool.name.as_str()),
        Offer::Server(_) => None,
    });
    Ok(MessageContent::of(EscapedText::new(&match found.collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "No tool was found.".into(),
        names => format!("These tools are loaded and can be called: {names}."),
    })))
}
