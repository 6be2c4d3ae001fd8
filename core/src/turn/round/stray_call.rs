//! Watches an answer that may not call tools, in a conversation that has called some.
//!
//! An agent that asks for a summary offers no tools. A model that has made calls all along may
//! answer with one more, and the agent would store that markup in place of the session.

use std::collections::BTreeSet;

use crate::conversation::Message;
use crate::turn::TurnPlan;
use crate::{Cut, Event, Parser, ParserOptions, Tool, Tools};

/// Reads the answer a second time, with the tools that the history has called.
#[derive(Debug)]
pub(super) struct StrayCallWatch {
    parser: Parser,
    tools: Tools,
    has_call: bool,
}

impl StrayCallWatch {
    /// `None` where no stray call is to be expected.
    pub(super) fn new(plan: &TurnPlan) -> Option<Box<Self>> {
        if plan.conversation.toolbox.may_be_called() || !plan.upstream.reads_text_calls() {
            return None;
        }
        let calls = plan.asked().messages.iter().flat_map(Message::calls);
        let names: BTreeSet<&str> = calls.map(|call| call.name.as_str()).collect();
        if names.is_empty() {
            return None;
        }
        let tools: Tools = names
            .into_iter()
            .filter_map(|name| Tool::new(name, "{}").ok())
            .collect();
        let mut options = ParserOptions::default();
        options.families = plan.families.clone();
        options.json_output = plan.conversation.options.format.is_some();
        options.max_held_bytes = plan.settings.max_frame_bytes;
        Some(Box::new(Self {
            parser: Parser::for_text(tools.clone(), options),
            tools,
            has_call: false,
        }))
    }

    /// Takes more of the answer, and says whether it may still be nothing but calls.
    pub(super) fn push(&mut self, text: &str) -> bool {
        self.parser.feed_text(text);
        self.has_no_words()
    }

    /// Whether the whole answer was calls to those tools.
    pub(super) fn finish(mut self) -> bool {
        self.parser.finish();
        self.has_no_words() && self.has_call
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.parser.held_bytes()
    }

    fn has_no_words(&mut self) -> bool {
        while let Some(event) = self.parser.poll() {
            match event {
                Event::Text(text) if !text.trim().is_empty() => return false,
                Event::Cut(Cut::Prose) | Event::Failed(_) => return false,
                Event::Call(_) => self.has_call = true,
                Event::Rejected(rejection) => {
                    self.has_call |= self.tools.iter().any(|tool| tool.name() == rejection.name)
                }
                _ => {}
            }
        }
        true
    }
}
