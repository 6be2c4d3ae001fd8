//! Makes untrusted text safe to show in a log or a timeline.

use crate::config::Settings;

/// At most `max_chars` of `text` on one line, with no control character and no key.
pub(crate) fn excerpt(text: &str, max_chars: usize, settings: &Settings) -> String {
    let text = settings.redact(start_of(text));
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The part of `text` that is searched for keys. It is far longer than any excerpt, so a key that
/// crosses the excerpt's end is still found whole.
pub(crate) fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(16 << 10)]
}
