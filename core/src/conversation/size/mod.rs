//! The size of a conversation, in tokens and in memory. Both only read it.

mod memory;
mod tokens;
