//! Passes one candidate through the gate, and keeps what a gateway wants to know about it.
//! It may use the gate, and the `text` module's helpers for names and markers.

use super::fault;
use super::output::Draft;
use crate::gate::{Arguments, Candidate, Gate, Standing, shorten};
use crate::text;
use crate::types::event::{Call, Channel, Rejection, Verdict};
use crate::types::span::Span;

/// `block` is the text of a call that was written as text, and empty for a native one.
///
/// For a gateway, a repaired call keeps what the model wrote, and a rejection keeps the attempt.
#[expect(
    clippy::result_large_err,
    reason = "a `Call` is as large as a `Rejection`"
)]
pub(super) fn judge(
    gate: &Gate,
    mut call: Candidate,
    channel: Channel,
    standing: Standing,
    block: &str,
) -> Result<Call, Rejection> {
    let request = &gate.options().request;
    let as_written = if request.keeps_attempts {
        Some(call.clone())
    } else {
        None
    };
    text::take_markup(&mut call, gate);
    match gate.judge(call, channel, standing) {
        Ok(mut call) => {
            text::restore_markers(&mut call, request);
            if let Some(as_written) = as_written
                && !call.repairs.is_empty()
            {
                call.written = Some(written_text(as_written, block));
            }
            Ok(call)
        }
        Err(mut rejection) => {
            rejection.raw = block.into();
            if let Some(mut as_written) = as_written {
                text::take_markup(&mut as_written, gate);
                let hint = fault::refusal_hint(&rejection, gate);
                // The block may be handed over to the client as text.
                let block = text::restore_text(block, request);
                let mut attempt = gate.attempt(as_written, &rejection, &block, hint);
                if let Some(call) = &mut attempt.call {
                    text::restore_markers(call, request);
                }
                rejection.attempt = Some(Box::new(attempt));
            }
            Err(rejection)
        }
    }
}

fn written_text(call: Candidate, block: &str) -> Box<str> {
    match call.arguments {
        Arguments::Raw { text, .. } | Arguments::Json(text) if block.is_empty() => {
            format!("{} {text}", call.name.unwrap_or_default()).into()
        }
        _ => block.into(),
    }
}

/// Gives a judged call the number of its provisional events, and its span.
pub(super) fn label(
    judged: &mut Result<Call, Rejection>,
    draft: Option<&Draft>,
    span: Option<Span>,
) {
    let number = draft.map(|draft| draft.number);
    match judged {
        Ok(call) => {
            call.provisional = number;
            call.span = span;
        }
        Err(rejection) => {
            rejection.provisional = number;
            rejection.span = span;
        }
    }
}

/// A rejection of a valid call, which is no reason for a retry.
pub(super) fn soft_rejection(verdict: Verdict, call: &Call, detail: &str, raw: &str) -> Rejection {
    Rejection {
        verdict,
        name: shorten(&call.name),
        channel: call.channel,
        detail: detail.into(),
        raw: raw.into(),
        hard: false,
        attempt: None,
        provisional: call.provisional,
        span: call.span,
        is_bad_json: false,
    }
}

pub(super) fn duplicate(call: &Call, raw: &str) -> Rejection {
    let detail = "the round already has this call";
    soft_rejection(Verdict::Duplicate, call, detail, raw)
}
