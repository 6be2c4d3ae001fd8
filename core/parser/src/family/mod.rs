//! How each family of models marks its calls and its reasoning: the rows of `table.json`, each of which
//! uses one of a few grammars.
//!
//! One search finds the markers of all rows. A table of bytes says where a marker may start, and a
//! mask for each of the next few bytes says which families can still match, so a new row does not
//! slow down the scan of prose. It may use `json` and `types`.

pub(crate) mod cursor;
mod form;
mod narrowing;
mod pattern;
mod row;

use std::fmt;
use std::ops::Index;
use std::sync::{Arc, LazyLock};

pub(crate) use form::{Form, Part};
pub(crate) use pattern::Pattern;
use row::Row;
pub(crate) use row::{Family, Grammar};

use crate::types::event::Format;

/// The first byte of every quotation mark and bullet that the scan of prose must see.
pub(crate) const MARK_BYTES: &[u8] = b"\"'\xc2\xe2\xe3\xef";
/// The rows that every parser has. If two rows match the same text, the earlier one wins.
const BUILT_IN: &str = include_str!("table.json");
/// How many of a marker's bytes pick its families.
const INDEXED_BYTES: usize = 8;
const MAX_ADDED: usize = 64;

static BUILT_IN_ROWS: LazyLock<Vec<Row>> =
    LazyLock::new(|| row::rows(BUILT_IN, &[]).unwrap_or_default());
static DEFAULT: LazyLock<Families> = LazyLock::new(|| Families::with(Vec::new(), None));

/// The model families whose markup a [`Parser`](crate::Parser) reads. The default has the built-in ones.
/// Cloning is cheap.
#[derive(Clone)]
pub struct Families(pub(crate) Arc<Table>);

/// A family's place in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FamilyId(u8);

/// Some families of a table, in its order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FamilySet(u128);

pub(crate) struct Table {
    families: Vec<Family>,
    /// For each offset and byte, the families with a marker that may have it there.
    masks: Box<[[u128; 256]; INDEXED_BYTES]>,
    /// The families whose calls have no marker, and start with a tool's name or with the payload.
    unmarked: FamilySet,
    /// Where each byte may start a marker.
    pub(crate) starts: [Start; 256],
    /// The form that prompt mode teaches.
    pub(crate) taught: FamilyId,
    pub(crate) bare_json: FamilyId,
    /// The text from which the user's rows were read, if there are any.
    source: Option<Arc<str>>,
    /// The row of the model's own family, if the host has named it.
    chosen: Option<FamilyId>,
}

/// Where a byte may start a marker. Letters count only at a line's start, which keeps the scan of prose fast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Start {
    Nowhere,
    Line,
    /// It starts no marker, but Markdown needs to see it.
    Markdown,
    Anywhere,
}

impl Families {
    /// The text that [`from_json`](Self::from_json) was given, if these families came from it.
    pub fn source(&self) -> Option<&str> {
        self.0.source.as_deref()
    }

    /// The plainest spelling of each family's opener and closer of reasoning, where it has both.
    #[doc(hidden)]
    pub fn reasoning_markers(&self) -> impl Iterator<Item = [String; 2]> {
        let pairs = self.0.iter().map(|family| &family.reasoning);
        pairs
            .filter(|pair| !pair.open.is_absent())
            .map(|pair| [pair.open.spelling(), pair.close.spelling()])
    }

    /// The families in `json`, followed by the built-in ones. An error starts with the name of the bad field.
    pub(crate) fn read(json: &str) -> Result<Self, String> {
        let json = json.trim_start_matches('\u{feff}');
        let rows = row::rows(json, &BUILT_IN_ROWS)?;
        if rows.len() > MAX_ADDED {
            return Err(format!("families: there are more than {MAX_ADDED}"));
        }
        let mut families = Vec::new();
        for (at, row) in rows.into_iter().enumerate() {
            let family = Family::from_row(row, false);
            families.push(family.map_err(|fault| format!("families[{at}].{fault}"))?);
        }
        Ok(Self::with(families, Some(json.into())))
    }

    /// The user's rows. They come first.
    pub(crate) fn added(&self) -> impl Iterator<Item = &Family> {
        self.0.iter().take_while(|family| !family.is_built_in)
    }

    /// `families`, and then the built-in ones.
    fn with(mut families: Vec<Family>, source: Option<Arc<str>>) -> Self {
        // No row is lost here: a test checks that every built-in row is valid.
        families.extend(
            BUILT_IN_ROWS
                .iter()
                .filter_map(|row| Family::from_row(row.clone(), true).ok()),
        );
        Self::index(families, source, None)
    }

    fn index(families: Vec<Family>, source: Option<Arc<str>>, chosen: Option<FamilyId>) -> Self {
        let last = |wanted: fn(&Family) -> bool| {
            FamilyId(families.iter().rposition(wanted).unwrap_or(0) as u8)
        };
        let mut table = Table {
            masks: Box::new([[0; 256]; INDEXED_BYTES]),
            unmarked: FamilySet::default(),
            starts: [Start::Nowhere; 256],
            taught: last(|family| family.format == Format::Bracket),
            bare_json: last(|family| family.name == Format::BareJson.as_str()),
            families: Vec::new(),
            source,
            chosen,
        };
        for (at, family) in families.iter().enumerate() {
            table.add_markers(family, 1 << at);
        }
        table.starts[usize::from(b'{')] = table.starts[usize::from(b'{')].max(Start::Line);
        for &byte in b"`\\\n".iter().chain(MARK_BYTES) {
            let start = &mut table.starts[usize::from(byte)];
            *start = Start::Markdown.max(*start);
        }
        table.families = families;
        Self(Arc::new(table))
    }
}

impl Default for Families {
    fn default() -> Self {
        DEFAULT.clone()
    }
}

impl fmt::Debug for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Families")
            .field(&self.added().map(|family| &family.name).collect::<Vec<_>>())
            .finish()
    }
}

impl Table {
    /// The families with a marker that `text` may start with, or may grow to.
    #[inline]
    pub(crate) fn candidates(&self, text: &[u8], with_unmarked: bool) -> FamilySet {
        let masks = self
            .masks
            .iter()
            .zip(text)
            .map(|(masks, &byte)| masks[usize::from(byte)]);
        let marked = masks.fold(u128::MAX >> (128 - self.families.len()), |left, mask| {
            left & mask
        });
        FamilySet(marked | if with_unmarked { self.unmarked.0 } else { 0 })
    }

    #[inline]
    pub(crate) fn may_start(&self, byte: u8) -> bool {
        self.starts[usize::from(byte)] == Start::Anywhere
    }

    /// Whether a row reads calls of this format.
    pub(crate) fn reads(&self, format: Format) -> bool {
        self.iter()
            .any(|row| row.format == format && row.grammar.is_some())
    }

    pub(crate) fn chosen(&self) -> Option<&Family> {
        self.chosen.map(|id| &self[id])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Family> {
        self.families.iter()
    }

    /// Indexes the markers of `family`, which has this `bit` in the masks.
    fn add_markers(&mut self, family: &Family, bit: u128) {
        if family.is_whole_answer {
            self.unmarked.0 |= bit;
        }
        for opener in family.openers() {
            self.add_marker(opener, bit, !family.is_whole_answer);
        }
        for trailer in family.trailers() {
            self.add_marker(trailer, bit, false);
        }
    }

    /// `may_be_in_prose` makes the scan of prose stop at the marker's first byte.
    fn add_marker(&mut self, pattern: &Pattern, bit: u128, may_be_in_prose: bool) {
        for start in pattern.starts(INDEXED_BYTES, false).unwrap_or_default() {
            let Some(&first) = start.first() else {
                self.unmarked.0 |= bit;
                continue;
            };
            for (offset, masks) in self.masks.iter_mut().enumerate() {
                if let Some(&byte) = start.get(offset) {
                    masks[usize::from(byte)] |= bit;
                    masks[usize::from(byte.to_ascii_uppercase())] |= bit;
                } else {
                    // The fixed part of the marker has ended, so any byte may follow.
                    for mask in masks {
                        *mask |= bit;
                    }
                }
            }
            if may_be_in_prose {
                let place = if first.is_ascii_alphanumeric() {
                    Start::Line
                } else {
                    Start::Anywhere
                };
                self.starts[usize::from(first)] = place;
                self.starts[usize::from(first.to_ascii_uppercase())] = place;
            }
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}

impl Index<FamilyId> for Table {
    type Output = Family;

    #[inline]
    fn index(&self, id: FamilyId) -> &Family {
        &self.families[usize::from(id.0)]
    }
}

impl Iterator for FamilySet {
    type Item = FamilyId;

    #[inline]
    fn next(&mut self) -> Option<FamilyId> {
        if self.0 == 0 {
            return None;
        }
        let first = self.0.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(FamilyId(first as u8))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_row_is_valid_and_has_a_format() {
        for row in row::rows(BUILT_IN, &[]).unwrap() {
            let family = Family::from_row(row.clone(), true)
                .unwrap_or_else(|fault| panic!("{fault}: {row:?}"));
            assert_ne!(family.format, Format::Custom, "{}", family.name);
        }
        assert!(BUILT_IN_ROWS.len() + MAX_ADDED <= 128);
    }
}
