//! The IO that toolgate's runtimes share.
//!
//! [`toolgate_core`] holds every rule and does no IO. A [`Runtime`] supplies tasks, timers, an HTTP
//! client and a store. A [`Host`] joins the two: it serves HTTP/1.1 and carries out the core's
//! actions. Nothing here starts an executor or a reactor, so any of them can run it.
#![forbid(unsafe_code)]

mod allocator;
mod clock;
mod connection;
mod drive;
mod error;
pub mod files;
mod flags;
mod gather;
mod host;
mod log;
mod recordings;
mod runtime;
mod search;
mod signal;
mod token;

pub use connection::listen;
pub use error::Error;
pub use flags::{Flags, lacks_server, read_families};
pub use host::Host;
pub use log::Log;
pub use runtime::{POOL_IDLE_TIME, POOL_SIZE, Runtime, Upstream, UpstreamEvent, bypasses_proxy};
pub use search::{fetch, find_server};
pub use signal::until_signalled;
pub use token::{new_secret, require_admin_token};
