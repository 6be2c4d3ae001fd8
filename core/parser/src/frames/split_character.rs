//! Joins a character whose bytes a server has split between the strings of two frames.

use std::borrow::Cow;

#[derive(Clone, Debug, Default)]
pub(super) struct SplitCharacter {
    /// The incomplete bytes at the end of an earlier frame's string, and the number of the text
    /// that they belong to.
    waiting: Option<(Vec<u8>, Option<u64>)>,
    /// The same for the frame being read.
    found: Option<(Vec<u8>, Option<u64>)>,
}

impl SplitCharacter {
    /// Decodes `frame` as UTF-8. An incomplete character at the end of a string is moved to the
    /// frame that completes it.
    pub(super) fn decode<'a>(&mut self, frame: &'a [u8]) -> Cow<'a, str> {
        if let Ok(text) = str::from_utf8(frame) {
            return text.into();
        }
        let mut joined = Vec::with_capacity(frame.len());
        let mut is_completed = false;
        for part in frame.split_inclusive(|&byte| byte == b'"') {
            let start = joined.len();
            if let Some((bytes, _)) = &self.waiting
                && matches!(part, [0x80..0xc0, ..])
            {
                joined.extend_from_slice(bytes);
                is_completed = true;
            }
            joined.extend_from_slice(part);
            let unfinished = joined[start..]
                .strip_suffix(b"\"")
                .map_or(&[][..], unfinished_end)
                .to_vec();
            if !unfinished.is_empty() {
                joined.drain(joined.len() - 1 - unfinished.len()..joined.len() - 1);
                self.found = Some((unfinished, None));
            }
        }
        if is_completed {
            self.waiting = None;
        }
        String::from_utf8_lossy(&joined).into_owned().into()
    }

    /// Notes that the current frame has a string for `text`. Returns true if that text ended in an
    /// incomplete character which this frame does not complete.
    pub(super) fn is_lost_before(&mut self, text: Option<u64>, is_empty: bool) -> bool {
        if let Some((_, owner)) = &mut self.found {
            *owner = text;
        }
        let waiting = self
            .waiting
            .take_if(|(_, owner)| owner.is_none() || *owner == text && !is_empty);
        waiting.is_some_and(|(_, owner)| owner.is_some())
    }

    /// Ends the current frame. Returns true if a character is still incomplete.
    pub(super) fn end_frame(&mut self) -> bool {
        self.waiting = self.found.take().or(self.waiting.take());
        self.waiting.is_some()
    }
}

/// The incomplete UTF-8 sequence at the end of `bytes`, if there is one.
fn unfinished_end(bytes: &[u8]) -> &[u8] {
    let last = bytes
        .utf8_chunks()
        .last()
        .map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
        last
    } else {
        &[]
    }
}
