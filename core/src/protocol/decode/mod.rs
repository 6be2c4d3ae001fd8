//! Reads a client's request into a `Conversation`, by its protocol's decoder. `common` and `openai` hold the parts
//! that several protocols write alike.
//!
//! Unknown members are never an error. A member of the wrong type is, and the error gives its path.
//!
//! It may use `conversation`, `json` and the protocols' folders.

pub(super) mod common;
pub(super) mod openai;

use std::sync::Arc;

pub(crate) use super::messages::decode::message as anthropic_message;

use crate::json::{IndexedJson, Node};

use crate::conversation::{Conversation, HistoryRepair};
use crate::http::Headers;
use crate::{Api, Error};

/// What a gateway has stored of earlier turns, which a Responses request may refer to by id.
pub(crate) struct KeptItems<'a> {
    /// Gives an item as JSON. For the id of a response, it gives the list of all its conversation's items.
    pub(crate) find: &'a dyn Fn(&str) -> Option<Arc<str>>,
    /// They count as part of the body.
    pub(crate) max_body_bytes: usize,
}

impl KeptItems<'_> {
    pub(crate) const NONE: Self = Self {
        find: &|_| None,
        max_body_bytes: 0,
    };

    /// False for [`NONE`](Self::NONE).
    pub(super) fn has_store(&self) -> bool {
        self.max_body_bytes > 0
    }
}

/// What a protocol's decoder is given.
pub(super) struct Incoming<'a> {
    /// The body, which is an object.
    pub(super) request: Node<'a>,
    pub(super) headers: &'a Headers,
    pub(super) kept: &'a KeptItems<'a>,
}

/// Decodes a request that cannot refer to items of earlier turns.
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
    let incoming = Incoming {
        request,
        headers,
        kept,
    };
    (api.protocol().decode)(&incoming, &mut conversation)?;
    conversation.options.members = request.extra(&[]);
    conversation.model = request.require("model")?.string()?;
    // A decoder has set the default of its API.
    if let Some(stream) = request.read("stream", Node::boolean)? {
        conversation.stream = stream;
    }
    if document.has_broken_text {
        conversation.repairs.insert(HistoryRepair::BrokenText);
    }
    Ok(conversation)
}
