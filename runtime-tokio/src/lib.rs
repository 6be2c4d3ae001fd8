//! The toolgate gateway on tokio, for a program that wants to serve it itself.
//!
//! ```
//! use toolgate::Settings;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), toolgate::Error> {
//! let settings = Settings::from_pairs(&[
//!     ("UPSTREAM_URL", "http://127.0.0.1:8080/v1"),
//!     ("LISTEN_ADDRESS", "127.0.0.1:0"),
//! ])?;
//! let server = toolgate::Server::bind(settings).await?;
//! println!("listening on {}", server.address());
//! # let stop = async {};
//! server.serve(stop).await;
//! # Ok(())
//! # }
//! ```
//!
//! Log lines are `tracing` events whose targets start with `toolgate`.
#![forbid(unsafe_code)]

mod redis;
mod runtime;
mod server;

pub use runtime::Tokio;
pub use server::Server;
pub use toolgate_core::gateway::Settings;
pub use toolgate_host::{Error, Host};
