#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agents;
mod client;
mod conversation;
mod dialect;
mod error;
mod event;
pub mod exchange;
mod gate;
pub mod gateway;
pub mod http;
mod ids;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod json;
mod native;
mod parser;
pub mod run;
mod settings;
mod sse;
mod store;
mod text;
mod time;
mod tool;
mod upstream;
mod write;

pub use dialect::{Api, Dialect, ToolMode};
pub use error::{Error, ErrorKind};
pub use event::{
    Call, Channel, Cut, End, Event, Fault, Format, Part, Rejection, Repair, RetryReason, Stop, Usage, Verdict,
};
pub use parser::{Events, Parser, ParserOptions};
pub use time::Time;
pub use tool::{Tool, ToolChoice, Tools};

/// Compiles and runs the examples of the embedding page.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingPage;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
