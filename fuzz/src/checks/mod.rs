//! What must hold of toolgate's output, written without its own code.

pub mod calls;
pub mod history;
pub mod meant;
pub mod reply;
pub mod round;
