//! An agent loop.
