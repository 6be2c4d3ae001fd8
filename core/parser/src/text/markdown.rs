//! Follows Markdown code through prose, and stops wherever a marker may start outside a fence.

use crate::family::{Start, Table};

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

#[derive(Debug)]
pub(super) struct Markdown {
    state: LinePart,
    wrapped_span: Option<usize>,
    /// The line so far has an odd number of double quotes.
    in_quotes: bool,
    is_indented: bool,
    has_line: bool,
}

impl Default for Markdown {
    fn default() -> Self {
        let state = LinePart::Indent(0);
        Self {
            state,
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
            plain
        } else {
            self.skip_from(text.as_bytes(), plain, table)
        }
    }

    /// How many leading bytes change nothing.
    #[inline(always)]
    fn plain_len(&self, bytes: &[u8], table: &Table) -> usize {
        match self.state {
            LinePart::Text => bytes
                .iter()
                .take_while(|&&byte| table.starts[usize::from(byte)] < Start::Markdown)
                .count(),
            _ => 0,
        }
    }

    fn skip_from(&mut self, bytes: &[u8], mut at: usize, table: &Table) -> usize {
        loop {
            at += self.plain_len(&bytes[at..], table);
            if bytes
                .get(at)
                .and_then(|&byte| self.step(byte, table.starts[usize::from(byte)]))
                .is_none()
            {
                return at;
            }
            at += 1;
        }
    }

    /// `None` where a marker may start.
    #[inline]
    fn step(&mut self, byte: u8, start: Start) -> Option<()> {
        use LinePart::*;
        if self.wrapped_span.is_some() {
            self.follow_wrapped_span(byte);
        }
        let before = self.state;
        self.state = before.then(byte, start)?;
        match self.state {
            Text => self.in_quotes ^= byte == b'"' && before != Backslash,
            Indent(indent) => {
                self.has_line |= !matches!(before, Indent(_));
                (self.in_quotes, self.is_indented) =
                    (false, self.has_line && indent >= CODE_INDENT);
                self.wrapped_span = self.wrapped_span.or(before.open_span());
            }
            _ => {}
        }
        Some(())
    }

    /// It ends with its closing run, or with its paragraph.
    fn follow_wrapped_span(&mut self, byte: u8) {
        use LinePart::*;
        match self.state {
            InlineOpeningRun(len)
            | OpeningRun(Fence {
                mark: b'`',
                len: len @ ..FENCE_LEN,
                ..
            }) if byte != b'`' && self.wrapped_span == Some(len) => {
                (self.state, self.wrapped_span) = (Text, None);
            }
            Indent(_) if byte == b'\n' => self.wrapped_span = None,
            FencedIndent(..) => self.wrapped_span = None,
            _ => {}
        }
    }

    /// The byte at which `skip` stopped was text after all.
    pub(super) fn take_as_text(&mut self) {
        self.state = self
            .state
            .open_span()
            .map_or(LinePart::Text, |open| LinePart::Inline { open, run: 0 });
    }

    /// Reads `text`, in which no marker counts, and says whether what follows it is code.
    pub(super) fn ends_in_code(&mut self, text: &str, table: &Table) -> bool {
        let mut at = self.skip(text, table);
        while at < text.len() {
            self.take_as_text();
            at = self.skip_from(text.as_bytes(), at + 1, table);
        }
        let is_fenced = matches!(
            self.state,
            LinePart::Fenced(_) | LinePart::FencedIndent(..) | LinePart::Info(_)
        );
        is_fenced || !matches!(self.enclosure(), Enclosure::None | Enclosure::Quotes)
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

impl LinePart {
    /// How many backticks opened the inline code that is open, if the next byte is no backtick.
    fn open_span(self) -> Option<usize> {
        match self {
            Self::Inline { open, run } => Some(open).filter(|open| *open != run),
            Self::InlineOpeningRun(len)
            | Self::OpeningRun(Fence {
                mark: b'`',
                len: len @ ..FENCE_LEN,
                ..
            }) => Some(len),
            _ => None,
        }
    }

    /// `None` where a marker may start.
    fn then(self, byte: u8, start: Start) -> Option<Self> {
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
                return Info(fence).then(byte, start);
            }
            (
                OpeningRun(Fence {
                    mark: b'`', len, ..
                }),
                _,
            ) => return InlineOpeningRun(len).then(byte, start),
            (
                Info(Fence {
                    mark: b'`', len, ..
                }),
                b'`',
            ) => Inline { open: len, run: 1 },
            (Info(fence) | Fenced(fence), b'\n') => FencedIndent(fence, 0),
            (Info(_) | Fenced(_), _) => self,

            (InlineOpeningRun(len), b'`') => InlineOpeningRun(len + 1),
            (InlineOpeningRun(open), _) => return Inline { open, run: 0 }.then(byte, start),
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
                return ClosingLine(fence).then(byte, start);
            }
            (ClosingLine(_), b'\n') => Indent(0),
            (ClosingLine(_), _) if blank => self,
            (FencedIndent(fence, _) | ClosingRun(fence, _) | ClosingLine(fence), _) => {
                return Fenced(fence).then(byte, start);
            }

            (Indent(_) | Lead(_) | Backslash | OpeningRun(_) | Inline { .. }, _) => {
                return Text.then(byte, start);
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
            markdown.take_as_text();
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
