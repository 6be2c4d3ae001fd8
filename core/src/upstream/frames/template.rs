//! Reads a frame by comparing it with the one before.
//!
//! The template is the last parsed frame with holes in it. One hole is the string that the frame
//! carries. Others are made where frames turn out to differ in a value that no reader looks at, such
//! as a timestamp or padding, or in a running count. A frame that matches everywhere else, and has a
//! valid value of the same kind in each hole, would parse to the same thing but for its string.

use std::ops::Range;

use smallvec::SmallVec;

use crate::json::{self, string, walk};

/// The members that decide what a frame means, in any dialect. They get no holes.
const MEANINGFUL: &[&str] = &[
    "choices",
    "delta",
    "error",
    "index",
    "object",
    "response.created",
    "response_id",
    "ret",
    "success",
    "type",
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

#[derive(Debug, Default)]
pub(super) struct Template {
    frame: String,
    /// In order.
    holes: SmallVec<[Hole; 8]>,
    /// A hole is in `usage`, so the last frame that matched has news.
    has_counts: bool,
    last_counted: Vec<u8>,
}

/// A frame stops matching at this position of the template.
struct Mismatch(usize);

impl Template {
    pub(super) fn learn(&mut self, frame: &str, payload: Range<usize>) {
        frame.clone_into(&mut self.frame);
        self.holes.clear();
        self.holes.push(Hole { span: payload, filling: Filling::Payload });
        self.has_counts = false;
    }

    /// What stands between the quotes of the frame's string, if the frame is like the last.
    #[inline]
    pub(super) fn read<'a>(&mut self, frame: &'a [u8]) -> Option<&'a str> {
        let payload = loop {
            match self.compare(frame) {
                Ok(payload) => break str::from_utf8(payload).ok()?,
                Err(Mismatch(at)) => self.make_hole(at)?,
            }
        };
        if self.has_counts {
            frame.clone_into(&mut self.last_counted);
        }
        Some(payload)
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

    #[inline]
    fn compare<'a>(&self, mut frame: &'a [u8]) -> Result<&'a [u8], Mismatch> {
        let (template, mut at, mut payload) = (self.frame.as_bytes(), 0, &[][..]);
        for Hole { span, filling } in &self.holes {
            let fixed = &template[at..span.start];
            frame = frame.strip_prefix(fixed).ok_or_else(|| mismatch(at, fixed, frame))?;
            let len = match filling {
                Filling::Payload | Filling::String => string::inside_len(frame),
                Filling::Number => json::number_len(frame),
            };
            let (value, rest) = frame.split_at(len.ok_or(Mismatch(usize::MAX))?);
            if *filling == Filling::Payload {
                payload = value;
            }
            (at, frame) = (span.end, rest);
        }
        if frame == &template[at..] { Ok(payload) } else { Err(mismatch(at, &template[at..], frame)) }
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
        let is_key = self.frame[span_of(token).end..].trim_start().starts_with(':');
        let hole = match string::inside(token) {
            Some(inside) => Hole { span: span_of(inside), filling: Filling::String },
            None => Hole { span: span_of(token), filling: Filling::Number },
        };
        let place = self.holes.binary_search_by_key(&hole.span.start, |hole| hole.span.start).err()?;
        if is_key || MEANINGFUL.contains(&&*member.key) || self.holes.len() == MAX_HOLES {
            return None;
        }
        self.has_counts |= member.key == "usage";
        self.holes.insert(place, hole);
        Some(())
    }
}

#[cold]
fn mismatch(at: usize, expected: &[u8], frame: &[u8]) -> Mismatch {
    Mismatch(at + expected.iter().zip(frame).take_while(|(expected, found)| expected == found).count())
}
