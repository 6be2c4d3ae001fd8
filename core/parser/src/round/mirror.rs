//! Some servers send the same reasoning twice: in its own field, and in `<think>` tags in the content.
//! This passes each part of it on once. It uses nothing else of the crate.

use std::borrow::Cow;

/// Two channels that agree on this many bytes carry the same text.
const COMPARED_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReasoningChannel {
    Field,
    Content,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Mirror {
    /// The start of the reasoning, from whichever channel is ahead.
    start: String,
    /// Indexed by channel.
    states: [State; 2],
    /// For each channel, where in `start` the text begins that it has only repeated.
    dropped_from: [usize; 2],
}

#[derive(Clone, Copy, Debug)]
enum State {
    /// The channel has agreed with so many bytes of `start`.
    Comparing(usize),
    Passes,
    IsCopy,
}

impl Default for State {
    fn default() -> Self {
        Self::Comparing(0)
    }
}

impl Mirror {
    /// The part of `text` that the other channel has not brought already.
    #[inline(always)]
    pub(super) fn filter<'a>(&mut self, channel: ReasoningChannel, text: &'a str) -> Cow<'a, str> {
        match self.states[channel as usize] {
            State::Passes => text.into(),
            State::IsCopy => "".into(),
            State::Comparing(agreed) => self.compare(channel, agreed, text),
        }
    }

    #[inline(never)]
    fn compare<'a>(
        &mut self,
        channel: ReasoningChannel,
        mut agreed: usize,
        text: &'a str,
    ) -> Cow<'a, str> {
        let is_first = self.start.is_empty();
        // The two channels differ in the newline after `<think>`.
        let mut rest = if agreed == 0 { text.trim_start() } else { text };
        let dropped_from = self.dropped_from[channel as usize];
        while let Some(expected) = self.start[agreed..].chars().next()
            && !rest.is_empty()
        {
            let Some(after) = rest.strip_prefix(expected) else {
                // They are two texts after all, so what was taken for a copy goes out now.
                self.states = [State::Passes; 2];
                let dropped = &self.start[dropped_from..agreed];
                return format!("{dropped}{rest}").into();
            };
            agreed += expected.len_utf8();
            rest = after;
        }
        if agreed >= COMPARED_BYTES {
            self.states[channel as usize] = State::IsCopy;
            return "".into();
        }
        if !rest.is_empty() {
            self.start.reserve(COMPARED_BYTES + 4 - self.start.len());
            let room = rest.ceil_char_boundary(COMPARED_BYTES - agreed);
            self.start.push_str(&rest[..room]);
            agreed = self.start.len();
            self.dropped_from[channel as usize] = agreed;
        }
        self.states[channel as usize] = if agreed >= COMPARED_BYTES {
            State::Passes
        } else {
            State::Comparing(agreed)
        };
        if is_first { text.into() } else { rest.into() }
    }
}
