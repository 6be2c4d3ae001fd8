//! Types the raw values of a tag format by the schema.

use super::coerce;
use super::schema::{Schema, Type};
use crate::event::Repair;
use crate::json::string;

#[derive(Debug)]
pub(crate) struct Parameter {
    pub(crate) key: String,
    pub(crate) text: String,
    pub(crate) written: Written,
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
) -> String {
    let members = parameters.iter().map(|parameter| {
        let typed = parameter.typed(&schema.property(&parameter.key), max_depth.saturating_sub(1), repairs);
        format!(
            "{}:{}",
            string::encode(&parameter.key),
            typed.unwrap_or_else(|| string::encode(&parameter.text))
        )
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

impl Parameter {
    /// The value as JSON, unless it is a string.
    fn typed(&self, schema: &Schema<'_>, depth_left: usize, repairs: &mut Vec<Repair>) -> Option<String> {
        let is_null = matches!(self.text.trim(), "null" | "None");
        let says_json = self.written == Written::AsJson;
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
