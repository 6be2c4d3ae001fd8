//! The request as one target gets it: the prepared conversation, the upstream's quirks, and what earlier rounds add.
//! It also gives the parser's options for reading the answer.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::markup::{self, StartsInReasoning};
use super::policy::{RetriesLeft, Rung};
use super::stale_thinking;
use crate::config::Settings;
use crate::conversation::{Changes, Conversation, OutputFormat, Pairing, prompt};
use crate::http::Request;
use crate::protocol::reply::AnthropicBlocks;
use crate::protocol::request::{self, Carryover};
use crate::upstreams::{Lesson, ModelServer, Profile, Quirk, Quirks, Target};
use crate::{Dialect, Error, Families, ParserOptions, Time, ToolChoice};
use toolgate_parser::json::{string, walk};

#[derive(Debug)]
pub(crate) struct TurnPlan {
    /// The client's request, unchanged. It is prepared again whenever the quirks or the target
    /// change.
    pub(super) asked: Arc<Conversation>,
    pub(super) conversation: Conversation,
    pub(super) upstream: ModelServer,
    pub(super) settings: Arc<Settings>,
    /// The model as the client named it. The conversation has the upstream's name.
    pub(super) requested_model: String,
    /// The estimated tokens of the prompt. It is used if the upstream gives no count, or the round
    /// is cut before it does.
    pub(super) input_estimate: u64,
    pub(super) held_bytes: usize,
    pub(super) earlier: Carryover,
    /// The families whose markup is read in this upstream's replies.
    pub(super) families: Families,
    pub(super) starts_in_reasoning: StartsInReasoning,

    /// A retry has changed the request's form, so no quirk may be learnt from the answer.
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
        let earlier = Carryover {
            refused_members: server.lessons.get(&server.url, &model).refused_members,
            ..Carryover::default()
        };
        Self::prepare(asked, model, server, settings, earlier)
    }

    /// A plan for another target. It starts from the client's request, without this target's failed
    /// rounds.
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
        mut upstream: ModelServer,
        settings: Arc<Settings>,
        earlier: Carryover,
    ) -> Result<Self, Error> {
        choose_dialect(&mut upstream, &model);
        let mut conversation = stale_thinking::unsign(&asked, &upstream).prepared(&upstream)?;
        let requested_model = std::mem::replace(&mut conversation.model, model);
        let families = match markup::family_names(&upstream, &conversation.model) {
            Some(names) => settings.families.only(&names)?,
            None => settings.families.clone(),
        };
        let paused = earlier.blocks.iter().map(String::len).sum::<usize>();
        Ok(Self {
            input_estimate: conversation.estimate_input_tokens(),
            // Both conversations share the request's body, so it is counted once.
            held_bytes: conversation.footprint() + asked.footprint() - asked.body_bytes + paused,

            families,
            starts_in_reasoning: StartsInReasoning::of(&conversation, &upstream),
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
        let mut upstream = self.upstream.clone();
        let model = self.conversation.model.clone();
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

    /// The tool that the model must call, if the tool choice allows exactly one.
    pub(super) fn demanded_tool(&self) -> Option<String> {
        let mut tools = self.conversation.toolbox.client_tools();
        match self.conversation.toolbox.gated_choice() {
            ToolChoice::Named(name) => Some(name),
            ToolChoice::Required => match (tools.next(), tools.next()) {
                (Some(only), None) => Some(only.tool.name.clone()),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether this upstream supports a retry of the kind `rung`. `meant` is the tool that the
    /// failed call was clearly meant for.
    pub(super) fn can_take(&self, rung: Rung, meant: Option<&str>) -> bool {
        let Self {
            conversation,
            upstream,
            ..
        } = self;
        let profile = &upstream.profile;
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

    /// Gives the coming round the form that `rung` calls for. If the server's own parser has failed, it may
    /// parse `<tool_call>` tags even when it is given no tools, so the prompt then teaches brackets.
    pub(super) fn take(&mut self, rung: Rung, meant: Option<String>, has_parser_failed: bool) {
        self.earlier.sequel.constraint = if rung == Rung::Constrain { meant } else { None };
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
            // Strict prose does not apply: the user did not choose prompt tools, and prose may have
            // gone out already.
            self.upstream.strict_prose = false;
        }
    }

    /// Whether `error` is how Ollama's `/v1` ends a stream when its call parser fails: cleanly, with no finish reason.
    pub(super) fn hides_parser_failure(&self, error: &Error) -> bool {
        self.upstream.is_ollama()
            && self.upstream.profile.dialect == Dialect::OpenAi
            && error.message.ends_with("it ended with no finish reason")
    }

    pub(super) fn constraint(&self) -> Option<&str> {
        self.earlier.sequel.constraint.as_deref()
    }

    /// Removes the schema constraint after the server has refused it, and rules it out for the rest
    /// of the turn. Returns false if the round had none.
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

    /// The marker that opens a call, if the model is shown its calls and results as text.
    pub(super) fn call_marker(&self) -> Option<&'static str> {
        if self.upstream.shows_calls_as_text() {
            Some(self.upstream.call_markup(&self.conversation.model).sign)
        } else {
            None
        }
    }

    pub(super) fn lesson(&self) -> Lesson {
        self.upstream
            .lessons
            .get(&self.upstream.url, &self.conversation.model)
    }

    pub(super) fn pairing(&self) -> Pairing {
        Pairing::new(self.conversation.api, &self.upstream)
    }

    /// The output format, if the server cannot be given it beside the tools. The turn then checks the answer itself.
    pub(super) fn format_to_check(&self) -> Option<&OutputFormat> {
        let conversation = &self.conversation;
        let format = conversation.options.format.as_ref()?;
        let may_call = conversation.toolbox.may_be_called();
        if may_call
            && self.constraint().is_none()
            && prompt::format_obstacle(format, may_call, self.pairing()).is_some()
        {
            Some(format)
        } else {
            None
        }
    }

    /// Whether the last request gave the server the output format to enforce.
    pub(super) fn has_sent_format(&self) -> bool {
        let may_call =
            self.conversation.toolbox.may_be_called() && !self.earlier.sequel.withholds_tools;
        let format = self.conversation.options.format.as_ref();
        format.is_some_and(|format| {
            prompt::format_obstacle(format, may_call, self.pairing()).is_none()
        })
    }

    /// The request of the next round, and how it differs from what the client sent.
    pub(super) fn request(&self, chat_id: &str, now: Time) -> (Request, Changes) {
        request::round(
            &self.conversation,
            &self.upstream,
            &self.earlier,
            chat_id,
            now,
        )
    }

    /// A number that differs between two plans whose next requests say different things. It ignores spacing, escapes and
    /// order, in which a rewritten message differs from the client's own even if it says the same.
    pub(super) fn request_digest(&self) -> u64 {
        let (request, _) = self.request("", Time::default());
        let body = String::from_utf8_lossy(&request.body);
        let hash = |token: &str| {
            let mut hasher = DefaultHasher::new();
            (
                token.starts_with('"'),
                string::decode(token).unwrap_or(token.into()),
            )
                .hash(&mut hasher);
            hasher.finish()
        };
        walk::tokens(&body).map(hash).fold(0, u64::wrapping_add)
    }

    pub(super) fn parser_options(&self, retries_left: RetriesLeft) -> ParserOptions {
        let mut options = ParserOptions::default();
        let facts = &mut options.request;
        facts.strict_prose = self.conversation.strict_prose(&self.upstream);
        facts.fatal_faults = retries_left.fatal_faults();
        facts.keeps_attempts = true;
        facts.calls_natively = self.calls_natively();
        options.text_calls = self.upstream.reads_text_calls();
        options.families = self.families.clone();
        self.round_starts_in_reasoning().apply(&mut options);
        options.max_calls = self.settings.max_calls;
        options.max_held_bytes = self.settings.max_frame_bytes;
        options.max_depth = self.settings.max_depth;
        let mut options = self.conversation.parser_options(&self.upstream, options);
        if self.constraint().is_some() {
            // The answer is one JSON object, so any markup in it is part of a value.
            options.text_calls = false;
            options.families = self.settings.families.clone();
            options.json_output = true;
            options.stop_sequences.clear();
            options.request.strict_prose = false;
        }
        options
    }

    /// The parser's options for a text that is parsed a second time, as a whole. See
    /// `round::rereading`.
    pub(super) fn rereading_options(&self) -> ParserOptions {
        let mut options = self.parser_options(RetriesLeft::None);
        options.text_calls = self.upstream.text_calls != Some(false);
        options.json_output = false;
        StartsInReasoning::No.apply(&mut options);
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

/// Gives `upstream` the profile of the dialect that its quirks call for.
fn choose_dialect(upstream: &mut ModelServer, model: &str) {
    let mut quirks = upstream.profile.quirks;
    let dialect = upstream.dialect_with(quirks);
    if dialect == upstream.profile.dialect {
        return;
    }
    if dialect == upstream.dialect {
        // The turn goes back to the server's `/v1`, which has the quirks that the list gives.
        quirks |= upstream.model(model).quirks - upstream.pins.off;
    }
    upstream.profile = Profile {
        quirks,
        ..crate::protocol::upstream(dialect).profile
    };
}
