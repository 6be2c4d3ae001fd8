//! Decides whether a call written as text is doubtful: whether the model may only be quoting it.
//! It may use the gate and the `quotation` module.

use super::judge::soft_rejection;
use crate::gate::{Arguments, Candidate, Gate, Parameter};
use crate::quotation::{CallWords, Likeness};
use crate::types::event::{Call, Rejection, Verdict};

/// How a result that the model makes up starts, in lower case.
const INVENTED_RESULTS: &[&str] = &[
    "[tool result",
    "[tool_results]",
    "<tool_response",
    "<tool_result",
    "observation:",
];

/// Where a call's name and values were found in the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Nowhere,
    /// A user message or the system prompt has them, but not as a call. "Read parser.py" asks for a
    /// call and does not quote one, so this counts only if the model goes on to talk about it.
    PromptWords,
    Prompt,
    ToolResult,
}

/// What the answer has after its text calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    Nothing,
    /// The model made up a result, so it meant the call and failed to stop.
    InventedResult,
    Prose,
}

impl Sequel {
    /// `prose` starts with something other than whitespace.
    pub(super) fn of(prose: &str) -> Self {
        let starts_with = |start: &&str| {
            let head = prose.get(..start.len());
            head.is_some_and(|head| head.eq_ignore_ascii_case(start))
        };
        if INVENTED_RESULTS.iter().any(starts_with) {
            Self::InventedResult
        } else {
            Self::Prose
        }
    }
}

/// Why a block is doubtful.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    InToolResult,
    InPrompt,
    ProseFromNativeModel,
    AfterDoubtfulBlock,
}

impl Doubt {
    /// The doubt about a call from `source` that `sequel` follows, if there is any.
    pub(super) fn of(source: Source, sequel: Sequel, gate: &Gate) -> Option<Self> {
        match source {
            Source::ToolResult => Some(Self::InToolResult),
            Source::Prompt => Some(Self::InPrompt),
            Source::PromptWords if sequel == Sequel::Prose => Some(Self::InPrompt),
            _ if sequel != Sequel::Nothing && gate.options().request.calls_natively => {
                Some(Self::ProseFromNativeModel)
            }
            _ => None,
        }
    }

    /// The event for a doubtful call. For a gateway it holds the call, to run once it is confirmed.
    pub(super) fn rejection(
        self,
        judged: Result<Call, Rejection>,
        block: &str,
        gate: &Gate,
    ) -> Rejection {
        let call = match judged {
            Ok(call) => call,
            Err(refused) => {
                return Rejection {
                    verdict: Verdict::Quotation,
                    detail: self.detail().into(),
                    raw: block.into(),
                    hard: false,
                    attempt: None,
                    is_bad_json: false,
                    ..refused
                };
            }
        };
        let mut rejection = soft_rejection(Verdict::Quotation, &call, self.detail(), block);
        if gate.options().request.keeps_attempts {
            let candidate =
                Candidate::new(Some(&call.name), Arguments::Json(call.arguments.clone()));
            let mut attempt = gate.attempt(candidate, &rejection, block, String::new());
            attempt.call = Some(call);
            rejection.attempt = Some(Box::new(attempt));
        }
        rejection
    }

    pub(super) fn detail(self) -> &'static str {
        match self {
            Self::InToolResult => "its name and values are in a tool result",
            Self::InPrompt => "its name and values are in a user message or the system prompt",
            Self::ProseFromNativeModel => "this model calls natively, and prose follows the block",
            Self::AfterDoubtfulBlock => "it follows a doubtful block",
        }
    }
}

/// Looks for `call` in the request. `payload` is its block from the name to the end of the arguments.
pub(super) fn find_source(
    call: &Candidate,
    payload: &str,
    judged: &Result<Call, Rejection>,
    gate: &Gate,
) -> Source {
    let request = &gate.options().request;
    if !call.is_whole() || request.tool_results.is_unset() && request.prompt_texts.is_unset() {
        return Source::Nowhere;
    }
    let mut words = CallWords::default();
    words.add_name(call.name.as_deref().unwrap_or_default());
    if let Ok(valid) = judged {
        words.add_name(&valid.name);
    }
    match &call.arguments {
        Arguments::Json(json) => words.add_arguments(json),
        Arguments::Tagged(parameters) => add_parameters(parameters, &mut words),
        Arguments::Raw { .. }
        | Arguments::Broken(_)
        | Arguments::BadJson(_)
        | Arguments::Truncated => words.add_text(payload),
    }
    // An error result often repeats parts of an invalid call, and the model still deserves its retry.
    let (least_in_result, least_in_prompt) = match judged {
        Ok(_) => (Likeness::Scattered, Likeness::WithKeys),
        Err(_) => (Likeness::InMarkup, Likeness::InMarkup),
    };
    if request.tool_results.likeness(&words) >= least_in_result {
        return Source::ToolResult;
    }
    match request.prompt_texts.likeness(&words) {
        likeness if likeness >= least_in_prompt => Source::Prompt,
        Likeness::Scattered if judged.is_ok() => Source::PromptWords,
        _ => Source::Nowhere,
    }
}

fn add_parameters(parameters: &[Parameter], words: &mut CallWords) {
    for parameter in parameters {
        words.add_key(&parameter.key);
        if parameter.children.is_empty() {
            words.add_text(&parameter.text);
        } else {
            add_parameters(&parameter.children, words);
        }
    }
}
