//! The parser as a host uses it.

mod chunking;
mod cuts;
mod dialects;
mod exact;
mod families;
mod formats;
mod gate;
mod limits;
mod musing;
mod native;
mod prose;
mod quotes;
mod reasoning;
mod round_trip;
mod slips;
mod snapshots;
mod support;
mod text;
