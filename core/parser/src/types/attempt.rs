//! A refused call as the model wrote it, for a gateway that shows it back or hands it over.

use super::event::Call;

/// A refused or doubtful call as the model wrote it. All of its text is untrusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// The name that the model gave, shortened if very long.
    pub name: String,
    /// The declared name of the tool that it stands for, if the model may call that.
    pub tool: Option<String>,
    /// The call, if it is whole, has one reading and is not ruled out by the tool choice.
    pub call: Option<Call>,
    /// Whether `call` is valid, and was rejected only because a value ends in a format's markup.
    /// A model that repeats such a call means the markup, so the call should then be delivered.
    pub runs_if_repeated: bool,
    /// Whether required keys are missing and the call does not hold their values under similar keys.
    /// A retry under a grammar would then force the model to invent a value.
    pub lacks_values: bool,
    /// Whether it came in the API's own fields.
    pub is_native: bool,
    /// A text call's block, or a native call's arguments.
    pub text: String,
    /// What to tell the model.
    pub hint: String,
}
