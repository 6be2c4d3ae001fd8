//! The gateway as a host drives it, on a virtual clock and with no sockets.

mod access;
mod cases;
mod config;
mod escalation;
mod exchange;
mod extras;
mod ladder;
mod learning;
mod ledger;
mod limits;
mod metrics;
mod missed_calls;
mod model_map;
mod properties;
mod quirks;
mod recordings;
mod relay;
mod replicas;
mod routing;
mod schemas;
mod settings;
mod support;
mod timers;
mod turns;
mod windows;
