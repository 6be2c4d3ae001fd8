//! Once prose has gone out, a retry's prose is shown only if its round stands and has no call.
//! A retry for a mere sign shows nothing at all unless it has a call.

use std::mem;

use crate::Event;

#[derive(Debug, Default)]
pub(in crate::turn) struct Holdback {
    mode: ProseFate,
    /// The retry's prose and whatever followed it, in order.
    held: Vec<Event<'static>>,
    held_bytes: usize,
    prose_shown: bool,
    ends_in_space: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum ProseFate {
    #[default]
    Show,
    Hold,
    Drop,
    /// It is dropped, and all else waits for a call: agents show only the last block of a reply.
    Doubt,
}

impl Holdback {
    /// Whether `event` goes out now. It is no call: those always do.
    pub(in crate::turn) fn passes(&mut self, event: &Event<'_>) -> bool {
        match (self.mode, event) {
            (ProseFate::Show, Event::Text(text)) if !text.is_empty() => {
                self.prose_shown = self.prose_shown || !text.trim_start().is_empty();
                self.ends_in_space = text.ends_with(char::is_whitespace);
                true
            }
            (ProseFate::Drop | ProseFate::Doubt, Event::Text(_)) => false,
            (ProseFate::Doubt, _) => {
                self.hold(event);
                false
            }
            (ProseFate::Hold, _) if matches!(event, Event::Text(_)) || !self.held.is_empty() => {
                self.hold(event);
                false
            }
            _ => true,
        }
    }

    /// The round has a call. Returns what was held, less its prose.
    pub(in crate::turn) fn on_call(&mut self) -> Vec<Event<'static>> {
        if matches!(self.mode, ProseFate::Hold | ProseFate::Doubt) {
            self.mode = ProseFate::Drop;
        }
        let mut held = self.take();
        held.retain(|event| !matches!(event, Event::Text(_)));
        held
    }

    /// The round stands. Returns what was held, to be offered again.
    pub(in crate::turn) fn on_accept(&mut self) -> Vec<Event<'static>> {
        if self.mode == ProseFate::Doubt {
            return Vec::new();
        }
        self.mode = ProseFate::Show;
        let mut held = self.take();
        // Most clients join all text, which would glue two rounds' sentences together.
        if let Some(Event::Text(text)) = held.first_mut()
            && !self.ends_in_space
            && !text.starts_with(char::is_whitespace)
        {
            text.to_mut().insert_str(0, "\n\n");
        }
        held
    }

    pub(in crate::turn) fn on_retry(&mut self) {
        if self.mode != ProseFate::Doubt {
            self.mode = if self.prose_shown {
                ProseFate::Hold
            } else {
                ProseFate::Show
            };
        }
        self.take();
    }

    /// The answer that has gone out stands, unless a call comes.
    pub(in crate::turn) fn on_guess(&mut self) {
        self.mode = ProseFate::Doubt;
        self.take();
    }

    /// The same question goes again in another form, so an answer that has gone out is not given twice.
    pub(in crate::turn) fn on_adapt(&mut self, answered: bool) {
        self.on_retry();
        if answered && self.mode == ProseFate::Hold {
            self.mode = ProseFate::Drop;
        }
    }

    pub(in crate::turn) fn has_shown_prose(&self) -> bool {
        self.prose_shown
    }

    pub(in crate::turn) fn shows_prose(&self) -> bool {
        self.mode == ProseFate::Show
    }

    pub(in crate::turn) fn held_bytes(&self) -> usize {
        self.held_bytes + self.held.len() * mem::size_of::<Event<'_>>()
    }

    fn hold(&mut self, event: &Event<'_>) {
        if let Event::Text(text)
        | Event::Reasoning(text)
        | Event::Signature(text)
        | Event::Opaque { json: text, .. } = event
        {
            self.held_bytes += text.len();
        }
        match (self.held.last_mut(), event) {
            (Some(Event::Text(held)), Event::Text(more))
            | (Some(Event::Reasoning(held)), Event::Reasoning(more)) => {
                held.to_mut().push_str(more)
            }
            _ => self.held.push(event.clone().into_owned()),
        }
    }

    fn take(&mut self) -> Vec<Event<'static>> {
        self.held_bytes = 0;
        mem::take(&mut self.held)
    }
}
