//! What the gateway learns of its upstreams, and how it chooses among them.

mod facts;
mod learning;
mod markup;
pub(crate) mod model_map;
pub(crate) mod quirks;
mod refusals;
mod routing;
mod windows;
