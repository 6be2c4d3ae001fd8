//! The Python `Parser` class. Each method feeds the parser and returns the new events.

use std::borrow::Cow;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use toolgate_parser::internal::{read_options, read_stop};
use toolgate_parser::{Event, Stop, Tools};

use crate::StreamError;
use crate::events::{Grammar, to_python};

type Events = PyResult<Vec<Py<PyAny>>>;

/// Reads one round of a model's output.
#[pyclass(module = "toolgate_parser")]
#[derive(Clone)]
pub(crate) struct Parser {
    core: toolgate_parser::Parser,
    fed: Option<Fed>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fed {
    Bytes,
    Text,
    All,
}

#[pymethods]
impl Parser {
    #[new]
    #[pyo3(signature = (tools, **options))]
    fn new(tools: &Bound<'_, PyAny>, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let tools = Tools::from_json(&to_json(tools)?)
            .map_err(|error| PyValueError::new_err(format!("tools: {error}")))?;
        let options = options.map(|options| to_json(options)).transpose()?;
        let (dialect, options) =
            read_options(options.as_deref(), &tools).map_err(PyValueError::new_err)?;
        Ok(Self {
            core: toolgate_parser::Parser::new(dialect, tools, options),
            fed: None,
        })
    }

    /// The grammar of a reply whose calls this parser reads without any repair.
    fn grammar(&self) -> PyResult<Grammar> {
        let grammar = self
            .core
            .grammar()
            .map_err(|error| PyValueError::new_err(error.message))?;
        Ok(Grammar {
            triggers: grammar.triggers,
            structural_tag: grammar.structural_tag,
        })
    }

    /// An independent parser in the same state.
    fn copy(&self) -> Self {
        self.clone()
    }

    fn __copy__(&self) -> Self {
        self.clone()
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.clone()
    }

    /// Takes a piece of a server's response body, split anywhere.
    fn feed(&mut self, py: Python<'_>, data: Cow<'_, [u8]>) -> Events {
        self.take(Fed::Bytes)?.feed(&data);
        self.events(py)
    }

    /// Takes a delta of the answer.
    fn feed_text(&mut self, py: Python<'_>, text: &str) -> Events {
        self.take(Fed::Text)?.feed_text(text);
        self.events(py)
    }

    /// Takes a delta of reasoning that the server has separated from the answer.
    fn feed_reasoning(&mut self, py: Python<'_>, text: &str) -> Events {
        self.take(Fed::Text)?.feed_reasoning(text);
        self.events(py)
    }

    /// The output is over.
    #[pyo3(signature = (stop = None))]
    fn finish(&mut self, py: Python<'_>, stop: Option<&str>) -> Events {
        match stop
            .map(read_stop)
            .transpose()
            .map_err(PyValueError::new_err)?
        {
            None if self.fed == Some(Fed::Bytes) => self.core.finish(),
            stop => self
                .take(Fed::Text)?
                .finish_with(stop.unwrap_or(Stop::EndTurn)),
        }
        self.fed = Some(Fed::All);
        self.events(py)
    }
}

impl Parser {
    fn take(&mut self, input: Fed) -> PyResult<&mut toolgate_parser::Parser> {
        Err(PyRuntimeError::new_err(
            match *self.fed.get_or_insert(input) {
                fed if fed == input => return Ok(&mut self.core),
                Fed::All => "the parser has been finished: create one for each round",
                Fed::Bytes => "the parser has been fed bytes, so it takes no text and no stop",
                Fed::Text => "the parser has been fed text, so it takes no bytes",
            },
        ))
    }

    fn events(&mut self, py: Python<'_>) -> Events {
        let mut events = Vec::new();
        while let Some((event, span)) = self.core.poll_with_span() {
            if let Event::Failed(error) = event {
                let raised = StreamError::new_err(error.message);
                raised.value(py).setattr("kind", error.kind.as_str())?;
                raised.value(py).setattr("events", events)?;
                return Err(raised);
            }
            events.push(to_python(event, span, py)?);
        }
        Ok(events)
    }
}

/// A string is taken to be JSON already.
fn to_json(value: &Bound<'_, PyAny>) -> PyResult<String> {
    if value.is_instance_of::<PyString>() {
        return value.extract();
    }
    let json = value.py().import("json")?;
    json.call_method1("dumps", (value,))?.extract()
}
