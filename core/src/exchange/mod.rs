//! One turn.
#![allow(missing_docs, unused_variables)]

mod action;
mod recording;

pub use action::{Action, Level, Wait};
pub use recording::{Replay, ReplayedRound, replay};

use crate::gateway::Settings;
use crate::http::Headers;
use crate::{Api, Time};

#[derive(Debug)]
pub struct Exchange;

impl Exchange {
    pub fn new(
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: &Settings,
        seed: u64,
        now: Time,
    ) -> Self {
        Self
    }
    pub fn handle_upstream_head(&mut self, status: u16, headers: &Headers, now: Time) {}
    pub fn handle_upstream_bytes(&mut self, bytes: &[u8], now: Time) {}
    pub fn handle_upstream_end(&mut self, now: Time) {}
    pub fn handle_upstream_failure(&mut self, cause: &str, now: Time) {}
    pub fn handle_written(&mut self, now: Time) {}
    pub fn handle_client_gone(&mut self, now: Time) {}
    pub fn handle_timeout(&mut self, now: Time) {}
    pub fn poll_action(&mut self) -> Option<Action> {
        unimplemented!()
    }
    pub fn poll_wait(&self) -> Wait {
        unimplemented!()
    }
}
