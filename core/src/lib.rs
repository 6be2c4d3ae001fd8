#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agents;

mod conversation;
pub mod exchange;
pub mod gateway;
pub mod http;
mod ids;
mod io;
mod json;
mod protocol;
mod report;
pub mod run;
mod settings;
mod store;
mod time;
mod tool_mode;
mod turn;
mod upstream;
mod write;

pub use protocol::Api;
pub use time::Time;
pub use tool_mode::ToolMode;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub use toolgate_parser::internal::hooks as internals;
pub use toolgate_parser::{
    Call, CallKey, Channel, Cut, Dialect, End, Error, ErrorKind, Event, Events, Families, Fault,
    Format, Parser, ParserOptions, Part, Rejection, Repair, RetryReason, Stop, Tool, ToolChoice,
    Tools, Usage, Verdict,
};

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
