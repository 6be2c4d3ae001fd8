//! Narrows the families to those that a host names, so that no other's markup counts.

use super::{Families, Family, FamilyId};
use crate::types::error::Error;
use crate::types::event::Format;

impl Families {
    /// Only the family called `names`, or several with commas between them. Other markup is then text.
    ///
    /// A name also stands for the rows that report their calls under it, as `mistral` does for
    /// `mistral_list`. If none of the rows has markers of reasoning, `<think>` still counts.
    ///
    /// ```
    /// use toolgate_parser::{Families, ParserOptions};
    ///
    /// let mut options = ParserOptions::default();
    /// options.families = Families::default().only("hermes")?;
    /// # Ok::<(), toolgate_parser::Error>(())
    /// ```
    ///
    /// # Errors
    /// When no family has one of the names. The message lists those that exist.
    pub fn only(&self, names: &str) -> Result<Self, Error> {
        let all = &self.0.families;
        let mut is_kept = vec![false; all.len()];
        let mut chosen = None;
        for name in names.split(',').map(str::trim) {
            let at = all
                .iter()
                .position(|row| row.name.eq_ignore_ascii_case(name))
                .ok_or_else(|| self.unknown(name))?;
            chosen.get_or_insert(FamilyId(at as u8));
            is_kept[at] = true;
            for (row, is_kept) in all.iter().zip(&mut is_kept) {
                *is_kept |= all[at].includes(row);
            }
        }
        let narrow = |(row, is_kept): (&Family, &bool)| {
            if *is_kept {
                row.clone()
            } else {
                row.without_markers()
            }
        };
        let mut rows: Vec<Family> = all.iter().zip(&is_kept).map(narrow).collect();

        // A row of calls alone takes the markers of reasoning from the row that its format is named for.
        for at in (0..all.len()).filter(|&at| is_kept[at]) {
            let is_main_row = |row: &Family| row.name != all[at].name && row.includes(&all[at]);
            if let Some(main) = all
                .iter()
                .position(|row| row.grammar.is_some() && is_main_row(row))
            {
                rows[main].reasoning = all[main].reasoning.clone();
            }
        }
        // The Hermes row also holds what many families share: `<think>`, and the tokens that end a turn.
        let is_hermes = |row: &Family| row.is_built_in && row.name == Format::Hermes.as_str();
        if let Some(at) = all.iter().position(is_hermes) {
            rows[at].trailer = all[at].trailer.clone();
            if rows.iter().all(|row| row.reasoning.close.is_absent()) {
                rows[at].reasoning = all[at].reasoning.clone();
            }
        }
        Ok(Self::index(rows, self.0.source.clone(), chosen))
    }

    fn unknown(&self, name: &str) -> Error {
        let mut names: Vec<&str> = self.0.iter().map(|row| row.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        Error::invalid_request(format!(
            "no family is named {name:?}; the families are {}",
            names.join(", ")
        ))
    }
}

impl Family {
    /// Whether a model of this family may write the markup of `other` too. A row with no grammar has
    /// only markers of reasoning, and takes its calls from the rows of its format.
    fn includes(&self, other: &Self) -> bool {
        let stands_for_format = self.name == self.format.as_str() || self.grammar.is_none();
        stands_for_format && self.format != Format::Custom && other.format == self.format
    }
}
