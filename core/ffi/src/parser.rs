//! The parser behind a C handle. It wraps the core's parser, decodes UTF-8, and refuses calls that
//! come in the wrong order.

use encoding_rs::{Decoder, UTF_8};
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
            answer: UTF_8.new_decoder_without_bom_handling(),
            reasoning: UTF_8.new_decoder_without_bom_handling(),
            decoded: String::new(),
            event: None,
            event_strings: Vec::new(),
        })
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
                .poll()
                .map(|event| Event::new(&event, &mut parser.event_strings));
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
        if decode(&mut self.answer, bytes, last, &mut self.decoded) {
            self.core.feed_text(&self.decoded);
        }
    }

    fn pass_reasoning(&mut self, bytes: &[u8], last: bool) {
        if decode(&mut self.reasoning, bytes, last, &mut self.decoded) {
            self.core.feed_reasoning(&self.decoded);
        }
    }

    /// Panics inside a step, so that tests can check how a bug in the parser is handled.
    #[cfg(test)]
    pub(crate) fn fail(&mut self) -> Result<(), Failure> {
        self.step(self.state, |_| panic!("broken invariant"))
    }
}

/// Replaces `text` with the characters that `bytes` completes. False if there are none.
fn decode(decoder: &mut Decoder, bytes: &[u8], last: bool, text: &mut String) -> bool {
    text.clear();
    text.reserve(
        decoder
            .max_utf8_buffer_length(bytes.len())
            .unwrap_or(usize::MAX),
    );
    // With room for the worst case, all of the input is read.
    let _ = decoder.decode_to_string(bytes, text, last);
    !text.is_empty()
}
