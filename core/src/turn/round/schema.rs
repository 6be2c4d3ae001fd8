//! Holds a call that passed the gate to the rest of its schema, and mends what has one reading.
//!
//! It errs toward letting a call go: what it cannot read, or afford to check, is taken to fit.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;

use crate::turn::policy::{clip, key_advice};
use crate::{Call, Repair};
use toolgate_parser::internal::json::walk::{self, Member};
use toolgate_parser::internal::json::{span_in, splice, string};

const MAX_PROBLEMS: usize = 8;
const MAX_TOLD_BYTES: usize = 4 << 10;
const MAX_DEPTH: usize = 64;
/// The work allowed for one call, in bytes looked at: so much, and so much for each of its bytes.
const BUDGET: (usize, usize) = (1 << 22, 32);
const ADVICE_COST: usize = 16 << 10;
const STEP_COST: usize = 16;
const MAX_PATTERN_BYTES: usize = 32 << 10;

type Bound = (&'static str, &'static str, fn(f64, f64) -> bool);
const NUMBER_BOUNDS: &[Bound] = &[
    ("minimum", "be at least", |it, bound| it >= bound),
    ("maximum", "be at most", |it, bound| it <= bound),
    ("exclusiveMinimum", "be more than", |it, bound| it > bound),
    ("exclusiveMaximum", "be less than", |it, bound| it < bound),
    ("multipleOf", "be a multiple of", |it, step| {
        step <= 0.0 || (it / step - (it / step).round()).abs() < 1e-6
    }),
];

/// Mends `call` if that makes it fit. Otherwise it stays as written, and what is wrong is returned.
pub(super) fn fit(call: &mut Call, schema: &str) -> Result<(), String> {
    let Ok(root) = serde_json::from_str(schema) else {
        return Ok(());
    };
    let budget = Cell::new(BUDGET.0 + BUDGET.1 * call.arguments.len());
    let validator = Validator {
        root: &root,
        json: &call.arguments,
        budget,
        patterns: RefCell::default(),
    };
    let Review {
        problems,
        mut mends,
    } = validator.review(&call.arguments, &root, "", 0);
    if validator.budget.get() == 0 {
        return Ok(());
    }
    if !problems.is_empty() {
        let mut told = problems.join("; ");
        told.truncate(told.floor_char_boundary(MAX_TOLD_BYTES));
        return Err(told);
    }
    mends.sort_by_key(|mend| mend.0.start);
    mends.dedup();
    if mends.windows(2).any(|pair| pair[0].0.end > pair[1].0.start) {
        return Err("the arguments do not follow the schema".into());
    }
    call.repairs.extend(mends.iter().map(|mend| mend.2));
    call.repairs.sort_unstable();
    call.repairs.dedup();
    let edits = mends
        .into_iter()
        .map(|(span, json, _)| (span, json))
        .collect();
    call.arguments = splice(std::mem::take(&mut call.arguments), edits);
    Ok(())
}

#[derive(Default, PartialEq)]
struct Review {
    problems: Vec<String>,
    mends: Vec<(Range<usize>, String, Repair)>,
}

impl Review {
    fn problem(path: &str, must: &str) -> Self {
        let subject = if path.is_empty() {
            "the arguments".into()
        } else {
            format!("{:?}", clip(path))
        };
        Self {
            problems: vec![format!("{subject} must {must}")],
            mends: Vec::new(),
        }
    }

    fn add(&mut self, other: Self) {
        self.problems.extend(
            other
                .problems
                .into_iter()
                .take(MAX_PROBLEMS - self.problems.len()),
        );
        self.mends.extend(other.mends);
    }

    fn is_clean(&self) -> bool {
        self.problems.is_empty() && self.mends.is_empty()
    }
}

struct Validator<'a> {
    root: &'a Value,
    json: &'a str,
    budget: Cell<usize>,
    patterns: RefCell<BTreeMap<&'a str, Option<Regex>>>,
}

impl<'a> Validator<'a> {
    fn review(&self, value: &str, schema: &'a Value, path: &str, depth: usize) -> Review {
        let is_allowed_null = value == "null" && schema["nullable"] == true;
        if !schema.is_object()
            || is_allowed_null
            || depth > MAX_DEPTH
            || !self.spend(value.len() + path.len())
        {
            return Review::default();
        }
        let depth = depth + 1;
        let types: Vec<&str> = listed(&schema["type"])
            .iter()
            .filter_map(Value::as_str)
            .collect();
        if !types.is_empty() && !types.iter().any(|name| has_type(value, name)) {
            let as_list = types
                .contains(&"array")
                .then(|| self.as_list(value, schema, path, depth))
                .flatten();
            return as_list.unwrap_or_else(|| {
                Review::problem(path, &format!("be of type {}", types.join(" or ")))
            });
        }
        let mut review = self.choice(value, schema, path);
        review.add(match value.bytes().next() {
            Some(b'{') => self.object(value, schema, path, depth),
            Some(b'[') => self.array(value, schema, path, depth),
            Some(b'"') => self.string(&string::decode(value).unwrap_or_default(), schema, path),
            _ => value
                .parse()
                .map(|number| bounds(number, NUMBER_BOUNDS, schema, path))
                .unwrap_or_default(),
        });
        let target = schema["$ref"]
            .as_str()
            .and_then(|it| self.root.pointer(it.strip_prefix('#')?));
        for part in target
            .into_iter()
            .chain(listed(&schema["allOf"]))
            .take_while(|_| self.spend(0))
        {
            review.add(self.review(value, part, path, depth));
        }
        // Tools write `oneOf` for alternatives that overlap, so it is read as `anyOf`.
        for branches in ["anyOf", "oneOf"]
            .into_iter()
            .filter_map(|key| schema[key].as_array())
        {
            let branches = branches.iter().take_while(|_| self.spend(0));
            review.add(best_of(
                branches.map(|branch| self.review(value, branch, path, depth)),
                path,
            ));
        }
        review
    }

    /// A string with a separator in it may be several items.
    fn as_list(&self, value: &str, schema: &'a Value, path: &str, depth: usize) -> Option<Review> {
        let is_item = is_one_item(value);
        let list = format!("[{value}]");
        (is_item && self.review(&list, schema, path, depth).is_clean())
            .then(|| self.mend(value, list, Repair::ItemToList))
    }

    fn choice(&self, value: &str, schema: &'a Value, path: &str) -> Review {
        let allowed = schema
            .get("const")
            .map(std::slice::from_ref)
            .unwrap_or(listed(&schema["enum"]));
        if allowed.is_empty() || !self.spend(allowed.len() * STEP_COST) {
            return Review::default();
        }
        let Ok(given) = serde_json::from_str::<Value>(value) else {
            return Review::default();
        };
        if allowed
            .iter()
            .any(|it| *it == given || it.is_number() && it.as_f64() == given.as_f64())
        {
            return Review::default();
        }
        let lower = |it: &Value| it.as_str().map(str::to_lowercase);
        let wanted = lower(&given);
        match allowed
            .iter()
            .filter(|it| wanted.is_some() && lower(it) == wanted)
            .collect::<Vec<_>>()[..]
        {
            [only] if is_recased_word(given.as_str(), only.as_str()) => {
                self.mend(value, only.to_string(), Repair::EnumCase)
            }
            _ => {
                let values: Vec<_> = allowed
                    .iter()
                    .take(32)
                    .map(|it| clip(&it.to_string()).to_owned())
                    .collect();
                Review::problem(path, &format!("be one of {}", values.join(", ")))
            }
        }
    }

    fn object(&self, object: &str, schema: &'a Value, path: &str, depth: usize) -> Review {
        let members: Vec<Member> = walk::members(object).collect();
        let required = listed(&schema["required"]);
        let mut review = sizes(
            members.len(),
            ["minProperties", "maxProperties"],
            "keys",
            schema,
            path,
        );
        if !self.spend(members.len() * required.len()) {
            return review;
        }
        for key in required
            .iter()
            .filter(|key| members.iter().all(|member| **key != *member.key))
        {
            review.add(Review::problem(path, &format!("have the key {key}")));
        }
        for Member { key, value, .. } in members.iter().take_while(|_| self.spend(0)) {
            let inner = if path.is_empty() {
                key.to_string()
            } else {
                format!("{path}.{key}")
            };
            let found = match self.property(schema, key) {
                Value::Bool(false)
                    if review.problems.len() == MAX_PROBLEMS || !self.spend(ADVICE_COST) =>
                {
                    continue;
                }
                Value::Bool(false) => {
                    let keys = schema["properties"]
                        .as_object()
                        .into_iter()
                        .flat_map(|it| it.keys());
                    let advice = key_advice(keys.map(String::as_str).collect(), [&**key]);
                    Review::problem(&inner, &format!("be left out ({advice})"))
                }
                property => self.review(value, property, &inner, depth),
            };
            review.add(found);
        }
        review
    }

    fn property(&self, schema: &'a Value, key: &str) -> &'a Value {
        let mut patterns = schema["patternProperties"]
            .as_object()
            .into_iter()
            .flatten();
        let by_pattern =
            || match patterns.find(|(pattern, _)| self.matches(pattern, key) != Some(false))? {
                (pattern, property) if self.matches(pattern, key).is_some() => Some(property),
                _ => Some(&Value::Null),
            };
        schema["properties"]
            .get(key)
            .or_else(by_pattern)
            .unwrap_or(&schema["additionalProperties"])
    }

    fn array(&self, array: &str, schema: &'a Value, path: &str, depth: usize) -> Review {
        let mut items: Vec<&str> = walk::items(array).collect();
        let mut review = sizes(items.len(), ["minItems", "maxItems"], "items", schema, path);
        let tuple = schema["prefixItems"]
            .as_array()
            .or(schema["items"].as_array());
        for (at, item) in items.iter().enumerate().take_while(|_| self.spend(0)) {
            let schema = tuple
                .and_then(|tuple| tuple.get(at))
                .unwrap_or(&schema["items"]);
            review.add(self.review(item, schema, &format!("{path}[{at}]"), depth));
        }
        if schema["uniqueItems"] == true {
            items.sort_unstable();
            if items.windows(2).any(|pair| pair[0] == pair[1]) {
                review.add(Review::problem(path, "hold no item twice"));
            }
        }
        review
    }

    fn string(&self, text: &str, schema: &'a Value, path: &str) -> Review {
        let mut review = sizes(
            text.chars().count(),
            ["minLength", "maxLength"],
            "characters",
            schema,
            path,
        );
        if let Some(pattern) = schema["pattern"]
            .as_str()
            .filter(|it| self.matches(it, text) == Some(false))
        {
            review.add(Review::problem(
                path,
                &format!("match the pattern {}", clip(pattern)),
            ));
        }
        review
    }

    /// `None` for a pattern that needs backtracking or Unicode's tables.
    fn matches(&self, pattern: &'a str, text: &str) -> Option<bool> {
        // Validators disagree on whether these classes go beyond ASCII.
        let classes = ["\\w", "\\W", "\\d", "\\D", "\\s", "\\S", "\\b", "\\B"];
        if !text.is_ascii() && classes.iter().any(|class| pattern.contains(class)) {
            return None;
        }
        self.spend(pattern.len().saturating_mul(text.len() + 1))
            .then_some(())?;
        let compile = || {
            RegexBuilder::new(pattern)
                .size_limit(MAX_PATTERN_BYTES)
                .build()
                .ok()
        };
        let mut patterns = self.patterns.borrow_mut();
        let regex = patterns
            .entry(pattern)
            .or_insert_with(|| self.spend(MAX_PATTERN_BYTES).then(compile)?);
        Some(regex.as_ref()?.is_match(text))
    }

    fn mend(&self, value: &str, json: String, repair: Repair) -> Review {
        Review {
            problems: Vec::new(),
            mends: vec![(span_in(self.json, value), json, repair)],
        }
    }

    fn spend(&self, bytes: usize) -> bool {
        self.budget.set(
            self.budget
                .get()
                .saturating_sub(bytes.saturating_add(STEP_COST)),
        );
        self.budget.get() > 0
    }
}

/// A branch that fits, else the one way to make one fit, else what each lacks.
fn best_of(branches: impl Iterator<Item = Review>, path: &str) -> Review {
    let (mut mended, mut failed) = (Vec::new(), Vec::new());
    for review in branches {
        match review.problems.first() {
            None if review.mends.is_empty() => return review,
            None => mended.push(review),
            Some(problem) => failed.push(problem.clone()),
        }
    }
    mended.dedup();
    failed.truncate(MAX_PROBLEMS);
    match mended.pop() {
        Some(only) if mended.is_empty() => only,
        Some(_) => Review::problem(path, "follow one of the forms in the schema"),
        None => Review {
            problems: Vec::from_iter(failed.into_iter().reduce(|a, b| a + ", or " + &b)),
            mends: Vec::new(),
        },
    }
}

fn bounds(number: f64, bounds: &[Bound], schema: &Value, path: &str) -> Review {
    let broken = bounds
        .iter()
        .find(|(key, _, holds)| schema[key].as_f64().is_some_and(|it| !holds(number, it)));
    broken
        .map(|(key, must, _)| Review::problem(path, &format!("{must} {}", schema[key])))
        .unwrap_or_default()
}

fn sizes(size: usize, [least, most]: [&str; 2], unit: &str, schema: &Value, path: &str) -> Review {
    match (schema[least].as_u64(), schema[most].as_u64()) {
        (Some(least), _) if (size as u64) < least => {
            Review::problem(path, &format!("have at least {least} {unit}"))
        }
        (_, Some(most)) if size as u64 > most => {
            Review::problem(path, &format!("have at most {most} {unit}"))
        }
        _ => Review::default(),
    }
}

fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Array(values) => values,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn has_type(value: &str, name: &str) -> bool {
    match name.to_ascii_lowercase().as_str() {
        "object" => value.starts_with('{'),
        "array" => value.starts_with('['),
        "string" => value.starts_with('"'),
        "boolean" => matches!(value, "true" | "false"),
        "null" => value == "null",
        "number" => value.parse::<f64>().is_ok(),
        "integer" => value
            .parse::<f64>()
            .is_ok_and(|number| number.is_infinite() || number.fract() == 0.0),
        _ => true,
    }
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
fn is_recased_word(given: Option<&str>, allowed: Option<&str>) -> bool {
    let is_gap = |c: char| !c.is_alphabetic();
    let given = given.unwrap_or_default().split(is_gap);
    let allowed = allowed.unwrap_or_default().split(is_gap);
    given.zip(allowed).any(|(word, allowed)| {
        let letters = word.chars().count();
        let has_inner_capital = word.chars().skip(1).any(char::is_uppercase);
        let is_symbol = letters < 6 && has_inner_capital && word.chars().any(char::is_lowercase);
        word != allowed && letters >= 4 && !is_symbol
    })
}
