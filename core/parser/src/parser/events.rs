//! An iterator of events, for hosts that read a response with blocking IO.

use std::io::{ErrorKind, Read};
use std::iter::FusedIterator;

use super::Parser;
use crate::types::event::Event;

const READ_SIZE: usize = 16 << 10;

/// The events of a response body that is read from `R`. A failed read ends them as [`Parser::abort`] does.
///
/// It reads no further after a cut, so dropping it then closes the connection.
///
/// ```
/// use toolgate_parser::{Dialect, Event, Events, Parser, ParserOptions, Tools};
///
/// let body: &[u8] = b"data: {\"choices\":[{\"delta\":{\"content\":\"Hi.\"}}]}\n\ndata: [DONE]\n\n";
/// let parser = Parser::new(Dialect::OpenAi, Tools::default(), ParserOptions::default());
/// let events: Vec<Event> = Events::new(parser, body).collect();
/// assert!(matches!(&events[..], [Event::Text(text), Event::End(_)] if text == "Hi."));
/// ```
#[derive(Debug)]
pub struct Events<R> {
    parser: Parser,
    reader: R,
    buffer: Box<[u8]>,
}

impl<R: Read> Events<R> {
    /// Feeds `parser` from `reader` as events are asked for.
    pub fn new(parser: Parser, reader: R) -> Self {
        Self {
            parser,
            reader,
            buffer: vec![0; READ_SIZE].into(),
        }
    }
}

impl<R: Read> Iterator for Events<R> {
    type Item = Event<'static>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(event) = self.parser.poll() {
                return Some(event.into_owned());
            }
            if self.parser.round.is_over() {
                return None;
            }
            match self.reader.read(&mut self.buffer) {
                Ok(0) => self.parser.finish(),
                Ok(len) => self.parser.feed(self.buffer.get(..len).unwrap_or_default()),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.parser.abort(&error.to_string()),
            }
        }
    }
}

impl<R: Read> FusedIterator for Events<R> {}
