//! The agent loop through toolgate: a [`Run`], whose turns are those that `serve` would make.

use super::folder::TOOLS;
use super::score::{Ending, Scorer};
use super::way::Contender;
use crate::base::write::{ToJson, list, object};
use crate::conversation::ContentBlock;
use crate::exchange::{Entry, EntryKind};
use crate::io::{self, Outbox, UpstreamInput};
use crate::run::{Action, Dispatch, History, Outcome, Run, RunOptions};
use crate::{Error, Stop, Time};

#[derive(Debug)]
pub(super) struct GatewayLoop {
    run: Run,
    /// How many calls of the latest reply have not run yet.
    calls_left: usize,
}

impl GatewayLoop {
    pub(super) fn start(
        contender: &Contender,
        scorer: &Scorer,
        seed: u64,
        now: Time,
    ) -> Result<Self, Error> {
        let tools = TOOLS.iter().map(|tool| {
            object! { "name": tool.name, "description": tool.description, "input_schema": tool.schema() }
        });
        let thinking = if contender.thinks {
            None
        } else {
            Some(object! { "type": "disabled" })
        };
        let request = object! {
            "model": &contender.target.model,
            "temperature": 0u64,
            "max_tokens": contender.max_tokens(),
            "thinking": thinking,
            "tools": list(tools),
        };
        let mut history = History::default();
        history.push_user(scorer.request());
        let options = RunOptions {
            // The scorer limits the turns, and the settings limit the rounds of each.
            max_rounds: usize::MAX,
            ..RunOptions::default()
        };
        let settings = &contender.settings;
        let run = Run::new(&request.to_json(), history, settings, options, seed, now)?;
        Ok(Self { run, calls_left: 0 })
    }

    /// Returns `None` while the task goes on.
    pub(super) fn advance(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        scorer: &mut Scorer,
        out: &mut Outbox,
    ) -> Option<Ending> {
        self.run.advance(input, out.now);
        let mut ending = None;
        while ending.is_none() {
            match self.run.poll_action()? {
                Action::Send(request) => out.send(request),
                Action::CloseUpstream => out.close_upstream(),
                Action::Log(level, line) => out.push(io::Action::Log(level, line)),
                Action::Record { name, bytes } => out.push(io::Action::Record { name, bytes }),
                Action::Entry(entry) => add_entry(&entry, scorer),
                Action::Dispatch(call) => ending = self.run_call(&call, scorer, out.now),
                Action::Done(outcome) => ending = Some(self.ending(outcome, scorer)),
            }
        }
        let usage = self.run.usage();
        scorer.score.input_tokens = usage.input_tokens;
        scorer.score.output_tokens = usage.output_tokens;
        ending
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.run.poll_wait().deadline
    }

    fn run_call(&mut self, call: &Dispatch, scorer: &mut Scorer, now: Time) -> Option<Ending> {
        if self.calls_left == 0 {
            self.take_reply(scorer);
        }
        self.calls_left = self.calls_left.saturating_sub(1);
        let result = scorer.run_call(&call.name, &call.arguments);
        if self.calls_left == 0 && scorer.is_out_of_turns() {
            return Some(Ending::OutOfTurns);
        }
        // An error is not marked as one, since the direct loop's API has no such mark.
        let taken = self.run.handle_result(&call.id, Ok(&result), now);
        taken.err().map(Ending::Failed)
    }

    fn ending(&mut self, outcome: Outcome, scorer: &mut Scorer) -> Ending {
        match outcome {
            Outcome::Answered { stop, .. } => {
                self.take_reply(scorer);
                let at_token_limit = stop == Stop::MaxTokens;
                Ending::Stopped { at_token_limit }
            }
            Outcome::Failed(error) => Ending::Failed(error),
            Outcome::RoundLimit | Outcome::Cancelled => Ending::OutOfTurns,
        }
    }

    fn take_reply(&mut self, scorer: &mut Scorer) {
        let mut reasoning = String::new();
        let mut text = String::new();
        for block in self.run.last_reply() {
            match block {
                ContentBlock::Thinking(thinking) => reasoning += &thinking.text.decode(),
                ContentBlock::Text(piece, _) => text += &piece.decode(),
                ContentBlock::Call(_) => self.calls_left += 1,
                _ => {}
            }
        }
        scorer.add_reply(&reasoning, &text);
    }
}

/// Counts a round, or adds what the gateway did to the transcript.
fn add_entry(entry: &Entry, scorer: &mut Scorer) {
    match entry.kind {
        EntryKind::Round => scorer.score.rounds += 1,
        // The scorer notes these itself.
        EntryKind::Narration | EntryKind::Call | EntryKind::Result => {}
        kind => {
            scorer.note(kind.as_str(), &entry.text);
            for detail in &entry.details {
                scorer.note(detail.part.as_str(), &detail.text);
            }
        }
    }
}
