//! The gateway as a host drives it, on a virtual clock and with no sockets.

mod access;
mod cases;
mod config;
mod eval;
mod exchange;
mod launch;
mod limits;
mod ollama;
mod properties;
mod relay;
mod replies;
mod reports;
mod requests;
mod retries;
mod settings;
#[allow(dead_code, unused_imports, reason = "each test uses a part of the kit")]
#[path = "../kit/mod.rs"]
mod support;
mod timers;
mod upstreams;
