//! What release 0.1.0 offered and stored, which every later release must keep.
//!
//! Add to these files, and change nothing that is in them: a failure here would be a user's too.

mod api;
mod host;
mod routes;
mod settings;
mod stored;
