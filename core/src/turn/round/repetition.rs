//! Finds text that repeats without end.
//!
//! It looks only at fixed positions, so the bounds of deltas change nothing and a delta costs one copy.

use memchr::memmem;

const STRIDE: usize = 512;
const KEPT: usize = 16 << 10;
/// A loop has gone round this often, and for this long.
const LEAST_LAPS: usize = 8;
const LEAST_SPAN: usize = 4 << 10;
/// A file, a table or a row of figures may well repeat, but not for this long.
const LEAST_DATA_SPAN: usize = 256 << 10;
/// The text's last bytes, whose earlier places are the periods worth a try.
const PROBE: usize = 64;
const MAX_PERIODS: usize = 16;

/// The end of one text, the answer's or the reasoning's.
#[derive(Debug, Default)]
pub(in crate::turn) struct WatchedText {
    tail: Vec<u8>,
    dropped: usize,
    in_fence: bool,
    /// How long it has been periodic at every look.
    periodic_bytes: usize,
}

impl WatchedText {
    /// Takes `text`. If a loop shows within it, it takes only the start, and returns that.
    #[inline]
    pub(in crate::turn) fn push<'a>(&mut self, text: &'a str, is_answer: bool) -> Option<&'a str> {
        let mut rest = text.as_bytes();
        while let Some((part, after)) = rest.split_at_checked(STRIDE - self.tail.len() % STRIDE) {
            self.tail.extend_from_slice(part);
            rest = after;
            if self.is_looping(is_answer) {
                return text.get(..text.ceil_char_boundary(text.len() - rest.len()));
            }
        }
        self.tail.extend_from_slice(rest);
        None
    }

    /// All of the text, or at least its last 16 KiB.
    pub(in crate::turn) fn tail(&self) -> &str {
        self.tail
            .utf8_chunks()
            .map(|chunk| chunk.valid())
            .find(|text| !text.is_empty())
            .unwrap_or_default()
    }

    pub(in crate::turn) fn len(&self) -> usize {
        self.dropped + self.tail.len()
    }

    pub(in crate::turn) fn held_bytes(&self) -> usize {
        self.tail.len()
    }

    fn is_looping(&mut self, is_answer: bool) -> bool {
        if self.tail.len() >= 2 * KEPT {
            self.dropped += self.tail.drain(..KEPT).len();
        }
        // Two bytes more, for a fence that the last look saw only the start of.
        let new = &self.tail[self.tail.len().saturating_sub(STRIDE + 2)..];
        let fences = memmem::find_iter(new, "```").chain(memmem::find_iter(new, "~~~"));
        self.in_fence ^= fences.count() % 2 == 1;
        let Some(lap) = lap(&self.tail) else {
            self.periodic_bytes = 0;
            return false;
        };
        self.periodic_bytes += STRIDE;
        let lap = String::from_utf8_lossy(lap);
        match lap.trim_matches(char::REPLACEMENT_CHARACTER).chars().nth(1) {
            // In an answer, a run of one character may be padding or encoded data.
            None => !is_answer,
            Some(_) => !self.in_fence && is_wordy(&lap) || self.periodic_bytes >= LEAST_DATA_SPAN,
        }
    }
}

/// What `text` ends by repeating.
fn lap(text: &[u8]) -> Option<&[u8]> {
    let end = text.len();
    let probe = &text[end.checked_sub(LEAST_SPAN).map(|_| end - PROBE)?..];
    let (finder, start) = (
        memmem::FinderRev::new(probe),
        end.saturating_sub(KEPT / LEAST_LAPS + PROBE),
    );
    let mut period = 0;
    for _ in 0..MAX_PERIODS {
        period = end - PROBE - start - finder.rfind(text.get(start..end - period - 1)?)?;
        let span = &text[end.checked_sub(LEAST_SPAN.max(period * LEAST_LAPS))?..];
        if span[period..] == span[..span.len() - period] {
            return Some(&span[..period]);
        }
    }
    None
}

/// Whether it is mostly letters, of any script, and not a table's row or a record.
fn is_wordy(lap: &str) -> bool {
    let letters = lap
        .chars()
        .filter(|c| c.is_alphabetic())
        .map(char::len_utf8)
        .sum::<usize>();
    let is_record = lap.is_ascii() && !lap.contains(' ') && lap.contains(',');
    2 * letters > lap.len() && !lap.contains(['|', '\t', '{', '<']) && !is_record
}
