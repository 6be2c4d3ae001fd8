//! Finds the structure of almost-JSON.
//!
//! Where quotes may be data, each string value first ends at its earliest quote. If the rest then
//! fails to parse, the latest such value goes on to its next quote. A budget keeps that linear.
//!
//! It uses the types of `escapes` and `rivals`, and rewrites nothing itself.

use std::ops::Range;

use super::escapes::Style;
use super::rivals::Site;
use super::{MAX_DEBRIS, MissingBraces, Refusal};
use crate::json::{is_number, skip_space};
use crate::types::event::Repair;

const STEPS_PER_BYTE: usize = 16;
/// A value that starts with one of these has not lost its opening quote, but has the wrong one.
const OTHER_QUOTES: &[char] = &['`', '\\', '“', '”', '‘', '＂', '「'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quotes {
    /// The first unescaped quote ends a string.
    End,
    /// An unescaped quote may be part of the string.
    MayBeData,
}

/// A part of the text that may need rewriting.
#[derive(Debug)]
pub(super) struct Token {
    pub(super) span: Range<usize>,
    pub(super) kind: TokenKind,
}

#[derive(Debug)]
pub(super) enum TokenKind {
    /// A key, or a value at this site.
    String {
        inside: Range<usize>,
        style: Style,
        site: Option<Site>,
    },
    Replace(&'static str, Repair),
}

/// An open bracket. They form a tree, so going back to an earlier place restores them all.
#[derive(Clone, Copy, Debug)]
struct Container {
    closer: u8,
    depth: usize,
    parent: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Expect {
    Value,
    /// A member or an item, after an opening bracket or after the comma at this position.
    Entry(Option<usize>),
    Separator,
    /// The end of a string value.
    Quote(OpenString),
}

#[derive(Clone, Copy, Debug)]
struct OpenString {
    start: usize,
    style: Style,
    odd_quotes: bool,
}

/// The reader's position: everything that backtracking must restore.
#[derive(Clone, Copy, Debug)]
struct Place {
    at: usize,
    expect: Expect,
    container: Option<usize>,
    /// The last value held an odd number of quotes, so it may really go on. Source code in it would
    /// look like broken JSON (`{name: "a", role: "b"}`), so only a strictly valid member may follow.
    is_strict: bool,
}

struct StructureReader<'a> {
    text: &'a str,
    quotes: Quotes,
    braces: MissingBraces,
    max_depth: usize,
    place: Place,
    containers: Vec<Container>,
    tokens: Vec<Token>,
    /// Where to go on if the reading fails, and how many tokens there were.
    alternatives: Vec<(Place, usize)>,
}

pub(super) fn read(
    text: &str,
    quotes: Quotes,
    braces: MissingBraces,
    max_depth: usize,
) -> Result<Vec<Token>, Refusal> {
    let place = Place {
        at: 0,
        expect: Expect::Value,
        container: None,
        is_strict: false,
    };
    let mut reader = StructureReader {
        text,
        quotes,
        braces,
        max_depth,
        place,
        containers: Vec::new(),
        tokens: Vec::new(),
        alternatives: Vec::new(),
    };
    let mut budget = (text.len() + 256) * STEPS_PER_BYTE;
    loop {
        let before = reader.place.at;
        let outcome = reader.step();
        budget = (budget.checked_sub(1 + reader.place.at.saturating_sub(before))).ok_or(
            Refusal::Ambiguous("its quotes can be read in too many ways"),
        )?;
        match outcome {
            Ok(true) => return Ok(reader.tokens),
            Ok(false) => {}
            Err(refusal) => {
                let (place, tokens) = reader.alternatives.pop().ok_or(refusal)?;
                reader.place = place;
                reader.tokens.truncate(tokens);
            }
        }
    }
}

impl StructureReader<'_> {
    /// True once the text is read to its end.
    fn step(&mut self) -> Result<bool, Refusal> {
        match (self.place.expect, self.container()) {
            (Expect::Quote(open), _) => self.end_string(open)?,
            (Expect::Value, _) => self.value()?,
            (Expect::Entry(comma), Some(container)) => self.entry(container, comma)?,
            (Expect::Separator, Some(container)) => self.separator(container)?,
            (_, None) => return self.debris().map(|()| true),
        }
        Ok(false)
    }

    fn value(&mut self) -> Result<(), Refusal> {
        let first = self.peek()?;
        let start = self.place.at;
        let is_strict = std::mem::take(&mut self.place.is_strict);
        let open_string = |style| {
            Expect::Quote(OpenString {
                start,
                style,
                odd_quotes: false,
            })
        };
        self.place.at += 1;
        self.place.expect = match first {
            b'{' => self.open(b'}')?,
            b'[' => self.open(b']')?,
            _ if self.container().is_none() => return Err(Refusal::Invalid),
            b'"' => open_string(Style::Double),
            b'\'' if !is_strict => open_string(Style::Single),
            _ if self.literal(start) => Expect::Separator,
            b'}' | b']' | b',' | b':' => return Err(Refusal::Invalid),
            _ if self.text[start..].starts_with(OTHER_QUOTES) => return Err(Refusal::Invalid),
            _ if is_strict || self.container().is_some_and(|open| open.closer == b']') => {
                return Err(Refusal::Invalid);
            }
            _ => {
                self.place.at = start;
                open_string(Style::Unopened)
            }
        };
        Ok(())
    }

    fn open(&mut self, closer: u8) -> Result<Expect, Refusal> {
        let depth = self.container().map_or(0, |open| open.depth) + 1;
        if depth > self.max_depth {
            return Err(Refusal::TooDeep);
        }
        let parent = self.place.container.replace(self.containers.len());
        self.containers.push(Container {
            closer,
            depth,
            parent,
        });
        Ok(Expect::Entry(None))
    }

    /// Takes a number or a literal, if one stands at `start` with nothing else in its value.
    fn literal(&mut self, start: usize) -> bool {
        let end = self.word_end(start, b"+-.");
        let alone = matches!(
            self.text.as_bytes().get(skip_space(self.text, end)),
            None | Some(b',' | b'}' | b']')
        );
        self.place.at = end;
        let python = match &self.text[start..end] {
            "True" if alone => "true",
            "False" if alone => "false",
            "None" if alone => "null",
            word => {
                return alone
                    && (matches!(word, "true" | "false" | "null") || is_number(word.as_bytes()));
            }
        };
        self.replace(start..end, python, Repair::PythonLiterals);
        true
    }

    fn end_string(&mut self, open: OpenString) -> Result<(), Refusal> {
        let OpenString {
            start,
            style,
            odd_quotes,
        } = open;
        let (quote, escaped_quotes) = self.find_quote(style.quote())?;
        let odd_quotes = odd_quotes ^ (escaped_quotes % 2 == 1);
        // A value with quotes inside but no opening quote may be the rest of the previous value.
        if style == Style::Unopened && escaped_quotes > 0 {
            return Err(Refusal::Invalid);
        }
        let has_data_quotes = self.quotes == Quotes::MayBeData && style == Style::Double;
        if has_data_quotes {
            let expect = Expect::Quote(OpenString {
                odd_quotes: !odd_quotes,
                ..open
            });
            self.alternatives.push((
                Place {
                    expect,
                    ..self.place
                },
                self.tokens.len(),
            ));
        }
        let inside = start + usize::from(style != Style::Unopened)..quote;
        let site = self.container().map(|open| Site {
            depth: open.depth,
            list: if open.closer == b']' {
                self.place.container
            } else {
                None
            },
        });
        self.tokens.push(Token {
            span: start..quote + 1,
            kind: TokenKind::String {
                inside,
                style,
                site,
            },
        });
        self.place.is_strict = has_data_quotes && odd_quotes;
        self.place.expect = Expect::Separator;
        Ok(())
    }

    /// Moves past the next unescaped `quote`. Gives its position, and the number of escaped ones before it.
    fn find_quote(&mut self, quote: u8) -> Result<(usize, usize), Refusal> {
        let bytes = self.text.as_bytes();
        let mut escaped = 0;
        while let Some(found) = bytes
            .get(self.place.at..)
            .and_then(|rest| memchr::memchr2(quote, b'\\', rest))
        {
            let found = self.place.at + found;
            if bytes[found] == quote {
                self.place.at = found + 1;
                return Ok((found, escaped));
            }
            escaped += usize::from(bytes.get(found + 1) == Some(&quote));
            self.place.at = found + 2;
        }
        self.place.at = bytes.len();
        Err(Refusal::Unfinished)
    }

    fn entry(&mut self, container: Container, comma: Option<usize>) -> Result<(), Refusal> {
        if self.peek()? == container.closer {
            if let Some(comma) = comma {
                self.replace(comma..comma + 1, "", Repair::TrailingCommas);
            }
            self.place.expect = Expect::Separator;
            return Ok(());
        }
        if container.closer == b'}' {
            self.key()?;
        }
        self.place.expect = Expect::Value;
        Ok(())
    }

    fn key(&mut self) -> Result<(), Refusal> {
        let first = self.peek()?;
        let start = self.place.at;
        let style = match first {
            b'"' => Style::Double,
            _ if self.place.is_strict => return Err(Refusal::Invalid),
            b'\'' => Style::Single,
            _ => Style::BareKey,
        };
        let inside = if style == Style::BareKey {
            let end = self.word_end(start, b"_$-.");
            // A key may have lost only its opening quote.
            self.place.at = end + usize::from(self.text[end..].starts_with('"'));
            if end == start {
                return Err(Refusal::Invalid);
            }
            start..end
        } else {
            self.place.at += 1;
            start + 1..self.find_quote(first)?.0
        };
        let kind = TokenKind::String {
            inside,
            style,
            site: None,
        };
        self.tokens.push(Token {
            span: start..self.place.at,
            kind,
        });
        if self.peek()? != b':' {
            return Err(Refusal::Invalid);
        }
        self.place.at += 1;
        Ok(())
    }

    fn separator(&mut self, container: Container) -> Result<(), Refusal> {
        match self.peek() {
            Ok(b',') => self.place.expect = Expect::Entry(Some(self.place.at)),
            Ok(byte) if byte == container.closer => self.place.container = container.parent,
            Ok(_) => return Err(Refusal::Invalid),
            Err(_) if self.braces == MissingBraces::Add && container.closer == b'}' => {
                self.replace(self.text.len()..self.text.len(), "}", Repair::MissingBrace);
                self.place.container = container.parent;
                return Ok(());
            }
            Err(unfinished) => return Err(unfinished),
        }
        self.place.at += 1;
        Ok(())
    }

    /// The value is whole; only a few stray closing brackets may follow.
    fn debris(&mut self) -> Result<(), Refusal> {
        let start = self.place.at;
        for _ in 0..MAX_DEBRIS {
            self.place.at += usize::from(matches!(self.peek(), Ok(b'}' | b']')));
        }
        if self.peek().is_ok() {
            return Err(Refusal::Invalid);
        }
        if start < self.text.len() {
            self.replace(start..self.text.len(), "", Repair::Debris);
        }
        Ok(())
    }

    fn replace(&mut self, span: Range<usize>, json: &'static str, repair: Repair) {
        self.tokens.push(Token {
            span,
            kind: TokenKind::Replace(json, repair),
        });
    }

    fn container(&self) -> Option<Container> {
        self.containers.get(self.place.container?).copied()
    }

    /// The next byte that is not whitespace.
    fn peek(&mut self) -> Result<u8, Refusal> {
        self.place.at = skip_space(self.text, self.place.at);
        self.text
            .as_bytes()
            .get(self.place.at)
            .copied()
            .ok_or(Refusal::Unfinished)
    }

    fn word_end(&self, start: usize, marks: &[u8]) -> usize {
        let in_word =
            |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || marks.contains(byte);
        start + self.text[start..].bytes().take_while(in_word).count()
    }
}
