//! The toolgate gateway on async-std and surf.
//!
//! async-std is discontinued (RUSTSEC-2025-0052). This crate is for programs that already run on it.
//!
//! ```
//! use toolgate_async_std::{Error, Server, Settings};
//!
//! async_std::task::block_on(async {
//!     let settings = Settings::from_pairs(&[
//!         ("UPSTREAM_URL", "http://127.0.0.1:8080/v1"),
//!         ("LISTEN_ADDRESS", "127.0.0.1:0"),
//!     ])?;
//!     let server = Server::bind(settings).await?;
//!     println!("listening on {}", server.address());
//! #   let stop = async {};
//!     server.serve(stop).await;
//!     Ok::<(), Error>(())
//! })?;
//! # Ok::<(), Error>(())
//! ```
#![forbid(unsafe_code)]

mod backend;
mod connect;
mod runtime;
mod server;

pub use runtime::AsyncStd;
pub use server::Server;
pub use toolgate_core::gateway::Settings;
pub use toolgate_host::{Error, Host};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
