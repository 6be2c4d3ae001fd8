//! Collects a parser's events in a form that does not depend on how the input was split, and checks
//! what must hold of every round.

use toolgate_core::{
    Channel, Dialect, Event, Parser, ParserOptions, Provisional, Stop, ToolChoice,
};

use super::calls;
use crate::input::TOOLS;

pub type Events = Vec<Event<'static>>;

pub struct Round {
    pub parser: Parser,
    options: ParserOptions,
    events: Events,
    /// The pieces of each provisional call, joined.
    drafts: Vec<String>,
}

/// `options` with provisional events and spans, which must change no other event.
pub fn watched(options: &ParserOptions) -> ParserOptions {
    let mut options = options.clone();
    options.provisional = Provisional::Arguments;
    options.spans = true;
    options
}

impl Round {
    pub fn new(dialect: Dialect, options: &ParserOptions) -> Self {
        let parser = Parser::new(dialect, TOOLS.clone(), options.clone());
        Self {
            parser,
            options: options.clone(),
            events: Vec::new(),
            drafts: Vec::new(),
        }
    }

    /// Gives the parser an input and takes its events, joining neighbouring pieces of text.
    pub fn step(&mut self, input: impl FnOnce(&mut Parser)) {
        input(&mut self.parser);
        while let Some(event) = self.parser.poll() {
            match (self.events.last_mut(), event) {
                (Some(Event::Text(so_far)), Event::Text(piece))
                | (Some(Event::Reasoning(so_far)), Event::Reasoning(piece)) => {
                    so_far.to_mut().push_str(&piece)
                }
                (_, Event::CallStarted { .. }) => self.drafts.push(String::new()),
                (_, Event::CallArguments { number, piece, .. }) => self.drafts[number] += &piece,
                (_, Event::Call(mut call)) => {
                    if let Some(number) = call.provisional.take() {
                        assert_eq!(self.drafts[number], call.arguments);
                    }
                    call.span = None;
                    self.events.push(Event::Call(call));
                }
                (_, Event::Rejected(mut rejection)) => {
                    rejection.provisional = None;
                    rejection.span = None;
                    self.events.push(Event::Rejected(rejection));
                }
                (_, event) => self.events.push(event.into_owned()),
            }
        }
    }

    /// Gives the last input, and checks what holds of every round.
    pub fn end(mut self, input: impl FnOnce(&mut Parser)) -> Events {
        self.step(input);
        let Self {
            events, options, ..
        } = self;
        let is_last = |event: &Event<'_>| matches!(event, Event::End(_) | Event::Failed(_));
        assert_eq!(
            events.iter().position(is_last).map(|at| at + 1),
            Some(events.len()),
            "{events:#?}"
        );
        if let Some(cut) = events
            .iter()
            .position(|event| matches!(event, Event::Cut(_)))
        {
            assert!(
                matches!(events[cut + 1], Event::End(_)),
                "something follows the cut: {events:#?}"
            );
        }
        let calls = calls_of(&events);
        calls::check(
            &calls,
            if options.tool_choice == ToolChoice::None {
                0
            } else {
                options.max_calls
            },
        );
        check_repeats(&events);
        if let ToolChoice::Named(chosen) = &options.tool_choice {
            assert!(
                calls.iter().all(|(name, _)| name == chosen),
                "{calls:?} are not all {chosen}"
            );
        }
        if let Some(Event::End(end)) = events.last() {
            assert_eq!(end.stop == Stop::ToolUse, !calls.is_empty(), "{events:#?}");
            assert!(
                calls.is_empty() || end.fault.is_none(),
                "a round with a call is retried: {events:#?}"
            );
        }
        events
    }
}

/// Only a native call may repeat another.
fn check_repeats(events: &[Event<'_>]) {
    let mut keys = Vec::new();
    for event in events {
        if let Event::Call(call) = event {
            let is_repeat = keys.contains(&call.key());
            assert!(
                !is_repeat || call.channel == Channel::Native,
                "{call:?} was delivered twice"
            );
            keys.push(call.key());
        }
    }
}

pub fn calls_of(events: &[Event<'_>]) -> Vec<(String, String)> {
    let call = |event: &Event<'_>| match event {
        Event::Call(call) => Some((call.name.clone(), call.arguments.clone())),
        _ => None,
    };
    events.iter().filter_map(call).collect()
}

pub fn prose_of(events: &[Event<'_>]) -> String {
    events
        .iter()
        .filter_map(|event| {
            if let Event::Text(text) = event {
                Some(&**text)
            } else {
                None
            }
        })
        .collect()
}
