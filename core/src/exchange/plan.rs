//! What each round of a turn asks, and how its answer is read.

use std::sync::Arc;

use super::decision::RetriesLeft;
use crate::client::reply::Content;
use crate::conversation::{Conversation, HistoryRepair};
use crate::gateway::{Model, Settings};
use crate::http::Request;
use crate::parser::StrictProse;
use crate::upstream::request::{self, Attempt, Paused, Target};
use crate::{Error, Parser, ParserOptions, Time};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) conversation: Conversation,
    pub(super) settings: Arc<Settings>,
    /// The model as the client named it. The conversation has the upstream's name.
    pub(super) requested_model: String,
    pub(super) history_repairs: Vec<HistoryRepair>,
    /// Stands in for the count of an upstream that gives none, or was cut before it did.
    pub(super) input_estimate: u64,
    /// What the model is told about the last fault.
    pub(super) hint: Option<String>,
    footprint: usize,
    target: Target,
    paused: Paused,
}

impl Plan {
    pub(crate) fn new(
        mut conversation: Conversation,
        model: Model,
        settings: Arc<Settings>,
    ) -> Result<Self, Error> {
        let target = settings.target(Some(&model));
        let requested_model = std::mem::replace(&mut conversation.model, model.id);
        let history_repairs = conversation.prepare(&target)?;
        Ok(Self {
            input_estimate: conversation.estimate_input_tokens(),
            footprint: conversation.footprint(),
            hint: None,
            paused: Paused::default(),
            conversation,
            settings,
            requested_model,
            history_repairs,
            target,
        })
    }

    pub(super) fn new_chat(&self, now: Time) -> Request {
        request::new_chat(&self.conversation, &self.target, now)
    }

    pub(super) fn request(&self, chat_id: Option<&str>, now: Time) -> Request {
        let attempt = Attempt { hint: self.hint.as_deref(), chat_id, paused: &self.paused, now };
        request::round(&self.conversation, &self.target, &attempt)
    }

    pub(super) fn parser(&self, retries_left: RetriesLeft) -> Parser {
        Parser::new(self.settings.dialect, self.conversation.tools(), self.parser_options(retries_left))
    }

    pub(super) fn parser_options(&self, retries_left: RetriesLeft) -> ParserOptions {
        let mut options = self.conversation.parser_options(&self.target);
        options.text_calls = self.settings.text_calls;
        options.max_calls = options.max_calls.min(self.settings.max_calls);
        options.max_held_bytes = self.settings.max_frame_bytes;
        options.max_depth = self.settings.max_depth;
        options.strict_prose = match retries_left {
            _ if !self.conversation.strict_prose(&self.target) => StrictProse::Off,
            RetriesLeft::All => StrictProse::RetryAll,
            RetriesLeft::NotShared => StrictProse::Retry,
            RetriesLeft::None => StrictProse::LastAttempt,
        };
        options
    }

    /// Adds a paused round's blocks to what later rounds send back.
    pub(super) fn add_paused(&mut self, mut content: Content) {
        content.close();
        let earlier = self.paused.content.strip_prefix('[').and_then(|list| list.strip_suffix(']'));
        let blocks: Vec<&str> =
            earlier.into_iter().chain(content.blocks().iter().map(String::as_str)).collect();
        if !blocks.is_empty() {
            self.paused.content = format!("[{}]", blocks.join(","));
        }
        if let Some(id) = content.container_id() {
            self.paused.container = Some(serde_json::json!({ "id": id }).to_string());
        }
        // A resumed request must end with the paused content, and with no user text behind it.
        self.hint = None;
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.footprint + self.paused.content.len()
    }
}
