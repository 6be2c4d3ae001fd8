pub mod exchange;
pub mod ffi;
pub mod gateway;
pub mod parser;
pub mod repair;
pub mod request;
mod seen;
pub mod sse;
pub mod text;
