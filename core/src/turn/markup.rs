//! What a turn tells the parser about its model's markup: whose markers count, and whether the reply
//! starts inside reasoning. It may use the turn's plan.

use serde::{Deserialize, Serialize};

use super::plan::TurnPlan;
use crate::conversation::Conversation;
use crate::upstreams::ModelServer;
use crate::{End, ParserOptions, RetryReason, Stop};

/// Whether the answer's text starts inside reasoning that the chat template has opened.
///
/// A template shows that the model starts there. But most servers take that reasoning out of the text
/// themselves, and none publishes whether it does. So the first reply decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StartsInReasoning {
    #[default]
    No,
    /// The parser holds the start of the text until it knows.
    Maybe,
    Yes,
}

impl StartsInReasoning {
    pub(super) fn of(conversation: &Conversation, upstream: &ModelServer) -> Self {
        if !may_think_first(conversation) {
            return Self::No;
        }
        let known = match upstream.starts_in_reasoning {
            Some(setting) => Some(setting),
            None if template_opens_reasoning(conversation, upstream) => {
                let lesson = upstream.lessons.get(&upstream.url, &conversation.model);
                lesson.answer_holds_reasoning
            }
            None => Some(false),
        };
        match known {
            Some(true) => Self::Yes,
            Some(false) => Self::No,
            None => Self::Maybe,
        }
    }

    pub(super) fn is_no(&self) -> bool {
        *self == Self::No
    }

    pub(super) fn apply(self, options: &mut ParserOptions) {
        options.starts_in_reasoning = self == Self::Yes;
        options.request.may_start_in_reasoning = self == Self::Maybe;
    }
}

/// An output format's grammar and a prefill both take the place of the reasoning.
fn may_think_first(conversation: &Conversation) -> bool {
    let options = &conversation.options;
    !options.thinking_off && options.format.is_none() && !conversation.ends_with_prefill()
}

fn template_opens_reasoning(conversation: &Conversation, upstream: &ModelServer) -> bool {
    let facts = upstream.model(&conversation.model).facts;
    facts.asked.is_some_and(|answer| answer.opens_reasoning)
}

/// The names of the families to read: the upstream's own, and that of the form which the prompt shows
/// to `model`. `None` if all are read.
pub(super) fn family_names(upstream: &ModelServer, model: &str) -> Option<String> {
    let mut names = upstream.family.as_deref()?.to_owned();
    if upstream.shows_calls_as_text() {
        names.extend([",", upstream.call_markup(model).family().as_str()]);
    }
    Some(names)
}

impl TurnPlan {
    pub(super) fn round_starts_in_reasoning(&self) -> StartsInReasoning {
        match self.constraint() {
            Some(_) => StartsInReasoning::No,
            None => self.starts_in_reasoning,
        }
    }

    /// What a round that ended with `end` shows of whether the server leaves the reasoning in the answer.
    pub(super) fn answer_holds_reasoning(&self, end: &End) -> Option<bool> {
        if !may_think_first(&self.conversation) || self.constraint().is_some() {
            return None;
        }
        if let Some(shown) = end.summary.started_in_reasoning {
            return Some(shown);
        }
        // A reply that was stopped early may have been still thinking, and some models make a call
        // without closing their reasoning.
        match end.stop {
            Stop::EndTurn if end.summary.has_content => Some(false),
            Stop::ToolUse if self.starts_in_reasoning != StartsInReasoning::Yes => Some(false),
            _ => None,
        }
    }

    /// Stops assuming that replies start in reasoning, if that has made a whole reply look like
    /// reasoning with no answer. Says whether it did, in which case the model must be asked again.
    pub(super) fn drop_assumed_reasoning(&mut self, end: &End) -> bool {
        let was_assumed = self.starts_in_reasoning == StartsInReasoning::Yes
            && end.summary.started_in_reasoning.is_none();
        let has_no_answer = end
            .fault
            .as_ref()
            .is_some_and(|it| it.reason == RetryReason::Empty);
        if !was_assumed || !has_no_answer || self.answer_holds_reasoning(end) != Some(false) {
            return false;
        }
        self.starts_in_reasoning = StartsInReasoning::No;
        true
    }
}
