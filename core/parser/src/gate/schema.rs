//! What a JSON Schema says about one value: its types, its keys and which of them it needs.
//!
//! `anyOf`, `oneOf`, `allOf` and `$ref` are multiplied out into alternatives, each a list of plain
//! schemas that all apply. Where that grows too large, as a recursive `$ref` makes it, the schema says
//! nothing, and the value passes unchanged.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::json::{string, walk};
use crate::types::tool::ToolSpec;

const MAX_ALTERNATIVES: usize = 64;
const MAX_STEPS: usize = 256;
/// What lies deeper in a schema says nothing.
const MAX_NESTING: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

/// A tool's parsed schema. Its enums are sorted, since each value of a call is looked up in one.
#[derive(Debug, Default)]
pub(super) struct Document(Value);

#[derive(Clone, Debug)]
pub(super) struct Schema<'a> {
    root: &'a Value,
    alternatives: Vec<Vec<&'a Value>>,
}

impl Document {
    pub(super) fn of(tool: &ToolSpec) -> Self {
        let json = tool.schema.as_ref().map_or("", |schema| schema.get());
        Self(next_value(&mut walk::tokens(json), MAX_NESTING).unwrap_or_default())
    }

    pub(super) fn root(&self) -> Schema<'_> {
        Schema::new(&self.0, [vec![&self.0]])
    }
}

impl<'a> Schema<'a> {
    fn new(root: &'a Value, sources: impl IntoIterator<Item = Vec<&'a Value>>) -> Self {
        let (mut alternatives, mut steps) = (Vec::new(), MAX_STEPS);
        for source in sources {
            match expand_all(source, root, &mut steps) {
                Some(more) if alternatives.len() + more.len() <= MAX_ALTERNATIVES => {
                    alternatives.extend(more)
                }
                _ => {
                    return Self {
                        root,
                        alternatives: vec![Vec::new()],
                    };
                }
            }
        }
        Self { root, alternatives }
    }

    /// Whether it accepts everything, so that nothing inside the value needs a look.
    pub(super) fn is_silent(&self) -> bool {
        self.alternatives.iter().all(Vec::is_empty)
    }

    pub(super) fn allows(&self, kind: Type) -> bool {
        self.alternatives.is_empty() || self.alternatives.iter().any(|parts| all_allow(parts, kind))
    }

    /// Whether it allows exactly this string, enums considered.
    pub(super) fn allows_string(&self, text: &str) -> bool {
        let accepts = |parts: &Vec<&Value>| {
            all_allow(parts, Type::String) && parts.iter().all(|part| lists(part, text))
        };
        self.alternatives.is_empty() || self.alternatives.iter().any(accepts)
    }

    /// Keeps the alternatives that `object` could be: by type, by a tag such as `"kind": "file"`, and by its keys.
    pub(super) fn narrowed_to(&self, object: &[walk::Member<'_>]) -> Self {
        let mut narrowed = self.clone();
        narrowed.prefer(|parts| all_allow(parts, Type::Object));
        narrowed.prefer(|parts| {
            object.iter().all(|member| {
                let tag = string::decode(member.value);
                tag.is_none_or(|tag| {
                    properties(parts, &member.key).all(|property| lists(property, &tag))
                })
            })
        });
        let keys: BTreeSet<&str> = object.iter().map(|member| &*member.key).collect();
        narrowed.prefer(|parts| required(parts).all(|key| keys.contains(key)));
        narrowed
    }

    pub(super) fn property(&self, key: &str) -> Self {
        let declared: Vec<Vec<_>> = self
            .alternatives
            .iter()
            .map(|parts| properties(parts, key).collect())
            .collect();
        if declared.iter().any(|parts| !parts.is_empty()) {
            return Self::new(
                self.root,
                declared.into_iter().filter(|parts| !parts.is_empty()),
            );
        }
        self.child(
            |part| {
                part.get("additionalProperties")
                    .filter(|_| part.get("patternProperties").is_none())
            },
            Type::Object,
        )
    }

    /// The schema of an array's items. A tuple's are left alone.
    pub(super) fn items(&self) -> Self {
        self.child(
            |part| {
                part.get("items")
                    .filter(|_| part.get("prefixItems").is_none())
            },
            Type::Array,
        )
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.declared()
            .flat_map(|properties| properties.keys().map(String::as_str))
    }

    /// Whether it declares or requires `key`.
    pub(super) fn names(&self, key: &str) -> bool {
        let requires = |parts: &Vec<&Value>| required(parts).any(|required| required == key);
        self.declared()
            .any(|properties| properties.contains_key(key))
            || self.alternatives.iter().any(requires)
    }

    /// Whether it says that keys other than the declared ones are welcome, or says nothing of keys.
    pub(super) fn takes_any_key(&self) -> bool {
        let mut parts = self.alternatives.iter().flatten();
        let invites = |part: &&Value| {
            part.get("patternProperties").is_some()
                || part
                    .get("additionalProperties")
                    .is_some_and(|it| *it != false)
        };
        let lists_keys = |part: &&Value| {
            ["properties", "required", "additionalProperties"]
                .iter()
                .any(|keyword| part.get(keyword).is_some())
        };
        parts.clone().any(invites) || !parts.any(lists_keys)
    }

    /// Whether the schema lists the object's keys, and `key` is not among them.
    pub(super) fn lacks(&self, key: &str) -> bool {
        self.keys().next().is_some()
            && !self
                .declared()
                .any(|properties| properties.contains_key(key))
    }

    /// The required keys that are not `present`, in the alternative that lacks fewest.
    pub(super) fn missing(&self, present: impl Fn(&str) -> bool) -> Vec<&'a str> {
        let missing = |parts| {
            required(parts)
                .filter(|key| !present(key))
                .collect::<Vec<_>>()
        };
        self.alternatives
            .iter()
            .map(|parts| missing(parts))
            .min_by_key(Vec::len)
            .unwrap_or_default()
    }

    fn declared(&self) -> impl Iterator<Item = &'a Map<String, Value>> {
        self.alternatives
            .iter()
            .flatten()
            .filter_map(|part| part.get("properties")?.as_object())
    }

    fn child(&self, find: impl Fn(&'a Value) -> Option<&'a Value>, parent: Type) -> Self {
        let parents = self
            .alternatives
            .iter()
            .filter(|parts| all_allow(parts, parent));
        let children = |parts: &Vec<&'a Value>| {
            parts
                .iter()
                .filter_map(|part| find(part))
                .filter(|child| child.is_object())
                .collect()
        };
        Self::new(self.root, parents.map(children))
    }

    fn prefer(&mut self, fits: impl Fn(&[&Value]) -> bool) {
        if self.alternatives.iter().any(|parts| fits(parts)) {
            self.alternatives.retain(|parts| fits(parts));
        }
    }
}

/// The alternatives of schemas that all apply.
fn expand_all<'a>(
    schemas: impl IntoIterator<Item = &'a Value>,
    root: &'a Value,
    steps: &mut usize,
) -> Option<Vec<Vec<&'a Value>>> {
    schemas
        .into_iter()
        .try_fold(vec![Vec::new()], |so_far, schema| {
            product(&so_far, &expand(schema, root, steps)?)
        })
}

fn expand<'a>(
    schema: &'a Value,
    root: &'a Value,
    steps: &mut usize,
) -> Option<Vec<Vec<&'a Value>>> {
    *steps = steps.checked_sub(1)?;
    let list = |keyword: &str| {
        schema
            .get(keyword)
            .and_then(Value::as_array)
            .filter(|list| !list.is_empty())
    };
    let target = schema
        .get("$ref")
        .and_then(|reference| root.pointer(reference.as_str()?.strip_prefix('#')?));
    let mut alternatives = expand_all(
        target
            .into_iter()
            .chain(list("allOf").into_iter().flatten()),
        root,
        steps,
    )?;
    for choices in [list("anyOf"), list("oneOf")].into_iter().flatten() {
        let choices: Option<Vec<_>> = choices
            .iter()
            .map(|choice| expand(choice, root, steps))
            .collect();
        alternatives = product(&alternatives, &choices?.concat())?;
    }
    alternatives.iter_mut().for_each(|parts| parts.push(schema));
    Some(alternatives)
}

fn product<'a>(left: &[Vec<&'a Value>], right: &[Vec<&'a Value>]) -> Option<Vec<Vec<&'a Value>>> {
    let pairs = left.iter().flat_map(|left| {
        right
            .iter()
            .map(move |right| [&left[..], &right[..]].concat())
    });
    (left.len() * right.len() <= MAX_ALTERNATIVES).then(|| pairs.collect())
}

fn all_allow(parts: &[&Value], kind: Type) -> bool {
    // OpenAPI's way to allow null stands beside the type, or beside the reference to it.
    kind == Type::Null && parts.iter().any(|part| part["nullable"] == true)
        || parts.iter().all(|part| allows(part, kind))
}

fn allows(schema: &Value, kind: Type) -> bool {
    let is_named = |name: &Value| name.as_str().is_none_or(|name| kind.is_named(name));
    let by_type = match &schema["type"] {
        Value::Array(names) => names.iter().any(is_named),
        name => is_named(name),
    };
    // `1.0` is an integer too.
    let kinds = [
        kind,
        if kind == Type::Integer {
            Type::Number
        } else {
            kind
        },
    ];
    let has_kind = |values: &[Value]| {
        kinds
            .iter()
            .any(|kind| values.binary_search_by_key(kind, Type::of).is_ok())
    };
    by_type && listed(schema).is_none_or(has_kind)
}

/// The values that `enum` or `const` allows.
fn listed(schema: &Value) -> Option<&[Value]> {
    schema
        .get("const")
        .map(std::slice::from_ref)
        .or_else(|| Some(schema.get("enum")?.as_array()?))
}

fn lists(schema: &Value, text: &str) -> bool {
    listed(schema).is_none_or(|values| {
        values
            .binary_search_by_key(&(Type::String, Some(text)), rank)
            .is_ok()
    })
}

fn rank(value: &Value) -> (Type, Option<&str>) {
    (Type::of(value), value.as_str())
}

/// The next value or key; `None` at a closing bracket. serde_json would refuse a whole schema for
/// one `1e400`, half a surrogate pair or one deep branch.
fn next_value<'a>(tokens: &mut impl Iterator<Item = &'a str>, depth_left: usize) -> Option<Value> {
    let token = tokens.find(|token| !matches!(*token, "," | ":"))?;
    let mut inner = || next_value(tokens, depth_left - 1);
    Some(match token {
        "}" | "]" => return None,
        "{" | "[" if depth_left == 0 => {
            tokens.try_fold(1usize, |open, token| match token {
                "{" | "[" => Some(open + 1),
                "}" | "]" => Some(open - 1).filter(|open| *open > 0),
                _ => Some(open),
            });
            Value::Null
        }
        "[" => std::iter::from_fn(inner).collect(),
        "{" => {
            let mut members = Map::new();
            while let Some(Value::String(key)) = inner() {
                let mut value = inner()?;
                if let ("enum", Value::Array(values)) = (&*key, &mut value) {
                    values.sort_by(|one, other| rank(one).cmp(&rank(other)));
                }
                members.insert(key, value);
            }
            members.into()
        }
        _ => match string::decode(token) {
            Some(text) => text.into(),
            None => token.parse().unwrap_or(f64::MAX.into()),
        },
    })
}

fn properties<'a>(parts: &[&'a Value], key: &str) -> impl Iterator<Item = &'a Value> {
    parts
        .iter()
        .filter_map(move |part| part.get("properties")?.get(key))
}

fn required<'a>(parts: &[&'a Value]) -> impl Iterator<Item = &'a str> {
    parts
        .iter()
        .filter_map(|part| part.get("required")?.as_array())
        .flatten()
        .filter_map(Value::as_str)
}

impl Type {
    fn is_named(self, name: &str) -> bool {
        let names: &[&str] = match self {
            Self::Null => &["null"],
            Self::Boolean => &["boolean"],
            Self::Integer => &["integer", "number"],
            Self::Number => &["number"],
            Self::String => &["string"],
            Self::Array => &["array"],
            Self::Object => &["object"],
        };
        names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_f64() => Self::Number,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }
}
