//! Checks the keywords for objects and arrays.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::Validity::{Invalid, Unsure, Valid};
use super::{BYTES_PER_STEP, Checker, Progress, Tally, Validity};
use crate::json::string;
use crate::json::walk::Member;
use crate::schema::nodes::{ArrayRules, Contains, Node, NodeId, ObjectRules};
use crate::schema::suggest::{clip, key_advice};
use crate::schema::value::{Type, equality_key};

impl<'p, 'a> Checker<'p, 'a> {
    pub(super) fn object(
        &mut self,
        node: &'p Node,
        object: &'a str,
        tally: &mut Tally,
    ) -> Progress {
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

    pub(super) fn array(&mut self, node: &'p Node, array: &'a str, tally: &mut Tally) -> Progress {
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

    pub(super) fn item(
        &mut self,
        schema: NodeId,
        at: usize,
        item: &'a str,
        tally: &mut Tally,
    ) -> Progress {
        let outer = self.path.len();
        if self.is_explaining() {
            let _ = write!(self.path, "[{at}]");
        }
        let found = self.check(schema, item);
        self.path.truncate(outer);
        self.note(found, tally)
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
}
