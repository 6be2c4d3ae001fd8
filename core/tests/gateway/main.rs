//! The gateway as a host drives it, on a virtual clock and with no sockets.

mod access;
mod cases;
mod config;
mod details;
mod escalation;
mod exchange;
mod intent;
mod ladder;
mod learning;
mod ledger;
mod limits;
mod metrics;
mod missed_calls;
mod model_map;
mod outcomes;
mod properties;
mod quirks;
mod recordings;
mod relay;
mod replicas;
mod replies;
mod requests;
mod routing;
mod schemas;
mod settings;
mod small_model;
#[allow(dead_code, unused_imports, reason = "each test uses a part of the kit")]
#[path = "../kit/mod.rs"]
mod support;
mod timers;
mod turns;
mod windows;
