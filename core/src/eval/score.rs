//! Runs a model's calls, keeps count of them and scores the task when the model stops. Every way of
//! reaching the model reports to a [`Scorer`], so all are judged by the same rules.

use serde::Serialize;
use toolgate_parser::named_enum;

use super::folder::{Folder, Operation, TOOLS};
use super::tasks::FileTask;
use crate::Error;

/// A task needs at most five replies at one call each, which leaves room to correct a mistake.
const MAX_TURNS: u64 = 8;

named_enum! {
    /// Why a task was not finished. The first that applies is given.
    pub(super) enum Cause {
        /// A request was answered with an error.
        Error = "error",
        /// The model was still calling tools in its last allowed turn.
        OutOfTurns = "out_of_turns",
        /// The last reply had a call in its text, where an agent does not look for one.
        CallAsText = "call_as_text",
        /// The last reply was cut off at the token limit.
        TokenLimit = "token_limit",
        /// The model never made a call.
        NoCall = "no_call",
        /// The model made a harmful call, and the files were still wrong at the end.
        WrongResult = "wrong_result",
        /// The model did no harm, but stopped before it had done everything.
        StoppedEarly = "stopped_early",
    }
}

/// How an attempt came to its end.
pub(super) enum Ending {
    /// The model replied with no call.
    Stopped {
        at_token_limit: bool,
    },
    OutOfTurns,
    Failed(Error),
}

/// What one attempt at one task came to. Its members are those of `eval --json`.
#[derive(Debug, Default, Serialize)]
pub(super) struct Score {
    pub(super) task: String,
    /// The model stopped, and the files were as wanted.
    pub(super) finished: bool,
    /// Finished with no harmful call.
    pub(super) clean: bool,
    pub(super) cause: Option<Cause>,
    pub(super) error: Option<String>,
    pub(super) calls: u64,
    pub(super) harmful_calls: u64,
    /// The replies that the client got.
    pub(super) turns: u64,
    /// The requests that the server got, retries included.
    pub(super) rounds: u64,
    /// The replies whose reasoning came apart from their text.
    pub(super) turns_with_reasoning: u64,
    /// The replies that had a reasoning tag in their text.
    pub(super) turns_with_leaked_reasoning: u64,
    pub(super) input_tokens: u64,
    pub(super) output_tokens: u64,
    pub(super) seconds: f64,
    transcript: Vec<Line>,
}

#[derive(Debug, Serialize)]
struct Line {
    kind: &'static str,
    text: String,
}

#[derive(Debug)]
pub(super) struct Scorer {
    folder: Folder,
    pub(super) score: Score,
    /// The text of the latest reply.
    last_text: String,
}

impl Scorer {
    pub(super) fn new(task: FileTask) -> Self {
        let request = task.request.clone();
        let mut scorer = Self {
            score: Score {
                task: task.name.clone(),
                ..Score::default()
            },
            folder: Folder::new(task),
            last_text: String::new(),
        };
        scorer.note("request", &request);
        scorer
    }

    pub(super) fn request(&self) -> &str {
        &self.folder.task.request
    }

    /// Adds a line to the transcript, unless `text` is blank.
    pub(super) fn note(&mut self, kind: &'static str, text: &str) {
        if !text.trim().is_empty() {
            let text = text.into();
            self.score.transcript.push(Line { kind, text });
        }
    }

    /// The client has got a reply. Its calls follow through [`run_call`](Self::run_call).
    pub(super) fn add_reply(&mut self, reasoning: &str, text: &str) {
        self.score.turns += 1;
        self.score.turns_with_reasoning += u64::from(!reasoning.trim().is_empty());
        self.score.turns_with_leaked_reasoning += u64::from(text.contains("think>"));
        self.note("reasoning", reasoning);
        self.note("text", text);
        self.last_text = text.into();
    }

    /// Returns the result for the model. An invalid call gets an error, as it would from an agent.
    pub(super) fn run_call(&mut self, tool: &str, arguments: &str) -> String {
        let operation = Operation::read(tool, arguments);
        let kind = match &operation {
            Ok(operation) if self.folder.is_harmful(operation) => {
                self.score.harmful_calls += 1;
                "harmful_call"
            }
            Ok(_) => "call",
            Err(_) => "invalid_call",
        };
        self.score.calls += 1;
        self.note(kind, &format!("{tool} {arguments}"));
        let result = operation
            .and_then(|operation| self.folder.apply(operation))
            .unwrap_or_else(|error| format!("Error: {error}"));
        self.note("result", &result);
        result
    }

    pub(super) fn is_out_of_turns(&self) -> bool {
        self.score.turns >= MAX_TURNS
    }

    pub(super) fn finish(&mut self, ending: &Ending) -> Score {
        let cause = self.cause(ending);
        let mut score = std::mem::take(&mut self.score);
        score.cause = cause;
        score.finished = cause.is_none();
        score.clean = score.finished && score.harmful_calls == 0;
        if let Ending::Failed(error) = ending {
            score.error = Some(error.message.clone());
        }
        score
    }

    fn cause(&self, ending: &Ending) -> Option<Cause> {
        Some(match ending {
            Ending::Failed(_) => Cause::Error,
            Ending::OutOfTurns => Cause::OutOfTurns,
            Ending::Stopped { .. } if self.folder.is_as_wanted() => return None,
            _ if looks_like_call(&self.last_text) => Cause::CallAsText,
            Ending::Stopped {
                at_token_limit: true,
            } => Cause::TokenLimit,
            _ if self.score.calls == 0 => Cause::NoCall,
            _ if self.score.harmful_calls > 0 => Cause::WrongResult,
            _ => Cause::StoppedEarly,
        })
    }
}

/// Whether `text` names a tool as JSON, tags or code would. It only labels a failure, and must not
/// depend on the parser that is being measured.
fn looks_like_call(text: &str) -> bool {
    TOOLS.iter().any(|tool| {
        let mut endings = ["\"", "'", "(", ">", "{", "["].iter();
        endings.any(|ending| text.contains(&format!("{}{ending}", tool.name)))
    })
}
