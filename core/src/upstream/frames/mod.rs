//! Frames in.
