//! All that `toolgate-core` and the bindings may use of this crate's insides. It may change in any release.

#[cfg(feature = "internals")]
pub mod hooks;
mod json_options;

pub use self::json_options::{read_options, read_stop};
pub use crate::frames::extras::ChatExtras;
pub use crate::frames::failure::{from_frame, from_status, tidy, whole_seconds};
pub use crate::json::DEEPEST_JSON;
pub use crate::options::RequestFacts;
pub use crate::text::defuse;
pub use crate::types::attempt::Attempt;
pub use crate::types::named::parse_named;
pub use crate::types::tool::{FREEFORM_KEY, ToolKind, ToolSpec};
use crate::{
    Call, Dialect, End, Error, ErrorKind, Parser, ParserOptions, Rejection, Stop, Tool, Tools,
    Usage,
};
pub use crate::{default_limit, named_enum};

/// A tool's JSON Schema.
pub mod schema {
    pub use crate::schema::{Fit, PatternEngine, PatternMatch, Rewrite, Schema};
}

/// JSON that is read in place.
pub mod json {
    pub use crate::json::repair::repair_object;
    pub use crate::json::{span_in, splice, write_string};

    pub mod string {
        pub use crate::json::string::{
            code_unit, decode, decode_inside, encode, escape_len, inside, trusted_len,
        };
    }

    pub mod walk {
        pub use crate::json::walk::{Member, get, is_empty_object, items, members, text, tokens};
    }
}

pub const DIALECTS: &[Dialect] = Dialect::ALL;

pub fn tool(spec: ToolSpec) -> Tool {
    Tool(spec)
}

#[doc(hidden)]
impl Tools {
    pub fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.get(name)
    }
}

#[doc(hidden)]
impl ParserOptions {
    pub fn request_facts(&mut self) -> &mut RequestFacts {
        &mut self.request
    }
}

#[doc(hidden)]
impl Parser {
    /// They are collected from the first call on.
    pub fn chat_extras(&mut self) -> &mut ChatExtras {
        self.frames.extras()
    }

    pub fn held_bytes(&self) -> usize {
        self.sse.held_bytes() + self.frames.held_bytes() + self.round.held_bytes()
    }
}

#[doc(hidden)]
impl Error {
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    /// Stands in for the update syntax, which another crate may not use.
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn original(&self) -> Option<&str> {
        self.original.as_deref()
    }

    /// What the server's own call parser failed on, as far as it says.
    pub fn unparsed_reply(&self) -> Option<&str> {
        self.unparsed.as_deref()
    }

    /// Changes every text in it.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        self.message = change(&self.message);
        self.original = self.original().map(|body| change(body).into());
        self.unparsed = None;
    }
}

#[doc(hidden)]
impl Call {
    pub fn block(&self) -> Option<&str> {
        self.block.as_deref()
    }

    pub fn written(&self) -> Option<&str> {
        self.written.as_deref()
    }

    /// A gateway has changed the call, whose arguments were `before`.
    pub fn note_written(&mut self, before: &str) {
        self.written.get_or_insert_with(|| before.into());
    }
}

#[doc(hidden)]
impl Rejection {
    pub fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_deref()
    }
}

#[doc(hidden)]
impl End {
    /// The end of a round that a gateway has cut.
    pub fn estimated(stop: Stop, output_tokens: u64) -> Self {
        Self {
            stop,
            usage: Usage {
                output_tokens,
                estimated: true,
                ..Usage::default()
            },
            fault: None,
            summary: Box::default(),
        }
    }
}

pub fn estimate_tokens(bytes: usize) -> u64 {
    Usage::estimate_tokens(bytes)
}
