//! What each round of a turn asks, and how its answer is read.

use std::sync::Arc;

use super::ladder::RetriesLeft;
use crate::client::reply::AnthropicBlocks;
use crate::conversation::Conversation;
use crate::settings::{ModelServer, Settings};
use crate::upstream::request::Carryover;
use crate::{Error, ParserOptions};

#[derive(Debug)]
pub(crate) struct TurnPlan {
    pub(super) conversation: Conversation,
    pub(super) upstream: ModelServer,
    pub(super) settings: Arc<Settings>,
    /// The model as the client named it. The conversation has the upstream's name.
    pub(super) requested_model: String,
    /// Stands in for the count of an upstream that gives none, or whose round was cut before it did.
    pub(super) input_estimate: u64,
    pub(super) held_bytes: usize,
    pub(super) earlier: Carryover,
}

impl TurnPlan {
    /// `model` is the upstream's name for the one that `asked` names.
    pub(super) fn new(
        asked: &Conversation,
        model: String,
        upstream: ModelServer,
        settings: Arc<Settings>,
    ) -> Result<Self, Error> {
        let mut conversation = asked.prepared(&upstream)?;
        let requested_model = std::mem::replace(&mut conversation.model, model);
        Ok(Self {
            input_estimate: conversation.estimate_input_tokens(),
            held_bytes: conversation.footprint(),
            earlier: Carryover::default(),
            conversation,
            settings,
            requested_model,
            upstream,
        })
    }

    pub(super) fn parser_options(&self, retries_left: RetriesLeft) -> ParserOptions {
        let mut options = ParserOptions::default();
        let facts = options.request_facts();
        facts.strict_prose = self.conversation.strict_prose(&self.upstream);
        facts.fatal_faults = retries_left.fatal_faults();
        options.text_calls = self.settings.reads_text_calls(&self.upstream);
        options.max_calls = self.settings.max_calls;
        options.max_held_bytes = self.settings.max_frame_bytes;
        options.max_depth = self.settings.max_depth;
        self.conversation.parser_options(&self.upstream, options)
    }

    /// Adds a paused round's blocks to what later rounds send back.
    pub(super) fn add_paused(&mut self, content: AnthropicBlocks) {
        self.held_bytes += content.held_bytes();
        let (blocks, container_id) = content.finish();
        self.earlier.blocks.extend(blocks);
        self.earlier.container_id = container_id.or(self.earlier.container_id.take());
        // A resumed request must end with the paused content, and with no user text behind it.
        self.earlier.hint = None;
    }
}
