//! Decides which of a round's events the client sees, so that a retry does not show an answer twice.
//!
//! - Once prose has gone out, a retry's prose is held. It is shown if that round stands with no
//!   call, or if it explains a call whose values have changed.
//! - After a guess that a call was meant, nothing of the retry is shown unless it has a call.
//! - Text that may be the markup of a call is held, and is dropped if a retry brings the call.

use std::mem;

use crate::Event;

type Events = Vec<Event<'static>>;

#[derive(Debug, Default)]
pub(in crate::turn) struct Holdback {
    mode: Mode,
    /// This round's events that wait, in order.
    held: Events,
    /// Where in `held` the text starts that may be markup.
    markup_from: Option<usize>,
    /// Such text from an earlier round.
    markup: Events,
    /// That text was all of its round's answer, so another answer replaces it.
    markup_is_whole_answer: bool,
    /// The prose around this round's calls that has not been shown.
    unshown_words: String,
    /// The size of all text that was held in this turn, as far as it may still be here.
    held_bytes: usize,
    has_shown_prose: bool,
    ends_in_space: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Show,
    /// Prose waits for the round's end, and so does all that follows it.
    HoldProse,
    /// Prose is not shown, because the client has an answer already.
    HideProse,
    /// Everything waits for a call. Agents show only the last block of a reply, so even reasoning
    /// would hide the answer that has gone out.
    AwaitCall,
}

impl Holdback {
    /// Whether `event`, which is not a call, goes out now.
    pub(in crate::turn) fn passes(&mut self, event: &Event<'_>) -> bool {
        if matches!(event, Event::MaybeCall) {
            self.markup_from.get_or_insert(self.held.len());
            return false;
        }
        let must_wait = match self.mode {
            Mode::Show => self.markup_from.is_some(),
            Mode::HoldProse => matches!(event, Event::Text(_)) || !self.held.is_empty(),
            Mode::HideProse => false,
            Mode::AwaitCall => true,
        };
        if must_wait {
            self.hold(event);
            return false;
        }
        if let Event::Text(text) = event {
            if self.mode == Mode::HideProse {
                self.unshown_words.push_str(text);
                return false;
            }
            if !text.is_empty() {
                self.has_shown_prose = self.has_shown_prose || !text.trim_start().is_empty();
                self.ends_in_space = text.ends_with(char::is_whitespace);
            }
        }
        true
    }

    /// Called before a call goes out. Returns the held events to show before it. They include the
    /// round's prose if the client has had none, or if the call `needs_words` to explain its new
    /// values.
    pub(in crate::turn) fn on_call(&mut self, needs_words: bool) -> Events {
        self.markup.clear();
        let mut events = self.take_held();
        if self.mode == Mode::Show {
            return events;
        }
        if needs_words || !self.has_shown_prose {
            self.mode = Mode::Show;
            events.insert(0, Event::Text(mem::take(&mut self.unshown_words).into()));
            self.separate(&mut events);
        } else {
            self.mode = Mode::HideProse;
        }
        events
    }

    /// Called when the round is accepted. Returns the held events, for the caller to show.
    pub(in crate::turn) fn on_accept(&mut self) -> Events {
        if self.mode == Mode::AwaitCall {
            return Vec::new();
        }
        let is_retry = mem::take(&mut self.mode) != Mode::Show;
        let mut held = self.take_held();
        let mut events = mem::take(&mut self.markup);
        if self.markup_is_whole_answer && (self.has_shown_prose || held.iter().any(is_prose)) {
            events.clear();
        }
        if is_retry {
            self.separate(&mut held);
        }
        events.append(&mut held);
        events
    }

    /// Called before a retry on the guess that a call was meant. Returns the part of the answer to
    /// show now. The caller must then call [`await_call`](Self::await_call).
    pub(in crate::turn) fn on_guess(&mut self) -> Events {
        if self.mode == Mode::AwaitCall {
            return Vec::new();
        }
        let markup = self.split_off_markup();
        let events = self.on_accept();
        self.markup = markup;
        events
    }

    pub(in crate::turn) fn await_call(&mut self) {
        self.mode = Mode::AwaitCall;
        self.take_held();
    }

    /// Called when such a retry has brought no call. Returns the rest of the first answer.
    pub(in crate::turn) fn on_first_answer(&mut self) -> Events {
        self.mode = Mode::Show;
        self.take_held();
        mem::take(&mut self.markup)
    }

    /// Called when the text that looked like markup has turned out to be prose. Returns what can be
    /// shown now.
    pub(in crate::turn) fn on_plain_text(&mut self) -> Events {
        self.markup_from = None;
        if self.mode == Mode::Show {
            self.take_held()
        } else {
            Vec::new()
        }
    }

    /// This round's markup has become calls, so it is not shown.
    pub(in crate::turn) fn drop_markup(&mut self) {
        let markup = self.split_off_markup();
        self.held.extend(
            markup
                .into_iter()
                .filter(|event| !matches!(event, Event::Text(_))),
        );
    }

    /// Called when the round has failed and another follows.
    pub(in crate::turn) fn on_retry(&mut self) {
        if self.mode == Mode::Show && self.markup_from.is_some() {
            self.markup = self.split_off_markup();
            self.markup_is_whole_answer = !self.has_shown_prose;
        }
        if self.mode != Mode::AwaitCall {
            self.mode = if self.has_shown_prose {
                Mode::HoldProse
            } else {
                Mode::Show
            };
        }
        self.take_held();
        self.unshown_words.clear();
    }

    /// Called when the request is sent again in another form. If it `was_answered` already, the
    /// second answer's prose is hidden.
    pub(in crate::turn) fn on_adapt(&mut self, was_answered: bool) {
        self.on_retry();
        if was_answered && self.mode == Mode::HoldProse {
            self.mode = Mode::HideProse;
        }
    }

    /// Holds the coming round's prose even though the client has had none.
    pub(in crate::turn) fn hold_prose(&mut self) {
        if self.mode == Mode::Show {
            self.mode = Mode::HoldProse;
        }
    }

    /// This round's prose that has not been shown, up to any markup.
    pub(in crate::turn) fn waiting_words(&self) -> String {
        let mut words = self.unshown_words.clone();
        for event in self
            .held
            .iter()
            .take(self.markup_from.unwrap_or(usize::MAX))
        {
            if let Event::Text(text) = event {
                words.push_str(text);
            }
        }
        words
    }

    pub(in crate::turn) fn has_shown_prose(&self) -> bool {
        self.has_shown_prose
    }

    pub(in crate::turn) fn held_bytes(&self) -> usize {
        let events = self.held.len() + self.markup.len();
        self.held_bytes + self.unshown_words.len() + events * size_of::<Event<'_>>()
    }

    fn hold(&mut self, event: &Event<'_>) {
        if let Event::Text(text)
        | Event::Reasoning(text)
        | Event::Signature(text)
        | Event::Opaque { json: text, .. } = event
        {
            self.held_bytes += text.len();
        }
        let starts_markup = self.markup_from == Some(self.held.len());
        match (self.held.last_mut(), event) {
            (Some(Event::Text(held)), Event::Text(more))
            | (Some(Event::Reasoning(held)), Event::Reasoning(more))
                if !starts_markup =>
            {
                held.to_mut().push_str(more);
            }
            _ => self.held.push(event.clone().into_owned()),
        }
    }

    fn take_held(&mut self) -> Events {
        self.markup_from = None;
        if self.markup.is_empty() {
            self.held_bytes = 0;
        }
        mem::take(&mut self.held)
    }

    fn split_off_markup(&mut self) -> Events {
        match self.markup_from.take() {
            Some(at) => self.held.split_off(at),
            None => Vec::new(),
        }
    }

    /// Puts a blank line before a retry's prose. Most clients join all text, which would otherwise
    /// glue two rounds' sentences together.
    fn separate(&self, events: &mut Events) {
        events.retain(|event| !matches!(event, Event::Text(text) if text.is_empty()));
        let first_text = events.iter_mut().find_map(|event| match event {
            Event::Text(text) => Some(text),
            _ => None,
        });
        if let Some(text) = first_text
            && self.has_shown_prose
            && !self.ends_in_space
            && !text.starts_with(char::is_whitespace)
        {
            text.to_mut().insert_str(0, "\n\n");
        }
    }
}

fn is_prose(event: &Event<'_>) -> bool {
    matches!(event, Event::Text(text) if !text.trim().is_empty())
}
