//! The envelopes that servers put around a delta.

use toolgate_core::Dialect;

const CREATED: usize = 1_798_212_019;
const TOKENS_PER_SECOND: usize = 50;
const PADDING: &str = "Xq3vTz81LmKcW0pRbN7yHd5sGf2uJ9eA";

/// A server's way of writing a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// OpenAI's, the same in every frame.
    OpenAi,
    /// llama.cpp's: `choices` first, and a `created` that follows the clock.
    LlamaCpp,
    /// The Qwen web chat API's, with its running usage.
    Qwen,
    /// OpenAI's with a running usage, so that two numbers change in every frame.
    Usage,
    /// OpenAI's with `obfuscation`, a string whose text and length change in every frame.
    Padding,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 5] = [
        Self::OpenAi,
        Self::LlamaCpp,
        Self::Qwen,
        Self::Usage,
        Self::Padding,
    ];

    /// The name used in benchmark ids.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::LlamaCpp => "llama.cpp",
            Self::Qwen => "qwen",
            Self::Usage => "usage",
            Self::Padding => "padding",
        }
    }

    /// The dialect that reads it.
    pub fn dialect(self) -> Dialect {
        if self == Self::Qwen {
            Dialect::Qwen
        } else {
            Dialect::OpenAi
        }
    }

    /// The data of the stream's first frame.
    pub(crate) fn opening(self) -> String {
        match self {
            Self::Qwen => {
                r#"{"response.created":{"chat_id":"c1","response_id":"r1","response_index":"0"}}"#
                    .into()
            }
            _ => self.frame(0, r#""role":"assistant","content":"""#, None),
        }
    }

    /// The data of frame `number`, whose delta has these `members`.
    pub(crate) fn frame(self, number: usize, members: &str, finish: Option<&str>) -> String {
        let reason = finish.map_or("null".into(), |reason| format!("\"{reason}\""));
        let total = 1200 + number;
        let openai = |extra: &str| {
            format!(
                r#"{{"id":"chatcmpl-CXOxgRm9vAZ2Kgbk","object":"chat.completion.chunk","created":{CREATED},"model":"qwen3-coder-30b","choices":[{{"index":0,"delta":{{{members}}},"logprobs":null,"finish_reason":{reason}}}]{extra}}}"#
            )
        };
        match self {
            Self::OpenAi => openai(""),
            Self::Usage => openai(&format!(
                r#","usage":{{"prompt_tokens":1200,"total_tokens":{total},"completion_tokens":{number}}}"#
            )),
            Self::Padding => openai(&format!(
                r#","obfuscation":"{}""#,
                &PADDING[number % 17..][..number * 7 % 15]
            )),
            Self::LlamaCpp => format!(
                r#"{{"choices":[{{"finish_reason":{reason},"index":0,"delta":{{{members}}}}}],"created":{},"id":"chatcmpl-CXOxgRm9vAZ2KgbkdJwey6fKrJEqHWQP","model":"qwen3-coder-30b","system_fingerprint":"b1-3c585b3","object":"chat.completion.chunk"}}"#,
                CREATED + number / TOKENS_PER_SECOND
            ),
            Self::Qwen => format!(
                r#"{{"choices":[{{"delta":{{"role":"assistant",{members},"phase":"answer","status":"{}"}}}}],"response_id":"r1","usage":{{"input_tokens":1200,"output_tokens":{number},"total_tokens":{total}}}}}"#,
                if finish.is_some() {
                    "finished"
                } else {
                    "typing"
                }
            ),
        }
    }
}
