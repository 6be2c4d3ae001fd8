//! The few insides that this project's own crates use. They may change in any release.

#[cfg(feature = "internals")]
pub mod hooks;
mod json_options;

pub use self::json_options::{read_options, read_stop};
pub use crate::default_limit;
pub use crate::frames::extras::ChatExtras;
pub use crate::frames::failure::{from_frame, from_status, tidy, whole_seconds};

#[doc(hidden)]
impl crate::Parser {
    /// They are collected from the first call on.
    pub fn chat_extras(&mut self) -> &mut ChatExtras {
        self.frames.extras()
    }
}
