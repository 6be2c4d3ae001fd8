//! What a chat server says beside the model's words. Only a gateway asks for it, to pass it on.

/// Each list is of JSON as written, and grows until its reader empties it.
#[derive(Debug, Default)]
pub struct ChatExtras {
    /// Reasoning came as `reasoning` and not as `reasoning_content`.
    pub renames_reasoning: bool,
    /// Each chunk's `reasoning_details`.
    pub reasoning_details: Vec<String>,
    /// A call's name, if the chunk has it, and its `extra_content`.
    pub call_signatures: Vec<(String, String)>,
    /// Each chunk's list of log probabilities.
    pub logprobs: Vec<String>,
    /// The words of a refusal, which then are no part of the prose.
    pub refusal: String,
}
