//! Says whether a call is valid against its schema and, if it is not, what is wrong with it.
//!
//! The answer has three values. What cannot be judged is `Unsure`, and stays so under `not`, `if` and
//! `oneOf`. A call is therefore `Invalid` only if every validator would refuse it.
//!
//! This file holds the checker's state, its budget and the order of the keywords. The other files
//! each check one group of keywords. They may use the rest of `schema`, and `json`.

mod branches;
mod containers;
mod scalars;
mod unevaluated;

use std::collections::{BTreeMap, BTreeSet};

use super::Pass;
use super::index::Index;
use super::nodes::{Node, NodeId};
use super::patterns::{PatternEngine, PatternMatch};
use super::suggest::clip;
use super::value::Type;
use crate::json::walk::Member;

const MAX_PROBLEMS: usize = 8;
const MAX_EXPLANATION_BYTES: usize = 4 << 10;
/// How many subschemas may be open at once, which bounds the stack.
const MAX_DEPTH: usize = 192;
/// How many results are remembered at once, which bounds the memory.
const MAX_REMEMBERED: usize = 1 << 17;
/// Reading this many bytes of a string counts as one step.
const BYTES_PER_STEP: usize = 16;

/// In this order, `min` is "and" and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Validity {
    Invalid,
    Unsure,
    Valid,
}

use Validity::{Invalid, Unsure, Valid};

/// `Err` stops the check of a value once it is invalid and no more problems are wanted.
type Progress = Result<(), Stop>;
struct Stop;

/// The check of one value against one node.
struct Tally(Validity);

pub(super) struct Checker<'p, 'a> {
    pass: &'p Pass<'p>,
    index: Index<'a>,
    patterns: &'p mut dyn PatternEngine,
    /// The results of shared nodes, by the value's offset. Without it, nested unions take
    /// exponential time.
    remembered: BTreeMap<(NodeId, usize), Validity>,
    depth: usize,
    problems: Vec<String>,
    /// While there are fewer problems than this, each one that is found is put into words.
    wanted_problems: usize,
    explained: BTreeSet<(NodeId, usize)>,
    /// Where the value is, as in `edits[0].path`. It is kept only while problems are wanted.
    path: String,
}

impl<'p, 'a> Checker<'p, 'a> {
    pub(super) fn new(
        pass: &'p Pass<'p>,
        json: &'a str,
        patterns: &'p mut dyn PatternEngine,
    ) -> Self {
        Self {
            pass,
            index: Index::new(json),
            patterns,
            remembered: BTreeMap::new(),
            depth: 0,
            problems: Vec::new(),
            wanted_problems: 0,
            explained: BTreeSet::new(),
            path: String::new(),
        }
    }

    pub(super) fn validity(mut self) -> Validity {
        self.check(self.pass.nodes.root, self.index.root())
    }

    /// The first few things that are wrong with an invalid call, in words for the model.
    pub(super) fn problems(mut self) -> String {
        self.wanted_problems = MAX_PROBLEMS;
        self.check(self.pass.nodes.root, self.index.root());
        if self.problems.is_empty() {
            return "the arguments do not follow the schema".into();
        }
        let mut text = self.problems.join("; ");
        text.truncate(text.floor_char_boundary(MAX_EXPLANATION_BYTES));
        text
    }

    fn check(&mut self, id: NodeId, value: &'a str) -> Validity {
        if id == NodeId::LEFT_OUT || self.depth == MAX_DEPTH || !self.pass.spend(1) {
            self.pass.is_cut_short.set(true);
            return Unsure;
        }
        match id {
            NodeId::ANYTHING => return Valid,
            NodeId::NOTHING => return self.problem(|| "be left out".into()),
            NodeId::UNKNOWN => return Unsure,
            _ => {}
        }
        let node = self.pass.node(id);
        if node.is_unknown_dialect {
            return Unsure;
        }
        let key = (id, self.index.offset(value));
        if node.is_shared {
            if let Some(&known) = self.remembered.get(&key) {
                let needs_words =
                    known == Invalid && self.is_explaining() && self.explained.insert(key);
                if !needs_words {
                    return known;
                }
            }
            if self.remembered.len() >= MAX_REMEMBERED {
                self.remembered.clear();
            }
            // A reference that leads back to this node for the same value gets this result, which
            // ends the recursion.
            self.remembered.insert(key, Unsure);
        }
        let mut tally = Tally(if node.has_unchecked { Unsure } else { Valid });
        self.depth += 1;
        let _ = self.apply(node, value, &mut tally);
        self.depth -= 1;
        if node.is_shared {
            self.remembered.insert(key, tally.0);
        }
        tally.0
    }

    /// Checks without putting problems into words, for a subschema that the value need not satisfy.
    fn test(&mut self, id: NodeId, value: &'a str) -> Validity {
        let wanted = std::mem::take(&mut self.wanted_problems);
        let validity = self.check(id, value);
        self.wanted_problems = wanted;
        validity
    }

    fn apply(&mut self, node: &'p Node, value: &'a str, tally: &mut Tally) -> Progress {
        if value.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            // Only all the digits of a number tell its type.
            self.spend(value.len() / BYTES_PER_STEP, tally)?;
        }
        let kind = Type::of(value);
        if kind == Type::Null && node.is_nullable {
            // Only OpenAPI's validators know the keyword.
            tally.0 = Unsure;
            return Ok(());
        }
        if let Some((types, names)) = &node.types
            && !types.has(kind)
        {
            tally.0 = self.problem(|| format!("be of type {names}"));
            return Err(Stop);
        }
        for choices in &node.choices {
            let found = self.choices(choices, value, kind, tally)?;
            self.note(found, tally)?;
        }
        match kind {
            Type::Object => self.object(node, value, tally)?,
            Type::Array => self.array(node, value, tally)?,
            Type::String => self.string(node, value, tally)?,
            Type::Integer | Type::Fraction => self.number(&node.bounds, value, tally)?,
            Type::Null | Type::Boolean => {}
        }
        for &part in &node.all {
            let found = self.check(part, value);
            self.note(found, tally)?;
        }
        for union in &node.unions {
            let found = self.union(union, value);
            self.note(found, tally)?;
        }
        if let Some(condition) = &node.condition {
            let found = self.condition(condition, value);
            self.note(found, tally)?;
        }
        if let Some(forbidden) = node.not {
            let found = match self.test(forbidden, value) {
                Valid => self.problem(|| "not have the form under \"not\" in the schema".into()),
                Unsure => Unsure,
                Invalid => Valid,
            };
            self.note(found, tally)?;
        }
        if tally.0 == Invalid {
            // A failed subschema marks no key as evaluated, so `unevaluatedProperties` would report
            // valid keys too.
            return Ok(());
        }
        self.unevaluated(node, value, kind, tally)
    }

    fn matches(&mut self, pattern: &str, text: &str) -> Validity {
        match self.patterns.find(pattern, text) {
            PatternMatch::Yes => Valid,
            PatternMatch::No => Invalid,
            PatternMatch::Unknown => Unsure,
            PatternMatch::TooCostly => {
                self.pass.is_cut_short.set(true);
                Unsure
            }
        }
    }

    fn members(&mut self, object: &'a str, tally: &mut Tally) -> Result<Vec<Member<'a>>, Stop> {
        let members: Vec<Member> = self.index.members(object).collect();
        let values: usize = members.iter().map(|member| member.value.len()).sum();
        let read = object.len() - values;
        self.spend(members.len() + read / BYTES_PER_STEP, tally)?;
        Ok(members)
    }

    fn items(&mut self, array: &'a str, tally: &mut Tally) -> Result<Vec<&'a str>, Stop> {
        let items: Vec<&str> = self.index.items(array).collect();
        let read = array.len() - items.iter().map(|item| item.len()).sum::<usize>();
        self.spend(items.len() + read / BYTES_PER_STEP, tally)?;
        Ok(items)
    }

    fn spend(&mut self, steps: usize, tally: &mut Tally) -> Progress {
        if self.pass.spend(steps) {
            return Ok(());
        }
        tally.0 = tally.0.min(Unsure);
        Err(Stop)
    }

    /// Adds the result of one keyword.
    fn note(&mut self, found: Validity, tally: &mut Tally) -> Progress {
        tally.0 = tally.0.min(found);
        if tally.0 == Invalid && !self.is_explaining() {
            return Err(Stop);
        }
        self.spend(1, tally)
    }

    fn is_explaining(&self) -> bool {
        self.problems.len() < self.wanted_problems
    }

    /// Extends the path by `key`, and returns the length to cut it back to.
    fn enter_key(&mut self, key: &str) -> usize {
        let outer = self.path.len();
        if self.is_explaining() {
            if outer > 0 {
                self.path.push('.');
            }
            self.path.push_str(clip(key));
        }
        outer
    }

    /// Notes that the value at the path must do what `must` says.
    fn problem(&mut self, must: impl FnOnce() -> String) -> Validity {
        if self.is_explaining() {
            let problem = if self.path.is_empty() {
                format!("the arguments must {}", must())
            } else {
                format!("{:?} must {}", clip(&self.path), must())
            };
            self.problems.push(problem);
        }
        Invalid
    }
}
