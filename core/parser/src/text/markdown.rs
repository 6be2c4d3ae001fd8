//! Follows Markdown through prose, and stops wherever a marker may start outside a fence.
//!
//! This is the loop that every byte of prose goes through, so plain text costs one table lookup a
//! byte. It uses the families' table of start bytes, and keeps `surroundings` up to date.

use super::surroundings::{LineKind, Surroundings};
use crate::family::{Families, Start, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Fence {
    mark: u8,
    len: usize,
    indent: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LinePart {
    /// The line so far is indentation.
    Indent(usize),
    /// The line so far is indentation and the marks of lists and quotes.
    Lead(usize),
    Text,
    Backslash,
    /// An apostrophe that closes single quotes, unless a letter follows it.
    Apostrophe,
    /// A run of marks that may open a fence.
    OpeningRun(Fence),
    /// The rest of a fence's first line.
    Info(Fence),
    /// A run of backticks that opens inline code.
    InlineOpeningRun(usize),
    /// Inline code that `open` backticks began, and the run of backticks just read.
    Inline {
        open: usize,
        run: usize,
    },
    Fenced(Fence),
    /// The indentation of a line in a fence.
    FencedIndent(Fence, usize),
    ClosingRun(Fence, usize),
    /// Whitespace after a run that closes the fence if nothing else follows.
    ClosingLine(Fence),
}

const FENCE_LEN: usize = 3;
const CODE_INDENT: usize = 4;

/// What a marker stands in. Whether a span or a quote ever closes is not known yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Enclosure {
    None,
    /// A line that is indented as code, after other lines.
    Indent,
    /// Inline code that so many backticks opened on this line.
    Span(usize),
    /// Inline code that so many backticks opened on an earlier line of the paragraph.
    WrappedSpan(usize),
    Quotes,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Markdown {
    state: LinePart,
    surroundings: Surroundings,
    wrapped_span: Option<usize>,
    /// The line so far has an odd number of double quotes.
    in_quotes: bool,
    is_indented: bool,
    has_line: bool,
}

impl Default for Markdown {
    fn default() -> Self {
        Self {
            state: LinePart::Indent(0),
            surroundings: Surroundings::default(),
            wrapped_span: None,
            in_quotes: false,
            is_indented: false,
            has_line: false,
        }
    }
}

impl Markdown {
    /// Takes the leading bytes at which no marker can start, and says how many they are.
    #[inline(always)]
    pub(super) fn skip(&mut self, text: &str, table: &Table) -> usize {
        let plain = self.plain_len(text.as_bytes(), table);
        if plain == text.len() {
            self.surroundings.chars.push(text);
            return plain;
        }
        let plain = self.skip_from(text, plain, table);
        self.surroundings.chars.push(&text[..plain]);
        plain
    }

    /// How many leading bytes change nothing.
    #[inline(always)]
    fn plain_len(&self, bytes: &[u8], table: &Table) -> usize {
        match self.state {
            LinePart::Text | LinePart::Inline { run: 0, .. } => bytes
                .iter()
                .take_while(|&&byte| table.starts[usize::from(byte)] < Start::Markdown)
                .count(),
            _ => 0,
        }
    }

    fn skip_from(&mut self, text: &str, mut at: usize, table: &Table) -> usize {
        loop {
            at += self.plain_len(&text.as_bytes()[at..], table);
            let (before, rest) = text.split_at(at);
            let Some(character) = rest.chars().next() else {
                return at;
            };
            let previous = before.chars().next_back();
            let previous = previous.unwrap_or(self.surroundings.chars.last);
            let byte = rest.as_bytes()[0];
            if !self.step(previous, character, byte, table.starts[usize::from(byte)]) {
                return at;
            }
            at += character.len_utf8();
        }
    }

    /// Takes `character`, whose first byte is `byte`. Returns false if a marker may start at it.
    #[inline]
    fn step(&mut self, previous: char, character: char, byte: u8, start: Start) -> bool {
        use LinePart::*;
        if self.wrapped_span.is_some() {
            self.follow_wrapped_span(byte);
        }
        let before = self.state;
        let Some(state) = before.after(byte, start) else {
            return false;
        };
        self.state = state;
        match before {
            Indent(_) if matches!(character, '•' | '◦' | '‣') => {
                self.surroundings.line = LineKind::ListItem;
            }
            Indent(_) | Lead(_) => self.surroundings.read_line_lead(previous, byte),
            Apostrophe if !character.is_alphanumeric() => self.surroundings.close_quotation(),
            _ => {}
        }
        match state {
            Text if before != Backslash => {
                self.in_quotes ^= byte == b'"';
                if start == Start::Markdown && self.surroundings.read_mark(previous, character) {
                    self.state = Apostrophe;
                }
            }
            Indent(indent) => {
                let was_blank = matches!(before, Indent(_));
                if byte == b'\n' {
                    self.surroundings.end_line(was_blank);
                }
                self.has_line |= !was_blank;
                self.in_quotes = false;
                self.is_indented = self.has_line && indent >= CODE_INDENT;
                self.wrapped_span = self.wrapped_span.or(before.open_span());
            }
            _ => {}
        }
        true
    }

    /// A span that wraps over a line ends with its closing run of backticks, or with its paragraph.
    fn follow_wrapped_span(&mut self, byte: u8) {
        use LinePart::*;
        match self.state {
            InlineOpeningRun(len)
            | OpeningRun(Fence {
                mark: b'`',
                len: len @ ..FENCE_LEN,
                ..
            }) if byte != b'`' && self.wrapped_span == Some(len) => {
                self.state = Text;
                self.wrapped_span = None;
            }
            Indent(_) if byte == b'\n' => self.wrapped_span = None,
            FencedIndent(..) => self.wrapped_span = None,
            _ => {}
        }
    }

    /// Takes `text`, which starts where `skip` stopped, without looking for Markdown in it.
    pub(super) fn take_as_text(&mut self, text: &str) {
        if self.state == LinePart::Apostrophe {
            self.surroundings.close_quotation();
        }
        self.state = match self.state.open_span() {
            Some(open) => LinePart::Inline { open, run: 0 },
            None => LinePart::Text,
        };
        self.surroundings.chars.push(text);
    }

    /// Reads all of `text`, in which no marker counts.
    pub(super) fn read(&mut self, mut text: &str, table: &Table) {
        while !text.is_empty() {
            text = &text[self.skip(text, table)..];
            let (stopped_at, rest) = text.split_at(text.ceil_char_boundary(1));
            if !stopped_at.is_empty() {
                self.take_as_text(stopped_at);
            }
            text = rest;
        }
    }

    pub(super) fn in_fence(&self) -> bool {
        use LinePart::*;
        matches!(
            self.state,
            Info(_) | Fenced(_) | FencedIndent(..) | ClosingRun(..)
        )
    }

    pub(super) fn in_code(&self) -> bool {
        self.in_fence() || !matches!(self.enclosure(), Enclosure::None | Enclosure::Quotes)
    }

    pub(super) fn in_quotation(&self) -> bool {
        self.surroundings.in_quotation() && self.state != LinePart::Apostrophe
    }

    /// Whether the line so far holds only the marks of a list or a blockquote.
    pub(super) fn in_line_lead(&self) -> bool {
        matches!(self.state, LinePart::Lead(_))
    }

    pub(super) fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    pub(super) fn surroundings_mut(&mut self) -> &mut Surroundings {
        &mut self.surroundings
    }

    /// A call begins here, so a backtick before it stood alone.
    pub(super) fn forget_span(&mut self) {
        self.wrapped_span = None;
    }

    pub(super) fn at_line_start(&self) -> bool {
        matches!(self.state, LinePart::Indent(_))
    }

    /// What encloses the byte at which `skip` stopped.
    pub(super) fn enclosure(&self) -> Enclosure {
        match (self.state.open_span(), self.wrapped_span) {
            (Some(len), _) => Enclosure::Span(len),
            _ if self.is_indented => Enclosure::Indent,
            (_, Some(len)) => Enclosure::WrappedSpan(len),
            _ if self.in_quotes => Enclosure::Quotes,
            _ => Enclosure::None,
        }
    }
}

/// Follows a text as it grows, to tell whether it ends inside a fenced code block.
#[derive(Debug, Default)]
pub struct FenceTracker {
    markdown: Markdown,
    families: Families,
}

impl FenceTracker {
    /// Takes the next part of the text.
    pub fn push(&mut self, text: &str) {
        self.markdown.read(text, &self.families.0);
    }

    /// Whether the text so far ends inside a fence.
    pub fn in_fence(&self) -> bool {
        self.markdown.in_fence()
    }
}

impl LinePart {
    /// How many backticks opened the inline code that is open, if the next byte is no backtick.
    fn open_span(self) -> Option<usize> {
        match self {
            Self::Inline { open, run } if open != run => Some(open),
            Self::InlineOpeningRun(len)
            | Self::OpeningRun(Fence {
                mark: b'`',
                len: len @ ..FENCE_LEN,
                ..
            }) => Some(len),
            _ => None,
        }
    }

    /// The state after `byte`, or `None` if a marker may start at it.
    #[inline]
    fn after(self, byte: u8, start: Start) -> Option<Self> {
        use LinePart::*;
        let blank = matches!(byte, b' ' | b'\t' | b'\r');
        Some(match (self, byte) {
            (Indent(_), _) if start == Start::Line => return None,
            (Text, _) if start == Start::Anywhere => return None,
            (Indent(indent), b'\t') => Indent(indent + CODE_INDENT),
            (Indent(indent), _) if blank => Indent(indent + 1),
            // Compilers underline with tildes, under the code that they quote.
            (Indent(CODE_INDENT..) | Lead(CODE_INDENT..), b'~')
            | (Info(Fence { mark: b'~', .. }), b'^') => Text,
            (Indent(indent) | Lead(indent), b'`' | b'~') => OpeningRun(Fence {
                mark: byte,
                len: 1,
                indent,
            }),
            (Indent(indent) | Lead(indent), _)
                if blank || byte.is_ascii_digit() || b">-*+.)".contains(&byte) =>
            {
                Lead(indent + 1)
            }
            (Text, b'\n') => Indent(0),
            (Text, b'`') => InlineOpeningRun(1),
            (Text, b'\\') => Backslash,
            (Text, _) | (Backslash, b'`' | b'\\' | b'"') => Text,

            (OpeningRun(fence), _) if byte == fence.mark => OpeningRun(Fence {
                len: fence.len + 1,
                ..fence
            }),
            (OpeningRun(fence), _) if fence.len >= FENCE_LEN => {
                return Info(fence).after(byte, start);
            }
            (
                OpeningRun(Fence {
                    mark: b'`', len, ..
                }),
                _,
            ) => return InlineOpeningRun(len).after(byte, start),
            (
                Info(Fence {
                    mark: b'`', len, ..
                }),
                b'`',
            ) => Inline { open: len, run: 1 },
            (Info(fence) | Fenced(fence), b'\n') => FencedIndent(fence, 0),
            (Info(_) | Fenced(_), _) => self,

            (InlineOpeningRun(len), b'`') => InlineOpeningRun(len + 1),
            (InlineOpeningRun(open), _) => return Inline { open, run: 0 }.after(byte, start),
            (Inline { open, run }, b'`') => Inline { open, run: run + 1 },
            (Inline { open, run }, _) if start == Start::Anywhere && run != open => return None,
            (Inline { open, run }, _) if byte != b'\n' && run != open => Inline { open, run: 0 },

            (FencedIndent(fence, indent), _) if blank || byte == b'>' => {
                FencedIndent(fence, indent + 1)
            }
            // A fence that is indented much further belongs to the code.
            (FencedIndent(fence, indent), _) if byte == fence.mark && indent < fence.indent + 4 => {
                ClosingRun(fence, 1)
            }
            (ClosingRun(fence, len), _) if byte == fence.mark => ClosingRun(fence, len + 1),
            (ClosingRun(fence, len), _) if len >= fence.len => {
                return ClosingLine(fence).after(byte, start);
            }
            (ClosingLine(_), b'\n') => Indent(0),
            (ClosingLine(_), _) if blank => self,
            (FencedIndent(fence, _) | ClosingRun(fence, _) | ClosingLine(fence), _) => {
                return Fenced(fence).after(byte, start);
            }

            (Indent(_) | Lead(_) | Backslash | Apostrophe | OpeningRun(_) | Inline { .. }, _) => {
                return Text.after(byte, start);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Enclosure, Markdown};

    /// Whether the last byte of `text` is a place where a marker may start.
    fn ends_outside_code(text: &str) -> bool {
        let (mut markdown, mut at) = (Markdown::default(), 0);
        loop {
            at += markdown.skip(&text[at..], &crate::Families::default().0);
            if at + 1 >= text.len() {
                return at < text.len() && !matches!(markdown.enclosure(), Enclosure::Span(_));
            }
            markdown.take_as_text(&text[at..=at]);
            at += 1;
        }
    }

    #[test]
    fn code_hides_markers() {
        for text in [
            "a `b <",
            "``a ` b <",
            "`a`` <",
            "```\n<",
            "~~~ a`b\n[",
            "````\n```\n<",
            "```\n~~~\n<",
            "```\n``` a\n<",
            "```\n    ```\n<",
            "1. ```sh\n   <",
            "> ```\n> <",
            "```\n{",
            "a {",
            "- {",
        ] {
            assert!(!ends_outside_code(text), "{text:?}");
        }
    }

    #[test]
    fn code_ends() {
        for text in [
            "a `b` <",
            "`b`[",
            "``a ` b`` <",
            "a `b\n<",
            "a ```\n<",
            "```a``` <",
            "~~a\n<",
            "\\` <",
            "```\na\n```\n<",
            "```\r\n   ```` \r\n<",
            "10. ```\n    a\n    ```\n<",
            "> ```\n> ```\n<",
            "a\n \t{",
        ] {
            assert!(ends_outside_code(text), "{text:?}");
        }
    }
}
