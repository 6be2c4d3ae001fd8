//! The integration suite, over the tokio binary.

mod suite;

const BINARY: &str = env!("CARGO_BIN_EXE_toolgate");
