//! Follows Markdown code through prose, and stops wherever a marker may start outside it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Fence {
    mark: u8,
    len: usize,
    indent: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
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
const MATTERS_IN_TEXT: [bool; 256] = {
    let (mut table, bytes, mut at) = ([false; 256], b"<[`\\\n", 0);
    while at < bytes.len() {
        table[bytes[at] as usize] = true;
        at += 1;
    }
    table
};

#[derive(Debug)]
pub(super) struct Markdown(State);

impl Default for Markdown {
    fn default() -> Self {
        Self(State::Indent(0))
    }
}

impl Markdown {
    /// Takes the leading bytes at which no marker can start, and says how many they are.
    #[inline(always)]
    pub(super) fn skip(&mut self, text: &str) -> usize {
        let plain = self.plain_len(text.as_bytes());
        if plain == text.len() { plain } else { self.skip_from(text.as_bytes(), plain) }
    }

    /// How many leading bytes change nothing.
    #[inline(always)]
    fn plain_len(&self, bytes: &[u8]) -> usize {
        match self.0 {
            State::Text => bytes.iter().take_while(|&&byte| !MATTERS_IN_TEXT[usize::from(byte)]).count(),
            _ => 0,
        }
    }

    fn skip_from(&mut self, bytes: &[u8], mut at: usize) -> usize {
        loop {
            at += self.plain_len(&bytes[at..]);
            match bytes.get(at).and_then(|&byte| self.0.then(byte)) {
                Some(state) => self.0 = state,
                None => return at,
            }
            at += 1;
        }
    }

    /// The byte at which `skip` stopped was text after all.
    pub(super) fn take_as_text(&mut self) {
        self.0 = State::Text;
    }

    pub(super) fn at_line_start(&self) -> bool {
        matches!(self.0, State::Indent(_))
    }
}

impl State {
    /// `None` where a marker may start.
    fn then(self, byte: u8) -> Option<Self> {
        use State::*;
        let blank = matches!(byte, b' ' | b'\t' | b'\r');
        Some(match (self, byte) {
            (Indent(_), b'{') | (Text, b'<' | b'[') => return None,
            (Indent(indent), _) if blank => Indent(indent + 1),
            (Indent(indent) | Lead(indent), b'`' | b'~') => OpeningRun(Fence { mark: byte, len: 1, indent }),
            (Indent(indent) | Lead(indent), _)
                if blank || byte.is_ascii_digit() || b">-*+.)".contains(&byte) =>
            {
                Lead(indent + 1)
            }
            (Text, b'\n') => Indent(0),
            (Text, b'`') => InlineOpeningRun(1),
            (Text, b'\\') => Backslash,
            (Text, _) | (Backslash, b'`' | b'\\') => Text,

            (OpeningRun(fence), _) if byte == fence.mark => OpeningRun(Fence { len: fence.len + 1, ..fence }),
            (OpeningRun(fence), _) if fence.len >= FENCE_LEN => return Info(fence).then(byte),
            (OpeningRun(Fence { mark: b'`', len, .. }), _) => return InlineOpeningRun(len).then(byte),
            (Info(Fence { mark: b'`', len, .. }), b'`') => Inline { open: len, run: 1 },
            (Info(fence) | Fenced(fence), b'\n') => FencedIndent(fence, 0),
            (Info(_) | Fenced(_), _) => self,

            (InlineOpeningRun(len), b'`') => InlineOpeningRun(len + 1),
            (InlineOpeningRun(open), _) => return Inline { open, run: 0 }.then(byte),
            (Inline { open, run }, b'`') => Inline { open, run: run + 1 },
            (Inline { open, run }, _) if byte != b'\n' && run != open => Inline { open, run: 0 },

            (FencedIndent(fence, indent), _) if blank || byte == b'>' => FencedIndent(fence, indent + 1),
            // A fence that is indented much further belongs to the code.
            (FencedIndent(fence, indent), _) if byte == fence.mark && indent < fence.indent + 4 => {
                ClosingRun(fence, 1)
            }
            (ClosingRun(fence, len), _) if byte == fence.mark => ClosingRun(fence, len + 1),
            (ClosingRun(fence, len), _) if len >= fence.len => return ClosingLine(fence).then(byte),
            (ClosingLine(_), b'\n') => Indent(0),
            (ClosingLine(_), _) if blank => self,
            (FencedIndent(fence, _) | ClosingRun(fence, _) | ClosingLine(fence), _) => {
                return Fenced(fence).then(byte);
            }

            (Indent(_) | Lead(_) | Backslash | OpeningRun(_) | Inline { .. }, _) => return Text.then(byte),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Markdown;

    /// Whether the last byte of `text` is a place where a marker may start.
    fn ends_outside_code(text: &str) -> bool {
        let (mut markdown, mut at) = (Markdown::default(), 0);
        loop {
            at += markdown.skip(&text[at..]);
            if at + 1 >= text.len() {
                return at < text.len();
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
