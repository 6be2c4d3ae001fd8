//! The forms in which calls and results are written as text: in a prompt that teaches tools, and in the history of a
//! chat template that drops past calls.

use toolgate_parser::json::string;

use crate::Format;

/// How a model writes the calls of one reply, each a JSON object with `name` and `arguments`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CallMarkup {
    /// The marker that opens a call. A chat template that teaches this form holds it.
    pub(crate) sign: &'static str,
    /// The format that the parser reports for it, where that names this form alone.
    format: Option<Format>,
    open: &'static str,
    between: &'static str,
    close: &'static str,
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
    CallMarkup::HERMES_LIST,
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

/// Models that were trained on a form which their chat template does not show. Each is known by the name of its
/// tokenizer, or by a phrase of that template.
const KNOWN_MODELS: &[(&str, &str, CallMarkup)] =
    &[("smollm", "assistant named SmolLM,", CallMarkup::HERMES_LIST)];

impl CallMarkup {
    /// The form that most open models know.
    pub(crate) const HERMES: Self = Self {
        sign: "<tool_call>",
        format: Some(Format::Hermes),
        open: "<tool_call>\n",
        between: "\n</tool_call>\n<tool_call>\n",
        close: "\n</tool_call>",
    };

    /// The same tags around a list, as SmolLM2 writes them.
    pub(crate) const HERMES_LIST: Self = Self {
        sign: "<tool_call>[",
        format: None,
        open: "<tool_call>[\n",
        between: ",\n",
        close: "\n]</tool_call>",
    };

    /// toolgate's own form, which no server takes for a model's markup.
    pub(crate) const BRACKETS: Self = Self {
        sign: "[TOOL CALL]",
        format: None,
        open: "[TOOL CALL]\n",
        between: "\n[END TOOL CALL]\n\n[TOOL CALL]\n",
        close: "\n[END TOOL CALL]",
    };

    /// Writes the calls of one reply, each a JSON object.
    pub(crate) fn write_calls(&self, calls: &[String]) -> String {
        format!("{}{}{}", self.open, calls.join(self.between), self.close)
    }

    /// Writes the result `words` of the tool `name`.
    pub(crate) fn write_result(&self, name: &str, words: &str) -> String {
        if *self == Self::BRACKETS {
            return format!("[TOOL RESULT: {name}]\n{words}\n[END TOOL RESULT]");
        }
        // Hermes' form. Between bare tags, a small model takes a short file's text for a remark about the file.
        let (name, words) = (string::encode(name), string::encode(words));
        format!("<tool_response>\n{{\"name\": {name}, \"content\": {words}}}\n</tool_response>")
    }

    /// The form that a model was trained on, by its chat template and its tokenizer's name. Either may be empty.
    pub(crate) fn of_model(template: &str, tokenizer: &str) -> Option<&'static Self> {
        if let Some(taught) = FORMS.iter().find(|form| template.contains(form.sign)) {
            return Some(taught);
        }
        let (.., form) = KNOWN_MODELS
            .iter()
            .find(|(name, phrase, _)| *name == tokenizer || template.contains(phrase))?;
        Some(form)
    }

    /// The form of calls that the model has written in `format`, in a list or each by itself.
    pub(crate) fn written_as(format: Format, is_list: bool) -> Option<&'static Self> {
        if format == Format::Hermes && is_list {
            return Some(&Self::HERMES_LIST);
        }
        FORMS.iter().find(|form| form.format == Some(format))
    }

    /// The family whose row reads this form.
    pub(crate) fn family(&self) -> Format {
        if *self == Self::BRACKETS {
            return Format::Bracket;
        }
        self.format.unwrap_or(Format::Hermes)
    }
}
