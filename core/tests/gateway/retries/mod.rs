//! When a turn asks the model again, what it says, and what the client then gets.

mod bare_calls;
mod escalation;
mod intent;
mod ladder;
mod missed_calls;
mod schemas;
mod small_model;
mod turns;
