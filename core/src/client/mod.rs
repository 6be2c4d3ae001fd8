//! Clients: the request in and the reply out.

pub(crate) mod reply;
pub(crate) mod request;
