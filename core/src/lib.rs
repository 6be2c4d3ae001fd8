#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agents;
mod base;
#[doc(hidden)]
pub mod cli;
mod config;
mod conversation;
mod eval;
pub mod exchange;
pub mod gateway;
mod io;
mod json;
mod protocol;
mod report;
pub mod run;
mod store;
mod turn;
mod upstreams;

pub use base::http;
pub use base::time::Time;
pub use protocol::Api;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub use toolgate_parser::internal::hooks as internals;
pub use toolgate_parser::{
    Call, CallGrammar, CallKey, Channel, Cut, Dialect, End, Error, ErrorKind, Event, Events,
    Families, Fault, Format, Input, Parser, ParserOptions, Part, Provisional, Rejection, Repair,
    RetryReason, Span, Stop, Tool, ToolChoice, Tools, Usage, Verdict,
};
pub use upstreams::ToolMode;

/// Compiles and runs the examples of the embedding page.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingPage;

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
