//! The streams that the criterion suite and the comparison with peers both run on.

mod content;
mod shape;
#[cfg(test)]
mod tests;
mod workload;

pub use content::{Content, SCHEMA, TOOL, source_code};
pub use shape::Shape;
pub use workload::{Output, Workload};

use toolgate_core::{Dialect, Event, Parser, ParserOptions, Stop, Tool, Tools};

/// The tools of every workload.
pub fn tools() -> Tools {
    Tool::new(TOOL, SCHEMA).into_iter().collect()
}

/// Runs the whole parser over one round, as a host would: feed a read, then drain the events.
pub fn parse<'a>(dialect: Dialect, tools: &Tools, reads: impl Iterator<Item = &'a [u8]>) -> Output {
    let mut parser = Parser::new(dialect, tools.clone(), ParserOptions::default());
    let mut output = Output::default();
    for read in reads {
        parser.feed(read);
        drain(&mut parser, &mut output);
    }
    parser.finish();
    drain(&mut parser, &mut output);
    output
}

/// As [`parse`], for a host that has the model's tokens and no SSE.
pub fn parse_tokens(tools: &Tools, tokens: &[&str]) -> Output {
    let mut parser = Parser::new(Dialect::OpenAi, tools.clone(), ParserOptions::default());
    let mut output = Output::default();
    for token in tokens {
        parser.feed_text(token);
        drain(&mut parser, &mut output);
    }
    parser.finish_with(Stop::EndTurn);
    drain(&mut parser, &mut output);
    output
}

fn drain(parser: &mut Parser, output: &mut Output) {
    while let Some(event) = parser.poll() {
        match event {
            Event::Text(text) => output.text.push_str(&text),
            Event::Call(call) => output.calls.push((call.name, call.arguments)),
            _ => {}
        }
    }
}

/// Cuts `text` into tokens of `bytes` bytes, or a few more where that would split a character.
pub fn tokens(mut text: &str, bytes: usize) -> Vec<&str> {
    let mut tokens = Vec::new();
    while !text.is_empty() {
        let (token, rest) = text.split_at(text.ceil_char_boundary(bytes));
        tokens.push(token);
        text = rest;
    }
    tokens
}

/// A size as benchmark names give it: `1KiB`, `100KiB`, `1MiB`.
pub fn size_name(bytes: usize) -> String {
    if bytes >= 1 << 20 {
        format!("{}MiB", bytes >> 20)
    } else {
        format!("{}KiB", bytes >> 10)
    }
}
