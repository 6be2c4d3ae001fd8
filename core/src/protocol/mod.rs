//! The wire protocols. Each has a folder, with up to three jobs in it:
//!
//! | File | Side | Job |
//! | --- | --- | --- |
//! | `decode.rs` | client | Reads a client's request into a [`Conversation`] |
//! | `reply.rs` | client | Writes the parser's events as that client's reply |
//! | `request.rs` | upstream | Writes a [`Conversation`] as a model server's request |
//!
//! The folder's `mod.rs` describes each side in one constant, and this file lists those constants. All other
//! code asks for a property of a side, and never which protocol it is. The folders `decode`, `reply` and `request`
//! hold the entry points of the three jobs and what the protocols share. An upstream's reply is read by the parser,
//! its errors by `failure` and `refusal`, and its model list by `models`.
//!
//! This module may use `conversation`, `json`, `upstreams` and the parser. It knows nothing of turns or retries.

mod chat;
pub(crate) mod decode;
pub(crate) mod facts;
pub(crate) mod failure;
mod messages;
pub(crate) mod models;
pub(crate) mod ollama;
mod qwen;
pub(crate) mod refusal;
pub(crate) mod reply;
pub(crate) mod request;
mod responses;

use std::str::FromStr;

pub(crate) use self::responses::stored;
use crate::base::ids::Ids;
use crate::conversation::Conversation;
use crate::http::Request;
use crate::upstreams::{Profile, ToolScope};
use crate::{Dialect, Error};
use toolgate_parser::named_enum;

named_enum! {
    /// The protocol of a client.
    pub enum Api {
        /// Anthropic's `/v1/messages`.
        Messages = "messages",
        /// OpenAI's `/v1/chat/completions`.
        Chat = "chat",
        /// OpenAI's `/v1/responses`.
        Responses = "responses",
        /// Ollama's `/api/chat`.
        Ollama = "ollama",
    }
}

impl Api {
    pub(crate) fn protocol(self) -> &'static ClientProtocol {
        match self {
            Self::Messages => &messages::CLIENT,
            Self::Chat => &chat::CLIENT,
            Self::Responses => &responses::CLIENT,
            Self::Ollama => &ollama::CLIENT,
        }
    }

    /// The API whose turns are served at a path. `segments` are those after any `/v1`.
    pub(crate) fn at_path(segments: &[&str]) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|api| api.protocol().path == segments)
    }
}

impl FromStr for Api {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_name(text)
    }
}

/// In the order of [`Dialect`]'s variants. That enum belongs to the parser and is not exhaustive, so a `match` would
/// need a `_` arm. With an array of this length, a dialect that has no row does not compile.
const UPSTREAMS: [&UpstreamProtocol; Dialect::ALL.len()] = [
    &chat::UPSTREAM,
    &qwen::UPSTREAM,
    &messages::UPSTREAM,
    &ollama::UPSTREAM,
];

pub(crate) fn upstream(dialect: Dialect) -> &'static UpstreamProtocol {
    UPSTREAMS[dialect as usize]
}

/// How toolgate serves the clients of one protocol.
#[derive(Debug)]
pub(crate) struct ClientProtocol {
    /// The segments of its path, after `/v1`.
    path: &'static [&'static str],
    decode: fn(&decode::Incoming<'_>, &mut Conversation) -> Result<(), Error>,
    /// The members of a request that `decode` reads, and that so reach an upstream of any protocol.
    translated_members: &'static [&'static str],
    /// The other members that the API defines, some as `outer.inner`. They mean nothing in another protocol, and are
    /// left out there. A member in neither list is a server's own extension, and always goes up.
    untranslated_members: &'static [&'static str],
    new_writer: fn(reply::ReplySpec, Ids) -> Box<dyn reply::ApiWriter>,
    /// The content type of a streamed reply.
    stream_type: &'static str,
    /// An error as one line of JSON.
    error_body: fn(&Error) -> Vec<u8>,
    /// Error statuses that its clients mishandle, each with the one that they are given in its place.
    replaced_statuses: &'static [(u16, u16)],
    /// Starts the call ids that toolgate mints.
    call_id_prefix: &'static str,
    /// Its clients give up on a stream that has only keep-alives, unless those are deltas of an open block.
    needs_open_block_when_idle: bool,
    /// The scope when `TOOL_SCOPE` is not set.
    pub(crate) default_tool_scope: ToolScope,
    /// Its clients search the web by a request of its own, and show whatever is answered as the results.
    pub(crate) searches_by_request: bool,
    /// `AGENT_TURN_ALLOW_PROSE_WITH_TOOLS` applies to it.
    pub(crate) has_strict_prose: bool,
    /// Its replies have members for a chat server's signatures, so these need no thinking block to travel in.
    pub(crate) has_signature_members: bool,
    /// Which of a chat server's other delta members its replies can carry. `None` means all of them.
    pub(crate) chat_members: Option<&'static [&'static str]>,
}

/// How toolgate asks the model servers of one protocol.
#[derive(Debug)]
pub(crate) struct UpstreamProtocol {
    pub(crate) profile: Profile,
    write_request: fn(&mut request::Draft<'_>) -> Request,
    /// Moves the members of a route's `body`, which may have their names from chat completions, to their places.
    place_members: fn(&mut crate::json::Object),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_dialect_finds_its_own_row() {
        for &dialect in Dialect::ALL {
            assert_eq!(upstream(dialect).profile.dialect, dialect);
        }
    }
}
