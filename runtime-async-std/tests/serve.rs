//! The integration suite, over the async-std binary.

#[path = "../../runtime-tokio/tests/suite/mod.rs"]
mod suite;

#[cfg(target_os = "linux")]
use {async_std::task::block_on, toolgate_async_std::AsyncStd as Library};

const BINARY: &str = env!("CARGO_BIN_EXE_toolgate-async-std");

#[test]
fn asking_for_redis_stops_the_start() {
    let message = suite::support::refusal(&[
        "--data-save-mode",
        "redis",
        "--redis-url",
        "redis://127.0.0.1",
    ]);
    assert!(
        message.contains("cannot be redis on async-std"),
        "{message}"
    );
}
