//! Converts the parser's events to Python objects, with one class for each kind.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use serde_json::Value;
use toolgate_parser::Event;

/// Each is read-only, and prints as a dataclass does.
macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[pyclass(module = "toolgate_parser", frozen, get_all, eq)]
        #[derive(PartialEq)]
        pub(crate) struct $class {
            $($field: $type),*
        }

        #[pymethods]
        impl $class {
            fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
                let fields = [$(format!("{}={}", stringify!($field), (&self.$field).into_bound_py_any(py)?.repr()?)),*];
                Ok(format!("{}({})", stringify!($class), fields.join(", ")))
            }
        }
    )*};
}

classes! {
    /// A piece of the answer's prose.
    Text { text: String }
    /// A piece of reasoning.
    Reasoning { text: String }
    /// A whole call that passed the gate.
    Call { name: String, arguments: String, channel: &'static str, repairs: Vec<&'static str> }
    /// A call that must not run.
    Rejected { name: String, verdict: &'static str, detail: String }
    /// The round ends early.
    Cut { reason: &'static str }
    /// The last event.
    End { stop: String, retry: Option<&'static str>, hint: Option<String>, input_tokens: u64, output_tokens: u64 }
    /// Anything else.
    Other { json: String }
}

pub(crate) fn to_python(event: Event<'_>, py: Python<'_>) -> PyResult<Py<PyAny>> {
    match event {
        Event::Text(text) => Text { text: text.into() }.into_py_any(py),
        Event::Reasoning(text) => Reasoning { text: text.into() }.into_py_any(py),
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
            }
            .into_py_any(py)
        }
        Event::Rejected(call) => Rejected {
            verdict: call.verdict.as_str(),
            name: call.name,
            detail: call.detail,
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
