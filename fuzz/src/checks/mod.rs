//! Checks of toolgate's output. They use its public types but none of its logic, so that a bug cannot
//! hide in both.

pub mod calls;
pub mod history;
pub mod meant;
pub mod reply;
pub mod round;
