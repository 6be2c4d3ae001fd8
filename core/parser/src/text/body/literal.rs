//! Converts one Python call, whose arguments must be literals, to JSON. It uses only `json`.

use crate::json::{is_number, string};

struct PythonReader<'a> {
    rest: &'a str,
    json: String,
}

/// The name in `name(key=value, …)`, and its arguments as an object.
pub(super) fn call(text: &str, max_depth: usize) -> Option<(&str, String)> {
    let (name, rest) = text.split_once('(')?;
    let mut reader = PythonReader {
        rest,
        json: String::new(),
    };
    reader.sequence("{", ")", "}", |reader| {
        let key = reader.word(b"_-")?;
        reader.json.push_str(&string::encode(key));
        reader.member_value("=", max_depth)
    })?;
    let name = name.trim();
    if name.contains(char::is_whitespace) || !reader.rest.is_empty() {
        return None;
    }
    Some((name, reader.json))
}

pub(super) fn opening_quote(text: &[u8]) -> Option<&'static str> {
    ["\"\"\"", "'''", "\"", "'"]
        .into_iter()
        .find(|quote| text.starts_with(quote.as_bytes()))
}

impl<'a> PythonReader<'a> {
    fn value(&mut self, depth_left: usize) -> Option<()> {
        let depth_left = depth_left.checked_sub(1)?;
        if self.take("[") {
            return self.sequence("[", "]", "]", |reader| reader.value(depth_left));
        }
        if self.take("(") {
            return self.sequence("[", ")", "]", |reader| reader.value(depth_left));
        }
        if self.take("{") {
            return self.sequence("{", "}", "}", |reader| {
                reader.string()?;
                reader.member_value(":", depth_left)
            });
        }
        if opening_quote(self.rest.trim_start_matches(['r', 'R']).as_bytes()).is_some() {
            return self.string();
        }
        let json = match self.word(b"+-.")? {
            "True" | "true" => "true",
            "False" | "false" => "false",
            "None" | "null" => "null",
            number if is_number(number.as_bytes()) => number,
            _ => return None,
        };
        self.json.push_str(json);
        Some(())
    }

    fn member_value(&mut self, separator: &str, depth_left: usize) -> Option<()> {
        if !self.take(separator) {
            return None;
        }
        self.json.push(':');
        self.value(depth_left)
    }

    /// Entries up to `closer`, written between `open` and `close`.
    fn sequence(
        &mut self,
        open: &str,
        closer: &str,
        close: &str,
        entry: impl Fn(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.json.push_str(open);
        let mut separator = "";
        while !self.take(closer) {
            self.json.push_str(std::mem::replace(&mut separator, ","));
            entry(self)?;
            if !self.take(",") && !self.rest.starts_with(closer) {
                return None;
            }
        }
        self.json.push_str(close);
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        let is_raw = self.take("r") || self.take("R");
        let quote = opening_quote(self.rest.as_bytes())?;
        self.rest = &self.rest[quote.len()..];
        let mut text = String::new();
        let start = self.rest;
        while !self.rest.starts_with(quote) {
            match self.character()? {
                '\\' if is_raw => text.extend(['\\', self.character()?]),
                '\\' => self.escape(&mut text)?,
                character => text.push(character),
            }
        }
        // Python allows no raw line break in such a string. If it has one, the model escaped nothing, and
        // a backslash may or may not start an escape.
        let written = &start[..start.len() - self.rest.len()];
        if quote.len() == 1 && written.contains('\\') && written.replace("\\\n", "").contains('\n')
        {
            return None;
        }
        self.rest = &self.rest[quote.len()..];
        self.json.push_str(&string::encode(&text));
        Some(())
    }

    fn escape(&mut self, text: &mut String) -> Option<()> {
        let character = match self.character()? {
            '\n' => return Some(()),
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'a' => '\u{7}',
            'b' => '\u{8}',
            'v' => '\u{b}',
            'f' => '\u{c}',
            'x' => char::from_u32(self.hex(2)?)?,
            'u' => self.unicode_escape()?,
            'U' => char::from_u32(self.hex(8)?)?,
            own @ ('\\' | '\'' | '"') => own,
            // Python reads `\1` as octal, but a model that writes it means a back-reference.
            other => {
                text.push('\\');
                other
            }
        };
        text.push(character);
        Some(())
    }

    /// Models write a character beyond U+FFFF as JSON does, in two escapes.
    fn unicode_escape(&mut self) -> Option<char> {
        let first = self.hex(4)?;
        char::from_u32(first).or_else(|| {
            self.rest = self.rest.strip_prefix("\\u")?;
            char::decode_utf16([first as u16, self.hex(4)? as u16])
                .next()?
                .ok()
        })
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        (0..digits).try_fold(0, |code, _| {
            Some(code << 4 | self.character()?.to_digit(16)?)
        })
    }

    fn character(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let first = characters.next();
        self.rest = characters.as_str();
        first
    }

    fn word(&mut self, marks: &[u8]) -> Option<&'a str> {
        let in_word =
            |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || marks.contains(byte);
        let (word, rest) = self
            .rest
            .split_at(self.rest.bytes().take_while(in_word).count());
        self.rest = rest;
        if word.is_empty() { None } else { Some(word) }
    }

    /// Skips whitespace, and then `token` if it is there.
    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        true
    }
}
