//! Learns a server's quirks from what it does with the requests that a turn sends anyway.

use super::plan::TurnPlan;
use crate::upstream::refusal;
use crate::upstreams::{Lesson, Quirk, Quirks};
use crate::{End, Error, Stop, Usage};

/// The most changed requests in one turn.
const MAX_TRIALS: usize = 8;
/// Fewer tokens of tools could hide in a template's own.
const LEAST_TELLING_TOOLS: u64 = 32;

#[derive(Debug, Default)]
pub(super) struct Learner {
    /// What the replies have shown of the upstream.
    pub(super) seen: Lesson,
    tried: Quirks,
    trials: usize,
    /// The last quirk tried, and the refusal that it was to cure.
    last: Option<(Quirk, String)>,
    /// Those in force that are to be kept once the server answers.
    on_trial: Quirks,
    /// Those that a count has proved, whatever the server seemed to take before.
    proved: Quirks,
}

impl Learner {
    /// Changes `plan`, if the round shows that the upstream wants another form of the request.
    pub(super) fn adapt(
        &mut self,
        round: &Result<End, Error>,
        had_content: bool,
        plan: &mut TurnPlan,
    ) -> Option<(Quirk, String)> {
        match round {
            Err(_) if had_content => None,
            Err(error) => self
                .cure(error, plan)
                .map(|quirk| (quirk, error.message.clone())),
            Ok(End {
                stop: Stop::ToolUse | Stop::Refusal,
                ..
            }) => None,
            Ok(End { usage, .. }) => self.cure_dropped_tools(usage, plan).then(|| {
                let cause = format!(
                    "a prompt of {} tokens cannot have held the tools",
                    usage.input_tokens
                );
                (Quirk::NoTools, cause)
            }),
        }
    }

    /// Changes `plan` by the first quirk that `error` points to and that makes a difference to the request.
    fn cure(&mut self, error: &Error, plan: &mut TurnPlan) -> Option<Quirk> {
        // The same refusal again shows that the last change was beside the point.
        if let Some((useless, _)) = self
            .last
            .take_if(|(_, refusal)| is_same(refusal, &error.message))
        {
            self.on_trial = self.on_trial - useless;
            *plan = plan.with_quirks(plan.quirks() - useless).ok()?;
        }
        let mut rows = refusal::rows_for(error, &plan.conversation.model);
        let quirk = rows
            .find(|row| self.try_out(row.quirk, row.lasts(error, &plan.conversation), plan))?
            .quirk;
        self.last = Some((quirk, error.message.clone()));
        Some(quirk)
    }

    /// Turns to tools by prompt if the count of a round with no call proves that the model never saw them.
    fn cure_dropped_tools(&mut self, usage: &Usage, plan: &mut TurnPlan) -> bool {
        let may_drop = plan.upstream.profile.leaks_calls
            && plan.conversation.offers_native_tools(&plan.upstream);
        if !may_drop || usage.estimated || plan.lesson().calls_natively {
            return false;
        }
        // A count too low even for the messages is that of a cut prompt, or leaves out a cache.
        let tools = plan.conversation.least_tool_tokens();
        let beyond_messages = || {
            usage
                .input_tokens
                .checked_sub(plan.conversation.least_message_tokens())
        };
        let is_proved = tools >= LEAST_TELLING_TOOLS
            && beyond_messages().is_some_and(|tokens| tokens < tools)
            && self.try_out(Quirk::NoTools, true, plan);
        if is_proved {
            self.proved |= Quirk::NoTools;
        }
        is_proved
    }

    /// The server has answered. Returns the quirks that no turn knew before.
    pub(super) fn confirm(&mut self, plan: &TurnPlan) -> Quirks {
        self.last = None;
        let cured = std::mem::take(&mut self.on_trial) - (plan.lesson().needless - self.proved);
        let lesson = Lesson {
            learnt: cured | (self.seen.learnt - plan.upstream.pins.off - plan.quirks()),
            needless: refusal::needless(&plan.conversation, plan.quirks()),
            ..self.seen
        };
        plan.upstream
            .lessons
            .add(&plan.upstream.url, &plan.conversation.model, lesson)
    }

    fn try_out(&mut self, quirk: Quirk, lasts: bool, plan: &mut TurnPlan) -> bool {
        if self.trials == MAX_TRIALS
            || (self.tried | plan.quirks() | plan.upstream.pins.off).has(quirk)
        {
            return false;
        }
        let changed = plan.with_quirks(plan.quirks() | quirk).ok();
        let Some(changed) = changed.filter(|changed| !changed.asks_as(plan)) else {
            return false;
        };
        *plan = changed;
        self.trials += 1;
        self.tried |= quirk;
        if lasts {
            self.on_trial |= quirk;
        }
        true
    }
}

/// Request ids and positions differ between two tellings of one refusal.
fn is_same(one: &str, other: &str) -> bool {
    let is_word = |word: &&str| !word.contains(|c: char| c.is_ascii_digit());
    one.split(' ')
        .filter(is_word)
        .eq(other.split(' ').filter(is_word))
        && members(one).eq(members(other))
}

/// The last step of each path, such as `messages.3.reasoning`.
fn members(message: &str) -> impl Iterator<Item = &str> {
    message
        .split(' ')
        .filter_map(|word| Some(word.rsplit_once('.')?.1))
        .filter(|it| !it.contains(char::is_numeric))
}
