//! The one error type.

use std::fmt;

use serde::Serialize;

use crate::named_enum;

named_enum! {
    /// What went wrong, in the classes that clients act on.
    pub enum ErrorKind {
        /// A request or a setting is malformed.
        InvalidRequest = "invalid_request",
        /// A key is missing or wrong.
        Authentication = "authentication",
        /// The request is not allowed.
        Permission = "permission",
        /// No such route, model or run.
        NotFound = "not_found",
        /// The request is past a size limit.
        TooLarge = "too_large",
        /// The prompt does not fit the model's context window.
        ContextOverflow = "context_overflow",
        /// Too many requests; see [`Error::retry_after`].
        RateLimited = "rate_limited",
        /// The upstream is too busy.
        Overloaded = "overloaded",
        /// The upstream could not be reached, or its stream broke off.
        Disconnected = "disconnected",
        /// The upstream reported a failure or broke its protocol.
        Upstream = "upstream",
        /// The upstream took too long.
        Timeout = "timeout",
        /// Every round of the turn was refused.
        AttemptsExhausted = "attempts_exhausted",
    }
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Error {
    /// The class of failure.
    pub kind: ErrorKind,
    /// The cause, and what to do where that is known.
    pub message: String,
    /// The HTTP status that suits it.
    pub status: u16,
    /// Seconds to wait before trying again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
    /// True when sending the same request again cannot help.
    pub permanent: bool,
    /// The upstream refuses because the account's credit is spent, whatever its status.
    #[serde(skip)]
    pub is_out_of_credit: bool,
    /// An Anthropic upstream's own error body, which an Anthropic client gets unchanged.
    #[serde(skip)]
    pub original: Option<Box<str>>,
    /// A chat server's own error object, for the members that a client of OpenAI's APIs reads in it.
    #[serde(skip)]
    pub details: Option<Box<str>>,
    /// Set if the server's own call parser failed: the model's text as far as the server quotes it.
    #[serde(skip)]
    pub unparsed_reply: Option<Box<str>>,
}

impl Error {
    /// A failure of this `kind`, with the status that suits it.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let status = match kind {
            ErrorKind::InvalidRequest | ErrorKind::ContextOverflow => 400,
            ErrorKind::Authentication => 401,
            ErrorKind::Permission => 403,
            ErrorKind::NotFound => 404,
            ErrorKind::TooLarge => 413,
            // A 4xx, because agents repeat a 5xx up to 30 times and not all read `x-should-retry`.
            ErrorKind::AttemptsExhausted => 422,
            ErrorKind::RateLimited => 429,
            ErrorKind::Disconnected | ErrorKind::Upstream => 502,
            ErrorKind::Overloaded => 503,
            ErrorKind::Timeout => 504,
        };
        let permanent = kind == ErrorKind::AttemptsExhausted;
        Self {
            kind,
            message: message.into(),
            status,
            retry_after: None,
            permanent,
            is_out_of_credit: false,
            original: None,
            details: None,
            unparsed_reply: None,
        }
    }

    /// A malformed request or setting.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    /// The same failure with another HTTP status.
    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// The same failure, worth trying again after so many seconds.
    pub fn with_retry_after(mut self, seconds: u64) -> Self {
        self.retry_after = Some(seconds);
        self
    }

    /// The same failure, marked as one that trying again cannot help.
    pub fn into_permanent(mut self) -> Self {
        self.permanent = true;
        self
    }

    /// Applies `change`, such as the removal of keys, to every text that a client may be shown.
    /// The unparsed reply is dropped.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        self.message = change(&self.message);
        self.original = self.original.as_deref().map(|body| change(body).into());
        self.details = self.details.as_deref().map(|body| change(body).into());
        self.unparsed_reply = None;
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
