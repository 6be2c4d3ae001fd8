//! The wire protocols, one folder each.

pub(crate) mod chat;
pub(crate) mod decode;
pub(crate) mod messages;
pub(crate) mod qwen;
pub(crate) mod reply;
pub(crate) mod request;
pub(crate) mod responses;
