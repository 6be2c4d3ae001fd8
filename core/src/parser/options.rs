//! What a parser needs to know about the request.

use std::sync::Arc;

use super::results::{ResultTexts, ToolResults};
use crate::tool::ToolChoice;

/// Settings of one [`Parser`](crate::Parser). Start from `default()` and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParserOptions {
    /// Whether the model must call a tool.
    pub tool_choice: ToolChoice,
    /// Whether calls written as text are looked for. Default: yes.
    pub text_calls: bool,
    /// The round is cut when one call more than this begins. Default: 24.
    pub max_calls: usize,
    /// The client asked for JSON output, so an answer that is one JSON object is never a call.
    pub json_output: bool,
    /// Stop sequences to enforce on the prose, for an upstream that takes none.
    pub stop_sequences: Vec<String>,
    /// The largest SSE frame or held call, in bytes. Default: 16 MiB.
    pub max_held_bytes: usize,
    /// The deepest nesting of JSON arguments. Default: 128.
    pub max_depth: usize,
    pub(crate) tool_results: Option<Arc<dyn ToolResults>>,
    /// Markers in the prompt's tool results were defused, so arguments need that undone.
    pub(crate) defused: bool,
    pub(crate) strict_prose: StrictProse,
}

impl Default for ParserOptions {
    fn default() -> Self {
        Self {
            tool_choice: ToolChoice::Auto,
            text_calls: true,
            max_calls: 24,
            json_output: false,
            stop_sequences: Vec::new(),
            max_held_bytes: 16 << 20,
            max_depth: 128,
            tool_results: None,
            defused: false,
            strict_prose: StrictProse::Off,
        }
    }
}

impl ParserOptions {
    /// Gives the texts of the request's tool results. A block copied from one stays text.
    pub fn set_tool_results(&mut self, results: Vec<String>) {
        self.tool_results = Some(Arc::new(ResultTexts::from_iter(results)));
    }
}

/// Whether prose may accompany text calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StrictProse {
    Off,
    /// Prose and text calls are held to the round's end; both together are a fault.
    Retry,
    /// As `Retry`, and no round with a fault will stand, so its prose is never shown.
    RetryAll,
    /// As `Retry`, but the calls are delivered without the prose.
    LastAttempt,
}
