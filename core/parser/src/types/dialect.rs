//! The protocols that model servers speak.

use std::str::FromStr;

use super::error::Error;
use crate::named_enum;

named_enum! {
    /// The protocol of a model server.
    pub enum Dialect {
        /// Chat completions: llama.cpp, vLLM, SGLang, Ollama, LM Studio and most hosted APIs.
        OpenAi = "openai",
        /// The Qwen web chat API.
        Qwen = "qwen",
        /// The Anthropic Messages API.
        Anthropic = "anthropic",
        /// Ollama's own `/api/chat`, which streams lines of JSON.
        Ollama = "ollama",
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_name(text)
    }
}
