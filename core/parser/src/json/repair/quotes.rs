//! Judges the quotes in a value that was read with unescaped ones as data.
//!
//! Such a reading can go wrong in two ways. The value can swallow broken JSON that follows it, which
//! leaves its quotes inside out. Or one quote can serve as the end of both a word and the value, which
//! leaves an opening quote with no partner.
//!
//! It uses nothing else in this crate.

/// A quote and the text on either side.
#[derive(Clone, Copy)]
struct Quote<'a> {
    before: &'a [u8],
    after: &'a [u8],
}

/// Why `value` may not be what the model meant, if there is a reason.
pub(super) fn check(value: &str) -> Result<(), &'static str> {
    let bytes = value.as_bytes();
    let quotes: Vec<Quote> = memchr::memchr_iter(b'"', bytes)
        .map(|at| Quote {
            before: &bytes[..at],
            after: &bytes[at + 1..],
        })
        .filter(|quote| !quote.is_escaped())
        .collect();
    if quotes.len().is_multiple_of(2) {
        let inside_out =
            |[first, second]: &[Quote; 2]| second.opens_key() || first.closes() && second.opens();
        if quotes.as_chunks().0.iter().any(inside_out) {
            return Err("a quote may end the value before text that is not valid JSON");
        }
    } else if !pairs_up_without_literals(bytes) {
        return Err("a quote opens a word and has no partner");
    }
    Ok(())
}

/// Whether the quotes pair up once inch marks and those inside single quotes are set aside.
fn pairs_up_without_literals(bytes: &[u8]) -> bool {
    let first_word = bytes
        .iter()
        .take_while(|byte| !byte.is_ascii_whitespace())
        .count();
    let last_apostrophe = memchr::memrchr(b'\'', bytes).unwrap_or(0);
    let mut open = None;
    for at in memchr::memchr2_iter(b'"', b'\'', bytes) {
        let mark = bytes[at];
        let quote = Quote {
            before: &bytes[..at],
            after: &bytes[at + 1..],
        };
        match open {
            Some(b'\'') if mark == b'\'' => open = None,
            _ if quote.is_escaped() => {}
            // An opening quote stands where a closing one should, so the pairs cannot be trusted.
            Some(b'"') if mark == b'"' && quote.opens() => return false,
            Some(opener) if opener == mark => open = None,
            Some(_) => {}
            None if mark == b'\'' => {
                if !quote.is_apostrophe() && at != last_apostrophe {
                    open = Some(mark);
                }
            }
            None if quote.is_inch_mark() => {}
            // In the first word, the quote that opened the value could be its partner.
            None if quote.closes()
                && at > first_word
                && !quote.after.trim_ascii_start().is_empty() => {}
            None => open = Some(mark),
        }
    }
    open != Some(b'"')
}

/// Whether valid `json` may be only a prefix, whose last quote is really part of its last string:
/// that string has left a quote or a brace open.
pub(crate) fn may_go_on(json: &str) -> bool {
    let Some(before) = before_last_quote(json).map(str::as_bytes) else {
        return false;
    };
    let is_escaped = |at: usize| {
        Quote {
            before: &before[..at],
            after: &[],
        }
        .is_escaped()
    };
    let mut start = 0;
    let mut is_odd = false;
    for at in memchr::memrchr_iter(b'"', before) {
        if !is_escaped(at) {
            start = at;
            break;
        }
        is_odd = !is_odd;
    }
    let count = |brace| memchr::memchr_iter(brace, &before[start..]).count();
    is_odd || ends_where_a_quote_opens(json) || count(b'{') > count(b'}')
}

/// Whether the last string of valid `json` ends where source code would open a string, as in `"print("}`.
pub(crate) fn ends_where_a_quote_opens(json: &str) -> bool {
    before_last_quote(json)
        .is_some_and(|value| value.ends_with([' ', '(', '[', '{', '=', ',', '+', '\'']))
}

fn before_last_quote(json: &str) -> Option<&str> {
    json.trim_end_matches(['}', ']', ' ', '\n', '\r', '\t'])
        .strip_suffix('"')
}

impl Quote<'_> {
    fn previous(self) -> u8 {
        self.before.last().copied().unwrap_or(b' ')
    }

    fn next(self) -> u8 {
        self.after.first().copied().unwrap_or(b' ')
    }

    fn is_escaped(self) -> bool {
        self.before
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            % 2
            == 1
    }

    fn is_apostrophe(self) -> bool {
        self.previous().is_ascii_alphanumeric()
            && (self.next().is_ascii_alphanumeric() || self.next() == b' ')
    }

    fn is_inch_mark(self) -> bool {
        self.previous().is_ascii_digit() && !self.next().is_ascii_alphanumeric()
    }

    fn closes(self) -> bool {
        let follows_word =
            !self.previous().is_ascii_whitespace() && !b"([{=,:+'\"".contains(&self.previous());
        follows_word && (self.next().is_ascii_whitespace() || b",;}]".contains(&self.next()))
    }

    fn opens(self) -> bool {
        let starts_word = self.next().is_ascii_alphanumeric()
            || !self.next().is_ascii()
            || b"/$~".contains(&self.next());
        starts_word && (self.previous().is_ascii_whitespace() || b":,[".contains(&self.previous()))
    }

    /// Whether `name":` follows.
    fn opens_key(self) -> bool {
        let name = self
            .after
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
            .count();
        let rest = self.after[name..].strip_prefix(b"\"").unwrap_or_default();
        name > 0 && rest.trim_ascii_start().starts_with(b":")
    }
}
