//! OpenAI chat completions.

pub(super) mod decode;
pub(super) mod reply;
pub(super) mod request;
mod schema;
