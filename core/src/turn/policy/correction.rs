//! Shows a model its failed round in the form that it was trained on: its own calls, and a result for each.

use toolgate_parser::Attempt;
use toolgate_parser::hints;
use toolgate_parser::json::walk;

use super::detect::Problem;

use super::reasons::Reason;
use crate::base::write::{ToJson, object};
use crate::conversation::{ContentBlock, EscapedText, FailedCall, Json, Sequel, Thinking};
use crate::protocol::reply::UNSIGNED;
use crate::turn::Hints;
use crate::turn::round::{Evidence, is_cut};
use crate::{Tools, Verdict};

/// How much of an unreadable call is shown. More could fill the window, and would teach nothing.
const MAX_SHOWN_BYTES: usize = 8 << 10;
const MAX_SHOWN_CUT_BYTES: usize = 512;

/// A failed round, as the next request shows it.
#[derive(Default)]
struct Correction {
    /// What the model said, with the calls that cannot be shown as calls.
    prose: String,
    calls: Vec<FailedCall>,
    /// What follows the results of `calls`, in a message of its own.
    notes: Vec<String>,
    /// The same words, for the report.
    hints: Hints,
}

/// Adds the failed round to `sequel`, and returns the hints that it gives the model. `blocks` are the round's
/// own, if its upstream signs thinking. `call_marker` opens a call, if the model is shown its calls as text.
pub(in crate::turn) fn correct(
    sequel: &mut Sequel,
    round: &Evidence,
    problem: &Problem,
    tools: &Tools,
    blocks: Vec<String>,
    call_marker: Option<&str>,
) -> Hints {
    let mut correction = Correction::default();
    // A model that is shown its loop goes on with it.
    if !round.is_looping {
        correction.prose = round.prose.tail().to_owned();
    }
    for (call, mismatch) in &round.withheld {
        let mut result = hints::SIBLING_FAILED.to_owned();
        if let Some(mismatch) = mismatch {
            result = hints::schema_mismatch(&call.name, mismatch);
            correction
                .hints
                .of_calls
                .push((call.name.clone(), result.clone()));
        }
        correction.calls.push(FailedCall {
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            result,
        });
    }
    if problem.reason == Reason::FailedBlock
        && let Some(block) = round.last_block()
    {
        let before_block = correction.prose.rfind(block.text.trim());
        correction.prose.truncate(before_block.unwrap_or(0));
        correction.add_attempt(block, MAX_SHOWN_BYTES, advice(block, tools));
    }
    for (verdict, attempt) in &round.refused {
        if !is_cut(*verdict) {
            correction.add_attempt(attempt, MAX_SHOWN_BYTES, advice(attempt, tools));
        } else if problem.reason == Reason::CutCall {
            correction.add_attempt(attempt, MAX_SHOWN_CUT_BYTES, problem.hint.clone());
        } else {
            correction.add_attempt(attempt, MAX_SHOWN_CUT_BYTES, advice(attempt, tools));
        }
    }

    let is_explained = !correction.calls.is_empty() || !correction.notes.is_empty();
    if !is_explained || matches!(problem.reason, Reason::Required | Reason::ServerParser) {
        correction.notes.push(problem.hint.clone());
        correction.hints.general.clone_from(&problem.hint);
    }

    // A model that is urged to correct a call to a tool that does not exist calls whichever tool there is.
    let can_be_corrected = !correction.calls.is_empty()
        && !round
            .refused
            .iter()
            .any(|(verdict, _)| *verdict == Verdict::UnknownTool);
    let note = match call_marker {
        Some(marker) if can_be_corrected => correction.ask_after_results(marker),
        _ => correction.label_each_message(),
    };
    let thinking = blocks.into_iter().filter_map(signed_thinking).collect();
    sequel.add(thinking, &correction.prose, correction.calls, &note);
    correction.hints
}

impl Correction {
    /// Gives the note that follows the results, where both are text in one message. A small model reads an error's
    /// text back to the user and stops, unless words outside the result ask it for the call.
    fn ask_after_results(&self, call_marker: &str) -> String {
        let note = hints::retry_note(&self.notes.join("\n"));
        format!("{note} {}", hints::corrected_call_only(call_marker))
    }

    /// Makes each result, and the note that it gives, say that they are not the user's. The last of them allows an
    /// empty reply.
    fn label_each_message(&mut self) -> String {
        let mut note = self.notes.join("\n");
        let results = self.calls.iter_mut().map(|call| &mut call.result);
        let mut messages: Vec<&mut String> = results
            .chain([&mut note])
            .filter(|text| !text.is_empty())
            .collect();
        if let Some(last) = messages.pop() {
            *last = hints::retry_note(last);
        }
        for message in messages {
            *message = hints::note(message);
        }
        note
    }

    /// Shows at most `max_bytes` of a call that the gate refused, and `result` as the answer to it.
    fn add_attempt(&mut self, attempt: &Attempt, max_bytes: usize, result: String) {
        self.hints
            .of_calls
            .push((attempt.name.clone(), result.clone()));
        let text = &attempt.text[..attempt.text.floor_char_boundary(max_bytes)];
        let name = attempt.tool.as_ref().unwrap_or(&attempt.name).clone();
        if let Some(call) = &attempt.call {
            let arguments = call.arguments.clone();
            self.calls.push(FailedCall {
                name,
                arguments,
                result,
            });
        } else if attempt.is_native && !name.is_empty() {
            // Servers refuse a history whose arguments are not a JSON object.
            let arguments = object! { "unreadable": text }.to_json();
            self.calls.push(FailedCall {
                name,
                arguments,
                result,
            });
        } else {
            self.prose = format!("{}\n{text}", self.prose.trim_end());
            self.notes.push(result);
        }
    }
}

/// The gate's own hint, with the valid keys or the nearest name.
fn advice(
    Attempt {
        name,
        tool,
        call,
        hint,
        ..
    }: &Attempt,
    tools: &Tools,
) -> String {
    let arguments = call.as_ref().map_or("", |call| &call.arguments);
    let Some(tool) = tool.as_deref().and_then(|tool| tools.spec(tool)) else {
        return match tools.nearest(name, arguments) {
            Some(nearest) => hints::with_nearest_tool(hint, nearest),
            None => hint.clone(),
        };
    };
    match tool.schema.as_ref().and_then(|it| it.key_advice(arguments)) {
        Some(advice) => format!("{hint} ({advice})"),
        None => hint.clone(),
    }
}

/// Anthropic's API wants the thinking that led to a call sent back with that call.
fn signed_thinking(block: String) -> Option<ContentBlock> {
    let is_signed =
        walk::text(&block, "signature").is_some_and(|it| !it.is_empty() && it != UNSIGNED);
    if !is_signed && walk::text(&block, "type")? != "redacted_thinking" {
        return None;
    }
    let text = EscapedText::new(&walk::text(&block, "thinking").unwrap_or_default());
    Some(ContentBlock::Thinking(Thinking {
        text,
        signed: Some(Json::new(block)),
    }))
}
