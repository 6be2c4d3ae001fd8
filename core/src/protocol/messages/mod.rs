//! Anthropic Messages.

mod blocks;
pub(super) mod decode;
mod frame;
pub(super) mod reply;
pub(super) mod request;
