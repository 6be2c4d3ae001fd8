//! The core's log lines, as `tracing` events.

use toolgate_core::gateway::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// Prints the gateway's log lines from `least` up to `writer`, such as `std::io::stderr`.
///
/// It does nothing in a program that already has a `tracing` subscriber.
pub fn log_to(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static, least: Level) {
    let least = match least {
        Level::Error => tracing::Level::ERROR,
        Level::Warn => tracing::Level::WARN,
        _ => tracing::Level::INFO,
    };
    // A closed log must not take the gateway down, and libraries' events may quote headers.
    let lines =
        tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let ours = Targets::new().with_target("toolgate", least);
    let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
}

pub(crate) fn emit(level: Level, line: &str) {
    match level {
        Level::Error => tracing::error!("{line}"),
        Level::Warn => tracing::warn!("{line}"),
        _ => tracing::info!("{line}"),
    }
}
