//! Fuzzes the whole parser, on a response's body.

use toolgate_core::{Dialect, Parser, ParserOptions, internals};

use crate::checks::round::{Events, Round, watched};
use crate::input::{PART, bit, options, pick, split_bytes};

/// However the body is split, and with or without the fast path, the events are the same and valid.
///
/// Input: two bytes of options, a seed that splits the input into pieces, then the body.
pub fn stream(dialect: Dialect, input: &[u8]) {
    let [flags, limits, seed, body @ ..] = input else {
        return;
    };
    let options = options(*flags, *limits);
    let end = if bit(*flags, 7) {
        |parser: &mut Parser| parser.abort("reset")
    } else {
        Parser::finish
    };
    let whole = run(Round::new(dialect, &options), &[body], end);
    let cut = run(
        Round::new(dialect, &watched(&options)),
        &split_bytes(body, *seed),
        end,
    );
    assert_eq!(whole, cut, "the split into pieces changed the events");
    assert_eq!(
        whole,
        run(general(dialect, &options), &[body], end),
        "the fast path changed the events"
    );
}

/// Frames that nearly repeat each other, as the fast path expects, mean the same to the general one.
///
/// Input: a byte for the dialect, then lines. A line that starts with `{` is a frame with holes in it.
/// Any other line is the values of the last such frame's holes, and makes one frame.
pub fn fast_path(input: &[u8]) {
    let [dialect, script @ ..] = input else {
        return;
    };
    let dialect = pick(*dialect, Dialect::ALL);
    let is_hole = |byte: &u8| char::from(*byte) == PART;
    let mut template: &[u8] = b"";
    let mut frames = Vec::new();
    for line in script.split(|&byte| byte == b'\n') {
        if line.starts_with(b"{") {
            template = line;
            continue;
        }
        let values = line.split(is_hole).chain(std::iter::repeat(&b"0"[..]));
        let mut parts: Vec<&[u8]> = template
            .split(is_hole)
            .zip(values)
            .flat_map(<[_; 2]>::from)
            .collect();
        parts.pop();
        let field: &[u8] = if dialect == Dialect::Ollama {
            b""
        } else {
            b"data: "
        };
        frames.push([field, &parts.concat()[..], b"\n\n"].concat());
    }
    let frames: Vec<&[u8]> = frames.iter().map(Vec::as_slice).collect();
    let options = ParserOptions::default();
    let fast = run(Round::new(dialect, &options), &frames, Parser::finish);
    assert_eq!(
        fast,
        run(general(dialect, &options), &frames, Parser::finish)
    );
}

fn general(dialect: Dialect, options: &ParserOptions) -> Round {
    let mut round = Round::new(dialect, options);
    internals::without_fast_path(&mut round.parser);
    round
}

fn run(mut round: Round, reads: &[&[u8]], end: fn(&mut Parser)) -> Events {
    for read in reads {
        round.step(|parser| parser.feed(read));
    }
    round.end(end)
}
