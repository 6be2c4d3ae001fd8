//! The Qwen web chat API.

pub(super) mod request;
