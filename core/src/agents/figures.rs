//! Writes numbers as a person reads them. It uses no other module.

/// Such as `262,144`.
pub(super) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Such as `1 turn` or `12 turns`.
pub(super) fn counted(number: u64, one: &str, several: &str) -> String {
    let noun = if number == 1 { one } else { several };
    format!("{} {noun}", grouped(number))
}

/// A model's size, such as `135M`, `7B` or `30.5B`.
pub(super) fn size(parameters: u64) -> String {
    let millions = parameters.saturating_add(500_000) / 1_000_000;
    let tenths = (millions + 50) / 100;
    match (millions, tenths % 10) {
        (0..1000, _) => format!("{millions}M"),
        (_, 0) => format!("{}B", tenths / 10),
        (_, tenth) => format!("{}.{tenth}B", tenths / 10),
    }
}
