//! Turns and runs against a scripted Anthropic server that refuses what the real one refuses.

mod binding;
mod progress;
mod runs;
mod server;
mod strictness;
mod support;
mod turns;
