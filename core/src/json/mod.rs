//! JSON as models write it.

/// Repairs arguments stored in a history. `None` when they are not a JSON object even then.
pub(crate) fn repair_stored_arguments(arguments: &str) -> Option<String> {
    let valid = serde_json::from_str::<&serde_json::value::RawValue>(arguments).ok()?;
    valid.get().starts_with('{').then(|| arguments.to_owned())
}

/// Appends `text` as a JSON string, quotes included.
pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}
