//! Measures, decodes and encodes JSON strings. It uses nothing else in this crate.

use std::borrow::Cow;

/// How many leading bytes are neither a quote, a backslash nor a control character.
#[inline(always)]
pub(crate) fn plain_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Each term sets the high bit of the first byte that is below its bound; eight bytes a step.
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, 0x20) | equal(b'"') | equal(b'\\')) & (ONES << 7);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8
        + tail
            .iter()
            .take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\')
            .count()
}

/// The length of the valid JSON escape that `bytes` starts with.
#[inline]
pub fn escape_len(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [
            b'\\',
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
            ..,
        ] => Some(2),
        _ => code_unit(bytes).map(|_| 6),
    }
}

/// The length of a valid string's inside, given what follows its opening quote.
#[inline]
pub(crate) fn inside_len(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += plain_len(&bytes[at..]);
        match bytes.get(at)? {
            b'"' => return Some(at),
            _ => at += escape_len(&bytes[at..])?,
        }
    }
}

/// As `inside_len`, but faster, since it does not validate the escapes.
pub fn trusted_len(bytes: &[u8]) -> Option<usize> {
    let is_escaped = |at: usize| {
        bytes[..at]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            % 2
            == 1
    };
    memchr::memchr_iter(b'"', bytes).find(|&at| !is_escaped(at))
}

/// What stands between the quotes of `json`, if it is a string.
pub fn inside(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

/// The text of `json`, if it is a string. Half a surrogate pair becomes U+FFFD.
pub fn decode(json: &str) -> Option<Cow<'_, str>> {
    inside(json).map(decode_inside)
}

/// As [`decode`], for what stands between the quotes.
pub fn decode_inside(inside: &str) -> Cow<'_, str> {
    if !inside.contains('\\') {
        return inside.into();
    }
    let mut text = String::with_capacity(inside.len());
    if unescape(inside, None, &mut text).is_some() {
        text.push(char::REPLACEMENT_CHARACTER);
    }
    text.into()
}

/// `text` as a JSON string.
pub fn encode(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// Appends the text of a valid string's inside.
///
/// A server may split a surrogate pair between two deltas, so a first half at the very end is returned,
/// to be passed as `high` with the next.
pub(crate) fn unescape(mut inside: &str, mut high: Option<u16>, out: &mut String) -> Option<u16> {
    while !inside.is_empty() {
        let unit = code_unit(inside.as_bytes());
        let paired = high
            .take()
            .map(|high| char::decode_utf16([high, unit.unwrap_or(0)]).next());
        let used = match (paired, unit, inside.as_bytes()) {
            (Some(Some(Ok(pair))), ..) => push(out, pair, 6),
            (Some(_), ..) => push(out, char::REPLACEMENT_CHARACTER, 0),
            (None, Some(0xd800..0xdc00), _) => {
                high = unit;
                6
            }
            (None, Some(unit), _) => push(
                out,
                char::from_u32(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER),
                6,
            ),
            (None, None, [b'\\', letter, ..]) => push(out, escaped(*letter), 2),
            (None, None, bytes) => {
                let plain = plain_len(bytes).max(1);
                out.push_str(&inside[..plain]);
                plain
            }
        };
        inside = inside.get(used..).unwrap_or_default();
    }
    high
}

/// Appends `character`, and passes on how many bytes of input it `used`.
fn push(out: &mut String, character: char, used: usize) -> usize {
    out.push(character);
    used
}

fn escaped(letter: u8) -> char {
    match letter {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        other => other.into(),
    }
}

/// The UTF-16 unit of the `\u` escape that `bytes` starts with.
#[inline]
pub fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| {
        Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn surrogates_pair_up_across_deltas_and_are_replaced_alone() {
        let mut text = String::new();
        let high = unescape(r"a\ud83d", None, &mut text);
        assert_eq!(unescape(r"\ude00b", high, &mut text), None);
        assert_eq!(text, "a😀b");
        assert_eq!(
            decode(r#""\ud83dx\ude00\ud83d\u0041\ud83d""#).unwrap(),
            "\u{fffd}x\u{fffd}\u{fffd}A\u{fffd}"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn decoding_undoes_encoding(text in "(?s)(.|[\"\\\\\\x00-\\x20]){0,40}") {
            let json = encode(&text);
            prop_assert_eq!(inside_len(&json.as_bytes()[1..]), Some(json.len() - 2));
            prop_assert_eq!(trusted_len(&json.as_bytes()[1..]), Some(json.len() - 2));
            prop_assert_eq!(decode(&json).unwrap(), text);
        }
    }
}
