//! How each family of models marks its calls and its reasoning: rows of `table.json`, over a few grammars.
//!
//! All the rows' markers are found by one search. A table of bytes says where any may start, and a
//! mask for each of the next few bytes says which families are left, so a row costs prose nothing.

pub(crate) mod cursor;
mod pattern;
mod row;

use std::fmt;
use std::ops::Index;
use std::sync::{Arc, LazyLock};

pub(crate) use pattern::Pattern;
use row::Row;
pub(crate) use row::{Family, Grammar};

use crate::types::event::Format;

/// The first byte of every quotation mark and bullet that the scan of prose must see.
pub(crate) const MARK_BYTES: &[u8] = b"\"'\xc2\xe2\xe3\xef";
/// The rows that every parser has. Where two could read a text, the earlier does.
const BUILT_IN: &str = include_str!("table.json");
/// How many of a marker's bytes pick its families.
const INDEXED_BYTES: usize = 8;
const MAX_ADDED: usize = 64;

static BUILT_IN_ROWS: LazyLock<Vec<Row>> =
    LazyLock::new(|| row::rows(BUILT_IN, &[]).unwrap_or_default());
static USUAL: LazyLock<Families> = LazyLock::new(|| Families::with(Vec::new()));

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
    /// Those whose call may start with a tool's name, or with its payload.
    unmarked: FamilySet,
    /// Where each byte may start a marker.
    pub(crate) starts: [Start; 256],
    /// The form that prompt mode teaches.
    pub(crate) taught: FamilyId,
    pub(crate) bare_json: FamilyId,
    /// How many of the rows, the first, are a user's.
    added: usize,
}

/// Where a byte may start a marker. Letters count only at a line's start, or prose would crawl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Start {
    Nowhere,
    Line,
    /// It starts no marker, but Markdown needs to see it.
    Markdown,
    Anywhere,
}

impl Families {
    /// The built-in families behind those of `json`. An error starts with the field at fault.
    pub(crate) fn read(json: &str) -> Result<Self, String> {
        let rows = row::rows(json, &BUILT_IN_ROWS)?;
        if rows.len() > MAX_ADDED {
            return Err(format!("families: there are more than {MAX_ADDED}"));
        }
        let read = |(at, row)| {
            Family::from_row(row, false).map_err(|fault| format!("families[{at}].{fault}"))
        };
        Ok(Self::with(
            rows.into_iter()
                .enumerate()
                .map(read)
                .collect::<Result<_, _>>()?,
        ))
    }

    pub(crate) fn added(&self) -> &[Family] {
        &self.0.families[..self.0.added]
    }

    fn with(mut families: Vec<Family>) -> Self {
        let added = families.len();
        // A test reads every one of these rows.
        families.extend(
            BUILT_IN_ROWS
                .iter()
                .filter_map(|row| Family::from_row(row.clone(), true).ok()),
        );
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
            added,
        };
        families
            .iter()
            .enumerate()
            .for_each(|(at, family)| table.add_markers(family, 1 << at));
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
        USUAL.clone()
    }
}

impl fmt::Debug for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Families")
            .field(
                &self
                    .added()
                    .iter()
                    .map(|family| &family.name)
                    .collect::<Vec<_>>(),
            )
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

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Family> {
        self.families.iter()
    }

    fn add_markers(&mut self, family: &Family, bit: u128) {
        self.unmarked.0 |= if family.is_whole_answer { bit } else { 0 };
        let is_anywhere = |at: usize| at < family.openers().len() && !family.is_whole_answer;
        for (at, pattern) in family
            .openers()
            .into_iter()
            .chain(family.trailers())
            .enumerate()
        {
            for start in pattern.starts(INDEXED_BYTES, false).unwrap_or_default() {
                let Some(&first) = start.first() else {
                    self.unmarked.0 |= bit;
                    continue;
                };
                for (offset, masks) in self.masks.iter_mut().enumerate() {
                    match start.get(offset) {
                        Some(byte) => [*byte, byte.to_ascii_uppercase()]
                            .iter()
                            .for_each(|&it| masks[usize::from(it)] |= bit),
                        None => masks.iter_mut().for_each(|mask| *mask |= bit),
                    }
                }
                let place = if first.is_ascii_alphanumeric() {
                    Start::Line
                } else {
                    Start::Anywhere
                };
                for byte in [first, first.to_ascii_uppercase()]
                    .into_iter()
                    .filter(|_| is_anywhere(at))
                {
                    self.starts[usize::from(byte)] = place;
                }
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
        let first = Some(self.0.trailing_zeros()).filter(|_| self.0 != 0)?;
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
