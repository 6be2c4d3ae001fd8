//! Finds text that repeats without end.
//!
//! It checks the text at fixed positions, so the result does not depend on how the text was split into
//! deltas, and a delta costs one copy. It uses only the parser's tracking of Markdown fences.

use memchr::memmem;
use toolgate_parser::FenceTracker;

/// The text is checked each time that it has grown by this much.
const STRIDE: usize = 512;
/// At least so much of the text's end is kept.
const KEPT: usize = 16 << 10;
/// Text counts as repeating once a passage has come this often, over at least this many bytes.
const LEAST_LAPS: usize = 8;
const LEAST_SPAN: usize = 4 << 10;
/// A user may ask for repeated lines, so an answer may repeat for longer than reasoning.
const ALLOWED_IN_ANSWER: usize = 16 << 10;
/// A file, a table or a row of figures may repeat for much longer still.
const ALLOWED_IN_DATA: usize = 256 << 10;
/// The periods that are tried are the distances to earlier occurrences of the text's last bytes.
const PROBE: usize = 64;
const MAX_PERIODS: usize = 16;

/// The end of one text, the answer's or the reasoning's.
#[derive(Debug, Default)]
pub(in crate::turn) struct WatchedText {
    tail: Vec<u8>,
    dropped: usize,
    fences: FenceTracker,
    /// How many bytes at the end are known to repeat.
    repeated_bytes: usize,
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
        // A character that is split between two checks is left out, which no fence depends on.
        for chunk in self.tail[self.tail.len() - STRIDE..].utf8_chunks() {
            self.fences.push(chunk.valid());
        }
        let Some(lap) = lap(&self.tail) else {
            self.repeated_bytes = 0;
            return false;
        };
        self.repeated_bytes = span_of(lap.len()).max(self.repeated_bytes + STRIDE);
        let lap = String::from_utf8_lossy(lap);
        let characters = lap.trim_matches(char::REPLACEMENT_CHARACTER).chars();
        let is_one_character = characters.count() <= 1;
        let is_data = if is_one_character {
            is_answer && self.fences.in_fence()
        } else {
            self.fences.in_fence() || !is_wordy(&lap)
        };
        let allowed = if is_data {
            ALLOWED_IN_DATA
        } else if is_answer {
            ALLOWED_IN_ANSWER
        } else {
            0
        };
        self.repeated_bytes > allowed
    }
}

/// How many bytes must repeat with this period before it counts.
fn span_of(period: usize) -> usize {
    LEAST_SPAN.max(period * LEAST_LAPS)
}

/// The passage that `text` ends by repeating.
fn lap(text: &[u8]) -> Option<&[u8]> {
    let end = text.len();
    if end < LEAST_SPAN {
        return None;
    }
    let finder = memmem::FinderRev::new(&text[end - PROBE..]);
    let start = end.saturating_sub(KEPT / LEAST_LAPS + PROBE);
    let mut period = 0;
    for _ in 0..MAX_PERIODS {
        period = end - PROBE - start - finder.rfind(text.get(start..end - period - 1)?)?;
        let span = &text[end.checked_sub(span_of(period))?..];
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

#[cfg(test)]
mod tests {
    use super::WatchedText;

    /// How many bytes of `text` pass before it is taken for a loop.
    fn cut_at(text: &str, is_answer: bool) -> Option<usize> {
        WatchedText::default().push(text, is_answer).map(str::len)
    }

    #[test]
    fn an_answer_may_repeat_for_16_kib_and_reasoning_for_4() {
        for passage in ["I will try again now. ", "!", "\n", "好"] {
            let allowed = passage.repeat((16 << 10) / passage.len());
            assert_eq!(cut_at(&allowed, true), None, "{passage}");
            let endless = allowed.repeat(2);
            assert!(cut_at(&endless, true).unwrap() < 18 << 10, "{passage}");
            assert!(cut_at(&endless, false).unwrap() < 5 << 10, "{passage}");
        }
    }

    #[test]
    fn only_a_real_fence_lets_text_repeat_for_longer() {
        let repeated = "hello world again\n".repeat(2000);
        for before in [
            "```\n  x = a[0]\n      ~~~~^^^\n```\n",
            "x = a[0]\n~~~^^^\n",
            "Write ``` to open a fence.\n",
        ] {
            assert!(cut_at(&format!("{before}{repeated}"), true).is_some());
            assert_eq!(cut_at(&format!("{before}```\n{repeated}"), true), None);
        }
    }
}
