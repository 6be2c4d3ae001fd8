//! The routes, flags and stored data of release 0.1.0, which every later release must keep.
//!
//! Add to these files, and change nothing that is in them: a failure here would be a user's too.

mod host;
mod routes;
mod settings;
mod stored;
#[allow(dead_code, unused_imports, reason = "each test uses a part of the kit")]
#[path = "../kit/mod.rs"]
mod support;
