//! OpenAI Responses.

pub(super) mod decode;
mod items;
pub(super) mod reply;
mod stream;
