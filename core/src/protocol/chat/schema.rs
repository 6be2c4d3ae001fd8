//! A tool's schema in the keywords that a server reads. Calls are checked against the client's own.

use std::borrow::Cow;

use toolgate_parser::schema::Rewrite;

use crate::upstreams::{Quirk, Quirks};

pub(super) fn fitted(schema: &str, quirks: Quirks) -> Cow<'_, [u8]> {
    let rewrite = Rewrite {
        basic_keywords: quirks.has(Quirk::PlainSchemas),
        needs_properties: quirks.has(Quirk::NeedsProperties),
        no_patterns: quirks.has(Quirk::NoPatterns),
        no_references: quirks.has(Quirk::NoRefs),
    };
    match rewrite.apply(schema) {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}
