//! One line on what a run is about to do: the model's own words, else a line made from its calls.

use crate::Call;
use toolgate_parser::internal::json::{string, walk};

pub(super) const MAX_CHARS: usize = 400;
const KEPT_BYTES: usize = 4 * (MAX_CHARS + 1);
const MAX_SUBJECT_CHARS: usize = 80;
/// The arguments that best say what a call does, most telling first.
const SUBJECTS: &[&str] = &[
    "command",
    "cmd",
    "file_path",
    "filePath",
    "path",
    "pattern",
    "query",
    "url",
];

/// The end of the prose, which is where a model says what comes next. It costs a token one copy.
#[derive(Debug, Default)]
pub(super) struct RecentProse {
    tail: String,
    /// How much of the tail the timeline has had.
    told: usize,
}

impl RecentProse {
    pub(super) fn push(&mut self, text: &str) {
        self.tail.push_str(text);
        if self.tail.len() > 2 * KEPT_BYTES {
            let dropped = self.tail.floor_char_boundary(self.tail.len() - KEPT_BYTES);
            self.tail.drain(..dropped);
            self.told = self.told.saturating_sub(dropped);
        }
    }

    pub(super) fn has_new_sentence(&self) -> bool {
        self.untold()
            .trim_end()
            .ends_with(['.', ':', '!', '?', '…', '。', '：', '！', '？'])
    }

    /// What was said since the last time, if anything.
    pub(super) fn tell(&mut self) -> Option<String> {
        let line = last_sentences(self.untold());
        self.told = self.tail.len();
        line
    }

    /// Unlike what the timeline is told, this does not depend on when the text came.
    pub(super) fn last_words(&self) -> Option<String> {
        last_sentences(&self.tail)
    }

    fn untold(&self) -> &str {
        self.tail.get(self.told..).unwrap_or_default()
    }
}

/// The tool's name, with what it acts on where that can be told.
pub(super) fn describe(call: &Call) -> String {
    let mut subjects: Vec<_> = walk::members(&call.arguments)
        .filter(|it| SUBJECTS.contains(&&*it.key))
        .collect();
    subjects.sort_by_key(|it| SUBJECTS.iter().position(|key| *key == it.key));
    let subject = subjects.iter().find_map(|it| string::decode(it.value));
    match subject
        .as_deref()
        .and_then(|subject| subject.trim().lines().next())
    {
        Some(line) if line.chars().nth(MAX_SUBJECT_CHARS).is_none() => {
            format!("{} ({line})", call.name)
        }
        _ => call.name.clone(),
    }
}

fn last_sentences(text: &str) -> Option<String> {
    let Some((start, _)) = text.char_indices().nth_back(MAX_CHARS) else {
        return one_line(text);
    };
    let (_, fitting) = text.split_at(start);
    let starts = [". ", "\n", "。"]
        .into_iter()
        .filter_map(|end| Some(fitting.split_once(end)?.1));
    let sentences = starts.max_by_key(|rest| rest.len()).and_then(one_line);
    sentences.or_else(|| {
        Some(format!(
            "…{}",
            one_line(&fitting.chars().skip(2).collect::<String>())?
        ))
    })
}

fn one_line(text: &str) -> Option<String> {
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty())
}
