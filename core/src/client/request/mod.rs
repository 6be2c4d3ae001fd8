//! Reads a client's request.
//!
//! Unknown members are never an error. A member of the wrong type is, and the error gives its path.

mod chat;
mod common;
mod messages;
mod node;
mod openai;
mod responses;

pub(crate) use messages::message as anthropic_message;
pub(crate) use node::{IndexedJson, Node};

use crate::conversation::Conversation;
use crate::http::Headers;
use crate::{Api, Error};

pub(crate) fn decode(
    api: Api,
    headers: &Headers,
    body: Vec<u8>,
    max_depth: usize,
) -> Result<Conversation, Error> {
    let document = IndexedJson::parse("the request body", body, max_depth)?;
    let request = document.root().object()?;
    let mut conversation = Conversation::new(api, String::new(), document.text.len());
    match api {
        Api::Messages => messages::decode(request, headers, &mut conversation)?,
        Api::Chat => chat::decode(request, &mut conversation)?,
        Api::Responses => responses::decode(request, &mut conversation)?,
    }
    conversation.model = request.require("model")?.string()?;
    conversation.stream = request.read("stream", Node::boolean)?.unwrap_or(false);
    conversation.repairs.extend(&document.repairs);
    Ok(conversation)
}
