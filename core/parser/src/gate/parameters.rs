//! Turns the values of a tag format into JSON. They are bare text, so the schema gives their types.

use super::{Objection, shorten, two_readings};
use crate::json::string;
use crate::schema::{self, Shape, Type};
use crate::types::event::Repair;

/// About what the markup around one value takes.
const TAG_BYTES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub(crate) key: String,
    pub(crate) text: String,
    pub(crate) written: Written,
    /// A newline at one end may be the format's or the value's, which matters if it is a string.
    pub(crate) has_doubtful_newline: bool,
    /// The elements inside it, in a format that nests them.
    pub(crate) children: Vec<Parameter>,
}

/// The type that the format itself gives a value. It counts only where the schema allows both a
/// string and another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written {
    Untyped,
    AsString,
    AsJson,
    /// Untyped, in a format that nests elements. An empty one may be an empty list or object.
    AsElement,
}

pub(super) fn to_json(
    parameters: &[Parameter],
    shape: &Shape<'_>,
    max_depth: usize,
    repairs: &mut Vec<Repair>,
) -> Result<String, Objection> {
    let parts = shape.parts(Type::Object);
    let members = parameters.iter().map(|parameter| {
        let value = parameter.to_json(
            &parts.property(&parameter.key),
            max_depth.saturating_sub(1),
            repairs,
        )?;
        Ok(format!("{}:{value}", string::encode(&parameter.key)))
    });
    Ok(format!(
        "{{{}}}",
        members.collect::<Result<Vec<_>, _>>()?.join(",")
    ))
}

impl Parameter {
    pub(crate) fn new(key: &str, text: &str, written: Written) -> Self {
        Self {
            key: key.into(),
            text: text.into(),
            written,
            has_doubtful_newline: false,
            children: Vec::new(),
        }
    }

    fn to_json(
        &self,
        shape: &Shape<'_>,
        depth_left: usize,
        repairs: &mut Vec<Repair>,
    ) -> Result<String, Objection> {
        // The text of a parameter with children is counted with those.
        let text_bytes = if self.children.is_empty() {
            self.text.len()
        } else {
            0
        };
        shape.allow_for(self.key.len() + text_bytes + TAG_BYTES);
        let is_empty = self.written == Written::AsElement
            && self.text.trim().is_empty()
            && !shape.allows(Type::String);
        let is_list =
            self.children.iter().all(|child| child.key == "item") && shape.allows(Type::Array);
        if is_list && (is_empty || !self.children.is_empty()) {
            let items = shape.items();
            let depth_left = depth_left.saturating_sub(1);
            let items = self
                .children
                .iter()
                .map(|item| item.to_json(&items, depth_left, repairs));
            return Ok(format!(
                "[{}]",
                items.collect::<Result<Vec<_>, _>>()?.join(",")
            ));
        }
        if is_empty && shape.allows(Type::Object) || !self.children.is_empty() {
            return to_json(&self.children, shape, depth_left, repairs);
        }
        match self.typed(shape, depth_left, repairs) {
            Some(typed) => Ok(typed),
            None if self.has_doubtful_newline => Err(two_readings(&format!(
                "{:?} has a newline on one side only",
                shorten(&self.key)
            ))),
            None => Ok(string::encode(&self.text)),
        }
    }

    /// The value as JSON, unless it is a string.
    fn typed(
        &self,
        shape: &Shape<'_>,
        depth_left: usize,
        repairs: &mut Vec<Repair>,
    ) -> Option<String> {
        let is_null = matches!(self.text.trim(), "null" | "None");
        let says_json = match self.written {
            Written::AsString => false,
            Written::AsJson => true,
            // Chat templates write a real null as the bare word.
            Written::Untyped | Written::AsElement => self.text == "null",
        };
        if shape.allows_string(&self.text) && !(says_json && (!is_null || shape.allows(Type::Null)))
        {
            return None;
        }
        if is_null {
            // `None` for an enum that has "none" is that choice, and not a key to leave out.
            let lower_case = self.text.trim().to_ascii_lowercase();
            if !shape.allows(Type::Null) && shape.allows_string(&lower_case) {
                return None;
            }
            return Some("null".into());
        }
        let typed = schema::from_text(&self.text, shape, depth_left)?;
        repairs.extend(typed.repairs);
        Some(typed.json)
    }
}
