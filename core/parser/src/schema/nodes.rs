//! The compiled form of a schema: one node for each subschema. `compile` builds the nodes.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::value::{Decimal, Type, Types};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeId(pub(super) u32);

impl NodeId {
    /// `true` or `{}`.
    pub(super) const ANYTHING: Self = Self(0);
    /// `false`.
    pub(super) const NOTHING: Self = Self(1);
    /// A reference that leads nowhere, or something that is no schema.
    pub(super) const UNKNOWN: Self = Self(2);
    /// A subschema beyond the most that are compiled.
    pub(super) const LEFT_OUT: Self = Self(3);
    pub(super) const RESERVED: usize = 4;

    pub(super) fn has_keywords(self) -> bool {
        self.0 as usize >= Self::RESERVED
    }
}

#[derive(Debug)]
pub(super) struct Nodes {
    pub(super) nodes: Vec<Node>,
    /// For each node, the types that it can accept, with its references and unions considered.
    pub(super) possible_types: Vec<Option<Types>>,
    pub(super) root: NodeId,
    pub(super) text_bytes: usize,
}

/// One subschema.
#[derive(Debug, Default)]
pub(super) struct Node {
    /// More than one keyword leads here, so its result for a value is worth remembering.
    pub(super) is_shared: bool,
    /// It has a keyword that is not checked, such as `format`. A value may fail that keyword.
    pub(super) has_unchecked: bool,
    /// Its `$schema` may give its keywords any meaning, so no value is checked against it.
    pub(super) is_unknown_dialect: bool,
    /// OpenAPI's way to allow null, which stands beside the type or beside the reference to it.
    pub(super) is_nullable: bool,
    /// `type`, and its names as a hint shows them.
    pub(super) types: Option<(Types, String)>,
    /// `const` and `enum`.
    pub(super) choices: Vec<Choices>,
    pub(super) bounds: Vec<Bound>,
    pub(super) sizes: Vec<Size>,
    pub(super) pattern: Option<String>,
    pub(super) object: Option<Box<ObjectRules>>,
    pub(super) array: Option<Box<ArrayRules>>,
    /// `$ref` and `allOf`.
    pub(super) all: Vec<NodeId>,
    pub(super) unions: Vec<Union>,
    pub(super) not: Option<NodeId>,
    pub(super) condition: Option<Condition>,
}

#[derive(Debug)]
pub(super) struct Choices {
    pub(super) types: Types,
    pub(super) strings: BTreeSet<String>,
    /// The `equality_key` of each value that is not a string.
    pub(super) others: BTreeSet<String>,
    /// The first few, as a hint shows them.
    pub(super) shown: String,
}

/// A keyword that compares a number with `limit`.
#[derive(Debug)]
pub(super) struct Bound {
    pub(super) test: NumberTest,
    pub(super) limit: Decimal,
    pub(super) written: String,
    /// What the number must be, as in "at least".
    pub(super) words: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum NumberTest {
    Order(fn(Ordering) -> bool),
    Multiple,
}

/// A keyword that limits the characters of a string, the items of an array or the keys of an object.
#[derive(Debug)]
pub(super) struct Size {
    pub(super) of: Type,
    pub(super) is_minimum: bool,
    pub(super) limit: usize,
}

#[derive(Debug, Default)]
pub(super) struct ObjectRules {
    pub(super) properties: BTreeMap<String, Property>,
    pub(super) patterns: Vec<(String, NodeId)>,
    pub(super) additional: Option<NodeId>,
    pub(super) unevaluated: Option<NodeId>,
    pub(super) required: Vec<String>,
    pub(super) names: Option<NodeId>,
    pub(super) dependent_keys: Vec<(String, Vec<String>)>,
    pub(super) dependent_schemas: Vec<(String, NodeId)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Property {
    /// Its place in `properties` as written.
    pub(super) position: usize,
    pub(super) schema: NodeId,
}

#[derive(Debug, Default)]
pub(super) struct ArrayRules {
    pub(super) prefix: Vec<NodeId>,
    /// For the items after the prefix.
    pub(super) rest: Option<NodeId>,
    pub(super) unevaluated: Option<NodeId>,
    pub(super) contains: Option<Contains>,
    pub(super) is_unique: bool,
}

#[derive(Debug)]
pub(super) struct Contains {
    pub(super) schema: NodeId,
    pub(super) least: usize,
    pub(super) most: usize,
}

#[derive(Debug)]
pub(super) struct Union {
    pub(super) branches: Vec<NodeId>,
    pub(super) is_one_of: bool,
}

#[derive(Debug)]
pub(super) struct Condition {
    pub(super) test: NodeId,
    pub(super) then: NodeId,
    pub(super) otherwise: NodeId,
}

impl Nodes {
    pub(super) fn get(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub(super) fn possible_types(&self, id: NodeId) -> Types {
        self.possible_types[id.0 as usize].unwrap_or(Types::ALL)
    }
}
