//! The protocols spoken on each side of the gateway.

use std::str::FromStr;

use crate::error::Error;
use crate::event::named_enum;

named_enum! {
    /// The protocol of a model server.
    pub enum Dialect {
        /// Chat completions: llama.cpp, vLLM, SGLang, Ollama, LM Studio and most hosted APIs.
        OpenAi = "openai",
        /// The Qwen web chat API.
        Qwen = "qwen",
        /// The Anthropic Messages API.
        Anthropic = "anthropic",
    }
}

named_enum! {
    /// The protocol of a client.
    pub enum Api {
        /// Anthropic's `/v1/messages`.
        Messages = "messages",
        /// OpenAI's `/v1/chat/completions`.
        Chat = "chat",
        /// OpenAI's `/v1/responses`.
        Responses = "responses",
    }
}

named_enum! {
    /// How the model learns of its tools.
    pub enum ToolMode {
        /// In the request's `tools` field.
        Native = "native",
        /// In a prompt that teaches the `[TOOL CALL]` form.
        Prompt = "prompt",
    }
}

macro_rules! parse_by_name {
    ($($name:ident),*) => {$(
        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let found = Self::ALL.iter().find(|value| value.as_str().eq_ignore_ascii_case(text.trim()));
                found.copied().ok_or_else(|| {
                    let names: Vec<&str> = Self::ALL.iter().map(|value| value.as_str()).collect();
                    Error::invalid_request(format!("{text:?} is not one of {}", names.join(", ")))
                })
            }
        }
    )*};
}

parse_by_name!(Dialect, Api, ToolMode);
