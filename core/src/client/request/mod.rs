//! Reads a client's request.
//!
//! Unknown members are never an error. A member of the wrong type is, and the error gives its path.

mod chat;
mod common;
mod document;
pub(crate) mod escapes;
mod messages;
mod node;
mod openai;
mod responses;

use document::Document;

use crate::conversation::{Conversation, HistoryRepair};
use crate::dialect::Api;
use crate::error::Error;
use crate::http::Headers;

pub(crate) fn decode(
    api: Api,
    headers: &Headers,
    body: Vec<u8>,
    max_depth: usize,
) -> Result<Conversation, Error> {
    let document = Document::parse(body, max_depth)?;
    let request = document.root().object()?;
    let mut conversation = Conversation::new(api, String::new(), document.text.len());
    match api {
        Api::Messages => messages::decode(request, headers, &mut conversation)?,
        Api::Chat => chat::decode(request, &mut conversation)?,
        Api::Responses => responses::decode(request, &mut conversation)?,
    }
    conversation.model = request.require("model")?.string()?;
    conversation.stream = request.read("stream", node::Node::boolean)?.unwrap_or(false);
    if document.mended {
        conversation.repairs.insert(HistoryRepair::BrokenText);
    }
    Ok(conversation)
}
