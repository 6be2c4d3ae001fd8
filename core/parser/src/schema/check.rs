//! Says whether a call is valid against its schema and, if it is not, what is wrong with it.
//!
//! The answer has three values. What cannot be judged is `Unsure`, and stays so under `not`, `if` and
//! `oneOf`. A call is therefore `Invalid` only if every validator would refuse it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::Pass;
use super::compile::{
    ArrayRules, Bound, Choices, Condition, Contains, Node, NodeId, NumberTest, ObjectRules, Union,
};
use super::index::Index;
use super::shape::closest_branches;
use super::suggest::{clip, key_advice};
use super::value::{Decimal, Type, equality_key};
use crate::json::string;
use crate::json::walk::Member;

const MAX_PROBLEMS: usize = 8;
const MAX_EXPLANATION_BYTES: usize = 4 << 10;
/// How many subschemas may be open at once, which bounds the stack.
const MAX_DEPTH: usize = 192;
/// How many results are remembered at once, which bounds the memory.
const MAX_REMEMBERED: usize = 1 << 17;
/// Reading this many bytes of a string counts as one step.
const BYTES_PER_STEP: usize = 16;

/// Matches `pattern` and `patternProperties`. This crate has no regex engine of its own.
pub trait PatternEngine {
    /// Whether `pattern` matches anywhere in `text`.
    fn find(&mut self, pattern: &str, text: &str) -> PatternMatch;
}

/// The answer of a [`PatternEngine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternMatch {
    /// It matches.
    Yes,
    /// It does not match.
    No,
    /// The engine cannot read the pattern, or regex dialects disagree on it.
    Unknown,
    /// Matching would take too much time or memory.
    TooCostly,
}

pub(super) struct NoPatterns;

impl PatternEngine for NoPatterns {
    fn find(&mut self, _: &str, _: &str) -> PatternMatch {
        PatternMatch::Unknown
    }
}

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
            // A reference that leads back here, for the same value, finds this.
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
            // A failed subschema evaluates nothing, so sound keys would be blamed too.
            return Ok(());
        }
        self.unevaluated(node, value, kind, tally)
    }

    fn choices(
        &mut self,
        choices: &Choices,
        value: &'a str,
        kind: Type,
        tally: &mut Tally,
    ) -> Result<Validity, Stop> {
        let is_listed = if !choices.types.has(kind) {
            false
        } else if let Some(text) = string::decode(value) {
            self.spend(value.len() / BYTES_PER_STEP, tally)?;
            choices.strings.contains(&*text)
        } else {
            self.spend(value.len(), tally)?;
            choices.others.contains(&equality_key(&self.index, value))
        };
        if is_listed {
            return Ok(Valid);
        }
        Ok(self.problem(|| format!("be one of {}", choices.shown)))
    }

    fn number(&mut self, bounds: &[Bound], value: &str, tally: &mut Tally) -> Progress {
        if bounds.is_empty() {
            return Ok(());
        }
        let number = Decimal::new(value);
        for bound in bounds {
            let holds = match bound.test {
                NumberTest::Order(test) => Some(test(number.compare(&bound.limit))),
                NumberTest::Multiple => number.is_multiple_of(&bound.limit),
            };
            let found = match holds {
                Some(true) => Valid,
                Some(false) if !holds_as_float(bound, value) => {
                    self.problem(|| format!("be {} {}", bound.words, bound.written))
                }
                _ => Unsure,
            };
            self.note(found, tally)?;
        }
        Ok(())
    }

    fn string(&mut self, node: &Node, value: &str, tally: &mut Tally) -> Progress {
        if node.sizes.is_empty() && node.pattern.is_none() {
            return Ok(());
        }
        self.spend(value.len() / BYTES_PER_STEP, tally)?;
        let text = string::decode(value).unwrap_or_default();
        self.sizes(node, Type::String, text.chars().count(), tally)?;
        if let Some(pattern) = &node.pattern {
            let found = match self.matches(pattern, &text) {
                Invalid => self.problem(|| format!("match the pattern {}", clip(pattern))),
                other => other,
            };
            self.note(found, tally)?;
        }
        Ok(())
    }

    fn sizes(&mut self, node: &Node, kind: Type, count: usize, tally: &mut Tally) -> Progress {
        let unit = match kind {
            Type::String => "characters",
            Type::Array => "items",
            _ => "keys",
        };
        for size in node.sizes.iter().filter(|size| size.of == kind) {
            let side = if size.is_minimum && count < size.limit {
                "least"
            } else if !size.is_minimum && count > size.limit {
                "most"
            } else {
                continue;
            };
            let found = self.problem(|| format!("have at {side} {} {unit}", size.limit));
            self.note(found, tally)?;
        }
        Ok(())
    }

    fn object(&mut self, node: &'p Node, object: &'a str, tally: &mut Tally) -> Progress {
        if node.object.is_none() && node.sizes.is_empty() {
            return Ok(());
        }
        let members = self.members(object, tally)?;
        let mut keys: Vec<&str> = members.iter().map(|member| &*member.key).collect();
        keys.sort_unstable();
        keys.dedup();
        self.sizes(node, Type::Object, keys.len(), tally)?;
        let Some(rules) = &node.object else {
            return Ok(());
        };
        self.require(&rules.required, &keys, tally)?;
        for member in &members {
            let outer = self.enter_key(&member.key);
            let progress = self.member(rules, member, tally);
            self.path.truncate(outer);
            progress?;
        }
        let has = |key: &str| keys.binary_search(&key).is_ok();
        let dependencies = rules.dependent_keys.len() + rules.dependent_schemas.len();
        self.spend(dependencies, tally)?;
        for (_, required) in rules.dependent_keys.iter().filter(|(key, _)| has(key)) {
            self.require(required, &keys, tally)?;
        }
        for (_, schema) in rules.dependent_schemas.iter().filter(|(key, _)| has(key)) {
            let found = self.check(*schema, object);
            self.note(found, tally)?;
        }
        Ok(())
    }

    /// `keys` are sorted.
    fn require(&mut self, required: &[String], keys: &[&str], tally: &mut Tally) -> Progress {
        for key in required {
            self.spend(1, tally)?;
            if keys.binary_search(&key.as_str()).is_err() {
                let found = self.problem(|| format!("have the key {}", string::encode(clip(key))));
                self.note(found, tally)?;
            }
        }
        Ok(())
    }

    fn member(&mut self, rules: &ObjectRules, member: &Member<'a>, tally: &mut Tally) -> Progress {
        // Whether `properties` or `patternProperties` covers the key.
        let mut is_covered = Invalid;
        if let Some(property) = rules.properties.get(&*member.key) {
            is_covered = Valid;
            let found = self.value_of_key(rules, property.schema, member);
            self.note(found, tally)?;
        }
        for (pattern, schema) in &rules.patterns {
            self.spend(1 + member.key.len() / BYTES_PER_STEP, tally)?;
            let applies = self.matches(pattern, &member.key);
            is_covered = is_covered.max(applies);
            let found = match applies {
                Valid => self.value_of_key(rules, *schema, member),
                Unsure => self.test(*schema, member.value).max(Unsure),
                Invalid => Valid,
            };
            self.note(found, tally)?;
        }
        if let Some(schema) = rules.additional {
            let found = match is_covered {
                Valid => Valid,
                Unsure => self.test(schema, member.value).max(Unsure),
                Invalid => self.value_of_key(rules, schema, member),
            };
            self.note(found, tally)?;
        }
        if let Some(schema) = rules.names {
            let found = match self.test(schema, member.raw_key) {
                Invalid => self.problem(|| "have a name that \"propertyNames\" allows".into()),
                other => other,
            };
            self.note(found, tally)?;
        }
        Ok(())
    }

    fn value_of_key(
        &mut self,
        rules: &ObjectRules,
        schema: NodeId,
        member: &Member<'a>,
    ) -> Validity {
        if schema != NodeId::NOTHING {
            return self.check(schema, member.value);
        }
        self.problem(|| {
            let allowed = rules.properties.iter();
            let allowed = allowed.filter(|(_, property)| property.schema != NodeId::NOTHING);
            let advice = key_advice(allowed.map(|(key, _)| key.as_str()), [&*member.key]);
            format!("be left out ({advice})")
        })
    }

    fn array(&mut self, node: &'p Node, array: &'a str, tally: &mut Tally) -> Progress {
        if node.array.is_none() && node.sizes.is_empty() {
            return Ok(());
        }
        let items = self.items(array, tally)?;
        self.sizes(node, Type::Array, items.len(), tally)?;
        let Some(rules) = &node.array else {
            return Ok(());
        };
        for (at, item) in items.iter().enumerate() {
            let Some(schema) = rules.prefix.get(at).copied().or(rules.rest) else {
                break;
            };
            self.item(schema, at, item, tally)?;
        }
        if let Some(contains) = &rules.contains {
            let found = self.contains(contains, &items);
            self.note(found, tally)?;
        }
        self.unique(rules, array, &items, tally)
    }

    fn item(&mut self, schema: NodeId, at: usize, item: &'a str, tally: &mut Tally) -> Progress {
        let outer = self.path.len();
        if self.is_explaining() {
            let _ = write!(self.path, "[{at}]");
        }
        let found = self.check(schema, item);
        self.path.truncate(outer);
        self.note(found, tally)
    }

    fn contains(&mut self, contains: &Contains, items: &[&'a str]) -> Validity {
        let mut sure = 0;
        let mut possible = 0;
        for item in items {
            let found = self.test(contains.schema, item);
            sure += usize::from(found == Valid);
            possible += usize::from(found != Invalid);
        }
        let (side, limit) = if possible < contains.least {
            ("least", contains.least)
        } else if sure > contains.most {
            ("most", contains.most)
        } else if sure >= contains.least && possible <= contains.most {
            return Valid;
        } else {
            return Unsure;
        };
        self.problem(|| format!("have at {side} {limit} items of the form under \"contains\""))
    }

    fn unique(
        &mut self,
        rules: &ArrayRules,
        array: &str,
        items: &[&'a str],
        tally: &mut Tally,
    ) -> Progress {
        if !rules.is_unique {
            return Ok(());
        }
        self.spend(array.len(), tally)?;
        let mut seen = BTreeSet::new();
        let mut keys = items.iter().map(|item| equality_key(&self.index, item));
        if keys.all(|key| seen.insert(key)) {
            return Ok(());
        }
        let found = self.problem(|| "hold no item twice".into());
        self.note(found, tally)
    }

    fn union(&mut self, union: &Union, value: &'a str) -> Validity {
        let mut best = Invalid;
        for &branch in &union.branches {
            let found = self.test(branch, value);
            if union.is_one_of && found != Invalid && best != Invalid {
                // Tools often write `oneOf` for forms that overlap, and then accept such a value.
                return Unsure;
            }
            best = best.max(found);
            if !union.is_one_of && best == Valid {
                break;
            }
        }
        if best == Invalid && self.is_explaining() {
            self.explain_union(union, value);
        }
        best
    }

    /// Adds one problem, which names the first fault of each branch that the value comes closest to.
    fn explain_union(&mut self, union: &Union, value: &'a str) {
        let mut branches = union.branches.clone();
        if value.starts_with('{') {
            let members: Vec<Member> = self.index.members(value).collect();
            if !self.pass.spend(members.len()) {
                return;
            }
            branches = closest_branches(self.pass, &branches, &members);
        }
        let wanted = self.wanted_problems;
        let before = self.problems.len();
        for &branch in branches.iter().take(MAX_PROBLEMS) {
            self.wanted_problems = self.problems.len() + 1;
            self.check(branch, value);
        }
        self.wanted_problems = wanted;
        let mut faults = self.problems.split_off(before);
        faults.dedup();
        if !faults.is_empty() {
            let mut text = faults.join(", or ");
            text.truncate(text.floor_char_boundary(MAX_EXPLANATION_BYTES));
            self.problems.push(text);
        }
    }

    fn condition(&mut self, condition: &Condition, value: &'a str) -> Validity {
        match self.test(condition.test, value) {
            Valid => self.check(condition.then, value),
            Invalid => self.check(condition.otherwise, value),
            Unsure => Unsure,
        }
    }

    /// Applies `unevaluatedProperties` or `unevaluatedItems` to what no other keyword has looked at.
    fn unevaluated(
        &mut self,
        node: &'p Node,
        value: &'a str,
        kind: Type,
        tally: &mut Tally,
    ) -> Progress {
        let Some(schema) = unevaluated_schema(node, kind) else {
            return Ok(());
        };
        let members = self.members(value, tally)?;
        let items = self.items(value, tally)?;
        // For each member or item, whether some keyword has looked at it.
        let mut evaluated = vec![Invalid; members.len() + items.len()];
        let mut seen = BTreeSet::new();
        let mut pending = vec![(node, Valid)];
        while let Some((part, applies)) = pending.pop() {
            self.spend(1 + evaluated.len(), tally)?;
            let takes_the_rest =
                !std::ptr::eq(part, node) && unevaluated_schema(part, kind).is_some();
            for (at, mark) in evaluated.iter_mut().enumerate() {
                let found = match (members.get(at), items.get(at)) {
                    _ if takes_the_rest => Valid,
                    (Some(member), _) => self.evaluates_key(part, &member.key),
                    (_, Some(item)) => self.evaluates_item(part, at, item),
                    _ => Invalid,
                };
                // A keyword that is not checked may look at anything.
                let floor = if part.has_unchecked { Unsure } else { Invalid };
                *mark = (*mark).max(found.max(floor).min(applies));
            }
            for (id, holds) in self.applied_in_place(part, value, &members) {
                self.spend(1, tally)?;
                let holds = holds.min(applies);
                if matches!(id, NodeId::UNKNOWN | NodeId::LEFT_OUT) {
                    tally.0 = Unsure;
                    return Ok(());
                }
                if holds != Invalid && seen.insert((id, holds)) {
                    pending.push((self.pass.node(id), holds));
                }
            }
        }
        for (at, mark) in evaluated.into_iter().enumerate() {
            match (mark, members.get(at), items.get(at)) {
                (Invalid, Some(member), _) => {
                    let outer = self.enter_key(&member.key);
                    let found = self.check(schema, member.value);
                    self.path.truncate(outer);
                    self.note(found, tally)?;
                }
                (Invalid, _, Some(item)) => self.item(schema, at, item, tally)?,
                _ => self.note(mark, tally)?,
            }
        }
        Ok(())
    }

    fn evaluates_key(&mut self, node: &Node, key: &str) -> Validity {
        let Some(rules) = &node.object else {
            return Invalid;
        };
        if rules.additional.is_some() || rules.properties.contains_key(key) {
            return Valid;
        }
        if !self.pass.spend(rules.patterns.len()) {
            return Unsure;
        }
        let matches = rules.patterns.iter().map(|it| self.matches(&it.0, key));
        matches.max().unwrap_or(Invalid)
    }

    fn evaluates_item(&mut self, node: &Node, at: usize, item: &'a str) -> Validity {
        match node.array.as_deref() {
            Some(rules) if rules.rest.is_some() || at < rules.prefix.len() => Valid,
            // Drafts disagree on whether `contains` evaluates the items that it matches.
            Some(ArrayRules {
                contains: Some(contains),
                ..
            }) => self.test(contains.schema, item).min(Unsure),
            _ => Invalid,
        }
    }

    /// The subschemas that `node` applies to `value` itself, each with whether it holds.
    fn applied_in_place(
        &mut self,
        node: &Node,
        value: &'a str,
        members: &[Member<'a>],
    ) -> Vec<(NodeId, Validity)> {
        let mut applied: Vec<_> = node.all.iter().map(|&id| (id, Valid)).collect();
        for &branch in node.unions.iter().flat_map(|union| &union.branches) {
            applied.push((branch, self.test(branch, value)));
        }
        if let Some(condition) = &node.condition {
            let holds = self.test(condition.test, value);
            let fails = match holds {
                Valid => Invalid,
                Unsure => Unsure,
                Invalid => Valid,
            };
            applied.push((condition.test, holds));
            applied.push((condition.then, holds));
            applied.push((condition.otherwise, fails));
        }
        for (key, schema) in node.object.iter().flat_map(|it| &it.dependent_schemas) {
            if !self.pass.spend(members.len()) {
                return vec![(NodeId::UNKNOWN, Unsure)];
            }
            if members.iter().any(|member| member.key == *key) {
                applied.push((*schema, Valid));
            }
        }
        applied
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

fn unevaluated_schema(node: &Node, kind: Type) -> Option<NodeId> {
    match kind {
        Type::Object => node.object.as_ref()?.unevaluated,
        Type::Array => node.array.as_ref()?.unevaluated,
        _ => None,
    }
}

/// Whether a validator that computes in floating point could accept what exact arithmetic refuses.
fn holds_as_float(bound: &Bound, value: &str) -> bool {
    let (Ok(number), Ok(limit)) = (value.parse::<f64>(), bound.written.parse::<f64>()) else {
        return true;
    };
    match bound.test {
        NumberTest::Order(test) => number.partial_cmp(&limit).is_none_or(test),
        NumberTest::Multiple => {
            let quotient = number / limit;
            (quotient - quotient.round()).abs() < 1e-6
        }
    }
}
