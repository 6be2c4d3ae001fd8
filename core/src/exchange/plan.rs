//! What each round of a turn asks, and how its answer is read.

use std::sync::Arc;

use super::ladder::RetriesLeft;
use crate::client::reply::AnthropicBlocks;
use crate::conversation::Conversation;
use crate::settings::{Lesson, ModelServer, Quirk, Quirks, Settings};
use crate::upstream::request::{self, Carryover};
use crate::{End, Error, ErrorKind, ParserOptions, Stop, Time};

/// No server cuts a prompt shorter than this.
const SMALLEST_WINDOW: u64 = 256;

#[derive(Debug)]
pub(crate) struct TurnPlan {
    /// The request as it came, to prepare afresh when the upstream turns out to want another form.
    asked: Arc<Conversation>,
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
        asked: Conversation,
        model: String,
        mut upstream: ModelServer,
        settings: Arc<Settings>,
    ) -> Result<Self, Error> {
        upstream.profile.quirks = upstream.quirks_for(&model);
        Self::prepare(Arc::new(asked), model, upstream, settings, Carryover::default())
    }

    fn prepare(
        asked: Arc<Conversation>,
        model: String,
        upstream: ModelServer,
        settings: Arc<Settings>,
        earlier: Carryover,
    ) -> Result<Self, Error> {
        let mut conversation = asked.prepared(&upstream)?;
        let requested_model = std::mem::replace(&mut conversation.model, model);
        let paused = earlier.blocks.iter().map(String::len).sum::<usize>();
        Ok(Self {
            input_estimate: conversation.estimate_input_tokens(),
            // The two share the body.
            held_bytes: conversation.footprint() + asked.footprint() - asked.body_bytes + paused,
            asked,
            earlier,
            conversation,
            settings,
            requested_model,
            upstream,
        })
    }

    pub(super) fn with_quirks(&self, quirks: Quirks) -> Result<Self, Error> {
        let (mut upstream, model) = (self.upstream.clone(), self.conversation.model.clone());
        upstream.profile.quirks = quirks;
        Self::prepare(self.asked.clone(), model, upstream, self.settings.clone(), self.earlier.clone())
    }

    pub(super) fn quirks(&self) -> Quirks {
        self.upstream.profile.quirks
    }

    pub(super) fn lesson(&self) -> Lesson {
        self.upstream.lessons.get(&self.upstream.url, &self.conversation.model)
    }

    /// Whether the next request of both would be the same.
    pub(super) fn asks_as(&self, other: &Self) -> bool {
        let next =
            |it: &Self| request::round(&it.conversation, &it.upstream, &it.earlier, "", Time::default());
        next(self) == next(other)
    }

    /// An agent whose oldest messages are cut forgets its task, while one that is told compacts its history.
    pub(super) fn check_window(&self) -> Result<(), Error> {
        let window = self.upstream.model(&self.conversation.model).context_window;
        match window
            .filter(|&window| self.quirks().has(Quirk::SilentOverflow) && self.input_estimate > window)
        {
            Some(window) => Err(self.overflow(&format!(" > {window} maximum"), "would cut")),
            None => Ok(()),
        }
    }

    /// The window of a model that is not loaded yet is unknown, but the count of its prompt shows a cut.
    /// A call that has gone out cannot be taken back.
    pub(super) fn check_count(&self, End { stop, usage, .. }: &End) -> Result<(), Error> {
        let is_telling =
            self.quirks().has(Quirk::SilentOverflow) && !usage.estimated && usage.input_tokens > 0;
        let window = || self.upstream.model(&self.conversation.model).context_window;
        // No estimate is so far off that half a window overflows.
        let is_telling = is_telling
            && *stop != Stop::ToolUse
            && window().is_none_or(|window| self.input_estimate > window / 2);
        let least = if is_telling { self.conversation.least_message_tokens() } else { 0 };
        match least > SMALLEST_WINDOW && usage.input_tokens < least {
            true => Err(self.overflow(&format!(", of which {} were read", usage.input_tokens), "has cut")),
            false => Ok(()),
        }
    }

    fn overflow(&self, limit: &str, cuts: &str) -> Error {
        let advice = "raise its context length, which for Ollama is OLLAMA_CONTEXT_LENGTH";
        let tokens = self.input_estimate;
        let message = format!(
            "prompt is too long: {tokens} tokens{limit} (an estimate; the upstream {cuts} it in silence: {advice})"
        );
        Error::new(ErrorKind::ContextOverflow, message)
    }

    pub(super) fn parser_options(&self, retries_left: RetriesLeft) -> ParserOptions {
        let mut options = ParserOptions::default();
        let facts = options.request_facts();
        facts.strict_prose = self.conversation.strict_prose(&self.upstream);
        facts.fatal_faults = retries_left.fatal_faults();
        options.text_calls = self.settings.reads_text_calls(&self.upstream);
        options.families = self.settings.families.clone();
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
