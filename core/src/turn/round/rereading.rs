//! Parses a call from text that the round's own parser could not read as one: a constrained answer,
//! or a reply that a server's error quotes. A second parser reads it, so the call is validated like
//! any other.

use crate::{Parser, ParserOptions, Stop, Tools};
use toolgate_parser::json::walk;

/// The text that a server's error quotes. Nothing shows that the model had finished it.
pub(super) fn quotation(text: &str, tools: Tools, options: ParserOptions) -> Parser {
    as_text(text, Stop::Other(String::new()), tools, options)
}

/// A constrained answer is the arguments for `tool`, unless the server let the model write something else.
pub(super) fn constrained(
    text: &str,
    tool: &str,
    stop: Stop,
    tools: Tools,
    options: ParserOptions,
) -> Parser {
    let names_a_tool = walk::get(text, "arguments").is_some()
        && walk::text(text, "name").is_some_and(|it| tools.spec(&it).is_some());
    if names_a_tool || !text.trim_start().starts_with('{') {
        return as_text(text, stop, tools, options);
    }
    let mut parser = Parser::for_text(tools, options);
    parser.feed_call(tool, text);
    parser.finish_with(stop);
    parser
}

fn as_text(text: &str, stop: Stop, tools: Tools, options: ParserOptions) -> Parser {
    let mut parser = Parser::for_text(tools, options);
    parser.feed_text(text);
    parser.finish_with(stop);
    parser
}
