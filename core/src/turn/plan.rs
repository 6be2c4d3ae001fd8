//! What each round of a turn asks, and how its answer is read.

use std::sync::Arc;

use super::policy::{RetriesLeft, Rung};
use crate::config::Settings;
use crate::conversation::Conversation;
use crate::protocol::reply::AnthropicBlocks;
use crate::protocol::request::{self, Carryover};
use crate::upstreams::{Lesson, ModelServer, Quirk, Quirks, Target};
use crate::{End, Error, ErrorKind, ParserOptions, Stop, Time, ToolChoice};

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

    /// A rung has changed the request's form, so the answer teaches nothing about the server.
    pub(super) is_changed_for_retry: bool,
}

impl TurnPlan {
    pub(super) fn new(
        asked: Arc<Conversation>,
        target: Target,
        settings: Arc<Settings>,
    ) -> Result<Self, Error> {
        let Target {
            mut server, model, ..
        } = target;
        server.profile.quirks = server.quirks_for(&model);
        Self::prepare(asked, model, server, settings, Carryover::default())
    }

    /// Starts again from what the client asked: another model has no use for this one's failures.
    pub(super) fn moved_to(&self, target: Target) -> Result<Self, Error> {
        Self::new(self.asked.clone(), target, self.settings.clone())
    }

    /// As `upstream/model`.
    pub(super) fn target(&self) -> String {
        self.upstream.target(&self.conversation.model)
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

            is_changed_for_retry: false,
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
        let plan = Self::prepare(
            self.asked.clone(),
            model,
            upstream,
            self.settings.clone(),
            self.earlier.clone(),
        )?;
        Ok(Self {
            is_changed_for_retry: self.is_changed_for_retry,
            ..plan
        })
    }

    /// The tool that the client demands a call to, if it leaves no choice.
    pub(super) fn demanded_tool(&self) -> Option<String> {
        let mut tools = self.conversation.toolbox.client_tools();
        match self.conversation.toolbox.gated_choice() {
            ToolChoice::Named(name) => Some(name),
            ToolChoice::Required => tools
                .next()
                .filter(|_| tools.next().is_none())
                .map(|it| it.tool.name.clone()),
            _ => None,
        }
    }

    /// `meant` is the tool that a call was plainly meant for.
    pub(super) fn can_take(&self, rung: Rung, meant: Option<&str>) -> bool {
        let (
            Self {
                conversation,
                upstream,
                ..
            },
            profile,
        ) = (self, &self.upstream.profile);
        match rung {
            Rung::Constrain => {
                let tool = meant.and_then(|name| conversation.toolbox.client_tool(name));
                profile.constrains_replies
                    && !profile.has(Quirk::NoJsonSchema)
                    && tool.is_some_and(|tool| tool.schema.is_some())
            }
            Rung::ByPrompt => {
                let is_read_by_server =
                    !upstream.teaches_by_prompt() || !profile.has(Quirk::BracketCalls);
                conversation.toolbox.may_be_called()
                    && is_read_by_server
                    && upstream.text_calls != Some(false)
            }
            _ => true,
        }
    }

    /// Gives the coming round the form that `rung` calls for. A parser that has failed aloud may read tags
    /// even where it is given no tools.
    pub(super) fn take(&mut self, rung: Rung, meant: Option<String>, has_parser_failed: bool) {
        self.earlier.sequel.constraint = meant.filter(|_| rung == Rung::Constrain);
        self.is_changed_for_retry |= rung != Rung::Correct;
        let form = if has_parser_failed || self.upstream.teaches_by_prompt() {
            Quirk::BracketCalls.into()
        } else {
            Quirks::default()
        };
        if rung == Rung::ByPrompt
            && let Ok(plan) = self.with_quirks(self.quirks() | Quirk::NoTools | form)
        {
            *self = plan;
            // The client has not asked for it, and prose may have gone out already.
            self.upstream.strict_prose = false;
        }
    }

    pub(super) fn constraint(&self) -> Option<&str> {
        self.earlier.sequel.constraint.as_deref()
    }

    /// Says whether the round was constrained. No later one of this turn is.
    pub(super) fn lift_constraint(&mut self) -> bool {
        let was_constrained = self.earlier.sequel.constraint.take().is_some();
        if was_constrained {
            self.upstream.profile.quirks |= Quirk::NoJsonSchema;
        }
        was_constrained
    }

    pub(super) fn quirks(&self) -> Quirks {
        self.upstream.profile.quirks
    }

    /// The request as the client sent it.
    pub(super) fn asked(&self) -> &Conversation {
        &self.asked
    }

    /// Whether the model is offered native tools, and has been seen to call them.
    pub(super) fn calls_natively(&self) -> bool {
        self.conversation.offers_native_tools(&self.upstream) && self.lesson().calls_natively
    }

    pub(super) fn lesson(&self) -> Lesson {
        self.upstream
            .lessons
            .get(&self.upstream.url, &self.conversation.model)
    }

    /// Whether the next request of both would be the same.
    pub(super) fn asks_as(&self, other: &Self) -> bool {
        let next = |it: &Self| {
            request::round(
                &it.conversation,
                &it.upstream,
                &it.earlier,
                "",
                Time::default(),
            )
        };
        next(self) == next(other)
    }

    /// An agent whose oldest messages are cut forgets its task, while one that is told compacts its history.
    pub(super) fn check_window(&self) -> Result<(), Error> {
        let window = self.upstream.model(&self.conversation.model).context_window;
        match window.filter(|&window| {
            self.quirks().has(Quirk::SilentOverflow) && self.input_estimate > window
        }) {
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
        let least = if is_telling {
            self.conversation.least_message_tokens()
        } else {
            0
        };
        match least > SMALLEST_WINDOW && usage.input_tokens < least {
            true => Err(self.overflow(
                &format!(", of which {} were read", usage.input_tokens),
                "has cut",
            )),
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
        let facts = &mut options.request;
        facts.strict_prose = self.conversation.strict_prose(&self.upstream);
        facts.fatal_faults = retries_left.fatal_faults();
        facts.keeps_attempts = true;
        facts.calls_natively = self.calls_natively();
        options.text_calls = self.upstream.reads_text_calls();
        options.families = self.settings.families.clone();
        options.max_calls = self.settings.max_calls;
        options.max_held_bytes = self.settings.max_frame_bytes;
        options.max_depth = self.settings.max_depth;
        let mut options = self.conversation.parser_options(&self.upstream, options);
        if self.constraint().is_some() {
            // The answer is JSON, and markup in it is a value's.
            (
                options.text_calls,
                options.json_output,
                options.stop_sequences,
            ) = (false, true, Vec::new());
            options.request.strict_prose = false;
        }
        options
    }

    /// For a text that is read a second time, as a whole.
    pub(super) fn rereading_options(&self) -> ParserOptions {
        let mut options = self.parser_options(RetriesLeft::None);
        (options.text_calls, options.json_output) =
            (self.upstream.text_calls != Some(false), false);
        options
    }

    /// Adds a paused round's blocks to what later rounds send back.
    pub(super) fn add_paused(&mut self, content: AnthropicBlocks) {
        self.held_bytes += content.held_bytes();
        let (blocks, container_id) = content.finish();
        self.earlier.blocks.extend(blocks);
        self.earlier.container_id = container_id.or(self.earlier.container_id.take());
    }
}
