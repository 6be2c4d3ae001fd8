//! Checks `anyOf`, `oneOf` and `if`, which choose between subschemas.

use super::Validity::{Invalid, Unsure, Valid};
use super::{Checker, MAX_EXPLANATION_BYTES, MAX_PROBLEMS, Validity};
use crate::json::walk::Member;
use crate::schema::nodes::{Condition, Union};
use crate::schema::ranking::closest_branches;

impl<'a> Checker<'_, 'a> {
    pub(super) fn union(&mut self, union: &Union, value: &'a str) -> Validity {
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

    pub(super) fn condition(&mut self, condition: &Condition, value: &'a str) -> Validity {
        match self.test(condition.test, value) {
            Valid => self.check(condition.then, value),
            Invalid => self.check(condition.otherwise, value),
            Unsure => Unsure,
        }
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
}
