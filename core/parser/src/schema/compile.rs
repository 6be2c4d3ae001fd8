//! Compiles a schema's text into nodes, one for each subschema that can be reached from the root.
//!
//! It reads the text itself, because serde_json would refuse a whole schema for one `1e400`, half a
//! surrogate pair or one deep branch. A keyword with a malformed value is not checked.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::index::Index;
use super::nodes::{
    ArrayRules, Bound, Choices, Condition, Contains, Node, NodeId, Nodes, NumberTest, ObjectRules,
    Property, Size, Union,
};
use super::references::References;
use super::suggest::clip;
use super::value::{Decimal, Type, Types, equality_key};
use crate::json::walk::{self, Member};
use crate::json::{is_number, string};

/// Subschemas beyond this many are not compiled. The nearest to the root come first.
const MAX_NODES: usize = 50_000;
/// How many `$ref`, `allOf`, `anyOf` and `oneOf` in a row are followed to find a value's shape.
pub(super) const MAX_CHAIN: usize = 64;
/// How many values of an `enum` are shown to the model.
const MAX_SHOWN_CHOICES: usize = 32;

impl Nodes {
    pub(super) fn compile(text: &str) -> Self {
        let index = Index::new(text);
        let mut compiler = Compiler {
            index: &index,
            references: References::new(&index),
            draft: Draft::of(&index),
            ids: BTreeMap::new(),
            pending: VecDeque::new(),
            shared: Vec::new(),
        };
        let root = compiler.subschema(index.root());
        let mut nodes = Vec::new();
        nodes.resize_with(NodeId::RESERVED, Node::default);
        while let Some(text) = compiler.pending.pop_front() {
            nodes.push(compiler.node(text));
        }
        for id in compiler.shared {
            nodes[id.0 as usize].is_shared = true;
        }
        let mut compiled = Self {
            possible_types: vec![None; nodes.len()],
            nodes,
            root,
            text_bytes: text.len(),
        };
        for at in 0..compiled.nodes.len() {
            find_types(&compiled.nodes, &mut compiled.possible_types, at, MAX_CHAIN);
        }
        compiled
    }
}

fn find_types(nodes: &[Node], found: &mut [Option<Types>], at: usize, depth_left: usize) -> Types {
    if let Some(types) = found[at] {
        return types;
    }
    if depth_left == 0 {
        return Types::ALL;
    }
    // A reference that leads back to this node gets this value, which ends the recursion.
    found[at] = Some(Types::ALL);
    let node = &nodes[at];
    let mut of = |id: &NodeId| find_types(nodes, found, id.0 as usize, depth_left - 1);
    let mut types = node.types.as_ref().map_or(Types::ALL, |(types, _)| *types);
    for choices in &node.choices {
        types = types & choices.types;
    }
    for part in &node.all {
        types = types & of(part);
    }
    for union in &node.unions {
        let branches = union.branches.iter();
        types = types & branches.fold(Types::NONE, |so_far, branch| so_far | of(branch));
    }
    if node.is_nullable {
        types = types | Types::only(Type::Null);
    }
    found[at] = Some(types);
    types
}

/// The version that `$schema` names. A validator ignores the keywords that its version lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
    /// The keywords of every version count.
    Unnamed,
}

impl Draft {
    fn of(index: &Index<'_>) -> Self {
        let mut keywords = index.members(index.root());
        let url = keywords.find(|it| it.key == "$schema").map(|it| it.value);
        let names = [
            ("draft-04", Self::V4),
            ("draft-06", Self::V6),
            ("draft-07", Self::V7),
            ("2019-09", Self::V2019),
            ("2020-12", Self::V2020),
        ];
        let named = names
            .into_iter()
            .find(|(name, _)| url.is_some_and(|url| url.contains(name)));
        named.map_or(Self::Unnamed, |(_, draft)| draft)
    }

    fn has(self, keyword: &str) -> bool {
        match keyword {
            "const" | "contains" | "propertyNames" => self >= Self::V6,
            "if" => self >= Self::V7,
            "dependentRequired"
            | "dependentSchemas"
            | "minContains"
            | "maxContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => self >= Self::V2019,
            "prefixItems" => self >= Self::V2020,
            "dependencies" => !matches!(self, Self::V2019 | Self::V2020),
            _ => true,
        }
    }
}

/// Whether `$schema` is the address of a meta-schema of somebody's own.
fn is_unknown_dialect(url: &str) -> bool {
    let known = ["json-schema.org", "openapis.org", "draft"];
    url.starts_with("\"http") && !known.iter().any(|name| url.contains(name))
}

struct Compiler<'i, 'a> {
    index: &'i Index<'a>,
    references: References<'i, 'a>,
    draft: Draft,
    /// By the offset of the subschema's text.
    ids: BTreeMap<usize, NodeId>,
    /// The subschemas that have an id and no node yet, in the order of their ids.
    pending: VecDeque<&'a str>,
    shared: Vec<NodeId>,
}

impl<'a> Compiler<'_, 'a> {
    /// The id of the subschema `text`, which is compiled later.
    fn subschema(&mut self, text: &'a str) -> NodeId {
        match text {
            "true" | "{}" => return NodeId::ANYTHING,
            "false" => return NodeId::NOTHING,
            _ if !text.starts_with('{') => return NodeId::UNKNOWN,
            _ => {}
        }
        let offset = self.index.offset(text);
        if let Some(&id) = self.ids.get(&offset) {
            self.shared.push(id);
            return id;
        }
        if self.ids.len() == MAX_NODES {
            return NodeId::LEFT_OUT;
        }
        let id = NodeId((NodeId::RESERVED + self.ids.len()) as u32);
        self.ids.insert(offset, id);
        self.pending.push_back(text);
        id
    }

    fn subschemas(&mut self, list: &'a str) -> Vec<NodeId> {
        let index = self.index;
        index.items(list).map(|it| self.subschema(it)).collect()
    }

    fn node(&mut self, text: &'a str) -> Node {
        let index = self.index;
        // Of a keyword that is given twice, the last counts.
        let keywords: BTreeMap<_, _> = index.members(text).map(|it| (it.key, it.value)).collect();
        let draft = self.draft;
        let sibling = |name: &str| match keywords.get(name) {
            Some(value) if draft.has(name) => Some(*value),
            _ => None,
        };
        let mut node = Node {
            is_nullable: sibling("nullable") == Some("true"),
            ..Node::default()
        };
        node.is_unknown_dialect = sibling("$schema").is_some_and(is_unknown_dialect);
        let ignores_siblings = draft <= Draft::V7 && keywords.contains_key("$ref");
        for (keyword, &value) in &keywords {
            let is_ignored = !draft.has(keyword) || ignores_siblings && keyword != "$ref";
            if is_ignored || self.add(&mut node, keyword, value, &sibling).is_none() {
                node.has_unchecked = true;
            }
        }
        node
    }

    /// Adds one keyword to `node`. Returns `None` if a value could fail it unnoticed.
    fn add(
        &mut self,
        node: &mut Node,
        keyword: &str,
        value: &'a str,
        sibling: &dyn Fn(&str) -> Option<&'a str>,
    ) -> Option<()> {
        let index = self.index;
        match keyword {
            "type" => node.types = Some(self.types(value)?),
            "const" => node.choices.push(self.choices([value])?),
            "enum" => node.choices.push(self.choices(index.items(value))?),
            "pattern" => node.pattern = Some(string::decode(value)?.into()),
            "$ref" => {
                let target = self.references.resolve(value);
                node.all
                    .push(target.map_or(NodeId::UNKNOWN, |it| self.subschema(it)));
            }
            "$dynamicRef" | "$recursiveRef" => node.all.push(NodeId::UNKNOWN),
            "allOf" => node.all.extend(self.subschemas(value)),
            "anyOf" | "oneOf" => {
                let branches = self.subschemas(value);
                if branches.is_empty() {
                    return None;
                }
                node.unions.push(Union {
                    branches,
                    is_one_of: keyword == "oneOf",
                });
            }
            "not" => node.not = Some(self.subschema(value)),
            "if" => {
                let mut branch = |name| self.subschema(sibling(name).unwrap_or("true"));
                node.condition = Some(Condition {
                    test: branch("if"),
                    then: branch("then"),
                    otherwise: branch("else"),
                });
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
                node.bounds.push(bound(keyword, value, sibling)?);
            }
            "minLength" | "maxLength" => node.sizes.push(size(Type::String, keyword, value)?),
            "minItems" | "maxItems" => node.sizes.push(size(Type::Array, keyword, value)?),
            "minProperties" | "maxProperties" => {
                node.sizes.push(size(Type::Object, keyword, value)?);
            }
            "properties"
            | "patternProperties"
            | "additionalProperties"
            | "required"
            | "unevaluatedProperties"
            | "propertyNames"
            | "dependencies"
            | "dependentRequired"
            | "dependentSchemas" => {
                self.add_to_object(node.object.get_or_insert_default(), keyword, value);
            }
            "prefixItems" | "items" | "unevaluatedItems" | "contains" | "uniqueItems" => {
                self.add_to_array(node.array.get_or_insert_default(), keyword, value, sibling)?;
            }
            "format" | "contentEncoding" | "contentMediaType" => return None,
            _ => {}
        }
        Some(())
    }

    fn add_to_object(&mut self, rules: &mut ObjectRules, keyword: &str, value: &'a str) {
        let index = self.index;
        let strings = |list| -> Vec<String> {
            let strings = index.items(list).filter_map(string::decode);
            strings.map(String::from).collect()
        };
        match keyword {
            "required" => rules.required = strings(value),
            "additionalProperties" => rules.additional = Some(self.subschema(value)),
            "unevaluatedProperties" => rules.unevaluated = Some(self.subschema(value)),
            "propertyNames" => rules.names = Some(self.subschema(value)),
            "properties" => {
                for (position, Member { key, value, .. }) in index.members(value).enumerate() {
                    let schema = self.subschema(value);
                    rules
                        .properties
                        .insert(key.into(), Property { position, schema });
                }
            }
            "patternProperties" => {
                for Member { key, value, .. } in index.members(value) {
                    rules.patterns.push((key.into(), self.subschema(value)));
                }
            }
            _ => {
                for Member { key, value, .. } in index.members(value) {
                    if value.starts_with('[') {
                        rules.dependent_keys.push((key.into(), strings(value)));
                    } else {
                        let schema = self.subschema(value);
                        rules.dependent_schemas.push((key.into(), schema));
                    }
                }
            }
        }
    }

    fn add_to_array(
        &mut self,
        rules: &mut ArrayRules,
        keyword: &str,
        value: &'a str,
        sibling: &dyn Fn(&str) -> Option<&'a str>,
    ) -> Option<()> {
        match keyword {
            "prefixItems" => rules.prefix = self.subschemas(value),
            // How a tuple was written before 2020.
            "items" if value.starts_with('[') => {
                rules.prefix = self.subschemas(value);
                rules.rest = sibling("additionalItems").map(|it| self.subschema(it));
            }
            "items" => rules.rest = Some(self.subschema(value)),
            "unevaluatedItems" => rules.unevaluated = Some(self.subschema(value)),
            "uniqueItems" => rules.is_unique = value == "true",
            _ => {
                rules.contains = Some(Contains {
                    schema: self.subschema(value),
                    least: sibling("minContains").map_or(Some(1), count)?,
                    most: sibling("maxContains").map_or(Some(usize::MAX), count)?,
                });
            }
        }
        Some(())
    }

    /// `None` if a name is unknown, such as `any` or `float`, since it could stand for any type.
    fn types(&self, value: &'a str) -> Option<(Types, String)> {
        let mut names: Vec<_> = self.index.items(value).map(string::decode).collect();
        if names.is_empty() {
            names.push(string::decode(value));
        }
        let mut types = Types::NONE;
        let mut shown = Vec::new();
        for name in names {
            let name = name?;
            types = types | Types::named(&name)?;
            if !shown.contains(&name) && shown.len() < MAX_SHOWN_CHOICES {
                shown.push(name);
            }
        }
        Some((types, shown.join(" or ")))
    }

    /// `None` for an empty `enum`. No call could satisfy it, so asking again would be of no use.
    fn choices(&self, values: impl IntoIterator<Item = &'a str>) -> Option<Choices> {
        let mut types = Types::NONE;
        let mut strings = BTreeSet::new();
        let mut others = BTreeSet::new();
        let mut shown = Vec::new();
        for value in values {
            types = types | Types::only(Type::of(value));
            if Type::of(value) == Type::Integer && value.contains('.') {
                // The schema itself writes `1.0`, so a call's `1.0` needs no repair.
                types = types | Types::only(Type::Fraction);
            }
            let text = string::decode(value);
            if shown.len() < MAX_SHOWN_CHOICES {
                let compact = match &text {
                    Some(text) => string::encode(text),
                    None => walk::tokens(value).collect(),
                };
                shown.push(clip(&compact).to_owned());
            }
            match text {
                Some(text) => strings.insert(text.into_owned()),
                None => others.insert(equality_key(self.index, value)),
            };
        }
        if shown.is_empty() {
            return None;
        }
        Some(Choices {
            types,
            strings,
            others,
            shown: shown.join(", "),
        })
    }
}

fn bound<'a>(
    keyword: &str,
    value: &str,
    sibling: &dyn Fn(&str) -> Option<&'a str>,
) -> Option<Bound> {
    if !is_number(value.as_bytes()) {
        return None;
    }
    // Draft 4 and OpenAPI 3.0 make a bound exclusive with a flag beside it.
    let keyword = match keyword {
        "minimum" if sibling("exclusiveMinimum") == Some("true") => "exclusiveMinimum",
        "maximum" if sibling("exclusiveMaximum") == Some("true") => "exclusiveMaximum",
        _ => keyword,
    };
    let (words, test) = match keyword {
        "minimum" => ("at least", NumberTest::Order(Ordering::is_ge)),
        "maximum" => ("at most", NumberTest::Order(Ordering::is_le)),
        "exclusiveMinimum" => ("more than", NumberTest::Order(Ordering::is_gt)),
        "exclusiveMaximum" => ("less than", NumberTest::Order(Ordering::is_lt)),
        _ => ("a multiple of", NumberTest::Multiple),
    };
    if clip(value) != value {
        return None;
    }
    Some(Bound {
        test,
        limit: Decimal::new(value),
        written: value.to_owned(),
        words,
    })
}

fn size(of: Type, keyword: &str, value: &str) -> Option<Size> {
    Some(Size {
        of,
        is_minimum: keyword.starts_with("min"),
        limit: count(value)?,
    })
}

/// A whole number that is not negative. It may be written as `2.0`.
fn count(value: &str) -> Option<usize> {
    let number: f64 = value.parse().ok()?;
    if number < 0.0 || Type::of(value) != Type::Integer {
        return None;
    }
    Some(number as usize)
}
