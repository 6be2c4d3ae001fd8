//! The subcommands, one module each. They may use the core, the host crate and this crate's
//! library.

pub(crate) mod completions;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod eval;
pub(crate) mod launch;
pub(crate) mod output;
pub(crate) mod replay;
pub(crate) mod serve;
pub(crate) mod sessions;
mod setup;

use toolgate::{Error, Host, Settings, Tokio};

/// Starts a gateway with no listening socket, for commands that only talk to the upstream.
async fn start(settings: Settings) -> Result<Host<Tokio>, Error> {
    let runtime = Tokio::new(&settings)?;
    Host::start(settings, runtime).await
}
