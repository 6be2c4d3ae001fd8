//! Fuzzes the repair of JSON.
//!
//! Input: a call's arguments as a model wrote them.

use serde_json::value::RawValue;
use toolgate_core::internals;

/// Fewer brackets than the nesting limit cannot reach it.
const SHALLOW: usize = 100;

/// Valid JSON is never changed, what comes out is valid, and no word is lost or added on the way.
pub fn repair(input: &[u8]) {
    let written = String::from_utf8_lossy(input);
    let repaired = internals::repair(&written);
    if is_json(&written) && written.matches(['{', '[']).count() < SHALLOW {
        assert_eq!(
            repaired.as_deref().map(str::trim),
            Some(written.trim()),
            "valid JSON was changed"
        );
    }
    let Some(repaired) = repaired else { return };
    assert!(is_json(&repaired), "the repair is not JSON: {repaired}");
    assert_eq!(
        internals::repair(&repaired).as_ref(),
        Some(&repaired),
        "a second repair changed it again"
    );
    assert_eq!(
        letters_no_repair_changes(&written),
        letters_no_repair_changes(&repaired),
        "{written:?} became {repaired:?}"
    );
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

/// The letters of `text` that appear in no escape and no literal, so that no repair may add or remove them.
fn letters_no_repair_changes(text: &str) -> String {
    let touchable = |letter: char| "abcdeflnorstu".contains(letter.to_ascii_lowercase());
    text.chars()
        .filter(|&letter| letter.is_alphabetic() && !touchable(letter))
        .collect()
}
