//! One module for each fuzz target. They use `input` to decode the fuzzer's bytes, and `checks`.

pub mod exchange;
pub mod ffi;
pub mod gateway;
pub mod parser;
pub mod repair;
pub mod request;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../core/tests/kit/seen.rs"]
mod seen;
pub mod slips;
pub mod sse;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../core/tests/kit/store.rs"]
mod store;
pub mod text;
