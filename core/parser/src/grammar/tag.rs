//! XGrammar's structural tags, as far as a reply needs them. It uses the parts of a family's form.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::family::Part;
use crate::json::string;

/// The longest run of whitespace in the arguments. With no limit, a weak model may write it for ever.
const MAX_WHITESPACE: usize = 16;
const NUMBER: &str = "[0-9]{1,4}";

/// Each variant and field has XGrammar's own name.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Tag {
    ConstString {
        value: String,
    },
    Regex {
        pattern: &'static str,
    },
    AnyText {
        excludes: Vec<String>,
    },
    JsonSchema {
        json_schema: Box<RawValue>,
        max_whitespace_cnt: usize,
    },
    Sequence {
        elements: Vec<Tag>,
    },
    Or {
        elements: Vec<Tag>,
    },
    #[serde(rename = "tag")]
    Between {
        begin: String,
        content: Box<Tag>,
        end: String,
    },
    Repeat {
        min: usize,
        max: usize,
        content: Box<Tag>,
    },
    #[serde(rename = "triggered_tags")]
    Triggered {
        triggers: Vec<String>,
        tags: Vec<Tag>,
        at_least_one: bool,
        stop_after_first: bool,
    },
}

/// What the placeholders of a call stand for.
pub(super) struct ToolParts<'a> {
    pub(super) name: &'a str,
    pub(super) schema: Box<RawValue>,
}

impl Tag {
    pub(super) fn text(value: &str) -> Self {
        Self::ConstString {
            value: value.into(),
        }
    }

    pub(super) fn regex(pattern: &'static str) -> Self {
        Self::Regex { pattern }
    }

    pub(super) fn sequence(elements: impl Into<Vec<Self>>) -> Self {
        Self::Sequence {
            elements: elements.into(),
        }
    }

    pub(super) fn one_of(elements: impl Into<Vec<Self>>) -> Self {
        Self::Or {
            elements: elements.into(),
        }
    }

    pub(super) fn between(begin: &str, content: Self, end: &str) -> Self {
        Self::Between {
            begin: begin.into(),
            content: Box::new(content),
            end: end.into(),
        }
    }

    /// `tool` is `None` for the parts around the calls, which have no name and no arguments.
    pub(super) fn of_parts(parts: &[Part], tool: Option<&ToolParts<'_>>) -> Self {
        let of_part = |part: &Part| match (part, tool) {
            (Part::Text(text), _) => Self::text(text),
            (Part::Choice(choices), _) => Self::Or {
                elements: choices.iter().map(|it| Self::of_parts(it, tool)).collect(),
            },
            (Part::Number, _) => Self::regex(NUMBER),
            (Part::Name, Some(tool)) => Self::text(&escaped(tool.name)),
            (Part::Arguments, Some(tool)) => Self::JsonSchema {
                json_schema: tool.schema.clone(),
                max_whitespace_cnt: MAX_WHITESPACE,
            },
            (Part::Name | Part::Arguments, None) => Self::text(""),
        };
        match parts {
            [] => Self::text(""),
            [part] => of_part(part),
            _ => Self::Sequence {
                elements: parts.iter().map(of_part).collect(),
            },
        }
    }

    /// The JSON that XGrammar compiles.
    pub(super) fn into_document(self) -> String {
        let format = serde_json::to_string(&self).unwrap_or_default();
        format!(r#"{{"type":"structural_tag","format":{format}}}"#)
    }
}

/// A tool's name as it stands between the quotes of a JSON string.
pub(super) fn escaped(name: &str) -> String {
    string::inside(&string::encode(name)).unwrap_or(name).into()
}
