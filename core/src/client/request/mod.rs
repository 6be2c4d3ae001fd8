//! Reads a client's request.

use crate::conversation::Conversation;
use crate::dialect::Api;
use crate::error::Error;
use crate::http::Headers;

pub(crate) fn decode(_: Api, _: &Headers, _body: Vec<u8>, _max_depth: usize) -> Result<Conversation, Error> {
    unimplemented!()
}
