//! Makes replacements for the tool names and call ids that an upstream would refuse.
//!
//! A replacement depends only on the history before it, so every later turn gets the same one.

const MAX_NAME: usize = 64;
/// OpenAI refuses a longer id.
pub(super) const MAX_OPENAI_ID: usize = 40;
const TAG_DIGITS: usize = 12;

/// Whether `text` is in the alphabet that every API takes.
pub(crate) fn is_plain(text: &str) -> bool {
    text.chars().all(is_plain_char)
}

/// The name to use upstream, if `name` would be refused there.
pub(super) fn alias(name: &str) -> Option<String> {
    let fits = (1..=MAX_NAME).contains(&name.len()) && is_plain(name);
    if fits {
        None
    } else {
        Some(tagged(name, 0, MAX_NAME))
    }
}

/// An id that every upstream takes. Each `salt` gives another.
pub(super) fn fresh_id(id: &str, salt: usize) -> String {
    tagged(if id.is_empty() { "call" } else { id }, salt, MAX_OPENAI_ID)
}

/// Whether `id` is nine letters or digits, the only form that Mistral's templates take.
pub(super) fn is_nine_chars(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// As [`fresh_id`], of nine characters.
pub(super) fn nine_char_id(id: &str, salt: usize) -> String {
    tagged(id, salt, TAG_DIGITS + 1)
        .chars()
        .rev()
        .take(9)
        .collect()
}

/// The one name that a model uses for a tool in a Responses namespace.
pub(crate) fn flatten(namespace: &str, name: &str) -> String {
    match namespace {
        // The namespace that every top-level tool is in.
        "" | "functions" => name.to_owned(),
        _ => format!("{}__{name}", namespace.trim_end_matches("__")),
    }
}

fn is_plain_char(char: char) -> bool {
    char.is_ascii_alphanumeric() || matches!(char, '_' | '-')
}

/// The readable start of `text`, then a hash that tells it from others with the same start.
fn tagged(text: &str, salt: usize, max_len: usize) -> String {
    let start = text
        .chars()
        .map(|char| if is_plain_char(char) { char } else { '_' });
    let start: String = start.take(max_len - TAG_DIGITS - 1).collect();
    // FNV-1a, because the standard hasher may change between releases.
    let bytes = (salt as u64).to_le_bytes().into_iter().chain(text.bytes());
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!(
        "{start}_{:0TAG_DIGITS$x}",
        (hash ^ (hash >> 48)) & 0xffff_ffff_ffff
    )
}
