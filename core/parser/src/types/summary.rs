//! What a host that retries needs to know about a round, beyond its events.

use super::event::Cut;
use crate::named_enum;

/// The facts of one round. See [`End::summary`](crate::End::summary) and
/// [`Parser::summary`](crate::Parser::summary).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoundSummary {
    /// The model produced something, whether it was released or is still held.
    pub has_content: bool,
    /// The finish reason said that the reply has tool calls.
    pub promised_calls: bool,
    /// Why the parser ended the round early, if it did.
    pub cut: Option<Cut>,
    /// The start of the text that the cut discarded. It is kept only for a gateway.
    pub cut_text: String,
    /// The first calls that the model made or began and that were not released, in order. A call that
    /// failed validation is not listed: it has its own [`Event::Rejected`](crate::Event::Rejected).
    pub left_out: Vec<LeftOutCall>,
    /// More calls were left out than are listed, or more may have followed in the part that was not read.
    pub more_left_out: bool,
    /// The answer was one or more doubtful blocks, with no other words.
    pub only_doubtful_blocks: bool,
    /// The answer ends with a block that failed validation after prose, and so stayed text.
    pub ends_with_failed_block: bool,
    /// Whether the answer's text began inside reasoning, as a closer with no opener shows. False if the reasoning had
    /// an opener or came apart from the text. `None` if there was no sign of reasoning, and before the round's end.
    pub started_in_reasoning: Option<bool>,
    /// The answer had calls written as the items of one JSON list.
    pub has_call_list: bool,
}

/// A call that was not released although nothing is known to be wrong with it. Its text is untrusted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOutCall {
    /// The name that the model gave, shortened if very long. Empty if the round was cut before it.
    pub name: String,
    /// The start of its arguments. Empty if the round was cut before them.
    pub arguments: String,
    /// Why it was not released.
    pub reason: LeftOutReason,
}

named_enum! {
    /// Why a call was left out.
    pub enum LeftOutReason {
        /// It came after the point where the round was cut.
        Cut = "cut",
        /// The model was repeating its calls without end.
        Runaway = "runaway",
        /// The round already had as many calls as it may. With parallel calls turned off, that is one.
        Cap = "cap",
        /// The reply ended in a refusal, or a content filter stopped it.
        Refusal = "refusal",
    }
}
