//! Reads a frame by comparing it with the one before.
//!
//! The template is the last parsed frame with holes in it. One hole is the string that the frame
//! carries. Others are made where frames turn out to differ in a value that no reader looks at, such
//! as a timestamp or padding, or in a running count. A frame that matches everywhere else, and has a
//! valid value of the same kind in each hole, would parse to the same thing but for its string.

use std::ops::Range;

use crate::json::{self, string, walk};

/// The members that decide what a frame means, in any dialect. They get no holes.
const MEANINGFUL: &[&str] = &[
    "choices",
    "delta",
    "error",
    "index",
    "message",
    "object",
    "response.created",
    "response_id",
    "ret",
    "success",
    "type",
];
/// Members whose value matters only for their own frame. Any other member that changes may be a
/// running count.
const PER_FRAME: &[&str] = &[
    "created",
    "created_at",
    "id",
    "obfuscation",
    "p",
    "timestamp",
];
const MAX_HOLES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Filling {
    Payload,
    String,
    Number,
}

#[derive(Clone, Debug)]
struct Hole {
    span: Range<usize>,
    filling: Filling,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Template {
    frame: String,
    /// In order.
    holes: Vec<Hole>,
    /// One of the holes is in a running count such as `usage`, so the last matching frame is kept
    /// in `last_counted`.
    has_counts: bool,
    last_counted: Vec<u8>,
}

/// A frame's string.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Payload<'a> {
    /// What stands between its quotes.
    pub(super) inside: &'a str,
    /// It is known to have no escapes.
    pub(super) is_plain: bool,
}

/// The rest of a frame does not start with the fixed part of the template that starts at `at`.
struct Mismatch<'a> {
    at: usize,
    rest: &'a [u8],
}

impl Template {
    /// Makes `frame` the template. Returns false if it has several lines, since the fast path reads
    /// only one.
    pub(super) fn learn(&mut self, frame: &str, payload: Range<usize>) -> bool {
        frame.clone_into(&mut self.frame);
        self.holes.clear();
        self.holes.push(Hole {
            span: payload,
            filling: Filling::Payload,
        });
        self.has_counts = false;
        !frame.contains('\n')
    }

    /// Returns the string of `frame` if it matches the template. Adds holes where the frame differs
    /// in a value that may differ.
    pub(super) fn read<'a>(&mut self, frame: &'a [u8]) -> Option<Payload<'a>> {
        loop {
            match self.compare(frame) {
                Ok((payload, [])) => {
                    self.keep_counts(frame);
                    return Some(payload);
                }
                Ok(_) | Err(None) => return None,
                Err(Some(Mismatch { at, rest })) => {
                    let same = self
                        .frame
                        .bytes()
                        .skip(at)
                        .zip(rest)
                        .take_while(|(fixed, found)| fixed == *found);
                    self.make_hole(at + same.count())?;
                }
            }
        }
    }

    /// The string and the length of the frame that `input` starts with, if it is like the last.
    #[inline]
    pub(super) fn read_start<'a>(&self, input: &'a [u8]) -> Option<(Payload<'a>, usize)> {
        self.compare(input)
            .ok()
            .map(|(payload, rest)| (payload, input.len() - rest.len()))
    }

    #[inline]
    pub(super) fn keep_counts(&mut self, frame: &[u8]) {
        if self.has_counts {
            self.last_counted.clear();
            self.last_counted.extend_from_slice(frame);
        }
    }

    /// The last frame that matched, if its usage has not been read.
    pub(super) fn take_counts(&mut self) -> Option<String> {
        let frame = Some(&self.last_counted).filter(|frame| !frame.is_empty())?;
        let frame = String::from_utf8_lossy(frame).into_owned();
        self.last_counted.clear();
        Some(frame)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.frame.len() + self.last_counted.len()
    }

    /// Compares the start of `rest` with the template, and returns the payload and the bytes after
    /// the frame. `Err(None)` means that a hole holds an invalid value.
    #[inline(always)]
    fn compare<'a>(
        &self,
        mut rest: &'a [u8],
    ) -> Result<(Payload<'a>, &'a [u8]), Option<Mismatch<'a>>> {
        let (template, mut at, mut payload) = (self.frame.as_bytes(), 0, Payload::default());
        for Hole { span, filling } in &self.holes {
            rest = rest
                .strip_prefix(&template[at..span.start])
                .ok_or(Mismatch { at, rest })?;
            let len = match filling {
                Filling::Number => json::number_len(rest).ok_or(None)?,
                Filling::String => string::inside_len(rest).ok_or(None)?,
                Filling::Payload => {
                    let plain = string::plain_len(rest);
                    let is_plain = rest.get(plain) == Some(&b'"');
                    let len = if is_plain {
                        plain
                    } else {
                        string::inside_len(rest).ok_or(None)?
                    };
                    payload = Payload {
                        inside: str::from_utf8(&rest[..len]).map_err(|_| None)?,
                        is_plain,
                    };
                    len
                }
            };
            at = span.end;
            rest = &rest[len..];
        }
        Ok((
            payload,
            rest.strip_prefix(&template[at..])
                .ok_or(Mismatch { at, rest })?,
        ))
    }

    /// Makes a hole of the value at `at`, if it is one that may differ.
    #[cold]
    fn make_hole(&mut self, at: usize) -> Option<()> {
        let span_of = |part: &str| json::span_in(&self.frame, part);
        // A number that has grown longer first differs just past its end.
        let holds = |part: &str| span_of(part).start <= at && at <= span_of(part).end;
        let member = walk::members(&self.frame).find(|member| holds(member.value))?;
        let token = walk::tokens(member.value).find(|token| {
            holds(token) && token.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit())
        })?;
        let is_key = self.frame[span_of(token).end..]
            .trim_start()
            .starts_with(':');
        let hole = match string::inside(token) {
            Some(inside) => Hole {
                span: span_of(inside),
                filling: Filling::String,
            },
            None => Hole {
                span: span_of(token),
                filling: Filling::Number,
            },
        };
        let place = self
            .holes
            .binary_search_by_key(&hole.span.start, |hole| hole.span.start)
            .err()?;
        if is_key || MEANINGFUL.contains(&&*member.key) || self.holes.len() == MAX_HOLES {
            return None;
        }
        self.has_counts |= !PER_FRAME.contains(&&*member.key);
        self.holes.insert(place, hole);
        Some(())
    }
}
