//! Checks `enum` and `const`, and the keywords for numbers, strings and sizes.

use super::Validity::{Invalid, Unsure, Valid};
use super::{BYTES_PER_STEP, Checker, Progress, Stop, Tally, Validity};
use crate::json::string;
use crate::schema::nodes::{Bound, Choices, Node, NumberTest};
use crate::schema::suggest::clip;
use crate::schema::value::{Decimal, Type, equality_key};

impl<'a> Checker<'_, 'a> {
    pub(super) fn choices(
        &mut self,
        choices: &Choices,
        value: &'a str,
        kind: Type,
        tally: &mut Tally,
    ) -> Result<Validity, Stop> {
        let is_listed = if !choices.types.has(kind) {
            false
        } else if let Some(text) = string::decode(value) {
            self.spend(value.len() / BYTES_PER_STEP, tally)?;
            choices.strings.contains(&*text)
        } else {
            self.spend(value.len(), tally)?;
            choices.others.contains(&equality_key(&self.index, value))
        };
        if is_listed {
            return Ok(Valid);
        }
        Ok(self.problem(|| format!("be one of {}", choices.shown)))
    }

    pub(super) fn number(&mut self, bounds: &[Bound], value: &str, tally: &mut Tally) -> Progress {
        if bounds.is_empty() {
            return Ok(());
        }
        let number = Decimal::new(value);
        for bound in bounds {
            let holds = match bound.test {
                NumberTest::Order(test) => Some(test(number.compare(&bound.limit))),
                NumberTest::Multiple => number.is_multiple_of(&bound.limit),
            };
            let found = match holds {
                Some(true) => Valid,
                Some(false) if !holds_as_float(bound, value) => {
                    self.problem(|| format!("be {} {}", bound.words, bound.written))
                }
                _ => Unsure,
            };
            self.note(found, tally)?;
        }
        Ok(())
    }

    pub(super) fn string(&mut self, node: &Node, value: &str, tally: &mut Tally) -> Progress {
        if node.sizes.is_empty() && node.pattern.is_none() {
            return Ok(());
        }
        self.spend(value.len() / BYTES_PER_STEP, tally)?;
        let text = string::decode(value).unwrap_or_default();
        self.sizes(node, Type::String, text.chars().count(), tally)?;
        if let Some(pattern) = &node.pattern {
            let found = match self.matches(pattern, &text) {
                Invalid => self.problem(|| format!("match the pattern {}", clip(pattern))),
                other => other,
            };
            self.note(found, tally)?;
        }
        Ok(())
    }

    pub(super) fn sizes(
        &mut self,
        node: &Node,
        kind: Type,
        count: usize,
        tally: &mut Tally,
    ) -> Progress {
        let unit = match kind {
            Type::String => "characters",
            Type::Array => "items",
            _ => "keys",
        };
        for size in node.sizes.iter().filter(|size| size.of == kind) {
            let side = if size.is_minimum && count < size.limit {
                "least"
            } else if !size.is_minimum && count > size.limit {
                "most"
            } else {
                continue;
            };
            let found = self.problem(|| format!("have at {side} {} {unit}", size.limit));
            self.note(found, tally)?;
        }
        Ok(())
    }
}

/// Whether a validator that computes in floating point could accept what exact arithmetic refuses.
fn holds_as_float(bound: &Bound, value: &str) -> bool {
    let (Ok(number), Ok(limit)) = (value.parse::<f64>(), bound.written.parse::<f64>()) else {
        return true;
    };
    match bound.test {
        NumberTest::Order(test) => number.partial_cmp(&limit).is_none_or(test),
        NumberTest::Multiple => {
            let quotient = number / limit;
            (quotient - quotient.round()).abs() < 1e-6
        }
    }
}
