//! How a state machine talks to its host: the actions that it asks for, the inputs that it gets,
//! and the limits on both. No IO is done here. This module may use the settings, the store's
//! requests and the protocols.

mod action;
mod call;
mod excerpt;
pub(crate) mod limits;
mod outbox;

pub use action::{Action, Wait};
pub(crate) use action::{UpstreamInput, upstream_handlers};
pub(crate) use call::{Progress, UpstreamCall, check_size, is_success};
pub(crate) use excerpt::{excerpt, start_of};
pub(crate) use outbox::{HUNG_UP, Outbox};
