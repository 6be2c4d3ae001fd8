//! The two ways to offer tools to a model.

use std::str::FromStr;

use toolgate_parser::Error;
use toolgate_parser::named_enum;

named_enum! {
    /// How the model learns of its tools.
    pub enum ToolMode {
        /// In the request's `tools` field.
        Native = "native",
        /// In a prompt that teaches a form to write calls in.
        Prompt = "prompt",
    }
}

impl FromStr for ToolMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_name(text)
    }
}
