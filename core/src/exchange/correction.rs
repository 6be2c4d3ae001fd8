//! Shows a model its failed round as it was trained to be corrected: its own calls, and a result for each.

use super::evidence::{Evidence, is_cut};
use super::journal::Told;
use super::ladder::{Complaint, Sign, Trigger};
use super::nearest::{key_advice, keys_of, nearest_tool};
use crate::conversation::{ContentBlock, EscapedText, FailedCall, Json, Sequel, Thinking};
use crate::protocol::reply::UNSIGNED;
use crate::write::{ToJson, object};
use crate::{RetryReason, Tools};
use toolgate_parser::internal::Attempt;
use toolgate_parser::internal::json::walk;

/// Of a call that is unreadable. More could fill the window, and would teach nothing.
const MAX_SHOWN_BYTES: usize = 8 << 10;
const MAX_SHOWN_CUT_BYTES: usize = 512;
const NOT_RUN: &str =
    "This call did not run, because another in the same reply failed. Send it again.";

/// `blocks` are the round's own, if its upstream signs thinking.
pub(super) fn correct(
    sequel: &mut Sequel,
    round: &Evidence,
    complaint: &Complaint,
    tools: &Tools,
    blocks: Vec<String>,
) -> Told {
    // Shown its loop, a model would go on with it.
    let mut prose = if round.is_looping {
        ""
    } else {
        round.prose.tail()
    }
    .to_owned();
    let (mut calls, mut hints, mut told) = (Vec::new(), Vec::new(), Told::default());
    for (call, problem) in &round.withheld {
        let result = problem.as_ref().map_or(NOT_RUN.into(), |problem| {
            format!(
                "Your call to {:?} did not run (schema_mismatch): {problem}. Send it again, mended.",
                call.name
            )
        });
        told.of_calls.extend(
            problem
                .as_ref()
                .map(|_| (call.name.clone(), result.clone())),
        );
        calls.push(FailedCall {
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            result,
        });
    }
    let last_block = round
        .last_block()
        .filter(|_| complaint.trigger == Trigger::Sign(Sign::FailedBlock));
    if let Some(block) = last_block {
        prose.truncate(
            prose
                .trim_end()
                .strip_suffix(block.text.trim())
                .map_or(0, str::len),
        );
    }
    let refused = round
        .refused
        .iter()
        .map(|(verdict, attempt)| (attempt, is_cut(*verdict)));
    for (attempt, is_cut) in refused.chain(last_block.map(|block| (block, false))) {
        let result = match complaint.trigger {
            Trigger::Sign(Sign::CutCall) if is_cut => complaint.hint.clone(),
            _ => advice(attempt, tools),
        };
        told.of_calls.push((attempt.name.clone(), result.clone()));
        let most = if is_cut {
            MAX_SHOWN_CUT_BYTES
        } else {
            MAX_SHOWN_BYTES
        };
        let text = attempt
            .text
            .split_at(attempt.text.floor_char_boundary(most))
            .0;
        let name = attempt.tool.as_ref().unwrap_or(&attempt.name).clone();
        match &attempt.call {
            Some(call) => calls.push(FailedCall {
                name,
                arguments: call.arguments.clone(),
                result,
            }),
            // Servers refuse a history whose arguments are no JSON object.
            None if attempt.is_native && !name.is_empty() => {
                calls.push(FailedCall {
                    name,
                    arguments: object! { "unreadable": text }.to_json(),
                    result,
                });
            }
            None => {
                prose = format!("{}\n{text}", prose.trim_end());
                hints.push(result);
            }
        }
    }
    let is_told = !calls.is_empty() || !hints.is_empty();
    if !is_told
        || matches!(
            complaint.trigger,
            Trigger::Fault(RetryReason::Required) | Trigger::Sign(Sign::ServerParser)
        )
    {
        hints.push(complaint.hint.clone());
        told.in_general.clone_from(&complaint.hint);
    }
    sequel.add(
        blocks.into_iter().filter_map(signed_thinking).collect(),
        &prose,
        calls,
        &hints.join("\n"),
    );
    told
}

/// The gate's own words, with the valid keys or the nearest name.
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
    let more = match tool.as_deref().and_then(|tool| tools.spec(tool)) {
        Some(tool) => tool
            .schema
            .as_ref()
            .map(|schema| keys_of(schema.get()))
            .filter(|keys| !keys.is_empty())
            .map(|keys| {
                let given: Vec<_> = walk::members(arguments).map(|member| member.key).collect();
                format!(
                    " ({})",
                    key_advice(
                        keys.iter().map(String::as_str).collect(),
                        given.iter().map(|key| &**key)
                    )
                )
            }),
        None => nearest_tool(name, arguments, tools)
            .map(|nearest| format!(" The nearest is {nearest:?}.")),
    };
    format!("{hint}{}", more.unwrap_or_default())
}

/// Anthropic wants a call's thinking back with it.
fn signed_thinking(block: String) -> Option<ContentBlock> {
    let is_signed =
        walk::text(&block, "signature").is_some_and(|it| !it.is_empty() && it != UNSIGNED);
    (is_signed || walk::text(&block, "type")? == "redacted_thinking").then(|| {
        let text = EscapedText::new(&walk::text(&block, "thinking").unwrap_or_default());
        ContentBlock::Thinking(Thinking {
            text,
            signed: Some(Json::new(block)),
        })
    })
}
