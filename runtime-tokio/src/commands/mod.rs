//! One module for each subcommand.

mod child;
mod claude_settings;
pub(crate) mod completions;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod launch;
mod output;
pub(crate) mod replay;
pub(crate) mod serve;

use toolgate::{Error, Host, Settings, Tokio};

/// A gateway that serves no client.
async fn start(settings: Settings) -> Result<Host<Tokio>, Error> {
    let runtime = Tokio::new(&settings)?;
    Host::start(settings, runtime).await
}
