//! What a schema lets one value be: its types, its keys, and the shapes of the values inside it.
//!
//! Repairs and the tag formats need this before the value is valid, or even has a type. A shape errs
//! towards allowing more than the schema does. Unions are never multiplied out, and a pass that has
//! run out of steps sees shapes that allow everything.

use std::collections::BTreeSet;

use smallvec::{SmallVec, smallvec};

use super::Pass;
use super::nodes::{Node, NodeId, ObjectRules};
use super::ranking::Ranking;
use super::value::Type;
use crate::json::walk::Member;

pub(super) type NodeIds = SmallVec<[NodeId; 2]>;

/// The subschemas that apply to one value.
pub(crate) struct Shape<'a> {
    pub(super) pass: &'a Pass<'a>,
    /// The value must satisfy each of these.
    all: NodeIds,
    /// And one of these, if there are any.
    any: NodeIds,
}

/// A shape for a value of one type, with its references and unions followed.
pub(crate) struct Parts<'a> {
    pass: &'a Pass<'a>,
    /// The nodes that surely apply.
    certain: SmallVec<[&'a Node; 2]>,
    /// The nodes in unions that have more than one branch left.
    possible: Vec<&'a Node>,
}

impl<'a> Shape<'a> {
    pub(super) fn of(pass: &'a Pass<'a>, id: NodeId) -> Self {
        Self {
            pass,
            all: smallvec![id],
            any: NodeIds::new(),
        }
    }

    /// Gives the pass the steps for so many more bytes of a call that is not JSON yet.
    pub(crate) fn allow_for(&self, call_bytes: usize) {
        self.pass.allow_for(call_bytes);
    }

    /// Whether it has no keywords, so that the value need not be examined.
    pub(super) fn is_silent(&self) -> bool {
        !self.all.iter().chain(&self.any).any(|id| id.has_keywords())
    }

    pub(crate) fn allows(&self, kind: Type) -> bool {
        if !self.pass.spend(self.all.len() + self.any.len()) {
            return true;
        }
        let allows = |id: &NodeId| self.pass.nodes.possible_types(*id).has(kind);
        self.all.iter().all(allows) && (self.any.is_empty() || self.any.iter().any(allows))
    }

    /// Whether it allows exactly this string, enums considered.
    pub(crate) fn allows_string(&self, text: &str) -> bool {
        if !self.allows(Type::String) {
            return false;
        }
        let parts = self.parts(Type::String);
        let lists = |node: &Node| node.choices.iter().all(|it| it.strings.contains(text));
        parts.certain.iter().all(|node| lists(node))
            && (parts.forms().next().is_none() || parts.forms().any(lists))
    }

    /// The shape of an array's items. A tuple's items are left alone.
    pub(crate) fn items(&self) -> Self {
        self.parts(Type::Array).of_every_form(|node| {
            let rules = node.array.as_ref()?;
            if rules.prefix.is_empty() {
                rules.rest
            } else {
                None
            }
        })
    }

    /// The parts for any value of this type.
    pub(crate) fn parts(&self, kind: Type) -> Parts<'a> {
        self.follow(|branches| {
            let can_be = |id: &NodeId| self.pass.nodes.possible_types(*id).has(kind);
            branches.iter().copied().filter(can_be).collect()
        })
    }

    /// The parts for an object with these members. Of each union, only the closest branches count.
    pub(crate) fn parts_for(&self, members: &[Member<'_>]) -> Parts<'a> {
        let mut ranking = Ranking::new(self.pass, members);
        self.follow(|branches| {
            let (mut closest, distance) = ranking.closest(branches);
            if distance.missing_keys > 0 {
                // None fits, and the hint names the keys of only one.
                closest.truncate(1);
            }
            closest
        })
    }

    fn follow(&self, mut choose: impl FnMut(&[NodeId]) -> NodeIds) -> Parts<'a> {
        let mut parts = Parts {
            pass: self.pass,
            certain: SmallVec::new(),
            possible: Vec::new(),
        };
        // Each node, with whether it surely applies. It is a queue, to keep the written order.
        let mut pending: SmallVec<[(NodeId, bool); 4]> =
            self.all.iter().map(|&id| (id, true)).collect();
        let mut add_union = |pending: &mut SmallVec<_>, branches: &[NodeId], is_certain: bool| {
            if !branches.is_empty() && self.pass.spend(branches.len()) {
                let chosen = choose(branches);
                let is_certain = is_certain && chosen.len() == 1;
                pending.extend(chosen.into_iter().map(|id| (id, is_certain)));
            }
        };
        add_union(&mut pending, &self.any, true);
        let mut seen = BTreeSet::new();
        let mut next = 0;
        while let Some(&(id, is_certain)) = pending.get(next) {
            next += 1;
            let node = self.pass.node(id);
            if !self.pass.spend(1 + node.all.len()) {
                parts.certain.clear();
                parts.possible.clear();
                break;
            }
            if node.is_shared && !seen.insert((id, is_certain)) {
                continue;
            }
            if is_certain {
                parts.certain.push(node);
            } else {
                parts.possible.push(node);
            }
            pending.extend(node.all.iter().map(|&id| (id, is_certain)));
            for union in &node.unions {
                add_union(&mut pending, &union.branches, is_certain);
            }
        }
        parts
    }
}

impl<'a> Parts<'a> {
    /// The shape of the value under `key`.
    pub(crate) fn property(&self, key: &str) -> Shape<'a> {
        let declared = |node: &&Node| Some(node.object.as_ref()?.properties.get(key)?.schema);
        let mut shape = self.empty_shape();
        if self.pay() {
            shape.all.extend(self.certain.iter().filter_map(declared));
            shape.any.extend(self.possible.iter().filter_map(declared));
        }
        if !shape.all.is_empty() || !shape.any.is_empty() {
            return shape;
        }
        self.of_every_form(|node| {
            let rules = node.object.as_ref()?;
            if rules.patterns.is_empty() {
                rules.additional
            } else {
                None
            }
        })
    }

    /// The declared keys, in the order written.
    pub(super) fn keys(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let mut keys = Vec::new();
        for rules in self.objects() {
            let mut own: Vec<_> = rules.properties.iter().collect();
            own.sort_by_key(|(_, property)| property.position);
            for (key, _) in own {
                if seen.insert(key) {
                    keys.push(key.clone());
                }
            }
        }
        keys
    }

    pub(crate) fn declares_keys(&self) -> bool {
        self.objects().any(|rules| !rules.properties.is_empty())
    }

    pub(super) fn declares(&self, key: &str) -> bool {
        self.pay() && self.objects().any(|it| it.properties.contains_key(key))
    }

    /// Whether it declares or requires `key`.
    pub(crate) fn names(&self, key: &str) -> bool {
        let requires = |rules: &ObjectRules| {
            self.pass.spend(rules.required.len()) && rules.required.iter().any(|own| own == key)
        };
        self.declares(key) || self.pay() && self.objects().any(requires)
    }

    /// Whether it says that keys other than the declared ones are welcome, or says nothing of keys.
    pub(crate) fn takes_any_key(&self) -> bool {
        let invites = |rules: &ObjectRules| {
            let rest = rules.additional.or(rules.unevaluated);
            !rules.patterns.is_empty() || rest.is_some_and(|id| id != NodeId::NOTHING)
        };
        self.objects().next().is_none() || self.objects().any(invites)
    }

    /// The keys that it surely requires.
    pub(crate) fn required(&self) -> impl Iterator<Item = &'a str> {
        let objects = self.certain.iter().filter_map(|node| node.object.as_ref());
        objects
            .flat_map(|rules| &rules.required)
            .take_while(|_| self.pass.spend(1))
            .map(String::as_str)
    }

    /// The strings of every `enum` and `const`.
    pub(super) fn listed_strings(&self) -> impl Iterator<Item = &'a str> {
        self.nodes()
            .flat_map(|node| &node.choices)
            .flat_map(|choices| &choices.strings)
            .map(String::as_str)
    }

    /// The shape of a child. A union counts only if each of its forms says something of that child.
    fn of_every_form(&self, child: impl Fn(&Node) -> Option<NodeId>) -> Shape<'a> {
        let mut shape = self.empty_shape();
        if self.pay() {
            shape
                .all
                .extend(self.certain.iter().filter_map(|node| child(node)));
            let of_forms: Option<NodeIds> = self.forms().map(&child).collect();
            shape.any = of_forms.unwrap_or_default();
        }
        shape
    }

    /// The possible nodes that do not just lead to other nodes.
    fn forms(&self) -> impl Iterator<Item = &'a Node> {
        let nodes = self.possible.iter().copied();
        nodes.filter(|node| node.all.is_empty() && node.unions.is_empty())
    }

    fn nodes(&self) -> impl Iterator<Item = &'a Node> {
        self.certain.iter().chain(&self.possible).copied()
    }

    fn objects(&self) -> impl Iterator<Item = &'a ObjectRules> {
        self.nodes().filter_map(|node| node.object.as_deref())
    }

    /// Charges the budget for one lookup in each node. A lookup is far cheaper than an ordinary
    /// step.
    fn pay(&self) -> bool {
        self.pass
            .spend(1 + (self.certain.len() + self.possible.len()) / 4)
    }

    fn empty_shape(&self) -> Shape<'a> {
        Shape {
            pass: self.pass,
            all: NodeIds::new(),
            any: NodeIds::new(),
        }
    }
}
