//! Requests in.
