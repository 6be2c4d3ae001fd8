//! The forms in which past calls can be written into a message, for a chat template that drops them.

use crate::Format;

/// How a model writes the calls of one reply, each a JSON object with `name` and `arguments`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CallMarkup {
    /// What a chat template that teaches this form holds.
    sign: &'static str,
    /// The format that the parser reports for it, where that names this form alone.
    format: Option<Format>,
    pub(crate) open: &'static str,
    pub(crate) between: &'static str,
    pub(crate) close: &'static str,
}

const fn list(
    sign: &'static str,
    format: Option<Format>,
    open: &'static str,
    close: &'static str,
) -> CallMarkup {
    CallMarkup {
        sign,
        format,
        open,
        between: ", ",
        close,
    }
}

/// The first whose sign a template holds is its form.
const FORMS: &[CallMarkup] = &[
    list("<tool_call>[", None, "<tool_call>[", "]</tool_call>"),
    CallMarkup::HERMES,
    list("<tool_calls>", None, "<tool_calls>[", "]</tool_calls>"),
    list(
        "<|tool_call|>",
        Some(Format::Granite),
        "<|tool_call|>[",
        "]",
    ),
    list("functools[", Some(Format::Phi), "functools[", "]"),
    list("[TOOL_CALLS]", Some(Format::Mistral), "[TOOL_CALLS][", "]"),
    CallMarkup {
        sign: "<|action_start|>",
        format: Some(Format::InternLm),
        open: "<|action_start|><|plugin|>",
        between: "<|action_end|>\n<|action_start|><|plugin|>",
        close: "<|action_end|>",
    },
];

impl CallMarkup {
    /// The form that most open models know.
    pub(crate) const HERMES: Self = Self {
        sign: "<tool_call>",
        format: Some(Format::Hermes),
        open: "<tool_call>\n",
        between: "\n</tool_call>\n<tool_call>\n",
        close: "\n</tool_call>",
    };

    pub(crate) fn taught_by(template: &str) -> Option<&'static Self> {
        FORMS.iter().find(|form| template.contains(form.sign))
    }

    /// The form of a call that the model has written in `format`.
    pub(crate) fn of_format(format: Format) -> Option<&'static Self> {
        FORMS.iter().find(|form| form.format == Some(format))
    }
}
