//! Makes the narration, one line that says what a run is about to do. It is the model's own last
//! words, or else a list of its calls.

use std::time::Duration;

use toolgate_parser::json::{string, walk};

use crate::config::Settings;
use crate::io::excerpt;
use crate::turn::{EventQueue, TurnEvent};
use crate::{Call, Time};

const MAX_CHARS: usize = 400;
const KEPT_BYTES: usize = 4 * (MAX_CHARS + 1);
const MAX_SUBJECT_CHARS: usize = 80;
/// The arguments that say best what a call does, the most useful first.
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
/// Prose that stops for this long is followed by something slow, such as a long call, so it is reported without waiting.
const LULL: Duration = Duration::from_millis(500);

/// Watches the prose and the calls that go to the client.
#[derive(Debug, Default)]
pub(in crate::turn) struct Narrator {
    /// The end of the prose, which is where a model says what comes next.
    tail: String,
    /// How much of `tail` has been reported.
    reported: usize,
    prose_at: Time,
    /// Each call, as its tool and subject.
    calls: Vec<String>,
}

impl Narrator {
    pub(super) fn add_prose(&mut self, text: &str, now: Time) {
        self.prose_at = now;
        self.tail.push_str(text);
        if self.tail.len() > 2 * KEPT_BYTES {
            let dropped = self.tail.floor_char_boundary(self.tail.len() - KEPT_BYTES);
            self.tail.drain(..dropped);
            self.reported = self.reported.saturating_sub(dropped);
        }
    }

    pub(super) fn add_call(&mut self, call: &Call) {
        self.calls.push(describe(call));
    }

    /// Whether the client's prose ends with these very words.
    pub(super) fn has_said(&self, words: &str) -> bool {
        !words.trim().is_empty() && self.tail.trim_end().ends_with(words.trim())
    }

    /// Reports what the model has said since the last time, if anything.
    pub(in crate::turn) fn flush(&mut self, events: &mut EventQueue) {
        if let Some(line) = last_sentences(self.unreported()) {
            events.push(TurnEvent::Narration(line));
        }
        self.reported = self.tail.len();
    }

    /// When a finished sentence is reported if nothing follows it.
    pub(in crate::turn) fn deadline(&self) -> Option<Time> {
        let ends_sentence = self
            .unreported()
            .trim_end()
            .ends_with(['.', ':', '!', '?', '…', '。', '：', '！', '？']);
        if !ends_sentence {
            return None;
        }
        Some(self.prose_at + LULL)
    }

    pub(in crate::turn) fn check_timer(&mut self, events: &mut EventQueue) {
        if self
            .deadline()
            .is_some_and(|deadline| events.now >= deadline)
        {
            self.flush(events);
        }
    }

    /// What the reply's calls are for. Unlike the reported lines, it does not depend on when the text came.
    pub(in crate::turn) fn summary(&self, settings: &Settings, events: &mut EventQueue) -> String {
        if let Some(words) = last_sentences(&self.tail) {
            return words;
        }
        let line = excerpt(
            &format!("Calling {}", self.calls.join(", ")),
            MAX_CHARS,
            settings,
        );
        events.push(TurnEvent::Narration(line.clone()));
        line
    }

    fn unreported(&self) -> &str {
        self.tail.get(self.reported..).unwrap_or_default()
    }
}

/// The tool's name, with the command, path or query that it acts on if the arguments have one.
fn describe(call: &Call) -> String {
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

/// The whole sentences at the end of `text` that fit in a line, or else its last characters.
fn last_sentences(text: &str) -> Option<String> {
    let Some((start, _)) = text.char_indices().nth_back(MAX_CHARS) else {
        return one_line(text);
    };
    let fitting = &text[start..];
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
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.is_empty() { None } else { Some(line) }
}
