//! A gateway process, a model server and a client, all blocking.

mod gateway;
mod model;
mod wire;

use std::time::Duration;

pub(crate) use gateway::{GatewayProcess, refusal};
pub(crate) use model::{ModelRequest, ModelServer};
pub(crate) use wire::Wire;

/// How long a step may take before the test gives up. A passing test never waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) const CALL: &str =
    "[TOOL CALL]\n{\"name\":\"Bash\",\"arguments\":{\"command\":\"ls\"}}\n[END TOOL CALL]\n";

/// A model server, and a gateway in front of it that was given `flags`.
pub(crate) fn start(flags: &[&str]) -> (GatewayProcess, ModelServer) {
    let model = ModelServer::start();
    (GatewayProcess::start(&model.url(), flags), model)
}
