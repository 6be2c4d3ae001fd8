//! Model servers: the request out, and frames or a failure in.

pub(crate) mod failure;
pub(crate) mod frames;
pub(crate) mod models;
pub(crate) mod refusal;
pub(crate) mod request;
