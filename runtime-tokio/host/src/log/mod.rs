//! Writes the core's log lines as `tracing` events. It uses only `spool` and the core's settings.

mod spool;

use std::io::Write;

use toolgate_core::gateway::{Level, LogFormat, Settings};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use spool::Spool;
pub(crate) use spool::lost_lines;

/// A log that never blocks a turn. Dropping it waits up to a second for the last lines.
#[derive(Debug)]
#[must_use = "keep it until the program ends"]
pub struct Log(Spool);

impl Log {
    /// Prints the gateway's log lines to `writer`, at the level and in the format of `settings`, on
    /// a thread of its own. Lines that `writer` does not take in time are counted, in the metrics
    /// and in the log itself. It does nothing in a program that already has a `tracing` subscriber.
    pub fn start(writer: impl Write + Send + 'static, settings: &Settings) -> Self {
        let spool = spool::start(writer);
        let lines = spool.clone();
        subscribe(
            move || lines.clone(),
            settings.log_level,
            settings.log_format,
        );
        Self(spool)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.0.drain();
    }
}

fn subscribe(
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    least: Level,
    format: LogFormat,
) {
    let least = match least {
        Level::Error => tracing::Level::ERROR,
        Level::Warn => tracing::Level::WARN,
        Level::Debug => tracing::Level::DEBUG,
        _ => tracing::Level::INFO,
    };
    // A closed log must not take the gateway down, and libraries' events may quote headers.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if format == LogFormat::Json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.boxed()
    };
    let ours = Targets::new().with_target("toolgate", least);
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(ours)
        .try_init();
}

pub(crate) fn emit(level: Level, line: &str) {
    match level {
        Level::Error => tracing::error!("{line}"),
        Level::Warn => tracing::warn!("{line}"),
        Level::Debug => tracing::debug!("{line}"),
        _ => tracing::info!("{line}"),
    }
}
