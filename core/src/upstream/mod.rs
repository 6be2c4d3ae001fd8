//! Model servers: the request out, and a model list or a failure in.

pub(crate) mod failure;
pub(crate) mod models;
pub(crate) mod refusal;
