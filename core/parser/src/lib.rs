#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod family;
mod frames;
mod gate;
mod grammar;
pub mod hints;
#[doc(hidden)]
pub mod internal;
pub mod json;
mod native;
mod options;
mod parser;
mod quotation;
mod round;
pub mod schema;
mod sse;
mod text;
mod types;

pub use family::Families;
pub use grammar::CallGrammar;
pub use options::{ParserOptions, Provisional, RequestFacts};
pub use parser::{Events, Parser};
pub use quotation::QuotableTexts;
pub use text::{FenceTracker, defuse, escape_markers};
pub use types::attempt::Attempt;
pub use types::call_key::CallKey;
pub use types::dialect::Dialect;
pub use types::error::{Error, ErrorKind};
pub use types::event::{
    Call, Channel, Cut, End, Event, Fault, Format, Part, Rejection, Repair, RetryReason, Stop,
    Usage, Verdict,
};
pub use types::span::{Input, Span};
pub use types::summary::{LeftOutCall, LeftOutReason, RoundSummary};
pub use types::tool::{FREEFORM_KEY, Tool, ToolChoice, ToolKind, ToolSpec, Tools};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
