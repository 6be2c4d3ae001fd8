//! A strict JSON check that resumes where it stopped, so a payload is read once however it arrives.
//!
//! It uses only `string`.

use smallvec::SmallVec;

use super::string::plain_len;
use super::{is_space, skip_space};

/// What the text so far is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScanStatus {
    /// The start of a value.
    Unfinished,
    /// One value, which ends at this position. More text may follow.
    Complete(usize),
    Invalid,
    TooDeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ScanState {
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    CommaOrClose,
    String,
    Escape,
    Hex { left: u8 },
    Number(Number),
    Literal { left: &'static [u8] },
    Over(ScanStatus),
}

/// The part of a number that was read last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Number {
    Start,
    Minus,
    Zero,
    Whole,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
}

impl Number {
    /// The part that `byte` belongs to, if it can continue the number.
    fn after(self, byte: u8) -> Option<Self> {
        use Number::*;
        Some(match (self, byte) {
            (Start, b'-') => Minus,
            (Start | Minus, b'0') => Zero,
            (Start | Minus | Whole, b'0'..=b'9') => Whole,
            (Zero | Whole, b'.') => Point,
            (Point | Fraction, b'0'..=b'9') => Fraction,
            (Zero | Whole | Fraction, b'e' | b'E') => E,
            (E, b'+' | b'-') => ExponentSign,
            (E | ExponentSign | Exponent, b'0'..=b'9') => Exponent,
            _ => return None,
        })
    }

    fn may_end(self) -> bool {
        matches!(
            self,
            Self::Zero | Self::Whole | Self::Fraction | Self::Exponent
        )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Scanner {
    at: usize,
    state: ScanState,
    in_key: bool,
    /// The closing bracket of each open container.
    open: SmallVec<[u8; 16]>,
    max_depth: usize,
}

impl Scanner {
    pub(crate) fn new(max_depth: usize) -> Self {
        Self {
            at: 0,
            state: ScanState::Value,
            in_key: false,
            open: SmallVec::new(),
            max_depth,
        }
    }

    /// How far it has read.
    pub(crate) fn position(&self) -> usize {
        self.at
    }

    /// Reads on in `text`, which must start with what earlier calls were given.
    #[inline]
    pub(crate) fn scan(&mut self, text: &str) -> ScanStatus {
        let bytes = text.as_bytes();
        loop {
            match self.state {
                ScanState::Over(status) => return status,
                ScanState::String => self.at += plain_len(bytes.get(self.at..).unwrap_or_default()),
                _ => {}
            }
            let Some(&byte) = bytes.get(self.at) else {
                return ScanStatus::Unfinished;
            };
            self.at += 1;
            self.state = self.step(byte);
        }
    }

    fn step(&mut self, byte: u8) -> ScanState {
        use ScanState::*;
        match (self.state, byte) {
            (String, b'"') if self.in_key => Colon,
            (String, b'"') => self.after_value(),
            (String, b'\\') => Escape,
            (Escape, b'u') => Hex { left: 4 },
            (Escape, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => String,
            (Hex { left: 1 }, _) if byte.is_ascii_hexdigit() => String,
            (Hex { left }, _) if byte.is_ascii_hexdigit() => Hex { left: left - 1 },
            (Number(number), _) => self.number(number, byte),
            (Literal { left: [last] }, _) if *last == byte => self.after_value(),
            (
                Literal {
                    left: [next, left @ ..],
                },
                _,
            ) if *next == byte => Literal { left },
            (Value | ValueOrClose | Key | KeyOrClose | Colon | CommaOrClose, _)
                if is_space(byte) =>
            {
                self.state
            }
            (ValueOrClose | KeyOrClose | CommaOrClose, _) if self.open.last() == Some(&byte) => {
                self.open.pop();
                self.after_value()
            }
            (Value | ValueOrClose | Key | KeyOrClose, b'"') => {
                self.in_key = matches!(self.state, Key | KeyOrClose);
                String
            }
            (Value | ValueOrClose, _) => self.value(byte),
            (CommaOrClose, b',') if self.open.last() == Some(&b'}') => Key,
            (CommaOrClose, b',') | (Colon, b':') => Value,
            _ => Over(ScanStatus::Invalid),
        }
    }

    fn value(&mut self, first: u8) -> ScanState {
        match first {
            b'{' | b'[' if self.open.len() >= self.max_depth => {
                ScanState::Over(ScanStatus::TooDeep)
            }
            b'{' => {
                self.open.push(b'}');
                ScanState::KeyOrClose
            }
            b'[' => {
                self.open.push(b']');
                ScanState::ValueOrClose
            }
            b't' => ScanState::Literal { left: b"rue" },
            b'f' => ScanState::Literal { left: b"alse" },
            b'n' => ScanState::Literal { left: b"ull" },
            _ => self.number(Number::Start, first),
        }
    }

    fn number(&mut self, number: Number, byte: u8) -> ScanState {
        match number.after(byte) {
            Some(number) => ScanState::Number(number),
            None if number.may_end() => {
                self.at -= 1;
                self.after_value()
            }
            None => ScanState::Over(ScanStatus::Invalid),
        }
    }

    fn after_value(&self) -> ScanState {
        if self.open.is_empty() {
            ScanState::Over(ScanStatus::Complete(self.at))
        } else {
            ScanState::CommaOrClose
        }
    }
}

/// The length of the JSON number that `text` starts with.
#[inline]
pub(crate) fn number_len(text: &[u8]) -> Option<usize> {
    // Most numbers are positive integers, which need no state machine.
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if matches!(text, [b'1'..=b'9', ..]) && !matches!(text.get(digits), Some(b'.' | b'e' | b'E')) {
        return Some(digits);
    }
    let mut number = Number::Start;
    let mut len = 0;
    while let Some(next) = text.get(len).and_then(|&byte| number.after(byte)) {
        number = next;
        len += 1;
    }
    if number.may_end() { Some(len) } else { None }
}

/// Whether `text` is exactly one JSON number.
pub(crate) fn is_number(text: &[u8]) -> bool {
    number_len(text) == Some(text.len())
}

/// Whether `text` is one JSON value and nothing else but whitespace.
pub(crate) fn is_valid(text: &str, max_depth: usize) -> bool {
    match Scanner::new(max_depth).scan(text) {
        ScanStatus::Complete(end) => skip_space(text, end) == text.len(),
        ScanStatus::Unfinished => is_number(super::trim(text).as_bytes()),
        ScanStatus::Invalid | ScanStatus::TooDeep => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nesting_is_refused_one_past_the_limit() {
        assert_eq!(
            Scanner::new(3).scan("[{\"a\":[]}] x"),
            ScanStatus::Complete(10)
        );
        assert_eq!(Scanner::new(3).scan("[{\"a\":[["), ScanStatus::TooDeep);
    }

    #[rustfmt::skip]
    const TOKENS: &[&str] = &[
        "[", "]", "{", "}", ",", ":", " ", "\n", "\"", "\\", "\"a\"", "{\"a\":", ",\"b\":", "[1,", r#""\n""#, r#""\u00e9""#,
        r#""\u00g0""#, r#""\u00eg""#, r#""\x""#, "true", "false", "null", "nul", "trxe", "-", "0", "12", ".", ".5", "e", "E+", "e-1",
    ];

    proptest! {
        #![proptest_config(crate::seeded(20_000))]

        #[test]
        fn agrees_with_serde_json(tokens in proptest::collection::vec(
            proptest::sample::select(TOKENS),
            0..7,
        )) {
            let text = tokens.concat();
            let expected = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            prop_assert_eq!(is_valid(&text, 128), expected);
            let mut scanner = Scanner::new(128);
            let piecewise = (0..=text.len()).map(|end| scanner.scan(&text[..end])).last();
            prop_assert_eq!(piecewise, Some(Scanner::new(128).scan(&text)));
        }
    }
}
