//! The bodies of the fuzz targets. Each panics when its input breaks one of toolgate's guarantees.
//!
//! An input is a few bytes of settings and then plain wire text, so that a fixture can be a seed and
//! a finding can be read.

mod checks;
mod input;
mod mutate;
mod targets;

pub use mutate::mutate;
pub use targets::exchange::exchange;
pub use targets::ffi::ffi;
pub use targets::gateway::gateway;
pub use targets::parser::{fast_path, stream};
pub use targets::repair::repair;
pub use targets::request::request;
pub use targets::slips::slips;
pub use targets::sse::sse;
pub use targets::text::text;
