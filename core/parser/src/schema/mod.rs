//! A tool's JSON Schema, compiled once and then used to repair calls, check them and list keys.
//!
//! | File | Job |
//! | --- | --- |
//! | `index` | Reads nested JSON text in linear time |
//! | `references` | Resolves `$ref` |
//! | `compile` | Turns the text into nodes. It is the only file that knows the keywords of a check |
//! | `nodes` | The compiled form |
//! | `value` | Types, exact numbers and equality of JSON values |
//! | `check` | Says whether a call is valid, and what is wrong with it |
//! | `patterns` | The interface to a regex engine, and an optional one |
//! | `ranking` | Finds the branch of a union that an object comes closest to |
//! | `shape` | What a schema lets a value be, for repairs and for the tag formats |
//! | `repair` | Changes values that can only mean one thing |
//! | `suggest` | Finds the key or name that a wrong one was meant for |
//! | `rewrite` | Writes the schema out in the keywords that a server reads |
//!
//! Two rules hold throughout. A call is blamed only if it is surely invalid: what cannot be judged
//! counts as valid. And each pass over a call has a budget of steps that is linear in the sizes of
//! the schema and the call.
//!
//! It uses `json` and the `Repair` names, and nothing else of this crate.

mod check;
mod compile;
mod index;
mod nodes;
mod patterns;
mod ranking;
mod references;
mod repair;
mod rewrite;
mod shape;
mod suggest;
#[cfg(test)]
mod tests;
mod value;

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use serde_json::value::RawValue;

use self::check::{Checker, Validity};
pub(crate) use self::index::Index;
use self::nodes::{Node, NodeId, Nodes};
use self::patterns::NoPatterns;
pub(crate) use self::patterns::built_in_engine;
#[cfg(feature = "regex")]
pub use self::patterns::{BASE_WORK, Patterns};
pub use self::patterns::{PatternEngine, PatternMatch};
use self::repair::Scope;
pub(crate) use self::repair::{Coerced, from_text};
pub(crate) use self::rewrite::Merged;
pub use self::rewrite::Rewrite;
pub(crate) use self::shape::Shape;
pub(crate) use self::suggest::{Name, most_alike};
pub(crate) use self::value::Type;
use crate::json::walk;
use crate::types::event::Repair;

/// The steps that every pass may take. It gets more in proportion to the sizes of its schema and
/// its call.
const BASE_STEPS: usize = 1 << 15;
const SCHEMA_BYTES_PER_STEP: usize = 2;
const STEPS_PER_CALL_BYTE: usize = 16;

/// The JSON Schema of a tool's arguments. Clones share it, and it is compiled when first needed.
#[derive(Clone, Debug)]
pub struct Schema(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    text: Box<RawValue>,
    nodes: OnceLock<Nodes>,
    keys: OnceLock<Vec<String>>,
}

/// The result of [`Schema::fit`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fit {
    /// Nothing is known to be wrong with the arguments.
    Valid,
    /// They are valid after repairs that cannot change their meaning.
    Repaired {
        /// The arguments. Every byte outside the repaired values is as it was.
        arguments: String,
        /// What was done to them.
        repairs: Vec<Repair>,
    },
    /// They are invalid. The text says why, in words for the model.
    Invalid(String),
    /// The check ran out of its budget, and had found nothing wrong until then.
    CutShort,
}

impl From<Box<RawValue>> for Schema {
    fn from(text: Box<RawValue>) -> Self {
        Self(Arc::new(Shared {
            text,
            nodes: OnceLock::new(),
            keys: OnceLock::new(),
        }))
    }
}

impl Schema {
    /// The schema as the client wrote it.
    pub fn get(&self) -> &str {
        self.0.text.get()
    }

    /// The keys that it declares for the arguments, through `$ref`, `allOf`, `anyOf` and `oneOf`.
    pub fn keys(&self) -> &[String] {
        self.0.keys.get_or_init(|| {
            let list = |nodes| Pass::over(nodes).root().parts(Type::Object).keys();
            // A search for the nearest tool asks this of every tool. Their nodes are not kept,
            // since they take several times the memory of the request.
            match self.0.nodes.get() {
                Some(nodes) => list(nodes),
                None => list(&Nodes::compile(self.get())),
            }
        })
    }

    /// Whether it may apply many keywords to one value, so that a check can take far longer than
    /// reading the call. This looks only at the text, and compiles nothing.
    pub(crate) fn is_complex(&self) -> bool {
        let signs = [
            "\"$ref\"",
            "Of\"",
            "\"pattern",
            "\"not\"",
            "\"if\"",
            "\"contains\"",
            "\"dependen",
            "\"unique",
        ];
        signs.iter().any(|sign| self.get().contains(sign))
    }

    /// Names the keys for the model, and the nearest to each wrong one in `arguments`. `None` if it
    /// declares no keys.
    pub fn key_advice(&self, arguments: &str) -> Option<String> {
        if self.keys().is_empty() {
            return None;
        }
        let given: Vec<_> = walk::members(arguments).map(|it| it.key).collect();
        let valid = self.keys().iter().map(String::as_str);
        Some(suggest::key_advice(valid, given.iter().map(|key| &**key)))
    }

    /// Checks `arguments`, which must be valid JSON, and repairs them if that makes them valid.
    pub fn fit(&self, arguments: &str, max_depth: usize, patterns: &mut dyn PatternEngine) -> Fit {
        let pass = self.pass(arguments.len());
        match Checker::new(&pass, arguments, patterns).validity() {
            Validity::Invalid => {}
            _ if pass.is_cut_short.get() => return Fit::CutShort,
            _ => return Fit::Valid,
        }

        let pass = self.pass(arguments.len());
        let found = repair::walk(arguments, &pass.root(), Scope::Turn, max_depth, &[]);
        if let Some(repaired) = found.json {
            let pass = self.pass(repaired.len());
            let validity = Checker::new(&pass, &repaired, patterns).validity();
            if validity != Validity::Invalid && !pass.is_cut_short.get() {
                return Fit::Repaired {
                    arguments: repaired,
                    repairs: found.repairs,
                };
            }
        }

        let pass = self.pass(arguments.len());
        Fit::Invalid(Checker::new(&pass, arguments, patterns).problems())
    }

    /// Gives values the types that the schema asks for, and finds required keys that are missing.
    ///
    /// `repairs` are those made so far, and the new ones are added. Patterns are not looked at.
    pub(crate) fn coerce(
        &self,
        mut json: String,
        max_depth: usize,
        repairs: &mut Vec<Repair>,
    ) -> Coerced {
        let is_invalid = |json: &str| {
            let pass = self.pass(json.len());
            Checker::new(&pass, json, &mut NoPatterns).validity() == Validity::Invalid
        };
        // The walk guesses which branch of a union is meant. The checker does not, so it has the
        // last word on whether anything is wrong at all.
        let pass = self.pass(json.len());
        let mut found = repair::walk(&json, &pass.root(), Scope::Gate, max_depth, repairs);
        if let Some(repaired) = found.json
            && (!found.changes_values || is_invalid(&json))
        {
            json = repaired;
            repairs.extend(found.repairs);
        }
        if !found.missing.is_empty() && !is_invalid(&json) {
            found.missing.clear();
        }
        Coerced {
            json,
            phantom_key: found.phantom_key,
            lacks_values: found.lacks_values && !found.missing.is_empty(),
            missing: found.missing,
        }
    }

    fn pass(&self, call_bytes: usize) -> Pass<'_> {
        let pass = Pass::over(self.0.nodes.get_or_init(|| Nodes::compile(self.get())));
        pass.allow_for(call_bytes);
        pass
    }
}

/// One pass over one call: the compiled schema, and the steps that are left.
pub(crate) struct Pass<'a> {
    nodes: &'a Nodes,
    steps_left: Cell<usize>,
    is_cut_short: Cell<bool>,
}

impl<'a> Pass<'a> {
    /// With no schema, any value is allowed.
    pub(crate) fn new(schema: Option<&'a Schema>) -> Self {
        static NO_SCHEMA: OnceLock<Nodes> = OnceLock::new();
        match schema {
            Some(schema) => schema.pass(0),
            None => Self::over(NO_SCHEMA.get_or_init(|| Nodes::compile("{}"))),
        }
    }

    fn over(nodes: &'a Nodes) -> Self {
        Self {
            nodes,
            steps_left: Cell::new(BASE_STEPS + nodes.text_bytes / SCHEMA_BYTES_PER_STEP),
            is_cut_short: Cell::new(false),
        }
    }

    /// The shape of the whole arguments.
    pub(crate) fn root(&self) -> Shape<'_> {
        Shape::of(self, self.nodes.root)
    }

    fn node(&self, id: NodeId) -> &'a Node {
        self.nodes.get(id)
    }

    /// Adds steps to the budget for a call of this size.
    fn allow_for(&self, call_bytes: usize) {
        let earned = call_bytes.saturating_mul(STEPS_PER_CALL_BYTE);
        self.steps_left.update(|left| left.saturating_add(earned));
    }

    /// Takes steps from the budget. Returns false if there are not enough.
    fn spend(&self, steps: usize) -> bool {
        let left = self.steps_left.get().checked_sub(steps);
        self.steps_left.set(left.unwrap_or(0));
        if left.is_none() {
            self.is_cut_short.set(true);
        }
        left.is_some()
    }
}
