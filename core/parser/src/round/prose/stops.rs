//! Finds stop sequences in prose that comes in pieces.
//!
//! It is an Aho-Corasick automaton, so a byte costs the same however many and long the sequences
//! are. Each state is the start of a sequence, which is exactly the text that must be held back.
//!
//! It uses nothing else in this crate.

use std::collections::VecDeque;

#[derive(Clone, Debug, Default)]
pub(super) struct Stops {
    /// Sorted.
    sequences: Vec<String>,
    /// Breadth first, so a state's children are neighbours, in the order of their bytes.
    states: Vec<Prefix>,
    current: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Prefix {
    /// Its text is the first `len` bytes of this sequence, and ends in `byte`.
    sequence: u32,
    len: u32,
    byte: u8,
    children: u8,
    first_child: u32,
    /// The state of the longest proper suffix of its text.
    suffix: u32,
    /// The length of the longest sequence that ends its text, or 0.
    matched: u32,
}

/// The result of scanning one piece of prose.
pub(super) struct Scanned<'a> {
    /// What is now known to stand before any sequence: text that was held, then the piece's own.
    pub(super) clear: [&'a str; 2],
    /// The sequence that ends first, and how many of the piece's bytes lie beyond it.
    pub(super) reached: Option<(String, usize)>,
}

impl Stops {
    pub(super) fn new(sequences: &[String]) -> Self {
        let mut sequences = sequences.to_vec();
        sequences.retain(|sequence| !sequence.is_empty());
        sequences.sort_unstable();
        sequences.dedup();
        let states = if sequences.is_empty() {
            Vec::new()
        } else {
            states_of(&sequences)
        };
        Self {
            sequences,
            states,
            current: 0,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    pub(super) fn scan<'a>(&'a mut self, text: &'a str) -> Scanned<'a> {
        if self.is_empty() {
            return Scanned {
                clear: ["", text],
                reached: None,
            };
        }
        let before = self.current;
        let end = text.bytes().position(|byte| {
            self.current = next(&self.states, self.current, byte);
            self.states[self.current].matched > 0
        });
        let (read, kept, reached) = match end {
            Some(last) => {
                let state = std::mem::take(&mut self.current);
                let state_text = self.text_of(state);
                let len = self.states[state].matched as usize;
                let sequence = state_text[state_text.len() - len..].to_owned();
                (last + 1, len, Some((sequence, text.len() - last - 1)))
            }
            None => (text.len(), self.held().len(), None),
        };
        let held = self.text_of(before);
        let clear = held.len() + read - kept;
        Scanned {
            clear: [
                &held[..clear.min(held.len())],
                &text[..read.saturating_sub(kept)],
            ],
            reached,
        }
    }

    /// The end of the prose, while it could be the start of a sequence.
    #[inline]
    pub(super) fn held(&self) -> &str {
        self.text_of(self.current)
    }

    /// Abandons a partly matched sequence, and returns the text that was held for it.
    pub(super) fn break_off(&mut self) -> &str {
        let state = std::mem::take(&mut self.current);
        self.text_of(state)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.sequences.len() * size_of::<String>() + self.states.capacity() * size_of::<Prefix>()
    }

    #[inline]
    fn text_of(&self, state: usize) -> &str {
        let text = |state: &Prefix| {
            self.sequences
                .get(state.sequence as usize)?
                .get(..state.len as usize)
        };
        self.states.get(state).and_then(text).unwrap_or_default()
    }
}

fn states_of(sorted: &[String]) -> Vec<Prefix> {
    let mut states = vec![Prefix::default()];
    // For each state that has no children yet, the sequences that start with its text.
    let mut unfinished = VecDeque::from([(0, 0..sorted.len())]);
    while let Some((at, range)) = unfinished.pop_front() {
        let Prefix { len, suffix, .. } = states[at];
        let next_byte = |sequence: &String| sequence.as_bytes().get(len as usize).copied();
        states[at].first_child = states.len() as u32;
        let mut first = range.start;
        for group in sorted[range].chunk_by(|one, other| next_byte(one) == next_byte(other)) {
            if let Some(byte) = next_byte(&group[0]) {
                let len = len + 1;
                let suffix = if at == 0 {
                    0
                } else {
                    next(&states, suffix as usize, byte)
                };
                let matched = if group[0].len() == len as usize {
                    len
                } else {
                    states[suffix].matched
                };
                unfinished.push_back((states.len(), first..first + group.len()));
                states.push(Prefix {
                    sequence: first as u32,
                    len,
                    byte,
                    suffix: suffix as u32,
                    matched,
                    ..Prefix::default()
                });
                // UTF-8 uses fewer than 256 byte values.
                states[at].children += 1;
            }
            first += group.len();
        }
    }
    states
}

fn next(states: &[Prefix], mut at: usize, byte: u8) -> usize {
    loop {
        let Prefix {
            first_child,
            children,
            suffix,
            ..
        } = states[at];
        let children = &states[first_child as usize..][..children.into()];
        match children.binary_search_by_key(&byte, |child| child.byte) {
            Ok(child) => return first_child as usize + child,
            Err(_) if at == 0 => return 0,
            Err(_) => at = suffix as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::Stops;

    proptest! {
        #![proptest_config(crate::seeded(3000))]

        #[test]
        fn agrees_with_a_plain_search(sequences in vec("[abéè]{0,5}", 0..5), pieces in vec("[abéè]{0,4}", 0..9)) {
            let (mut stops, mut read, mut shown) = (Stops::new(&sequences), String::new(), String::new());
            for piece in &pieces {
                read += piece;
                let scanned = stops.scan(piece);
                shown.extend(scanned.clear);
                let found = sequences.iter().filter(|it| !it.is_empty()).filter_map(|it| Some((read.find(it)?, it)));
                if let Some((at, sequence)) = found.min_by_key(|(at, it)| (at + it.len(), *at)) {
                    prop_assert_eq!(scanned.reached, Some((sequence.clone(), read.len() - at - sequence.len())));
                    prop_assert_eq!((shown.as_str(), stops.held()), (&read[..at], ""));
                    return Ok(());
                }
                prop_assert_eq!(scanned.reached, None);
                let mut ends = read.char_indices().map(|(at, _)| &read[at..]);
                let held = ends.find(|end| sequences.iter().any(|it| it.starts_with(end))).unwrap_or("");
                prop_assert_eq!(stops.held(), held);
                prop_assert_eq!(shown.clone() + held, read.clone());
            }
            prop_assert_eq!(shown + stops.break_off(), read);
            prop_assert_eq!(stops.held(), "");
        }
    }
}
