//! Native calls.
