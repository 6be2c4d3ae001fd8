//! Tracks what stands around the current position in prose: the last characters, open quotation
//! marks, open HTML elements, and whether the line is a blockquote, a table row or a list item.
//!
//! `markdown` feeds it while it scans the prose. It uses nothing else in this crate but the cursor.

use crate::family::cursor::{Cursor, Miss, Scan, require};

/// Each mark that can open a quotation, and the marks that close it.
const QUOTATION_MARKS: &[(char, &str)] = &[
    ('"', "\"”"),
    ('“', "”“\""),
    ('„', "“”\""),
    ('”', "”"),
    ('«', "»"),
    ('»', "«»"),
    ('‹', "›"),
    ('›', "‹›"),
    ('「', "」"),
    ('『', "』"),
    ('《', "》"),
    ('〈', "〉"),
    ('〝', "〞〟"),
    ('﹁', "﹂"),
    ('﹃', "﹄"),
    ('｢', "｣"),
    ('＂', "＂"),
    ('\'', APOSTROPHES),
    ('‘', APOSTROPHES),
    ('‚', "‘’'"),
];
/// Marks that also close a quotation or stand for inches. They open one only at the start of a word.
const TWO_WAY_MARKS: &str = "\"'”»›";
const APOSTROPHES: &str = "'’";

/// HTML elements whose content is code or a quotation.
const QUOTING_ELEMENTS: &[&str] = &[
    "blockquote",
    "code",
    "kbd",
    "listing",
    "pre",
    "q",
    "samp",
    "table",
    "textarea",
    "tt",
    "var",
    "xmp",
];

/// The end of the text so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastChars {
    pub(super) last: char,
    /// The last character that is not whitespace.
    pub(super) last_visible: char,
}

impl Default for LastChars {
    fn default() -> Self {
        Self {
            last: '\n',
            last_visible: '\n',
        }
    }
}

impl LastChars {
    /// Whether nothing but whitespace has come.
    pub(super) fn is_blank(self) -> bool {
        self.last_visible.is_whitespace()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, text: &str) {
        // Nearly every token ends in ASCII with at most one space. Whether it has that space cannot
        // be predicted, so this path does not branch on it.
        if let [.., before, last] = *text.as_bytes()
            && (b'!'..=b'~').contains(&before.max(last))
        {
            self.last = last.into();
            self.last_visible = std::hint::select_unpredictable(last > b' ', last, before).into();
            return;
        }
        self.push_any(text);
    }

    #[cold]
    fn push_any(&mut self, text: &str) {
        let Some(last) = text.chars().next_back() else {
            return;
        };
        self.last = last;
        if last > ' ' {
            self.last_visible = last;
        } else if let Some(visible) = text.chars().rfind(|&character| character > ' ') {
            self.last_visible = visible;
        }
    }

    /// Whether what comes next starts a word, as opposed to being attached to the text before it.
    pub(super) fn at_word_start(self) -> bool {
        self.last.is_whitespace() || "([{（：，、—“„‘«‹「『".contains(self.last)
    }

    pub(super) fn ends_sentence(self) -> bool {
        ".!?。！？…".contains(self.last_visible)
    }
}

/// What the marks at the start of a line make of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LineKind {
    #[default]
    Plain,
    ListItem,
    /// A line of a blockquote, or a row of a table.
    QuoteOrRow,
}

/// A start or end tag of one of the [`QUOTING_ELEMENTS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HtmlTag {
    Start,
    End,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Surroundings {
    pub(super) chars: LastChars,
    pub(super) line: LineKind,
    /// An earlier line of this paragraph was a blockquote or a table row.
    pub(super) continues_quote_or_table: bool,
    /// This line has already quoted a call.
    pub(super) line_quotes_call: bool,
    /// This line has already named a marker.
    pub(super) line_names_marker: bool,
    /// The mark that opened the current quotation, and the marks that would close it.
    quotation: Option<(char, &'static str)>,
    open_elements: u8,
}

impl Surroundings {
    pub(super) fn end_line(&mut self, is_blank: bool) {
        self.continues_quote_or_table |= self.line == LineKind::QuoteOrRow;
        self.line = LineKind::Plain;
        self.line_quotes_call = false;
        self.line_names_marker = false;
        if is_blank {
            self.continues_quote_or_table = false;
            // An apostrophe can pass for an opening mark, as in '90s, so its reach is kept short.
            self.quotation
                .take_if(|(_, closers)| *closers == APOSTROPHES);
        }
    }

    /// Reads a byte at the start of a line, where only indentation and such marks came before it.
    pub(super) fn read_line_lead(&mut self, previous: char, byte: u8) {
        let kind = match byte {
            b'|' => LineKind::QuoteOrRow,
            b'>' if previous.is_whitespace() => LineKind::QuoteOrRow,
            b' ' | b'\t' if "-*+.)".contains(previous) => LineKind::ListItem,
            _ => LineKind::Plain,
        };
        self.line = self.line.max(kind);
    }

    /// Reads a character that may be a quotation mark. Returns true for an apostrophe inside single
    /// quotes, which closes them unless a letter follows: the caller then calls `close_quotation`.
    pub(super) fn read_mark(&mut self, previous: char, mark: char) -> bool {
        if let Some((_, closers)) = self.quotation {
            if closers.contains(mark) {
                if APOSTROPHES.contains(mark) && previous.is_alphanumeric() {
                    return true;
                }
                self.close_quotation();
            }
            return false;
        }
        // A mark after the same mark is the third of `"""`.
        let may_open = !TWO_WAY_MARKS.contains(mark)
            || previous.is_whitespace()
            || previous == mark
            || "([{:,=—：#*>".contains(previous);
        if may_open {
            self.quotation = QUOTATION_MARKS
                .iter()
                .find(|(opener, _)| *opener == mark)
                .copied();
        }
        false
    }

    pub(super) fn close_quotation(&mut self) {
        self.quotation = None;
    }

    pub(super) fn read_tag(&mut self, tag: HtmlTag) {
        self.open_elements = match tag {
            HtmlTag::Start => self.open_elements.saturating_add(1),
            HtmlTag::End => self.open_elements.saturating_sub(1),
        };
    }

    pub(super) fn in_html(&self) -> bool {
        self.open_elements > 0
    }

    pub(super) fn in_quotation(&self) -> bool {
        self.quotation.is_some()
    }

    /// Whether the last thing written opened a quotation or an HTML element.
    pub(super) fn follows_opening_mark(&self) -> bool {
        let last = self.chars.last_visible;
        self.quotation.is_some_and(|(opener, _)| opener == last) || self.in_html() && last == '>'
    }
}

/// Reads a tag of an HTML element that holds code or a quotation.
pub(super) fn html_tag(cursor: &mut Cursor<'_>) -> Scan<HtmlTag> {
    cursor.tag("<")?;
    let is_end = cursor.maybe_tag("/")?;
    for name in QUOTING_ELEMENTS {
        let read_name = |cursor: &mut Cursor<'_>| {
            cursor.tag(name)?;
            require(b"> \t\r\n".contains(&cursor.peek()?))
        };
        if cursor.maybe(read_name)?.is_some() {
            cursor.take_while(|byte| !b"<>".contains(&byte))?;
            cursor.tag(">")?;
            return Ok(if is_end { HtmlTag::End } else { HtmlTag::Start });
        }
    }
    Err(Miss::No)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::family::MARK_BYTES;

    #[test]
    fn the_scan_of_prose_stops_at_every_quotation_mark() {
        for (opener, closers) in QUOTATION_MARKS {
            for mark in closers.chars().chain([*opener]) {
                assert!(MARK_BYTES.contains(&mark.to_string().as_bytes()[0]));
            }
        }
    }
}
