//! The parser as a host uses it.

mod chunking;
mod dialects;
mod exact;
mod families;
mod formats;
mod gate;
mod limits;
mod musing;
mod options;
mod placement;
mod progress;
mod prose;
mod quotes;
mod reasoning;
mod round;
mod round_trip;
mod slips;
mod support;
mod text;
