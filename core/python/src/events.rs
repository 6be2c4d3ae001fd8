//! Converts the parser's events to Python objects, with one class for each kind.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use serde_json::Value;
use toolgate_parser::Event;

/// Each is read-only, and prints as a dataclass does. The fields after `;` are set only by an option,
/// and are printed only then.
macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident { $($field:ident: $type:ty),* $(; $($optional:ident: $inner:ty),*)? })*) => {$(
        $(#[$doc])*
        #[pyclass(module = "toolgate_parser", frozen, get_all, eq)]
        #[derive(Clone, PartialEq)]
        pub(crate) struct $class {
            $(pub(crate) $field: $type,)*
            $($($optional: Option<$inner>,)*)?
        }

        #[pymethods]
        impl $class {
            fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
                let fields = [
                    $(Some((stringify!($field), self.$field.clone().into_bound_py_any(py)?)),)*
                    $($(match self.$optional.clone() {
                        Some(value) => Some((stringify!($optional), value.into_bound_py_any(py)?)),
                        None => None,
                    },)*)?
                ];
                let mut shown = Vec::new();
                for (name, value) in fields.into_iter().flatten() {
                    shown.push(format!("{name}={}", value.repr()?));
                }
                Ok(format!("{}({})", stringify!($class), shown.join(", ")))
            }
        }
    )*};
}

classes! {
    /// Where the model wrote something.
    Span { input: &'static str, start: usize, end: usize }
    /// What an engine needs to make a model write only valid calls.
    Grammar { triggers: Vec<String>, structural_tag: String }
    /// A piece of the answer's prose.
    Text { text: String; span: Span }
    /// A piece of reasoning.
    Reasoning { text: String; span: Span }
    /// A call has begun, and must not run yet.
    CallStarted { number: usize, name: String; span: Span }
    /// The next piece of a started call's arguments.
    CallArguments { number: usize, piece: String; span: Span }
    /// A whole call that passed the gate.
    Call { name: String, arguments: String, channel: &'static str, repairs: Vec<&'static str>; provisional: usize, span: Span }
    /// A call that must not run.
    Rejected { name: String, verdict: &'static str, detail: String, raw: String; provisional: usize, span: Span }
    /// The round ends early.
    Cut { reason: &'static str }
    /// The last event.
    End { stop: String, retry: Option<&'static str>, hint: Option<String>, input_tokens: u64, output_tokens: u64 }
    /// Anything else.
    Other { json: String }
}

pub(crate) fn to_python(
    event: Event<'_>,
    span: Option<toolgate_parser::Span>,
    py: Python<'_>,
) -> PyResult<Py<PyAny>> {
    let span = span.map(|span| Span {
        input: span.input.as_str(),
        start: span.start,
        end: span.end,
    });
    match event {
        Event::Text(text) => Text {
            text: text.into(),
            span,
        }
        .into_py_any(py),
        Event::Reasoning(text) => Reasoning {
            text: text.into(),
            span,
        }
        .into_py_any(py),
        Event::CallStarted { number, name, .. } => {
            CallStarted { number, name, span }.into_py_any(py)
        }
        Event::CallArguments { number, piece, .. } => CallArguments {
            number,
            piece: piece.into(),
            span,
        }
        .into_py_any(py),
        Event::Call(call) => {
            let (channel, repairs) = (
                call.channel.as_str(),
                call.repairs.iter().map(|it| it.as_str()).collect(),
            );
            Call {
                name: call.name,
                arguments: call.arguments,
                channel,
                repairs,
                provisional: call.provisional,
                span,
            }
            .into_py_any(py)
        }
        Event::Rejected(call) => Rejected {
            verdict: call.verdict.as_str(),
            name: call.name,
            detail: call.detail,
            raw: call.raw,
            provisional: call.provisional,
            span,
        }
        .into_py_any(py),
        Event::Cut(cut) => Cut {
            reason: cut.as_str(),
        }
        .into_py_any(py),
        Event::End(end) => {
            let stop = match serde_json::to_value(&end.stop) {
                Ok(Value::String(name)) => name,
                Ok(Value::Object(named)) => named.into_iter().map(|(name, _)| name).collect(),
                _ => String::new(),
            };
            let (retry, hint) = end
                .fault
                .map(|fault| (fault.reason.as_str(), fault.hint))
                .unzip();
            let (input_tokens, output_tokens) = (end.usage.input_tokens, end.usage.output_tokens);
            End {
                stop,
                retry,
                hint,
                input_tokens,
                output_tokens,
            }
            .into_py_any(py)
        }
        other => Other {
            json: serde_json::to_string(&other).unwrap_or_default(),
        }
        .into_py_any(py),
    }
}
