//! Checks that a reading of unescaped quotes is the only one.
//!
//! The reader takes the first reading that fits. Each check here looks for a rival reading, that
//! is, another way in which the same bytes could have been meant. It uses `quotes` and
//! `json::string`.

use super::quotes;
use crate::json::string;

/// What other languages, and keyboards, put between two string literals.
const JOINERS: &[char] = &['+', '\\', '，', '：', '、', '；'];

/// Where a string value stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Site {
    pub(super) depth: usize,
    /// A number that identifies the list that it is an item of.
    pub(super) list: Option<usize>,
}

/// What must be remembered of the values so far to check the next one.
#[derive(Default)]
pub(super) struct Rivals {
    odd_quote_depths: Vec<usize>,
    /// At each depth, the latest list with a string, and whether that had unescaped quotes.
    lists: Vec<Option<(usize, bool)>>,
}

impl Rivals {
    /// Takes the next string value, as `written` and as `json`. Gives the reason if it has a rival.
    pub(super) fn check(
        &mut self,
        site: Site,
        written: &str,
        json: &str,
        inner_quotes: usize,
    ) -> Result<(), &'static str> {
        if self.odd_quote_depths.contains(&site.depth) {
            return Err("a value with an odd quote could also end later");
        }
        if let Some(list) = site.list {
            self.lists
                .resize(self.lists.len().max(site.depth + 1), None);
            let previous = self.lists[site.depth].replace((list, inner_quotes > 0));
            if previous
                .is_some_and(|(own, had_quotes)| own == list && (had_quotes || inner_quotes > 0))
            {
                return Err("the quotes between two items of a list could also be part of one");
            }
        }
        if inner_quotes == 0 {
            return Ok(());
        }
        if is_triple_quoted(written) || is_joined_literals(written) {
            return Err("a value reads as another language's string literals");
        }
        let value = string::decode(json).unwrap_or_default();
        let is_odd = value.matches('"').count() % 2 == 1;
        if is_odd {
            self.odd_quote_depths.push(site.depth);
        }
        // Swallowing the next member takes two unescaped quotes. One that pairs with an escaped quote is data.
        if inner_quotes == 1 && !is_odd {
            Ok(())
        } else {
            quotes::check(&value)
        }
    }
}

/// Whether the value is a Python triple-quoted string. `inside` lacks the outermost quotes, so if it
/// still has three on each side, the value is a file that consists of one docstring.
fn is_triple_quoted(inside: &str) -> bool {
    let opening = inside.len() - inside.trim_start_matches('"').len();
    let closing = inside.len() - inside.trim_end_matches('"').len();
    opening >= 2 && closing >= 2 && (opening, closing) != (3, 3)
}

/// Whether `inside`, between quotes, is nothing but literals with text in them and what joins those.
fn is_joined_literals(inside: &str) -> bool {
    let mut is_escaped = false;
    let parts = inside.split(|character| {
        let is_bare_quote = character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_bare_quote
    });
    let mut count = 0;
    let mut is_foreign = false;
    for part in parts {
        count += 1;
        match part.trim() {
            _ if count % 2 == 1 && part.is_empty() => return false,
            _ if count % 2 == 1 => {}
            // Alone these join nothing, and `cut -d"," -f1` is a command.
            "," | ":" => {}
            joiner
                if joiner
                    .chars()
                    .all(|mark| mark.is_whitespace() || JOINERS.contains(&mark)) =>
            {
                is_foreign = true;
            }
            _ => return false,
        }
    }
    is_foreign && count % 2 == 1
}
