//! Checks `unevaluatedProperties` and `unevaluatedItems`. They depend on which keys and items the
//! other keywords have evaluated, which is worked out here only when a schema has one of them.

use std::collections::BTreeSet;

use super::Validity::{Invalid, Unsure, Valid};
use super::{Checker, Progress, Tally, Validity};
use crate::json::walk::Member;
use crate::schema::nodes::{ArrayRules, Node, NodeId};
use crate::schema::value::Type;

impl<'p, 'a> Checker<'p, 'a> {
    /// Applies `unevaluatedProperties` or `unevaluatedItems` to what no other keyword has looked at.
    pub(super) fn unevaluated(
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
}

fn unevaluated_schema(node: &Node, kind: Type) -> Option<NodeId> {
    match kind {
        Type::Object => node.object.as_ref()?.unevaluated,
        Type::Array => node.array.as_ref()?.unevaluated,
        _ => None,
    }
}
