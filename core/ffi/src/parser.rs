//! The parser behind a C handle. It wraps the core's parser, decodes UTF-8, and refuses calls that
//! come in the wrong order.

use std::ffi::CString;

use toolgate_parser::internal::{read_options, read_stop};
use toolgate_parser::{Parser as Core, Stop, Tools};

use crate::event::Event;
use crate::status::{Failure, Status};

/// Reads one round of a model's output. Parsers share nothing, and one may move between threads.
pub struct Parser {
    core: Core,
    state: State,
    answer: Decoder,
    reasoning: Decoder,
    decoded: String,
    event: Option<Event>,
    event_strings: Vec<u8>,
    /// The structural tag and the triggers, once they were asked for.
    grammar: Option<[CString; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    New,
    Bytes,
    Text,
    Finished,
    /// Set while the core's parser runs. If that panics, this state remains and later calls fail.
    Poisoned,
}

impl Parser {
    pub(crate) fn new(tools: &str, options: Option<&str>) -> Result<Self, Failure> {
        let tools = Tools::from_json(tools)
            .map_err(|error| Failure::invalid(format!("tools_json: {error}")))?;
        let (dialect, options) = read_options(options, &tools)
            .map_err(|error| Failure::invalid(format!("options_json: {error}")))?;
        Ok(Self {
            core: Core::new(dialect, tools, options),
            state: State::New,
            answer: Decoder::default(),
            reasoning: Decoder::default(),
            decoded: String::new(),
            event: None,
            event_strings: Vec::new(),
            grammar: None,
        })
    }

    /// The last event is not copied, since it points into this parser.
    pub(crate) fn fork(&mut self) -> Result<Self, Failure> {
        self.step(self.state, |_| {})?;
        Ok(Self {
            core: self.core.clone(),
            state: self.state,
            answer: self.answer.clone(),
            reasoning: self.reasoning.clone(),
            decoded: String::new(),
            event: None,
            event_strings: Vec::new(),
            grammar: None,
        })
    }

    /// The structural tag, and the triggers as a JSON array.
    pub(crate) fn grammar(&mut self) -> Result<&[CString; 2], Failure> {
        let strings = match self.grammar.take() {
            Some(strings) => strings,
            None => {
                let grammar = self
                    .core
                    .grammar()
                    .map_err(|error| Failure::invalid(error.message))?;
                let triggers = serde_json::Value::from(grammar.triggers).to_string();
                // JSON holds no NUL.
                [grammar.structural_tag, triggers]
                    .map(|json| CString::new(json).unwrap_or_default())
            }
        };
        Ok(self.grammar.insert(strings))
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.check_input(State::Bytes)?;
        self.step(State::Bytes, |parser| parser.core.feed(bytes))
    }

    pub(crate) fn feed_text(&mut self, text: &[u8]) -> Result<(), Failure> {
        self.check_input(State::Text)?;
        self.step(State::Text, |parser| parser.pass_answer(text, false))
    }

    pub(crate) fn feed_reasoning(&mut self, text: &[u8]) -> Result<(), Failure> {
        self.check_input(State::Text)?;
        self.step(State::Text, |parser| parser.pass_reasoning(text, false))
    }

    pub(crate) fn finish(&mut self, stop: Option<&str>) -> Result<(), Failure> {
        let stop = match stop {
            None if self.state != State::Text => {
                self.check_input(State::Bytes)?;
                return self.step(State::Finished, |parser| parser.core.finish());
            }
            None => Stop::EndTurn,
            Some(name) => read_stop(name).map_err(Failure::invalid)?,
        };
        self.check_input(State::Text)?;
        self.step(State::Finished, |parser| {
            parser.pass_reasoning(&[], true);
            parser.pass_answer(&[], true);
            parser.core.finish_with(stop);
        })
    }

    pub(crate) fn abort(&mut self, cause: &str) -> Result<(), Failure> {
        self.check_input(self.state)?;
        self.step(State::Finished, |parser| parser.core.abort(cause))
    }

    pub(crate) fn poll(&mut self) -> Result<Option<&Event>, Failure> {
        self.step(self.state, |parser| {
            parser.event = parser
                .core
                .poll_with_span()
                .map(|(event, span)| Event::new(&event, span, &mut parser.event_strings));
        })?;
        Ok(self.event.as_ref())
    }

    fn check_input(&self, kind: State) -> Result<(), Failure> {
        let message = match (self.state, kind) {
            (State::Finished, _) => "the parser has been finished: create one for each round",
            (State::Bytes, State::Text) => {
                "the parser has been fed bytes, so it takes no text and no stop"
            }
            (State::Text, State::Bytes) => "the parser has been fed text, so it takes no bytes",
            _ => return Ok(()),
        };
        Err(Failure(Status::InvalidState, message.into()))
    }

    fn step(&mut self, next: State, work: impl FnOnce(&mut Self)) -> Result<(), Failure> {
        if std::mem::replace(&mut self.state, State::Poisoned) == State::Poisoned {
            return Err(Failure(
                Status::Panic,
                "an earlier call on this parser met a bug: free it".into(),
            ));
        }
        work(self);
        self.state = next;
        Ok(())
    }

    fn pass_answer(&mut self, bytes: &[u8], last: bool) {
        if self.answer.decode(bytes, last, &mut self.decoded) {
            self.core.feed_text(&self.decoded);
        }
    }

    fn pass_reasoning(&mut self, bytes: &[u8], last: bool) {
        if self.reasoning.decode(bytes, last, &mut self.decoded) {
            self.core.feed_reasoning(&self.decoded);
        }
    }

    /// Panics inside a step, so that tests can check how a bug in the parser is handled.
    #[cfg(test)]
    pub(crate) fn fail(&mut self) -> Result<(), Failure> {
        self.step(self.state, |_| panic!("broken invariant"))
    }
}

/// Decodes UTF-8 as a stream, since a token may end inside a character.
#[derive(Clone, Default)]
struct Decoder {
    unfinished: Vec<u8>,
}

impl Decoder {
    /// Replaces `text` with the characters that `bytes` completes. False if there are none.
    fn decode(&mut self, bytes: &[u8], last: bool, text: &mut String) -> bool {
        self.unfinished.extend_from_slice(bytes);
        let tail = self
            .unfinished
            .utf8_chunks()
            .last()
            .map_or(&[][..], |it| it.invalid());
        let may_go_on = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let kept = if may_go_on && !last { tail.len() } else { 0 };
        let end = self.unfinished.len() - kept;
        text.clear();
        text.push_str(&String::from_utf8_lossy(&self.unfinished[..end]));
        self.unfinished.drain(..end);
        !text.is_empty()
    }
}
