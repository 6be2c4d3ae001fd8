//! Removes the escaping of JSON, HTML, URLs and terminals from a text, however often it was applied.
//!
//! The result is only for comparing. It is not the original text: a run of backslashes counts as one,
//! so that a value and its escaped copy come out the same.

use std::borrow::Cow;

/// How many different escapings may lie on top of each other.
const MAX_PASSES: usize = 4;
const LONGEST_ENTITY: usize = 12;
const ESCAPE: char = '\u{1b}';
/// They have no width, so they do not part two words.
const INVISIBLE: [char; 6] = [
    '\u{ad}', '\u{200b}', '\u{200c}', '\u{200d}', '\u{2060}', '\u{feff}',
];
/// The names of the characters from U+00C0 on. Other named entities are nearly all punctuation.
const LATIN_ENTITIES: &str = "Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute \
    Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash \
    Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil \
    egrave eacute ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml \
    divide oslash ugrave uacute ucirc uuml yacute thorn yuml";

pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for _ in 0..MAX_PASSES {
        match unescape_once(&text) {
            Some(plainer) => text = Cow::Owned(plainer),
            None => break,
        }
    }
    text
}

/// `None` if there is nothing to remove.
fn unescape_once(text: &str) -> Option<String> {
    let may_start = |it: char| matches!(it, '\\' | '&' | '%' | ESCAPE) || INVISIBLE.contains(&it);
    // Bytes, because a URL escapes each byte of a character by itself.
    let mut out = Vec::new();
    let mut copied = 0;
    for (at, _) in text.match_indices(may_start) {
        if at < copied {
            continue;
        }
        let Some((meaning, rest)) = read_escape(&text[at..]) else {
            continue;
        };
        out.extend_from_slice(&text.as_bytes()[copied..at]);
        match meaning {
            Meaning::Nothing => {}
            Meaning::Byte(byte) => out.push(byte),
            Meaning::Character(it) => out.extend_from_slice(it.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        copied = text.len() - rest.len();
    }
    if copied == 0 {
        return None;
    }
    out.extend_from_slice(&text.as_bytes()[copied..]);
    Some(String::from_utf8_lossy(&out).into_owned())
}

enum Meaning {
    Nothing,
    Byte(u8),
    Character(char),
}

/// The meaning of the escape that `text` starts with, and the text after it.
fn read_escape(text: &str) -> Option<(Meaning, &str)> {
    let mut characters = text.chars();
    let first = characters.next()?;
    let rest = characters.as_str();
    match first {
        '\\' => Some(read_backslash(rest.trim_start_matches('\\'))),
        '&' => read_entity(rest),
        '%' => {
            let byte = u8::try_from(hex(rest.get(..2)?)?).ok()?;
            Some((Meaning::Byte(byte), &rest[2..]))
        }
        ESCAPE => {
            let colours = rest.strip_prefix('[')?;
            let end = colours.trim_start_matches(|it: char| it.is_ascii_digit() || it == ';');
            Some((Meaning::Nothing, end.strip_prefix(['m', 'K'])?))
        }
        _ => Some((Meaning::Nothing, rest)),
    }
}

fn read_backslash(rest: &str) -> (Meaning, &str) {
    let digits = match rest.bytes().next() {
        Some(b'n' | b'r') => return (Meaning::Character('\n'), &rest[1..]),
        Some(b't' | b'b' | b'f') => return (Meaning::Character(' '), &rest[1..]),
        Some(b'u') => 4,
        Some(b'x') => 2,
        _ => return (Meaning::Nothing, rest),
    };
    match rest.get(1..=digits).and_then(hex) {
        Some(code) => (character(code), &rest[1 + digits..]),
        None => (Meaning::Nothing, rest),
    }
}

fn read_entity(rest: &str) -> Option<(Meaning, &str)> {
    let len = rest
        .bytes()
        .take(LONGEST_ENTITY)
        .position(|it| it == b';')?;
    let name = &rest[..len];
    let meaning = match name {
        "lt" => Meaning::Character('<'),
        "gt" => Meaning::Character('>'),
        "amp" => Meaning::Character('&'),
        "quot" => Meaning::Character('"'),
        "apos" => Meaning::Character('\''),
        _ if name.starts_with("#x") || name.starts_with("#X") => character(hex(&name[2..])?),
        _ if name.starts_with('#') => character(name[1..].parse().ok()?),
        _ if len >= 3 && name.bytes().all(|it| it.is_ascii_alphabetic()) => {
            let mut latin = LATIN_ENTITIES.split(' ').zip('\u{c0}'..);
            let letter = latin.find(|(known, _)| *known == name);
            Meaning::Character(letter.map_or(' ', |(_, letter)| letter))
        }
        _ => return None,
    };
    Some((meaning, &rest[len + 1..]))
}

fn character(code: u32) -> Meaning {
    Meaning::Character(char::from_u32(code).unwrap_or(' '))
}

fn hex(digits: &str) -> Option<u32> {
    if !digits.bytes().all(|it| it.is_ascii_hexdigit()) {
        return None;
    }
    u32::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::unescape;

    #[test]
    fn every_escaping_gives_the_same_text() {
        for escaped in [
            "<é \"ÿ\">\n",
            r#"\u003c\u00e9 \"\u00ff\"\u003e\n"#,
            r#"<\\u00e9 \\\"ÿ\\\">\\n"#,
            "&lt;&eacute; &quot;&yuml;&#34;&#x3e;&#10;",
            r"&amp;lt;é\u0026nbsp;&amp;quot;ÿ\x22>\n",
            "%3C%C3%A9%20%22ÿ%22%3E%0A",
            "<\u{2060}\u{1b}[1;32mé\u{1b}[0m \"ÿ\">\n",
        ] {
            assert_eq!(unescape(escaped), "<é \"ÿ\">\n", "{escaped}");
        }
    }

    #[test]
    fn what_only_looks_like_an_escape_stays() {
        for text in ["a && b; c", "100%", "5%é", "&é;", "&#;", "\u{1b}[é"] {
            assert_eq!(unescape(text), text);
        }
    }
}
