//! The request's tool results, which a model may quote but must not be made to run.

use std::sync::OnceLock;

use super::{EscapedText, Message};
use toolgate_parser::internal::{ResultTexts, ToolResults};

#[derive(Debug, Default)]
pub(super) struct ToolOutputs {
    escaped: Vec<EscapedText>,
    /// Most turns have no text call, and never pay for this.
    decoded: OnceLock<ResultTexts>,
}

impl ToolOutputs {
    pub(super) fn collect(messages: &[Message]) -> Self {
        let results = messages.iter().flat_map(Message::results);
        Self {
            escaped: results.map(|result| result.content.joined()).collect(),
            decoded: OnceLock::new(),
        }
    }
}

impl ToolResults for ToolOutputs {
    fn contain(&self, payload: &str) -> bool {
        let decode = || self.escaped.iter().map(EscapedText::decode).collect();
        self.decoded.get_or_init(decode).contain(payload)
    }
}
