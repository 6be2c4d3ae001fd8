pub mod exchange;
pub mod ffi;
pub mod parser;
pub mod repair;
pub mod request;
pub mod slips;
pub mod sse;
pub mod text;
