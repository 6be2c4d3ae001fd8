//! The part of a turn's state that belongs to one upstream request, and the reading of its answer.
//!
//! It may use the rest of `turn`, the parser and `io`.

mod admission;
mod evidence;
mod extras;
mod missed;
mod progress;
mod reading;
mod repetition;
mod rereading;
mod schema;
mod stray_call;
mod upstream;

pub(super) use evidence::{Evidence, is_cut};
pub(super) use schema::check_answer;

use self::extras::RoundExtras;
use self::missed::MissedCalls;
use self::progress::StartedCall;
use self::stray_call::StrayCallWatch;
use self::upstream::UpstreamRound;
use super::plan::TurnPlan;
use super::policy::{RetriesLeft, Rung};
use crate::protocol::reply::AnthropicBlocks;
use crate::{Parser, Provisional, Time, Tools};

#[derive(Debug, Default)]
pub(super) struct RoundState {
    /// The request and the parser of its answer. `None` once the round is over.
    pub(super) upstream: Option<Box<UpstreamRound>>,
    /// The tools that the parser has.
    pub(super) tools: Tools,
    /// What matching the patterns of this round's calls has cost so far.
    pattern_work: usize,
    pub(super) evidence: Evidence,
    /// The round's content, for an upstream that wants it back after a pause or with a correction.
    pub(super) blocks: AnthropicBlocks,
    pub(super) missed: MissedCalls,
    pub(super) extras: RoundExtras,
    stray_call_watch: Option<Box<StrayCallWatch>>,
    started_call: Option<StartedCall>,
    /// The client has been given some of this round's content.
    pub(super) has_shown: bool,
    /// The round goes on from a pause.
    pub(super) is_resumed: bool,
}

/// When and why a round starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub(super) at: Time,
    pub(super) rung: Option<Rung>,
    pub(super) is_resumed: bool,
    /// The last connection was lost, so this round needs a new one.
    pub(super) is_resent: bool,
}

impl Start {
    pub(super) fn at(at: Time) -> Self {
        Self {
            at,
            rung: None,
            is_resumed: false,
            is_resent: false,
        }
    }
}

impl RoundState {
    pub(super) fn new(plan: &TurnPlan, retries_left: RetriesLeft, start: Start) -> Self {
        let mut options = plan.parser_options(retries_left);
        options.request.passes_chunks = true;
        options.provisional = Provisional::Starts;
        let tools = plan.conversation.tools();
        let parser = Parser::new(plan.upstream.profile.dialect, tools.clone(), options);
        let upstream = UpstreamRound::new(parser, plan, start.at, start.is_resent);
        Self {
            upstream: Some(Box::new(upstream)),
            tools,
            stray_call_watch: StrayCallWatch::new(plan),
            is_resumed: start.is_resumed,
            ..Self::default()
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.upstream
            .as_ref()
            .map_or(0, |upstream| upstream.held_bytes())
            + self.evidence.held_bytes()
            + self.blocks.held_bytes()
            + self.extras.held_bytes
            + self
                .stray_call_watch
                .as_ref()
                .map_or(0, |watch| watch.held_bytes())
    }
}
