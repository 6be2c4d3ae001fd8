//! Requests out.
