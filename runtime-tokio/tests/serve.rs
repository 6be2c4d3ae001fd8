//! The integration suite, over the tokio binary.

mod suite;

const BINARY: &str = env!("CARGO_BIN_EXE_toolgate");

#[cfg(target_os = "linux")]
use toolgate::Tokio as Library;

#[cfg(target_os = "linux")]
fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(future)
}
