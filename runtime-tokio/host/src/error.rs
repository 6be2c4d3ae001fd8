//! The error that a command shows to the user when it cannot go on.

use std::process::ExitCode;
use std::{fmt, iter};

/// A failure to show to the user.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    /// A failure in these words.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// What was being attempted, then `cause` and each of its sources.
    pub fn caused(attempt: impl fmt::Display, cause: &dyn std::error::Error) -> Self {
        Self(format!("{attempt}: {}", chain(cause)))
    }

    /// Prints the failure to standard error, and gives the status to exit with.
    pub fn report(&self) -> ExitCode {
        eprintln!("error: {self}");
        ExitCode::FAILURE
    }
}

/// Joins the messages of `error` and its sources, since an HTTP library's own message seldom says
/// more than "error sending request".
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let mut messages: Vec<String> = iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    messages.dedup();
    messages.join(": ")
}

impl From<toolgate_core::Error> for Error {
    fn from(error: toolgate_core::Error) -> Self {
        Self(error.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
