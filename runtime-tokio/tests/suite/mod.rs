//! What every runtime must do, tried on its real binary over loopback.
//!
//! Each test plays both the client and the model server, step by step, so none depends on timing.

mod clients;
mod privacy;
#[cfg(unix)]
mod reload;
mod service;
#[cfg(unix)]
mod shutdown;
mod start;
pub(crate) mod support;
// Elsewhere no variable names the root certificates.
#[cfg(target_os = "linux")]
mod transport;
mod upstreams;
