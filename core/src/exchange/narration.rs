//! One line on what a run is about to do: the model's own words, else a line made from its calls.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::Call;

pub(super) const MAX_CHARS: usize = 400;
const KEPT_BYTES: usize = 4 * (MAX_CHARS + 1);
const MAX_SUBJECT_CHARS: usize = 80;
/// The arguments that best say what a call does, most telling first.
const SUBJECTS: &[&str] = &["command", "cmd", "file_path", "filePath", "path", "pattern", "query", "url"];

/// The end of the prose, which is where a model says what comes next. It costs a token one copy.
#[derive(Debug, Default)]
pub(super) struct Prose {
    tail: String,
}

impl Prose {
    pub(super) fn push(&mut self, text: &str) {
        self.tail.push_str(text);
        if self.tail.len() > 2 * KEPT_BYTES {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - KEPT_BYTES));
        }
    }

    pub(super) fn ends_a_sentence(&self) -> bool {
        self.tail.trim_end().ends_with(['.', ':', '!', '?', '…', '。', '：', '！', '？'])
    }

    /// The last sentences that fit, on one line; `None` if nothing was said since the last time.
    pub(super) fn take(&mut self) -> Option<String> {
        let tail = std::mem::take(&mut self.tail);
        let Some((cut, _)) = tail.char_indices().nth_back(MAX_CHARS) else { return one_line(&tail) };
        let (_, fitting) = tail.split_at(cut);
        let starts = [". ", "\n", "。"].into_iter().filter_map(|end| Some(fitting.split_once(end)?.1));
        let sentences = starts.max_by_key(|rest| rest.len()).and_then(one_line);
        sentences.or_else(|| one_line(&format!("…{}", fitting.chars().skip(2).collect::<String>())))
    }
}

/// The tool's name, with what it acts on where that can be told.
pub(super) fn describe(call: &Call) -> String {
    let arguments: BTreeMap<String, &RawValue> = serde_json::from_str(&call.arguments).unwrap_or_default();
    let subject =
        SUBJECTS.iter().find_map(|key| serde_json::from_str::<String>(arguments.get(*key)?.get()).ok());
    match subject.as_deref().and_then(|subject| subject.trim().lines().next()) {
        Some(line) if line.chars().nth(MAX_SUBJECT_CHARS).is_none() => format!("{} ({line})", call.name),
        _ => call.name.clone(),
    }
}

fn one_line(text: &str) -> Option<String> {
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty())
}
