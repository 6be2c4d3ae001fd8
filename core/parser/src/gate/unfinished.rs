//! Says how the arguments of an unfinished call will start, for the provisional events. It judges nothing.

use super::{Arguments, Candidate, Gate, Parameter, Written, name, parameters};
use crate::json::{self, ScanStatus, Scanner};
use crate::schema::{Pass, Shape, Type};

/// An unfinished call's name is looked up for each delta, so a longer one waits for the call's end.
const MAX_NAME_BYTES: usize = 512;
/// At the end of unfinished JSON, these marks may be only what a reader added to close it, or what a
/// repair will change.
const UNSETTLED_MARKS: [char; 9] = ['"', '}', ']', ',', '\\', ' ', '\n', '\r', '\t'];

impl Gate {
    /// The declared name of the tool that `name` stands for, if the model may call it.
    pub(crate) fn callable_name(&self, name: &str) -> Option<&str> {
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        let (tool, _) = name::find(&self.tools, name)?;
        if self.is_chosen(tool) {
            Some(&tool.name)
        } else {
            None
        }
    }

    /// The start of the object in `text`, up to where it ends, breaks off or stops being valid JSON.
    pub(crate) fn settled_json<'a>(&self, text: &'a str) -> &'a str {
        let text = &text[json::skip_space(text, 0)..];
        if !text.starts_with('{') {
            return "";
        }
        let mut scanner = Scanner::new(self.options.max_depth);
        let len = match scanner.scan(text) {
            ScanStatus::Unfinished => text.len(),
            ScanStatus::Complete(len) => len,
            ScanStatus::Invalid | ScanStatus::TooDeep => scanner.position().saturating_sub(1),
        };
        text[..text.floor_char_boundary(len)].trim_end_matches(UNSETTLED_MARKS)
    }

    /// The start of the JSON that the arguments of `call` will be. Its last value may be unfinished.
    pub(crate) fn settled_arguments(&self, call: &Candidate) -> String {
        match &call.arguments {
            Arguments::Json(text) | Arguments::Raw { text, .. } => self.settled_json(text).into(),
            Arguments::Tagged(parameters) => {
                let name = call.name.as_deref().unwrap_or_default();
                let json = self.tagged_so_far(name, parameters).unwrap_or_default();
                self.settled_json(&json).into()
            }
            Arguments::Broken(_) | Arguments::BadJson(_) | Arguments::Truncated => String::new(),
        }
    }

    fn tagged_so_far(&self, name: &str, mut parameters: &[Parameter]) -> Option<String> {
        let (tool, _) = name::find(&self.tools, name)?;
        let pass = Pass::new(tool.schema.as_ref());
        let shape = pass.root();
        if let Some((last, earlier)) = parameters.split_last()
            && !stays_string(last, &shape)
        {
            parameters = earlier;
        }
        parameters::to_json(parameters, &shape, self.options.max_depth, &mut Vec::new()).ok()
    }
}

/// Whether an unfinished value will be a string however it goes on. Any other type shows only at its end.
fn stays_string(value: &Parameter, call: &Shape<'_>) -> bool {
    let shape = call.parts(Type::Object).property(&value.key);
    let may_be_null = "null".starts_with(value.text.trim());
    value.written != Written::AsJson
        && value.children.is_empty()
        && !may_be_null
        && shape.allows_string(&value.text)
}
