//! Printing for people.

use std::io::{self, Write};

use toolgate_host::Error;

/// Writes to standard output. A reader that has had enough, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> Result<(), Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::caused("cannot print", &error))
        }
        _ => Ok(()),
    }
}

/// A model's text, with everything that a terminal would obey spelled out.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
