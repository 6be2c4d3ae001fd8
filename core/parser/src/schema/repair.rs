//! Repairs values that have the wrong form and can only mean one thing, and finds missing keys.
//!
//! Changes are spliced into the text, so every other byte stays as the model wrote it. No repair
//! may change what a call means: where it could, the value is left for the check to report.

use std::collections::BTreeSet;
use std::ops::Range;

use super::index::Index;
use super::shape::{Parts, Shape};
use super::suggest::{Name, clip};
use super::value::Type;
use crate::json::repair::{self, MissingBraces, Repaired};
use crate::json::walk::{self, Member};
use crate::json::{self, is_number, string};
use crate::types::event::Repair;

/// How many missing keys are named, and how many undeclared keys are compared with them.
const MAX_KEYS: usize = 64;

/// Which repairs a walk makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// Types and nulls, as every parser does.
    Gate,
    /// Also letter case and lists. The caller keeps these only if they make the whole call valid.
    Turn,
}

/// The result of [`Schema::coerce`](super::Schema::coerce).
pub(crate) struct Coerced {
    pub(crate) json: String,
    /// An undeclared key after a repair that chose where a string ends. It may be part of that string.
    pub(crate) phantom_key: Option<String>,
    /// The required keys of the first object that lacks some.
    pub(crate) missing: Vec<String>,
    /// Some missing key has no similar key that could hold its value.
    pub(crate) lacks_values: bool,
}

/// What a walk has found.
#[derive(Default)]
pub(super) struct Findings {
    /// The repaired text, if anything was repaired.
    pub(super) json: Option<String>,
    pub(super) repairs: Vec<Repair>,
    /// Something was repaired other than the spelling of a whole number.
    pub(super) changes_values: bool,
    pub(super) phantom_key: Option<String>,
    pub(super) missing: Vec<String>,
    pub(super) lacks_values: bool,
}

/// `earlier` are the repairs that made `json` valid.
pub(super) fn walk(
    json: &str,
    shape: &Shape<'_>,
    scope: Scope,
    max_depth: usize,
    earlier: &[Repair],
) -> Findings {
    let mut found = Findings::default();
    found.json = Walk::run(json, shape, scope, max_depth, earlier, &mut found);
    found
}

/// The value other than a string that `text` spells, if the shape allows its type.
pub(crate) fn from_text(text: &str, shape: &Shape<'_>, depth_left: usize) -> Option<Repaired> {
    let text = text.trim();
    let (kind, json) = if text.starts_with(['[', '{']) {
        if !shape.allows(Type::of(text)) {
            return None;
        }
        return repair::read(text, MissingBraces::Refuse, depth_left).ok();
    } else if text.eq_ignore_ascii_case("true") {
        (Type::Boolean, "true")
    } else if text.eq_ignore_ascii_case("false") {
        (Type::Boolean, "false")
    } else if !is_number(text.as_bytes()) {
        return None;
    } else if shape.allows(Type::Fraction) {
        (Type::Fraction, text)
    } else {
        (Type::Integer, whole_number(text)?)
    };
    if !shape.allows(kind) {
        return None;
    }
    Some(Repaired {
        json: json.to_owned(),
        repairs: Vec::new(),
    })
}

struct Walk<'w, 'a> {
    index: &'w Index<'a>,
    scope: Scope,
    /// A repair has chosen where some string in this text ends.
    has_guessed_quotes: bool,
    edits: Vec<(Range<usize>, String)>,
    found: &'w mut Findings,
}

impl<'a> Walk<'_, 'a> {
    fn run(
        json: &str,
        shape: &Shape<'_>,
        scope: Scope,
        depth_left: usize,
        earlier: &[Repair],
        found: &mut Findings,
    ) -> Option<String> {
        if shape.is_silent() {
            return None;
        }
        let index = Index::new(json);
        let mut walk = Walk {
            index: &index,
            scope,
            has_guessed_quotes: earlier.iter().any(|repair| repair.moves_string_ends()),
            edits: Vec::new(),
            found,
        };
        walk.value(index.root(), shape, depth_left);
        if walk.edits.is_empty() {
            return None;
        }
        walk.edits.sort_unstable_by_key(|(span, _)| span.start);
        Some(json::splice(index.root().to_owned(), walk.edits))
    }

    fn value(&mut self, value: &'a str, shape: &Shape<'_>, depth_left: usize) {
        if shape.is_silent() {
            return;
        }
        let kind = Type::of(value);
        if !shape.allows(kind) {
            return self.wrong_type(value, shape, depth_left);
        }
        match kind {
            Type::Object if depth_left > 0 => self.object(value, shape, depth_left - 1),
            Type::Array if depth_left > 0 => {
                let items = shape.items();
                let index = self.index;
                for item in index.items(value) {
                    self.value(item, &items, depth_left - 1);
                }
            }
            Type::String if self.scope == Scope::Turn => self.letter_case(value, shape),
            // `5.0` is a valid integer, but tools in typed languages refuse it.
            Type::Integer if value.contains('.') && !shape.allows(Type::Fraction) => {
                if let Some(whole) = whole_number(value) {
                    self.edits.push((self.span(value), whole.to_owned()));
                    self.note(Repair::CoercedType);
                }
            }
            _ => {}
        }
    }

    fn wrong_type(&mut self, value: &'a str, shape: &Shape<'_>, depth_left: usize) {
        let text = string::decode(value);
        if let Some(typed) = text.and_then(|text| from_text(&text, shape, depth_left)) {
            let Repaired { json, repairs } = typed;
            let repaired = Walk::run(&json, shape, self.scope, depth_left, &repairs, self.found);
            for repair in repairs {
                self.note(repair);
            }
            let json = repaired.unwrap_or(json);
            self.replace(self.span(value), json, Repair::CoercedType);
        } else if self.scope == Scope::Turn && shape.allows(Type::Array) && is_one_item(value) {
            self.replace(self.span(value), format!("[{value}]"), Repair::ItemToList);
        }
    }

    fn letter_case(&mut self, value: &'a str, shape: &Shape<'_>) {
        let text = string::decode(value).unwrap_or_default();
        if shape.allows_string(&text) {
            return;
        }
        let lower_case = text.to_lowercase();
        let parts = shape.parts(Type::String);
        let mut alike = BTreeSet::new();
        for listed in parts.listed_strings() {
            if !shape.pass.spend(1 + listed.len() / 8) {
                return;
            }
            if listed.to_lowercase() == lower_case {
                alike.insert(listed);
            }
        }
        if let Some(only) = alike.pop_first()
            && alike.is_empty()
            && is_recased_word(&text, only)
        {
            self.replace(self.span(value), string::encode(only), Repair::EnumCase);
        }
    }

    fn object(&mut self, object: &'a str, shape: &Shape<'_>, depth_left: usize) {
        let members: Vec<Member> = self.index.members(object).collect();
        let parts = shape.parts_for(&members);
        if self.has_guessed_quotes && self.found.phantom_key.is_none() && parts.declares_keys() {
            let stray = members.iter().find(|member| !parts.declares(&member.key));
            self.found.phantom_key = stray.map(|member| member.key.to_string());
        }
        let mut kept = Vec::with_capacity(members.len());
        for (at, member) in members.iter().enumerate() {
            let property = parts.property(&member.key);
            // In a map, a null may mean "delete this entry", so only a declared key's is dropped.
            if member.value == "null" && !property.allows(Type::Null) && parts.names(&member.key) {
                self.drop_member(&members, at, kept.is_empty());
            } else {
                self.value(member.value, &property, depth_left);
                kept.push(member);
            }
        }
        kept.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        let mut missing = Vec::new();
        for key in parts.required() {
            let is_there = kept.binary_search_by(|it| (*it.key).cmp(key)).is_ok();
            if !is_there && missing.len() < MAX_KEYS && !missing.contains(&key) {
                missing.push(key);
            }
        }
        if missing.is_empty() {
            return;
        }
        if self.found.missing.is_empty() {
            self.found.missing = missing.iter().map(|key| clip(key).to_owned()).collect();
        }
        if !self.found.lacks_values {
            let can_pay = shape.pass.spend(missing.len() * MAX_KEYS);
            self.found.lacks_values = !can_pay || !self.holds_values(&missing, &kept, &parts);
        }
    }

    /// Whether each missing key has a similar key of its own among the undeclared ones, or inside them.
    fn holds_values(&self, missing: &[&str], given: &[&Member<'a>], parts: &Parts<'_>) -> bool {
        let mut strays = Vec::new();
        for member in given.iter().filter(|member| !parts.names(&member.key)) {
            strays.push(member.key.clone());
            let inner = self.index.members(member.value).take(MAX_KEYS);
            strays.extend(inner.map(|inner| inner.key));
            if strays.len() >= MAX_KEYS {
                break;
            }
        }
        for key in missing {
            let wanted = Name::new(key);
            match strays.iter().position(|stray| wanted.is_near(stray)) {
                Some(at) => strays.swap_remove(at),
                None => return false,
            };
        }
        true
    }

    /// Removes a member with the comma before it or, if no member is kept before it, the one after.
    fn drop_member(&mut self, members: &[Member<'a>], at: usize, is_first: bool) {
        let start = |member: &Member| self.span(member.raw_key).start;
        let end = |member: &Member| self.span(member.value).end;
        let member = &members[at];
        let span = if is_first {
            start(member)..members.get(at + 1).map_or(end(member), start)
        } else {
            end(&members[at - 1])..end(member)
        };
        self.replace(span, String::new(), Repair::DroppedNull);
    }

    fn span(&self, value: &str) -> Range<usize> {
        json::span_in(self.index.root(), value)
    }

    fn replace(&mut self, span: Range<usize>, json: String, repair: Repair) {
        self.edits.push((span, json));
        self.found.changes_values = true;
        self.note(repair);
    }

    fn note(&mut self, repair: Repair) {
        if !self.found.repairs.contains(&repair) {
            self.found.repairs.push(repair);
        }
    }
}

impl Repair {
    /// Whether the repair had to choose where a string ends.
    pub(crate) fn moves_string_ends(self) -> bool {
        matches!(self, Self::InnerQuotes | Self::LostOpeningQuote)
    }
}

/// `5000` for `5000` and `5000.0`.
fn whole_number(number: &str) -> Option<&str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.contains(['e', 'E']) || fraction.bytes().any(|digit| digit != b'0') {
        return None;
    }
    Some(whole)
}

/// Whether `value` can only mean one item of a list: not several, and not "no items".
fn is_one_item(value: &str) -> bool {
    let Some(text) = string::decode(value) else {
        return !matches!(value, "null" | "true" | "false") && !walk::is_empty_object(value);
    };
    let is_separator = |c: char| c.is_whitespace() || ",;|[{，、；".contains(c);
    let means_nothing = ["", "null", "none", "nil"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    !means_nothing && !text.contains(is_separator)
}

/// Whether two spellings that differ only in letter case surely mean the same.
///
/// Case carries meaning in symbols (`GB` and `Gb`, `MBps` and `Mbps`), so the difference must show in
/// a word of four letters or more that is not such a symbol.
fn is_recased_word(given: &str, allowed: &str) -> bool {
    let is_gap = |c: char| !c.is_alphabetic();
    let mut words = given.split(is_gap).zip(allowed.split(is_gap));
    words.any(|(word, allowed)| {
        let letters = word.chars().count();
        let has_inner_capital = word.chars().skip(1).any(char::is_uppercase);
        let is_symbol = letters < 6 && has_inner_capital && word.chars().any(char::is_lowercase);
        word != allowed && letters >= 4 && !is_symbol
    })
}
