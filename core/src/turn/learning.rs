//! Learns what a server wants from what it does with the requests that a turn sends anyway. No probe is sent.
//!
//! A refusal leads to a trial: the request is changed and sent again, which costs the model no attempt. If the server
//! then answers, the changes that will hold for later turns are stored in the upstream's `Lessons`.

use std::collections::BTreeSet;
use std::mem;

use super::plan::TurnPlan;
use crate::protocol::refusal::{self, Room};
use crate::protocol::request::extensions;
use crate::upstreams::{Ability, Lesson, Quirk, Quirks};
use crate::{End, Error, Stop, Time, Usage};

/// The most changed requests in one turn.
const MAX_TRIALS: usize = 8;
/// If the tools take fewer tokens than this, a prompt's count cannot show whether they were
/// dropped, since a template adds about as many of its own.
const LEAST_TELLING_TOOLS: u64 = 32;

/// A change to the request, which is sent again.
#[derive(Debug)]
pub(super) struct Adaptation {
    /// A quirk's name, `limit_lowered`, `old_images_left_out`, `no_open_reasoning` or `member_left_out`.
    pub(super) name: &'static str,
    pub(super) cause: String,
}

#[derive(Debug, Default)]
pub(super) struct Learner {
    /// What the replies have shown of the upstream.
    pub(super) seen: Lesson,
    tried: Quirks,
    trials: usize,
    /// The last quirk tried, and the refusal that it was to cure.
    last: Option<(Quirk, String)>,
    /// The quirks in force that are to be kept once the server answers.
    on_trial: Quirks,
    /// The same for the members that were left out.
    members_on_trial: BTreeSet<String>,
    /// The count of a prompt that seemed too small to have held the tools, and the tokens that they take at least.
    suspect_count: Option<(u64, u64)>,
}

impl Learner {
    /// Changes `plan`, if the round shows that the upstream wants another form of the request.
    pub(super) fn adapt(
        &mut self,
        round: &Result<End, Error>,
        had_content: bool,
        plan: &mut TurnPlan,
    ) -> Option<Adaptation> {
        if self.trials == MAX_TRIALS {
            return None;
        }
        let adaptation = match round {
            Err(_) if had_content => return None,
            Ok(End {
                stop: Stop::ToolUse | Stop::Refusal,
                ..
            }) => return None,
            Ok(end) if plan.drop_assumed_reasoning(end) => Adaptation {
                name: "no_open_reasoning",
                cause: "the reply did not start inside reasoning, as it was expected to".into(),
            },
            Ok(End { usage, .. }) => self.teach_dropped_tools(usage, plan)?,
            Err(error) => {
                let name = self
                    .leave_native_api(error, plan)
                    .or_else(|| lower_limit(error, plan))
                    .or_else(|| leave_out_old_images(error, plan))
                    .or_else(|| self.leave_out_members(error, plan))
                    .or_else(|| self.try_next_quirk(error, plan))?;
                Adaptation {
                    name,
                    cause: error.message.clone(),
                }
            }
        };
        self.trials += 1;
        Some(adaptation)
    }

    /// Goes to Ollama's `/v1`, if `error` shows that a proxy keeps the turn from the API that was chosen in its place.
    fn leave_native_api(&mut self, error: &Error, plan: &mut TurnPlan) -> Option<&'static str> {
        let is_chosen = plan.upstream.profile.dialect != plan.upstream.dialect;
        let lacks_route = matches!(error.status, 401 | 403 | 404 | 405 | 501)
            && !error.message.contains("404: model ");
        if !is_chosen || !lacks_route || !self.try_out(Quirk::NoNativeApi, plan) {
            return None;
        }
        self.on_trial |= Quirk::NoNativeApi;
        Some(Quirk::NoNativeApi.as_str())
    }

    /// Leaves out the members that `error` refuses, if they are extensions that came along from another protocol.
    fn leave_out_members(&mut self, error: &Error, plan: &mut TurnPlan) -> Option<&'static str> {
        if plan.pairing().same_protocol() {
            return None;
        }
        let sent = extensions(&plan.conversation);
        let left_out = &mut plan.earlier.refused_members;
        let names = sent
            .members()
            .map(|(key, _)| key)
            .filter(|key| !left_out.contains(*key));
        let refused = refusal::refused_members(error, names);
        if refused.is_empty() {
            return None;
        }
        left_out.extend(refused.iter().cloned());
        self.members_on_trial.extend(refused);
        Some("member_left_out")
    }

    /// Changes `plan` by the first quirk that `error` points to and that makes a difference to the request.
    fn try_next_quirk(&mut self, error: &Error, plan: &mut TurnPlan) -> Option<&'static str> {
        // The same refusal again shows that the last change did not address it.
        if let Some((useless, _)) = self
            .last
            .take_if(|(_, refusal)| is_same(refusal, &error.message))
        {
            // `PlainMessages` is kept: it loses nothing, and the quirk that does help may need it
            // too.
            if useless != Quirk::PlainMessages {
                self.on_trial = self.on_trial - useless;
                *plan = plan.with_quirks(plan.quirks() - useless).ok()?;
            }
        }
        for row in refusal::rows_for(error, &plan.conversation) {
            let lasts = row.lasts(error, &plan.conversation);
            if self.try_out(row.quirk, plan) {
                if lasts {
                    self.on_trial |= row.quirk;
                }
                self.last = Some((row.quirk, error.message.clone()));
                return Some(row.quirk.as_str());
            }
        }
        None
    }

    /// Teaches the tools by prompt, if a round had no call and its prompt's count is too small to have held them.
    fn teach_dropped_tools(&mut self, usage: &Usage, plan: &mut TurnPlan) -> Option<Adaptation> {
        let may_drop = plan.upstream.profile.leaks_calls
            && plan.conversation.offers_native_tools(&plan.upstream);
        if !may_drop || usage.estimated || plan.may_be_cut() {
            return None;
        }
        // The count is only a guess, for a server that does not say whether its template shows the tools.
        let facts = plan.upstream.model(&plan.conversation.model).facts;
        if facts.get(Ability::Tools).is_some() {
            return None;
        }
        let lesson = plan.lesson();
        let tools = plan.conversation.least_tool_tokens();
        if lesson.calls_natively || lesson.undercounts || tools < LEAST_TELLING_TOOLS {
            return None;
        }
        // A count too low even for the messages is that of a cut prompt, or leaves out a cache.
        let beyond_messages = usage
            .input_tokens
            .checked_sub(plan.conversation.least_message_tokens())?;
        if beyond_messages >= tools || !self.try_out(Quirk::NoTools, plan) {
            return None;
        }
        self.suspect_count = Some((usage.input_tokens, tools));
        Some(Adaptation {
            name: Quirk::NoTools.as_str(),
            cause: format!(
                "a prompt of {} tokens cannot have held the tools",
                usage.input_tokens
            ),
        })
    }

    /// The server has answered with `end`. Stores what the turn has learnt, and returns the quirks that are new.
    pub(super) fn confirm(&mut self, plan: &TurnPlan, end: &End, now: Time) -> Quirks {
        self.last = None;
        let known = plan.lesson();
        let mut lesson = Lesson {
            learnt: (mem::take(&mut self.on_trial) - known.needless)
                | (self.seen.learnt - plan.upstream.pins.off - plan.quirks()),
            needless: refusal::needless(&plan.conversation, plan.quirks()),
            refused_members: mem::take(&mut self.members_on_trial),
            calls_natively: self.seen.calls_natively,
            markup: self.seen.markup,
            answer_holds_reasoning: plan.answer_holds_reasoning(end),
            ..Lesson::default()
        };
        if let Some((count, tools)) = self.suspect_count.take() {
            // A count that leaves out a cached prefix looks the same as one that lacks the tools. So it takes a call by
            // prompt, or a second such turn, to end native tools.
            let has_grown =
                end.usage.estimated || end.usage.input_tokens >= count.saturating_add(tools);
            if end.stop == Stop::ToolUse || has_grown && known.may_drop_tools {
                lesson.learnt |= Quirk::NoTools;
                lesson.proved |= Quirk::NoTools;
            } else {
                lesson.may_drop_tools = has_grown;
                lesson.undercounts = !has_grown;
            }
        }
        plan.upstream
            .lessons
            .add(&plan.upstream.url, &plan.conversation.model, lesson, now)
    }

    /// Adds `quirk` to `plan`, unless it has been tried, is pinned off or changes nothing.
    fn try_out(&mut self, quirk: Quirk, plan: &mut TurnPlan) -> bool {
        if (self.tried | plan.quirks() | plan.upstream.pins.off).has(quirk) {
            return false;
        }
        match plan.with_quirks(plan.quirks() | quirk) {
            Ok(changed) if changed.request_digest() != plan.request_digest() => {
                *plan = changed;
                self.tried |= quirk;
                true
            }
            _ => false,
        }
    }
}

/// Lowers the limit on the reply to the room that an overflow's own counts leave. It holds for this turn only.
fn lower_limit(error: &Error, plan: &mut TurnPlan) -> Option<&'static str> {
    let room = refusal::room_left(error)?;
    let before = plan.request_digest();
    match room {
        Room::Tokens(tokens) => plan.earlier.room = Some(tokens),
        Room::Unknown => plan.earlier.omits_limit = true,
    }
    if plan.request_digest() == before {
        None
    } else {
        Some("limit_lowered")
    }
}

/// Sends only the newest images, if the server has refused their number. It holds for this turn only.
fn leave_out_old_images(error: &Error, plan: &mut TurnPlan) -> Option<&'static str> {
    let limit = refusal::image_limit(error, &plan.conversation)?;
    let in_force = &mut plan.earlier.sequel.max_images;
    if in_force.is_some_and(|earlier| earlier <= limit) {
        return None;
    }
    *in_force = Some(limit);
    Some("old_images_left_out")
}

/// Whether two messages are one refusal. Request ids and positions may differ between them.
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
