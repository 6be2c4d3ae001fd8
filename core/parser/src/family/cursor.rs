//! Reads short markup from text that may not have arrived in full. It uses only `json::is_space`.

use crate::json::is_space;

/// No header or marker is longer, which bounds the cost of reading one again.
const WINDOW: usize = 512;

/// Why markup was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Miss {
    /// The text does not match.
    No,
    /// The text ends while it still matches.
    More,
}

pub(crate) type Scan<T = ()> = Result<T, Miss>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    text: &'a str,
    at: usize,
    window_end: usize,
    /// The text read so far is surely the start of a call. So if the text ends here, the call is
    /// truncated and not prose.
    pub(crate) committed: bool,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str, at: usize) -> Self {
        Self {
            text,
            at,
            window_end: at + WINDOW,
            committed: false,
        }
    }

    pub(crate) fn at(&self) -> usize {
        self.at
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn peek(&self) -> Scan<u8> {
        if self.at >= self.window_end {
            return Err(Miss::No);
        }
        self.text.as_bytes().get(self.at).copied().ok_or(Miss::More)
    }

    /// Takes `expected`, whose lower-case letters stand for either case.
    #[inline]
    pub(crate) fn tag(&mut self, expected: &str) -> Scan {
        for byte in expected.bytes() {
            let next = self.peek()?;
            require(next == byte || next.to_ascii_lowercase() == byte)?;
            self.at += 1;
        }
        Ok(())
    }

    /// Takes the first of `tags` that matches.
    pub(crate) fn any(&mut self, tags: &[&str]) -> Scan {
        for tag in tags {
            if self.maybe_tag(tag)? {
                return Ok(());
            }
        }
        Err(Miss::No)
    }

    /// Runs `read`, and stays in place if it does not match.
    #[inline]
    pub(crate) fn maybe<T>(&mut self, read: impl FnOnce(&mut Self) -> Scan<T>) -> Scan<Option<T>> {
        let start = *self;
        match read(self) {
            Ok(found) => Ok(Some(found)),
            Err(Miss::No) => {
                *self = start;
                Ok(None)
            }
            Err(Miss::More) => Err(Miss::More),
        }
    }

    #[inline]
    pub(crate) fn maybe_tag(&mut self, tag: &str) -> Scan<bool> {
        Ok(self.maybe(|cursor| cursor.tag(tag))?.is_some())
    }

    /// Whether `read` would match here.
    pub(crate) fn sees<T>(&self, read: impl FnOnce(&mut Self) -> Scan<T>) -> Scan<bool> {
        let mut copy = *self;
        Ok(copy.maybe(read)?.is_some())
    }

    /// Takes bytes while they are accepted. `accept` must treat every byte of a character alike.
    pub(crate) fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> Scan<&'a str> {
        let start = self.at;
        while accept(self.peek()?) {
            self.at += 1;
        }
        self.text.get(start..self.at).ok_or(Miss::No)
    }

    /// Skips whitespace up to the next token.
    pub(crate) fn space(&mut self) -> Scan {
        self.take_while(is_space).map(drop)
    }

    /// A tool's or a parameter's name.
    pub(crate) fn name(&mut self) -> Scan<&'a str> {
        let name = self.take_while(is_name_byte)?;
        require(!name.is_empty())?;
        Ok(name)
    }

    /// A name in quotes or without.
    pub(crate) fn quoted_name(&mut self) -> Scan<&'a str> {
        let quote = self.peek()?;
        if !matches!(quote, b'"' | b'\'') {
            return self.name();
        }
        self.at += 1;
        let name = self.take_while(|byte| byte != quote && !matches!(byte, b'\n' | b'<' | b'>'))?;
        require(self.peek()? == quote)?;
        self.at += 1;
        Ok(name)
    }

    /// The name that stands here, as far as it has come.
    pub(crate) fn name_so_far(&self) -> &'a str {
        let rest = self.text.get(self.at..).unwrap_or_default();
        let name = rest
            .bytes()
            .take(WINDOW)
            .take_while(|&byte| is_name_byte(byte));
        rest.get(..name.count()).unwrap_or_default()
    }
}

#[inline]
pub(crate) fn require(condition: bool) -> Scan {
    if condition { Ok(()) } else { Err(Miss::No) }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-.:/$@".contains(&byte)
}
