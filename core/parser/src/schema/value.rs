//! JSON values as JSON Schema sees them: their types, exact numbers, and equality.

use std::cmp::Ordering;
use std::fmt::Write;
use std::ops::{BitAnd, BitOr};

use super::index::Index;
use crate::json::string;

/// Deeper parts of two values are equal only if they are written alike.
const MAX_COMPARED_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Null,
    Boolean,
    Integer,
    /// A number that is not whole. A schema's `number` allows this and `Integer`.
    Fraction,
    String,
    Array,
    Object,
}

impl Type {
    pub(super) fn of(json: &str) -> Self {
        match json.bytes().next() {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'n') | None => Self::Null,
            _ if !json.contains(['.', 'e', 'E']) || Decimal::new(json).exponent >= 0 => {
                Self::Integer
            }
            _ => Self::Fraction,
        }
    }
}

/// A set of types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    pub(super) const ALL: Self = Self(u8::MAX);

    pub(super) fn only(kind: Type) -> Self {
        Self(1 << kind as u8)
    }

    /// The types that a name in `type` stands for. Gemini's clients write the names in capitals.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "null" => Self::only(Type::Null),
            "boolean" => Self::only(Type::Boolean),
            "integer" => Self::only(Type::Integer),
            "number" => Self::only(Type::Integer) | Self::only(Type::Fraction),
            "string" => Self::only(Type::String),
            "array" => Self::only(Type::Array),
            "object" => Self::only(Type::Object),
            _ => return None,
        })
    }

    pub(super) fn has(self, kind: Type) -> bool {
        self & Self::only(kind) != Self::NONE
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// A JSON number, exactly: `digits` times ten to the power of `exponent`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Decimal {
    is_negative: bool,
    /// With no zero at either end. Zero itself has no digits.
    digits: String,
    exponent: i64,
}

impl Decimal {
    pub(super) fn new(number: &str) -> Self {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let overflow = if exponent.starts_with('-') {
            i32::MIN
        } else {
            i32::MAX
        };
        let exponent = i64::from(exponent.parse().unwrap_or(overflow));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = format!("{whole}{fraction}");
        let significant = written.trim_start_matches(['-', '0']);
        let digits = significant.trim_end_matches('0');
        if digits.is_empty() {
            return Self {
                is_negative: false,
                digits: String::new(),
                exponent: 0,
            };
        }
        let trailing_zeros = significant.len() - digits.len();
        Self {
            is_negative: number.starts_with('-'),
            digits: digits.to_owned(),
            exponent: exponent + trailing_zeros as i64 - fraction.len() as i64,
        }
    }

    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let sign = |it: &Self| match (it.digits.is_empty(), it.is_negative) {
            (true, _) => 0,
            (false, true) => -1,
            (false, false) => 1,
        };
        let magnitude = |it: &Self| it.exponent + it.digits.len() as i64;
        let size = (magnitude(self), &self.digits).cmp(&(magnitude(other), &other.digits));
        let within_sign = if self.is_negative {
            size.reverse()
        } else {
            size
        };
        sign(self).cmp(&sign(other)).then(within_sign)
    }

    /// `None` if `step` is not positive, or has more digits than a `u64`.
    pub(super) fn is_multiple_of(&self, step: &Self) -> Option<bool> {
        let divisor = u128::from(step.digits.parse::<u64>().ok()?);
        if step.is_negative {
            return None;
        }
        if self.digits.is_empty() {
            return Some(true);
        }
        let Ok(zeros) = usize::try_from(self.exponent - step.exponent) else {
            return Some(false);
        };
        // A `u64` has fewer than 64 factors of two or five, so further zeros change nothing.
        let digits = self
            .digits
            .bytes()
            .chain(std::iter::repeat_n(b'0', zeros.min(64)));
        let remainder = digits.fold(0, |remainder, digit| {
            (remainder * 10 + u128::from(digit.wrapping_sub(b'0'))) % divisor
        });
        Some(remainder == 0)
    }
}

/// A text that two values share exactly if they are equal. Key order, escapes and the spelling of
/// numbers do not matter.
pub(super) fn equality_key<'a>(index: &Index<'a>, value: &'a str) -> String {
    let mut key = String::new();
    write_key(index, value, MAX_COMPARED_DEPTH, &mut key);
    key
}

fn write_key<'a>(index: &Index<'a>, value: &'a str, depth_left: usize, out: &mut String) {
    match Type::of(value) {
        Type::Array if depth_left > 0 => {
            out.push('[');
            for item in index.items(value) {
                write_key(index, item, depth_left - 1, out);
            }
            out.push(']');
        }
        Type::Object if depth_left > 0 => {
            let mut members: Vec<_> = index.members(value).collect();
            members.sort_by(|one, other| one.key.cmp(&other.key));
            members.dedup_by(|one, other| one.key == other.key);
            out.push('{');
            for member in members {
                write_key(index, member.raw_key, 0, out);
                write_key(index, member.value, depth_left - 1, out);
            }
            out.push('}');
        }
        Type::String => {
            let text = string::decode(value).unwrap_or_default();
            let _ = write!(out, "\"{}:{text}", text.len());
        }
        Type::Integer | Type::Fraction => {
            let number = Decimal::new(value);
            let sign = if number.is_negative { '-' } else { '+' };
            let _ = write!(out, "{sign}{}e{};", number.digits, number.exponent);
        }
        _ => out.push_str(value),
    }
}
