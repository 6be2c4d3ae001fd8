//! All that `toolgate-core` may use of this crate's insides. It may change in any release.

#[cfg(feature = "internals")]
pub mod hooks;

pub use crate::frames::extras::ChatExtras;
pub use crate::frames::failure::{from_frame, from_status, tidy, whole_seconds};
pub use crate::options::{DEEPEST_JSON, RequestFacts};
pub use crate::text::defuse;
pub use crate::types::named::parse_named;
pub use crate::types::results::{ResultTexts, ToolResults};
pub use crate::types::tool::{FREEFORM_KEY, ToolKind, ToolSpec};
use crate::{Call, Dialect, Error, ErrorKind, Parser, ParserOptions, Tool, Tools, Usage};
pub use crate::{default_limit, named_enum};

/// JSON that is read in place.
pub mod json {
    pub use crate::json::repair::repair_object;
    pub use crate::json::{span_in, write_string};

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
    /// Whether the model has produced anything, shown or held.
    pub fn has_content(&self) -> bool {
        self.round.has_content()
    }

    /// Whether the finish reason has come, so that only usage can follow.
    pub fn has_stop_reason(&self) -> bool {
        self.frames.has_stop_reason()
    }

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

    /// Changes every text in it.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        self.message = change(&self.message);
        self.original = self.original().map(|body| change(body).into());
    }
}

#[doc(hidden)]
impl Call {
    pub fn block(&self) -> Option<&str> {
        self.block.as_deref()
    }
}

pub fn estimate_tokens(bytes: usize) -> u64 {
    Usage::estimate_tokens(bytes)
}
