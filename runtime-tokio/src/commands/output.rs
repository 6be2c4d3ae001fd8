//! Prints to standard output, and makes a model's text safe for a terminal.

use std::io::{self, Write};

use toolgate_host::Error;

/// Writes to standard output. A closed pipe, as when `head` has read enough, is not an error.
pub(crate) fn print(text: &str) -> Result<(), Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::caused("cannot print", &error))
        }
        _ => Ok(()),
    }
}

/// Escapes the control characters in a model's text, which a terminal would act on. Serialized JSON
/// stays valid: it can hold only DEL and the C1 controls, and they get JSON's own escape.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            '\u{7f}'..='\u{9f}' => shown += &format!("\\u{:04x}", u32::from(character)),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
