//! Measures a conversation, in tokens and in memory. It only reads the types of `conversation`.

mod memory;
mod tokens;
