//! One round's bytes in, events out.
//!
//! ```text
//! bytes ─▶ sse ─▶ frames ─┬─▶ native ─┬─▶ gate ─▶ round ─▶ events
//!           plain deltas ─┴─▶ text ───┘
//! ```
//!
//! This module joins those stages, and may use every other module of the crate.

mod events;
mod families;
#[cfg(test)]
mod tests;

pub use events::Events;

use crate::frames::FrameReader;
use crate::gate::Gate;
use crate::json::DEEPEST_JSON;
use crate::round::Round;
use crate::{Dialect, Event, ParserOptions, RoundSummary, Span, Stop, Tools, sse};

/// Reads one reply of a model, and releases each tool call in it whole and once.
///
/// Feed it, then [`poll`](Self::poll) until `None`. The last event is [`Event::End`] or
/// [`Event::Failed`]; input after that is ignored. How the input is split changes nothing but the
/// bounds between pieces of text, and how much is said provisionally.
///
/// A clone goes on by itself from the same point, so an engine can fork a reply or roll it back. Cloning
/// copies the text that is held, and shares the tools.
///
/// ```
/// use toolgate_parser::{Dialect, Event, Parser, ParserOptions, Tools};
///
/// let tools = Tools::from_json(r#"{"Bash": {"type": "object", "required": ["command"]}}"#)?;
/// let mut parser = Parser::new(Dialect::OpenAi, tools, ParserOptions::default());
/// let body = concat!(
///     r#"data: {"choices":[{"delta":{"content":"<tool_call>Bash<arg_key>command</arg_key>"}}]}"#,
///     "\n\n",
///     r#"data: {"choices":[{"delta":{"content":"<arg_value>ls</arg_value></tool_call>"}}]}"#,
///     "\n\ndata: [DONE]\n\n",
/// );
///
/// let mut calls = Vec::new();
/// for read in body.as_bytes().chunks(16).map(Some).chain([None]) {
///     match read {
///         Some(bytes) => parser.feed(bytes),
///         None => parser.finish(),
///     }
///     while let Some(event) = parser.poll() {
///         match event {
///             Event::Text(text) => print!("{text}"),
///             Event::Call(call) => calls.push((call.name, call.arguments)),
///             Event::Cut(_) => { /* close the connection */ }
///             Event::Failed(error) => return Err(error),
///             _ => {}
///         }
///     }
/// }
/// assert_eq!(calls, [("Bash".into(), r#"{"command":"ls"}"#.into())]);
/// # Ok::<(), toolgate_parser::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Parser {
    pub(crate) sse: sse::Decoder,
    pub(crate) frames: FrameReader,
    pub(crate) round: Round,
}

impl Parser {
    /// A parser for one reply in `dialect`.
    pub fn new(dialect: Dialect, tools: Tools, mut options: ParserOptions) -> Self {
        options.max_depth = options.max_depth.min(DEEPEST_JSON);
        options.request.on_qwen = dialect == Dialect::Qwen;
        options.spans &= !options.request.defused;
        let mut sse = sse::Decoder::new(options.max_held_bytes);
        if dialect == Dialect::Ollama {
            sse.read_json_lines();
        }
        Self {
            sse,
            frames: FrameReader::new(dialect),
            round: Round::new(Gate::new(tools, options), dialect),
        }
    }

    /// A parser for one reply that comes as plain text, by [`feed_text`](Self::feed_text).
    pub fn for_text(tools: Tools, options: ParserOptions) -> Self {
        // No frame is read, so any dialect serves.
        Self::new(Dialect::OpenAi, tools, options)
    }

    /// Takes the next bytes of a streamed response's body.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while self.round.is_live() && !bytes.is_empty() {
            if self
                .frames
                .alike_frame(&mut self.sse, &mut bytes, &mut self.round)
            {
                continue;
            }
            match self.sse.next(&mut bytes) {
                Ok(Some(frame)) => self.frames.frame(frame, &mut self.round),
                Ok(None) => {}
                Err(sse::TooLong) => self.round.fail_too_large("an SSE frame"),
            }
        }
        self.end_if_cut();
    }

    /// Takes the next plain text of the answer, from a host that has no SSE, such as an inference engine.
    pub fn feed_text(&mut self, text: &str) {
        self.round.text(text);
        self.end_if_cut();
    }

    /// Takes the next plain text of the reasoning, from a host that tells it from the answer itself.
    pub fn feed_reasoning(&mut self, text: &str) {
        self.round.reasoning(text);
        self.end_if_cut();
    }

    /// Takes a whole call from a host that has its name and its arguments apart, as after constrained
    /// decoding. It is repaired and validated like a native call.
    pub fn feed_call(&mut self, name: &str, arguments: &str) {
        if self.round.is_live() {
            self.frames.whole_call(name, arguments, &mut self.round);
        }
        self.end_if_cut();
    }

    /// The body ended cleanly. That is a failure if the dialect's own ending has not come.
    ///
    /// After nothing but plain deltas, it means that the model finished its answer.
    pub fn finish(&mut self) {
        if self.round.has_content() && !self.frames.has_begun() {
            return self.finish_with(Stop::EndTurn);
        }
        self.end_body(None);
    }

    /// Ends a round of plain deltas. Only a model that stopped by itself can have finished a broken call.
    pub fn finish_with(&mut self, stop: Stop) {
        self.frames.end(stop, &mut self.round);
    }

    /// The connection broke, for this `cause`. The round still ends well if its finish reason had come.
    pub fn abort(&mut self, cause: &str) {
        self.end_body(Some(cause));
    }

    /// The next event, or `None` until there is more input.
    #[inline]
    pub fn poll(&mut self) -> Option<Event<'_>> {
        self.round.poll()
    }

    /// As [`poll`](Self::poll), with the bytes of the input that the event came from. There are spans only
    /// with [`ParserOptions::spans`].
    ///
    /// A piece of text or reasoning is exactly the bytes of its span. A call or a rejection that was written
    /// as text has its whole block, and a provisional event has that block as far as it has been read. Native
    /// calls and all other events have no span.
    ///
    /// ```
    /// use toolgate_parser::{Event, Parser, ParserOptions, Tools};
    ///
    /// let mut options = ParserOptions::default();
    /// options.spans = true;
    /// let mut parser = Parser::for_text(Tools::default(), options);
    /// parser.feed_text("<think>Easy.</think>Hello.");
    /// let (event, span) = parser.poll_with_span().unwrap();
    /// assert_eq!(event, Event::Reasoning("Easy.".into()));
    /// assert_eq!(span.unwrap().range(), 7..12);
    /// ```
    pub fn poll_with_span(&mut self) -> Option<(Event<'_>, Option<Span>)> {
        self.round.poll_with_span()
    }

    /// How many bytes the model has written for the call that it is writing now. `None` if no call is
    /// under way for which [`Event::CallStarted`] was given.
    pub fn call_bytes(&self) -> Option<usize> {
        self.round.call_bytes()
    }

    /// Whether the model has produced anything so far, released or held.
    pub fn has_content(&self) -> bool {
        self.round.has_content()
    }

    /// Whether the finish reason has come, so that only usage can follow.
    pub fn has_stop_reason(&self) -> bool {
        self.frames.has_stop_reason()
    }

    /// How many bytes of the reply the parser holds, for a host that limits its memory.
    pub fn held_bytes(&self) -> usize {
        self.sse.held_bytes() + self.frames.held_bytes() + self.round.held_bytes()
    }

    /// The summary of a round that failed or that the host gave up on. [`Event::End`] carries its own.
    pub fn summary(&self) -> RoundSummary {
        self.round.summary()
    }

    fn end_body(&mut self, mut broken_by: Option<&str>) {
        if self.round.is_over() {
            return;
        }
        let is_whole = self
            .sse
            .finish()
            .is_none_or(|frame| self.frames.last_frame(frame, &mut self.round));
        self.frames.unframed(self.sse.unframed(), &mut self.round);
        if !is_whole {
            broken_by.get_or_insert("it ended inside a frame");
        }
        self.end_if_cut();
        self.frames.end_of_body(broken_by, &mut self.round);
    }

    #[inline]
    fn end_if_cut(&mut self) {
        if !self.round.is_live() && !self.round.is_over() {
            self.frames.end(Stop::EndTurn, &mut self.round);
        }
    }
}
