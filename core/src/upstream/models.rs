//! The upstream's model list.
