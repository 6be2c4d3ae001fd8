//! The public types that go into a parser and come out of it. They may use `json` and `schema`.

pub(crate) mod attempt;
pub(crate) mod call_key;
pub(crate) mod dialect;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod named;
pub(crate) mod span;
pub(crate) mod summary;
pub(crate) mod tool;
