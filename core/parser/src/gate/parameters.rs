//! Types the raw values of a tag format by the schema.

use super::schema::{Schema, Type};
use super::{Objection, coerce, shorten, two_readings};
use crate::json::string;
use crate::types::event::Repair;

#[derive(Debug)]
pub(crate) struct Parameter {
    pub(crate) key: String,
    pub(crate) text: String,
    pub(crate) written: Written,
    /// A newline at one end may be the format's or the value's, which matters if it is a string.
    pub(crate) has_doubtful_newline: bool,
}

/// What the format itself says of a value. It decides only where the schema allows both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written {
    Untyped,
    AsString,
    AsJson,
}

pub(super) fn to_json(
    parameters: &[Parameter],
    schema: &Schema<'_>,
    max_depth: usize,
    repairs: &mut Vec<Repair>,
) -> Result<String, Objection> {
    let members = parameters.iter().map(|parameter| {
        let Parameter { key, text, has_doubtful_newline, .. } = parameter;
        let value = match parameter.typed(&schema.property(key), max_depth.saturating_sub(1), repairs) {
            Some(typed) => typed,
            None if *has_doubtful_newline => {
                return Err(two_readings(&format!("{:?} has a newline on one side only", shorten(key))));
            }
            None => string::encode(text),
        };
        Ok(format!("{}:{value}", string::encode(key)))
    });
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>, _>>()?.join(",")))
}

impl Parameter {
    /// The value as JSON, unless it is a string.
    fn typed(&self, schema: &Schema<'_>, depth_left: usize, repairs: &mut Vec<Repair>) -> Option<String> {
        let is_null = matches!(self.text.trim(), "null" | "None");
        let says_json = match self.written {
            Written::AsString => false,
            Written::AsJson => true,
            // It is how templates write a real null.
            Written::Untyped => self.text == "null",
        };
        if schema.allows_string(&self.text) && !(says_json && (!is_null || schema.allows(Type::Null))) {
            return None;
        }
        if is_null {
            return Some("null".into());
        }
        let typed = coerce::from_text(&self.text, schema, depth_left)?;
        repairs.extend(typed.repairs);
        Some(typed.json)
    }
}
