//! toolgate's parser as a Python module. `toolgate_parser.pyi` has its types and its documentation.

mod events;
mod parser;

pyo3::create_exception!(
    toolgate_parser,
    StreamError,
    pyo3::exceptions::PyException,
    "The round broke, and has no End."
);

/// Turns a model's output into prose, reasoning and tool calls that are whole, declared and delivered once.
#[pyo3::pymodule(name = "toolgate_parser")]
mod module {
    #[pymodule_export]
    use super::StreamError;
    #[pymodule_export]
    use super::events::{
        Call, CallArguments, CallStarted, Cut, End, Grammar, Other, Reasoning, Rejected, Span, Text,
    };
    #[pymodule_export]
    use super::parser::Parser;
}
