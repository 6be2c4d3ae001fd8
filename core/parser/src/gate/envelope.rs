//! Reads an envelope: the JSON object that holds a call's name and its arguments, as in
//! `{"name": "Bash", "arguments": {...}}`.

use std::borrow::Cow;

use super::{Arguments, Candidate, Gate, Objection, two_readings};
use crate::json::repair::Repaired;
use crate::json::{self, string, walk};
use crate::schema::{Shape, Type};
use crate::types::tool::ToolSpec;

const NAME_KEYS: &[&str] = &["name", "tool", "function", "tool_name"];
const ARGUMENT_KEYS: &[&str] = &["arguments", "parameters", "args", "input"];
const OTHER_KEYS: &[&str] = &["type", "id", "tool_call_id"];

#[derive(Default)]
struct Envelope<'a> {
    name: Option<String>,
    arguments: Option<&'a str>,
    foreign_keys: Vec<Cow<'a, str>>,
    /// It has two names, or two sets of arguments.
    is_double: bool,
}

/// Whether `key` belongs in an envelope.
pub(crate) fn has_key(key: &str) -> bool {
    [NAME_KEYS, ARGUMENT_KEYS, OTHER_KEYS]
        .iter()
        .any(|keys| keys.contains(&key))
}

/// Whether `json` has both a name and arguments.
pub(crate) fn is_complete(json: &str) -> bool {
    let envelope = Envelope::of(json);
    envelope.name.is_some() && envelope.arguments.is_some()
}

/// The tool's name in `start`, which is the valid part of an envelope that is broken further on.
pub(crate) fn name_in(start: &str) -> Option<&str> {
    let name = walk::members(start).find(|member| NAME_KEYS.contains(&&*member.key))?;
    string::inside(name.value)
}

/// The call in `start`, a text payload that may break off anywhere. Its arguments are all the text from
/// their opening brace on. With a name in the block's header, that is the whole payload.
pub(crate) fn read_unfinished(start: &str, header_name: Option<&str>) -> Candidate {
    if header_name.is_some() {
        return Candidate::new(header_name, Arguments::Json(start.into()));
    }
    let mut call = Candidate::new(None, Arguments::Truncated);
    let mut key = "";
    let mut previous = "";
    // How many brackets are open inside the envelope's values.
    let mut depth = 0usize;
    for token in walk::tokens(start).skip(1) {
        let is_value = depth == 0 && previous == ":";
        let is_name = is_value && NAME_KEYS.contains(&key);
        match token {
            // OpenAI's own shape, in which the envelope goes on inside `function`.
            "{" if is_name => {}
            "{" if is_value && ARGUMENT_KEYS.contains(&key) => {
                // Of two sets of arguments the first is kept, so that the text is copied only once.
                if !call.is_whole() {
                    let at = json::span_in(start, token).start;
                    call.arguments = Arguments::Json(start[at..].into());
                }
                depth = 1;
            }
            "{" | "[" => depth += 1,
            "}" | "]" if depth == 0 => break,
            "}" | "]" => depth -= 1,
            ":" => key = string::inside(previous).unwrap_or(previous),
            _ if is_name => call.name = string::decode(token).map(String::from),
            _ => {}
        }
        if call.name.is_some() && call.is_whole() {
            break;
        }
        previous = token;
    }
    call
}

/// Whether a bare JSON object that is valid only as far as `start` could still be a call. If so, its
/// text is held back from the client.
pub(crate) fn could_be_call(start: &str, gate: &Gate) -> bool {
    name_in(start)
        .is_none_or(|name| gate.knows(name) || ARGUMENT_KEYS.iter().any(|key| start.contains(key)))
}

/// Whether `start`, which may break off anywhere, is the start of a call to a declared tool.
pub(crate) fn starts_call(start: &str, gate: &Gate) -> bool {
    let first_key = || walk::tokens(start).nth(1).and_then(string::inside);
    name_in(start).map_or_else(
        || first_key().is_some_and(|key| ARGUMENT_KEYS.contains(&key)),
        |name| gate.knows(name),
    )
}

/// The real arguments, if the model has put a second envelope where the arguments belong. A key that
/// the tool could take itself is never read as such a wrapper.
pub(super) fn wrapped_arguments<'a>(
    json: &'a str,
    tool: &ToolSpec,
    shape: &Shape<'_>,
) -> Result<Option<&'a str>, Objection> {
    let schema = shape.parts(Type::Object);
    let is_wrapper = |member: &walk::Member<'_>| {
        ARGUMENT_KEYS.contains(&&*member.key) && !schema.names(&member.key)
    };
    let Some(wrapper) = walk::members(json).find(is_wrapper) else {
        return Ok(None);
    };
    if schema.takes_any_key() {
        return Ok(None);
    }
    shape.allow_for(json.len());
    let inner = string::decode(wrapper.value).unwrap_or(wrapper.value.into());
    let holds_own_key = walk::members(&inner).any(|member| schema.names(&member.key));
    let is_alone = walk::members(json).all(|member| {
        let names_tool = NAME_KEYS.contains(&&*member.key)
            && string::decode(member.value).is_some_and(|name| name == tool.upstream_name());
        member.value == wrapper.value && member.key == wrapper.key
            || names_tool && !schema.names(&member.key)
    });
    // A tool that declares no keys may read any, so only an empty wrapper is surely not for it.
    let is_for_tool = walk::is_empty_object(&inner)
        || inner.trim_start().starts_with('{') && schema.declares_keys();
    match (is_alone, holds_own_key) {
        (false, true) => Err(two_readings(&format!(
            "some are inside {:?} and some beside it",
            wrapper.key
        ))),
        (true, true) => Ok(Some(wrapper.value)),
        // With none of the tool's keys inside, `input` or `args` could be a key in its own right.
        // Only `arguments`, which is the API's own word, is taken for a wrapper.
        (true, false) if wrapper.key == "arguments" && is_for_tool => Ok(Some(wrapper.value)),
        _ => Ok(None),
    }
}

/// The call in a text payload. With a name in the block's header, the payload is the arguments.
pub(crate) fn read(payload: Repaired, header_name: Option<&str>, gate: &Gate) -> Candidate {
    let Repaired { json, repairs } = payload;
    let envelope = Envelope::of(&json);
    if let Some(name) = header_name.filter(|name| !envelope.overrides(name, gate)) {
        return Candidate {
            repairs,
            ..Candidate::new(Some(name), Arguments::Json(json))
        };
    }
    let broken = |problem: &str| Arguments::Broken(problem.into());
    let has_foreign_key = !envelope.foreign_keys.is_empty();
    let has_stray_argument = || {
        let keys = gate.keys_of(envelope.name.as_deref().unwrap_or_default());
        keys.iter()
            .any(|key| envelope.foreign_keys.iter().any(|foreign| foreign == key))
    };
    let arguments = match envelope.arguments {
        _ if envelope.is_double => broken("the call has two names or two sets of arguments"),
        _ if has_foreign_key && repairs.iter().any(|repair| repair.moves_string_ends()) => Arguments::BadJson(
            "the JSON has two readings: an unescaped quote makes a key that a call does not have".into()
        ),
        Some(_) if has_foreign_key && has_stray_argument() => {
            broken("one of the tool's keys stands after the brace that closes its arguments")
        }
        Some(arguments) => Arguments::Json(arguments.to_owned()),
        None if has_foreign_key && envelope.name.is_some() => {
            broken("the arguments must be under \"arguments\"")
        }
        None => Arguments::Json("{}".into()),
    };
    Candidate {
        name: envelope.name,
        arguments,
        repairs,
    }
}

impl<'a> Envelope<'a> {
    fn of(json: &'a str) -> Self {
        let mut envelope = Self::default();
        // In OpenAI's own shape, the name and the arguments are inside `function`.
        if let Some(inner) = envelope.add(json) {
            envelope.add(inner);
        }
        envelope
    }

    /// Reads the members of `json`. Returns an object that it finds in place of a name.
    fn add(&mut self, json: &'a str) -> Option<&'a str> {
        let mut inner = None;
        for walk::Member { key, value, .. } in walk::members(json) {
            if NAME_KEYS.contains(&&*key) {
                let name = string::decode(value).map(String::from);
                if inner.is_none() && value.starts_with('{') {
                    inner = Some(value);
                }
                self.is_double |= name.is_some() && self.name.is_some() && name != self.name;
                self.name = name.or(self.name.take());
            } else if ARGUMENT_KEYS.contains(&&*key) {
                self.is_double |= self.arguments.replace(value).is_some();
            } else if !has_key(&key) {
                self.foreign_keys.push(key);
            }
        }
        inner
    }

    /// Whether the payload is a whole envelope and not just the arguments, although the block's
    /// header has a name. That is so if it repeats the name, or the header only says `json`.
    fn overrides(&self, header_name: &str, gate: &Gate) -> bool {
        let Some(name) = self.name.as_deref() else {
            return false;
        };
        if self.arguments.is_none() || !self.foreign_keys.is_empty() {
            return false;
        }
        let takes_such_keys = || {
            gate.keys_of(name)
                .iter()
                .any(|key| NAME_KEYS.contains(&key.as_str()))
        };
        header_name == "json" && !gate.knows(header_name)
            || name == header_name && !takes_such_keys()
    }
}
