//! Checks a call that has passed the gate against its whole schema.
//!
//! The rules are in the parser's `schema` module. This file limits the work on patterns for a
//! whole round, and applies the result to the call.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use toolgate_parser::hints;
use toolgate_parser::schema::{BASE_WORK, Fit, Patterns, Schema};

use crate::Call;
use crate::conversation::OutputFormat;
use crate::turn::plan::TurnPlan;
use crate::turn::{EventQueue, TurnEvent};

/// Checks `call`, and repairs it if that makes it valid. Otherwise the call stays as written, and
/// the error says what is wrong with it, in words for the model.
///
/// `pattern_work` is how much of [`BASE_WORK`] the round's earlier calls have used.
pub(super) fn fit(
    call: &mut Call,
    plan: &TurnPlan,
    pattern_work: &mut usize,
    events: &mut EventQueue,
) -> Result<(), String> {
    let tool = plan.conversation.toolbox.client_tool(&call.name);
    let Some(schema) = tool.and_then(|tool| tool.schema.as_ref()) else {
        return Ok(());
    };
    let mut patterns = Patterns::for_call(call.arguments.len());
    patterns.work_left -= *pattern_work;
    let fit = schema.fit(&call.arguments, plan.settings.max_depth, &mut patterns);
    *pattern_work = (*pattern_work).max(BASE_WORK.saturating_sub(patterns.work_left));
    match fit {
        Fit::Valid => {}
        Fit::Invalid(problems) => return Err(problems),
        Fit::CutShort => events.push(TurnEvent::CheckCutShort(call.name.clone())),
        Fit::Repaired { arguments, repairs } => {
            call.arguments = arguments;
            call.repairs.extend(repairs);
            call.repairs.sort_unstable();
            call.repairs.dedup();
        }
    }
    Ok(())
}

/// Checks a final answer against the request's output format. The error says what is wrong, in words for the model.
pub(in crate::turn) fn check_answer(
    answer: &str,
    format: &OutputFormat,
    plan: &TurnPlan,
) -> Result<(), String> {
    let answer = answer.trim();
    if serde_json::from_str::<IgnoredAny>(answer).is_err() {
        return Err(hints::NOT_ONE_JSON_VALUE.into());
    }
    let schema = match format {
        OutputFormat::Schema { schema, .. } => schema.as_str(),
        OutputFormat::AnyObject => r#"{"type":"object"}"#,
    };
    let Ok(schema) = RawValue::from_string(schema.into()).map(Schema::from) else {
        return Ok(());
    };
    match schema.fit(
        answer,
        plan.settings.max_depth,
        &mut Patterns::for_call(answer.len()),
    ) {
        Fit::Valid | Fit::CutShort => Ok(()),
        // An answer is the model's text, and is not repaired as a call is.
        Fit::Repaired { .. } => Err(hints::WRONG_TYPE_OR_SPELLING.into()),
        Fit::Invalid(problems) => Err(problems),
    }
}
