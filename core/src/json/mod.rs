//! Reads and edits JSON while keeping the bytes that were not changed. It uses only `write` and the parser's
//! JSON scanner.

pub(crate) mod escapes;
mod index;
mod object;
mod span;

pub(crate) use index::{IndexedJson, Node};
pub(crate) use object::Object;
pub(crate) use span::{EscapedText, Json};
