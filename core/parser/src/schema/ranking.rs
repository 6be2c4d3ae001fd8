//! Ranks the branches of a union by how close an object comes to each, so that repairs and hints
//! use the branch that the model most likely meant.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::Pass;
use super::compile::MAX_CHAIN;
use super::nodes::{Node, NodeId};
use super::shape::NodeIds;
use super::value::Type;
use crate::json::string;
use crate::json::walk::Member;

/// The branches of a union that an object with these members was most likely meant for.
pub(super) fn closest_branches(
    pass: &Pass<'_>,
    branches: &[NodeId],
    members: &[Member<'_>],
) -> Vec<NodeId> {
    Ranking::new(pass, members).closest(branches).0.into_vec()
}

/// How far an object is from a subschema. The fields are compared in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Distance {
    is_wrong_type: bool,
    /// A tag is a string that an `enum` or `const` must list, as in `"kind": "file"`.
    wrong_tags: usize,
    pub(super) missing_keys: usize,
}

/// Measures the distance of one object from subschemas.
pub(super) struct Ranking<'r> {
    pass: &'r Pass<'r>,
    members: &'r [Member<'r>],
    /// Made when the first union is met.
    keys: Option<BTreeSet<&'r str>>,
    /// For shared nodes.
    known: BTreeMap<NodeId, Distance>,
}

impl<'r> Ranking<'r> {
    pub(super) fn new(pass: &'r Pass<'r>, members: &'r [Member<'r>]) -> Self {
        Self {
            pass,
            members,
            keys: None,
            known: BTreeMap::new(),
        }
    }

    pub(super) fn closest(&mut self, branches: &[NodeId]) -> (NodeIds, Distance) {
        let distances: SmallVec<[Distance; 4]> = branches
            .iter()
            .map(|&id| self.distance(id, MAX_CHAIN))
            .collect();
        let least = distances.iter().copied().min().unwrap_or_default();
        let ranked = branches.iter().zip(distances);
        let closest = ranked.filter(|(_, distance)| *distance == least);
        (closest.map(|(id, _)| *id).collect(), least)
    }

    fn distance(&mut self, id: NodeId, depth_left: usize) -> Distance {
        let node = self.pass.node(id);
        if let Some(&known) = self.known.get(&id) {
            return known;
        }
        let branches: usize = node.unions.iter().map(|it| it.branches.len()).sum();
        if depth_left == 0 || !self.pass.spend(1 + node.all.len() + branches) {
            return Distance::default();
        }
        if node.is_shared {
            // A reference that leads back to this node gets this value, which ends the recursion.
            self.known.insert(id, Distance::default());
        }
        let types = self.pass.nodes.possible_types(id);
        let mut total = Distance {
            is_wrong_type: id == NodeId::NOTHING || !types.has(Type::Object),
            ..self.own_distance(node)
        };
        let mut add = |part: Distance| {
            total.wrong_tags = total.wrong_tags.saturating_add(part.wrong_tags);
            total.missing_keys = total.missing_keys.saturating_add(part.missing_keys);
        };
        for &part in &node.all {
            add(self.distance(part, depth_left - 1));
        }
        for union in &node.unions {
            let branches = union.branches.iter();
            let least = branches.map(|&id| self.distance(id, depth_left - 1)).min();
            add(least.unwrap_or_default());
        }
        if node.is_shared {
            self.known.insert(id, total);
        }
        total
    }

    fn own_distance(&mut self, node: &Node) -> Distance {
        let mut distance = Distance::default();
        let Some(rules) = &node.object else {
            return distance;
        };
        let members = self.members;
        if !self.pass.spend(members.len() + rules.required.len()) {
            return distance;
        }
        for member in members {
            let Some(property) = rules.properties.get(&*member.key) else {
                continue;
            };
            let choices = &self.pass.node(property.schema).choices;
            if !choices.is_empty()
                && self.pass.spend(member.value.len() / 16)
                && let Some(tag) = string::decode(member.value)
                && !choices.iter().all(|it| it.strings.contains(&*tag))
            {
                distance.wrong_tags += 1;
            }
        }
        if !rules.required.is_empty() {
            let keys = self
                .keys
                .get_or_insert_with(|| members.iter().map(|member| &*member.key).collect());
            let required = rules.required.iter();
            distance.missing_keys = required.filter(|key| !keys.contains(key.as_str())).count();
        }
        distance
    }
}
