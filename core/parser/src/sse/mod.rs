//! Splits a byte stream into the frames of server-sent events, or into lines of JSON. It uses nothing else in this crate.
//!
//! Lines are split before any decoding, so a read may end anywhere. A frame that lies within one
//! read is borrowed from it. Only a frame that spans several reads is copied.

#[cfg(test)]
mod tests;

const BOM: &[u8] = b"\xef\xbb\xbf";

/// What a frame's `event` field said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum EventField {
    #[default]
    Message,
    Error,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) kind: EventField,
    pub(crate) data: &'a [u8],
    /// The lines before this frame that are not SSE fields.
    pub(crate) unframed: &'a [u8],
}

/// A line or a frame is longer than the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TooLong;

#[derive(Clone, Debug)]
pub(crate) struct Decoder {
    limit: usize,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// The last read ended in CR, so a leading LF belongs to it.
    after_cr: bool,
    frame: FrameLines,
}

/// The lines of the frame that is being read.
#[derive(Clone, Debug, Default)]
struct FrameLines {
    kind: EventField,
    data: Vec<u8>,
    has_data: bool,
    /// The lines since the last frame that are not SSE fields. A server may answer 200 with a bare
    /// error.
    unframed: Vec<u8>,
    /// The `unframed` lines of the frame that was returned last, which borrows them.
    given_unframed: Vec<u8>,
    past_first_line: bool,
    /// A line that opens a JSON object is a whole frame.
    has_json_lines: bool,
}

impl Decoder {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit,
            line: Vec::new(),
            after_cr: false,
            frame: FrameLines::default(),
        }
    }

    /// Reads the stream as lines of JSON (NDJSON), each of which is a frame.
    pub(crate) fn read_json_lines(&mut self) {
        self.frame.has_json_lines = true;
    }

    /// Takes bytes off the front of `input` until a frame is whole or none are left.
    #[inline]
    pub(crate) fn next<'a, 'input: 'a>(
        &'a mut self,
        input: &mut &'input [u8],
    ) -> Result<Option<Frame<'a>>, TooLong> {
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
            if self.line.len() + end > self.limit {
                return Err(TooLong);
            }
            let (line, rest) = input.split_at(end);
            if let Some((data, rest)) = self.whole_frame(line, rest) {
                *input = rest;
                return Ok(Some(Frame {
                    kind: self.frame.dispatch(),
                    data,
                    unframed: &[],
                }));
            }
            let Some((&ending, rest)) = rest.split_first() else {
                self.line.extend_from_slice(line);
                *input = rest;
                break;
            };
            self.after_cr = ending == b'\r';
            *input = rest;
            if self.end_line(line)? {
                return Ok(Some(self.frame.take()));
            }
        }
        Ok(None)
    }

    /// Lets `measure` say how long the next frame's data is, which saves the search for its end. The
    /// data must hold no line ending. If a frame really ends there, it is taken off `input`.
    #[inline]
    pub(crate) fn next_measured<'a, T>(
        &mut self,
        input: &mut &'a [u8],
        measure: impl FnOnce(&'a [u8]) -> Option<(T, usize)>,
    ) -> Option<(T, &'a [u8])> {
        if !self.is_between_frames() {
            return None;
        }
        let start = input.strip_prefix(b"data: ")?;
        let (found, len) = measure(start)?;
        let (data, rest) = start.split_at_checked(len)?;
        if len + b"data: ".len() > self.limit {
            return None;
        }
        *input = after_blank_line(rest)?;
        self.after_cr = false;
        self.frame.dispatch();
        Some((found, data))
    }

    /// Call this when the body has ended. Returns any last frame that lacks its blank line, which
    /// may be truncated.
    pub(crate) fn finish(&mut self) -> Option<Frame<'_>> {
        let line = std::mem::take(&mut self.line);
        if !line.is_empty() {
            self.frame.add(&line);
        }
        if self.frame.has_data {
            Some(self.frame.take())
        } else {
            None
        }
    }

    /// What came after the last frame and is not SSE.
    pub(crate) fn unframed(&self) -> &[u8] {
        self.frame.unframed.trim_ascii()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.line.len() + self.frame.data.len() + self.frame.unframed.len()
    }

    #[inline]
    fn is_between_frames(&self) -> bool {
        self.line.is_empty()
            && !self.frame.has_data
            && self.frame.kind != EventField::Error
            && self.frame.unframed.is_empty()
    }

    /// The fast path for a frame of one `data` line and a blank line. Returns its data and the rest
    /// of the input.
    #[inline]
    fn whole_frame<'a>(&self, line: &'a [u8], rest: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        if !self.is_between_frames() {
            return None;
        }
        let rest = after_blank_line(rest)?;
        Some((field_value(line.strip_prefix(b"data:")?), rest))
    }

    /// Whether the line that ends with `tail` completes a frame.
    fn end_line(&mut self, tail: &[u8]) -> Result<bool, TooLong> {
        let completes = if self.line.is_empty() {
            self.frame.add(tail)
        } else {
            self.line.extend_from_slice(tail);
            let completes = self.frame.add(&self.line);
            self.line.clear();
            completes
        };
        let longest = self.frame.data.len().max(self.frame.unframed.len());
        if longest > self.limit {
            Err(TooLong)
        } else {
            Ok(completes)
        }
    }
}

impl FrameLines {
    /// Whether `line` completes a frame.
    fn add(&mut self, mut line: &[u8]) -> bool {
        if !std::mem::replace(&mut self.past_first_line, true) {
            line = line.strip_prefix(BOM).unwrap_or(line);
        }
        if line.is_empty() {
            if !self.has_data {
                self.kind = EventField::Message;
            }
            return self.has_data;
        }
        if self.has_json_lines && line.trim_ascii_start().starts_with(b"{") {
            self.data.clear();
            self.data.extend_from_slice(line);
            self.has_data = true;
            return true;
        }
        let colon = line
            .iter()
            .position(|&byte| byte == b':')
            .unwrap_or(line.len());
        let value = field_value(line.get(colon + 1..).unwrap_or_default());
        match &line[..colon] {
            // llama.cpp has sent its errors under a field of their own.
            field @ (b"data" | b"error") => {
                if field == b"error" {
                    self.kind = EventField::Error;
                }
                if self.has_data {
                    self.data.push(b'\n');
                } else {
                    self.data.clear();
                }
                self.has_data = true;
                self.data.extend_from_slice(value);
            }
            b"event" => {
                self.kind = match value {
                    b"" | b"message" => EventField::Message,
                    b"error" => EventField::Error,
                    _ => EventField::Other,
                }
            }
            b"" | b"id" | b"retry" => {}
            _ => {
                self.unframed.extend_from_slice(line);
                self.unframed.push(b'\n');
            }
        }
        false
    }

    fn take(&mut self) -> Frame<'_> {
        self.given_unframed = std::mem::take(&mut self.unframed);
        Frame {
            kind: self.dispatch(),
            data: &self.data,
            unframed: &self.given_unframed,
        }
    }

    #[inline]
    fn dispatch(&mut self) -> EventField {
        self.has_data = false;
        self.past_first_line = true;
        std::mem::take(&mut self.kind)
    }
}

#[inline]
fn after_blank_line(line_end: &[u8]) -> Option<&[u8]> {
    line_end
        .strip_prefix(b"\n\n")
        .or_else(|| line_end.strip_prefix(b"\r\n\r\n"))
}

fn field_value(after_colon: &[u8]) -> &[u8] {
    after_colon.strip_prefix(b" ").unwrap_or(after_colon)
}
