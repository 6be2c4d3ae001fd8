//! What an engine asks of the parser while a reply is under way: provisional events, spans and forks.

mod forks;
mod provisional;
mod spans;
