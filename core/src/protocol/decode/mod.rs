//! Reads a client's request.
//!
//! Unknown members are never an error. A member of the wrong type is, and the error gives its path.

pub(super) mod common;
pub(super) mod openai;

use std::sync::Arc;

pub(crate) use super::messages::decode::message as anthropic_message;
use super::{chat, messages, responses};
use crate::json::{IndexedJson, Node};

use crate::conversation::Conversation;
use crate::http::Headers;
use crate::{Api, Error};

/// The output items of earlier turns, which a Responses request may refer to by id.
pub(crate) struct KeptItems<'a> {
    pub(crate) find: &'a dyn Fn(&str) -> Option<Arc<str>>,
    /// They count as part of the body.
    pub(crate) max_body_bytes: usize,
}

impl KeptItems<'_> {
    pub(crate) const NONE: Self = Self {
        find: &|_| None,
        max_body_bytes: 0,
    };
}

/// For a request that stands alone.
pub(crate) fn decode(
    api: Api,
    headers: &Headers,
    body: Vec<u8>,
    max_depth: usize,
) -> Result<Conversation, Error> {
    decode_with(api, headers, body, max_depth, &KeptItems::NONE)
}

pub(crate) fn decode_with(
    api: Api,
    headers: &Headers,
    body: Vec<u8>,
    max_depth: usize,
    kept: &KeptItems<'_>,
) -> Result<Conversation, Error> {
    let document = IndexedJson::parse("the request body", body, max_depth)?;
    let request = document.root().object()?;
    let mut conversation = Conversation::new(api, String::new(), document.text.len());
    match api {
        Api::Messages => messages::decode::decode(request, headers, &mut conversation)?,
        Api::Chat => chat::decode::decode(request, &mut conversation)?,
        Api::Responses => responses::decode::decode(request, kept, &mut conversation)?,
    }
    conversation.model = request.require("model")?.string()?;
    conversation.stream = request.read("stream", Node::boolean)?.unwrap_or(false);
    conversation.repairs.extend(&document.repairs);
    Ok(conversation)
}
