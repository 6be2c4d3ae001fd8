//! What turns have learnt of each server and model.
//!
//! A quirk that loses meaning was learnt from one error, and a server can be restarted with another model. So such
//! quirks expire, and the next request goes up whole. If that is refused again they are learnt anew, for twice as long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::markup::CallMarkup;
use super::model_map::MAX_NAME_CHARS;
use super::quirk::{LOSSY, Quirks};
use crate::Time;
use crate::base::{BoundedMap, Locked};

const MAX_MODELS: usize = 256;
const MAX_STALE_THINKING: usize = 16_384;
const MAX_REFUSED_MEMBERS: usize = 32;
/// A first lesson lasts this long, or for this many turns if they come sooner.
const FIRST_LIFETIME: Duration = Duration::from_secs(300);
const FIRST_TURNS: u32 = 16;
const MAX_DOUBLINGS: u32 = 5;

#[derive(Clone, Debug, Default)]
pub(crate) struct Lesson {
    pub(crate) learnt: Quirks,
    /// Those of `learnt` that token counts have proved. They do not expire, because a long history hides the evidence.
    pub(crate) proved: Quirks,
    /// The server has accepted what these quirks would leave out. So a later refusal of it concerns
    /// one request, and is not learnt.
    pub(crate) needless: Quirks,
    /// Extension members of other protocols' clients that the server has refused by name. They expire too.
    pub(crate) refused_members: BTreeSet<String>,
    /// The model has made a native call, so its template shows it the tools.
    pub(crate) calls_natively: bool,
    /// The form in which the model last wrote a call as text.
    pub(crate) markup: Option<&'static CallMarkup>,
    /// Whether the last whole reply had reasoning with no opener at the start of the answer's text.
    pub(crate) answer_holds_reasoning: Option<bool>,
    /// One turn's token counts suggested that the template drops the tools.
    pub(crate) may_drop_tools: bool,
    /// The server's count of a prompt has been seen to leave out a part of it, such as a cached one.
    pub(crate) undercounts: bool,
}

impl Lesson {
    fn expiring(&self) -> Quirks {
        (self.learnt & LOSSY) - self.proved
    }

    fn add_refused_members(&mut self, more: BTreeSet<String>) {
        let room = MAX_REFUSED_MEMBERS.saturating_sub(self.refused_members.len());
        self.refused_members.extend(more.into_iter().take(room));
    }
}

#[derive(Debug, Default)]
struct Entry {
    lesson: Lesson,
    /// When the lesson's lossy part expires, and how many turns it has left before that.
    expiry: Option<(Time, u32)>,
    times_expired: u32,
    /// A turn has learnt something that the store does not have yet.
    is_unsaved: bool,
    /// The text that was last saved or adopted. Adopting it again would undo an expiry.
    saved: String,
}

/// The part of a lesson that changes requests, as a store keeps it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SavedLesson {
    learnt: String,
    proved: String,
    refused_members: BTreeSet<String>,
    /// When its lossy part expires.
    expires_ms: Option<u64>,
    times_expired: u32,
}

impl Entry {
    fn expire_if_due(&mut self, now: Time) {
        if self
            .expiry
            .is_some_and(|(at, turns_left)| now >= at || turns_left == 0)
        {
            self.lesson.learnt = self.lesson.learnt - self.lesson.expiring();
            self.lesson.refused_members.clear();
            self.expiry = None;
            self.times_expired = MAX_DOUBLINGS.min(self.times_expired + 1);
        }
    }
}

/// Lessons by URL and model. Clones share them.
#[derive(Clone, Debug)]
pub(crate) struct Lessons {
    models: Locked<BoundedMap<(String, String), Entry>>,
    /// Digests of the thinking blocks that the server would reject.
    stale_thinking: Locked<BoundedMap<String, ()>>,
}

impl Default for Lessons {
    fn default() -> Self {
        Self {
            models: Locked::new(BoundedMap::new(MAX_MODELS)),
            stale_thinking: Locked::new(BoundedMap::new(MAX_STALE_THINKING)),
        }
    }
}

impl Lessons {
    pub(crate) fn get(&self, url: &str, model: &str) -> Lesson {
        let mut known = self.models.lock();
        known
            .get(&key(url, model))
            .map(|entry| entry.lesson.clone())
            .unwrap_or_default()
    }

    /// By model, for those at `url` of which anything was learnt.
    pub(crate) fn learnt(&self, url: &str) -> BTreeMap<String, Quirks> {
        let known = self.models.lock();
        known
            .iter()
            .filter(|((own_url, _), entry)| own_url == url && !entry.lesson.learnt.is_empty())
            .map(|((_, model), entry)| (model.clone(), entry.lesson.learnt))
            .collect()
    }

    /// The models at `url` that have answered a turn.
    pub(crate) fn models(&self, url: &str) -> BTreeSet<String> {
        let known = self.models.lock();
        let at_url = known.iter().filter(|((own_url, _), _)| own_url == url);
        at_url.map(|((_, model), _)| model.clone()).collect()
    }

    /// Forgets what is due to be tried again. A turn calls this before it reads a lesson.
    pub(crate) fn expire(&self, url: &str, model: &str, now: Time) {
        if let Some(entry) = self.models.lock().get(&key(url, model)) {
            entry.expire_if_due(now);
        }
    }

    /// Adds what one answered request has shown, and returns the quirks that are new. Concurrent
    /// turns may learn the same quirk, and only the first reports it.
    pub(crate) fn add(&self, url: &str, model: &str, more: Lesson, now: Time) -> Quirks {
        if model.len() > 4 * MAX_NAME_CHARS {
            return Quirks::default();
        }
        let key = key(url, model);
        let mut known = self.models.lock();
        let mut entry = known.remove(&key).unwrap_or_default();
        let lesson = &mut entry.lesson;
        let news = more.learnt - lesson.learnt;
        entry.is_unsaved |= !(news | (more.proved - lesson.proved)).is_empty()
            || !more.refused_members.is_subset(&lesson.refused_members);
        lesson.learnt |= more.learnt;
        lesson.proved |= more.proved;
        lesson.needless |= more.needless;
        lesson.calls_natively |= more.calls_natively;
        lesson.markup = more.markup.or(lesson.markup);
        lesson.answer_holds_reasoning = more
            .answer_holds_reasoning
            .or(lesson.answer_holds_reasoning);
        lesson.may_drop_tools |= more.may_drop_tools;
        lesson.undercounts |= more.undercounts;
        lesson.add_refused_members(more.refused_members);
        if let Some((_, turns_left)) = &mut entry.expiry {
            *turns_left = turns_left.saturating_sub(1);
        } else if !lesson.expiring().is_empty() || !lesson.refused_members.is_empty() {
            let factor = 1 << entry.times_expired;
            entry.expiry = Some((now + FIRST_LIFETIME * factor, FIRST_TURNS * factor));
        }
        known.insert(key, entry);
        news
    }

    pub(crate) fn add_stale_thinking(&self, keys: impl Iterator<Item = String>) {
        for key in keys {
            self.stale_thinking.lock().insert(key, ());
        }
    }

    pub(crate) fn has_stale_thinking(&self) -> bool {
        self.stale_thinking.lock().len() > 0
    }

    /// A block that requests go on having is forgotten last.
    pub(crate) fn is_stale_thinking(&self, key: &str) -> bool {
        self.stale_thinking.lock().get(key).is_some()
    }

    /// The lesson as text for the store, if a turn has added to it since it was last taken.
    pub(crate) fn take_unsaved(&self, url: &str, model: &str) -> Option<String> {
        let mut known = self.models.lock();
        let entry = known.get(&key(url, model))?;
        if !std::mem::take(&mut entry.is_unsaved) {
            return None;
        }
        let saved = SavedLesson {
            learnt: entry.lesson.learnt.to_string(),
            proved: entry.lesson.proved.to_string(),
            refused_members: entry.lesson.refused_members.clone(),
            expires_ms: entry.expiry.map(|(at, _)| at.unix_millis()),
            times_expired: entry.times_expired,
        };
        entry.saved = serde_json::to_string(&saved).ok()?;
        Some(entry.saved.clone())
    }

    /// Adds what another process has saved. Its lossy part expires when it does there.
    pub(crate) fn adopt(&self, url: &str, model: &str, text: &str, now: Time) {
        let key = key(url, model);
        let mut known = self.models.lock();
        if known.peek(&key).is_some_and(|entry| entry.saved == text) {
            return;
        }
        let Ok(saved) = serde_json::from_str::<SavedLesson>(text) else {
            return;
        };
        let mut entry = known.remove(&key).unwrap_or_default();
        entry.expire_if_due(now);
        entry.saved = text.into();
        entry.times_expired = MAX_DOUBLINGS.min(entry.times_expired.max(saved.times_expired));
        let lesson = &mut entry.lesson;
        let learnt = Quirks::named(&saved.learnt) - lesson.needless;
        lesson.proved |= Quirks::named(&saved.proved) & learnt;
        lesson.learnt |= (learnt - LOSSY) | lesson.proved;
        let expires = Time::from_unix_millis(saved.expires_ms.unwrap_or(0));
        if now < expires {
            lesson.learnt |= learnt;
            lesson.add_refused_members(saved.refused_members);
            let turns = FIRST_TURNS << entry.times_expired;
            entry.expiry.get_or_insert((expires, turns));
        }
        known.insert(key, entry);
    }
}

fn key(url: &str, model: &str) -> (String, String) {
    (url.into(), model.into())
}

#[cfg(test)]
mod tests {
    use super::super::quirk::Quirk::{NineCharIds, NoImages, NoTopK};
    use super::*;

    fn learnt(quirks: Quirks) -> Lesson {
        Lesson {
            learnt: quirks,
            ..Lesson::default()
        }
    }

    #[test]
    fn the_model_unused_for_longest_is_forgotten() {
        let lessons = Lessons::default();
        let quirk = Quirks::from(NoTopK);
        let add = |model: &str| lessons.add("a", model, learnt(quirk), Time::default());
        for model in 0..MAX_MODELS {
            assert_eq!(add(&model.to_string()), quirk);
        }
        assert!(add("0").is_empty());
        add("new");
        let known =
            [("a", "0"), ("a", "1"), ("b", "0")].map(|(url, model)| lessons.get(url, model).learnt);
        assert_eq!(known, [quirk, Quirks::default(), Quirks::default()]);
    }

    #[test]
    fn only_a_lossy_quirk_expires_and_it_lasts_longer_when_learnt_again() {
        let lessons = Lessons::default();
        let both = Quirks::of(&[NoImages, NineCharIds]);
        let known_at = |now| {
            lessons.expire("a", "m", now);
            lessons.get("a", "m").learnt
        };
        let start = Time::default();
        lessons.add("a", "m", learnt(both), start);
        assert_eq!(known_at(start + FIRST_LIFETIME / 2), both);
        assert_eq!(known_at(start + FIRST_LIFETIME), NineCharIds.into());

        lessons.add("a", "m", learnt(both), start + FIRST_LIFETIME);
        assert_eq!(known_at(start + FIRST_LIFETIME * 2), both);
        assert_eq!(known_at(start + FIRST_LIFETIME * 3), NineCharIds.into());
    }
}
