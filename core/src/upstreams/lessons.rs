//! What turns have learnt of each server and model.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use super::model_map::MAX_NAME_CHARS;
use super::quirk::Quirks;

const MAX_MODELS: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lesson {
    pub(crate) learnt: Quirks,
    /// The server has taken what these would leave out, so a refusal of it is about one request.
    pub(crate) needless: Quirks,
    /// The model has made a native call, so its template shows it the tools.
    pub(crate) calls_natively: bool,
}

/// Lessons by URL and model, the latest used last. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lessons(Arc<Mutex<VecDeque<(String, String, Lesson)>>>);

impl Lessons {
    pub(crate) fn get(&self, url: &str, model: &str) -> Lesson {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .iter()
            .rfind(|it| it.1 == model && it.0 == url)
            .map(|it| it.2)
            .unwrap_or_default()
    }

    /// By model, for those at `url` of which anything was learnt.
    pub(crate) fn learnt(&self, url: &str) -> BTreeMap<String, Quirks> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .iter()
            .filter(|it| it.0 == url && !it.2.learnt.is_empty())
            .map(|it| (it.1.clone(), it.2.learnt))
            .collect()
    }

    /// Returns the quirks that are news. Turns that run side by side meet the same refusal.
    pub(crate) fn add(&self, url: &str, model: &str, more: Lesson) -> Quirks {
        if model.len() > 4 * MAX_NAME_CHARS {
            return Quirks::default();
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known
            .iter()
            .rposition(|it| it.1 == model && it.0 == url)
            .and_then(|at| known.remove(at));
        let (url, model, mut lesson) =
            found.unwrap_or_else(|| (url.into(), model.into(), Lesson::default()));
        let news = more.learnt - lesson.learnt;
        lesson.learnt |= more.learnt;
        lesson.needless |= more.needless;
        lesson.calls_natively |= more.calls_natively;
        if known.len() == MAX_MODELS {
            known.pop_front();
        }
        known.push_back((url, model, lesson));
        news
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::upstreams::Quirk;

    #[test]
    fn the_model_unused_for_longest_is_forgotten() {
        let (lessons, lesson) = (
            Lessons::default(),
            Lesson {
                learnt: Quirk::NoTopK.into(),
                ..Lesson::default()
            },
        );
        for model in 0..MAX_MODELS {
            assert_eq!(lessons.add("a", &model.to_string(), lesson), lesson.learnt);
        }
        assert!(lessons.add("a", "0", lesson).is_empty());
        lessons.add("a", "new", lesson);
        let known =
            [("a", "0"), ("a", "1"), ("b", "0")].map(|(url, model)| lessons.get(url, model).learnt);
        assert_eq!(known, [lesson.learnt, Quirks::default(), Quirks::default()]);
    }
}
