//! Items that only this project's own crates use. They may change in any release. This module may
//! use any other in the crate.

#[cfg(feature = "internals")]
pub mod hooks;
mod json_options;

pub use self::json_options::{read_options, read_stop};
pub use crate::default_limit;
pub use crate::frames::failure::{from_frame, from_status, tidy, whole_seconds};
