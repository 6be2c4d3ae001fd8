//! The whole server.
#![allow(missing_docs, unused_variables)]

mod dashboard;
mod model_map;
mod recipe;
mod settings;
mod store;

pub use recipe::{Agent, Launch, Recipe};
pub use settings::{SaveMode, Setting, Settings};
pub use store::{FileUpdate, StoreReply, StoreRequest};

pub use crate::exchange::{Action, Level, Wait};
use crate::http::Headers;
pub use crate::upstream::models::Model;
pub use crate::upstream::request::ToolScope;
use crate::{Error, Time};

#[derive(Clone, Debug)]
pub struct Gateway;

impl Gateway {
    pub fn new(settings: Settings, seed: u64, now: Time) -> Self {
        Self
    }
    pub fn settings(&self) -> &Settings {
        unimplemented!()
    }
    /// Run to `Done` before serving; `Task::failure` stops the start.
    pub fn load(&self, now: Time) -> Task {
        Task
    }
    /// Run for the process's life. After `handle_shutdown` it ends once the turns have.
    pub fn background(&self, now: Time) -> Task {
        Task
    }
    /// `target` is the path and query.
    pub fn accept(&self, method: &str, target: &str, headers: Headers, now: Time) -> Task {
        Task
    }
    /// Fetches the model list now; `Task::failure` says why it could not.
    pub fn refresh_models(&self, now: Time) -> Task {
        Task
    }
    pub fn models(&self) -> Vec<Model> {
        unimplemented!()
    }
    /// What a turn that asks for `name` would use: map applied, CONTEXT_WINDOW and MAX_OUTPUT_TOKENS too.
    pub fn resolve_model(&self, name: &str) -> Model {
        unimplemented!()
    }
    /// The model to give an agent when the user names none: the fallback, else the first chat model.
    pub fn default_model(&self) -> Option<Model> {
        unimplemented!()
    }
}

#[derive(Debug)]
pub struct Task;

impl Task {
    pub fn handle_request_bytes(&mut self, bytes: &[u8], now: Time) {}
    pub fn handle_request_end(&mut self, now: Time) {}
    /// Reading the request's body failed.
    pub fn handle_request_failure(&mut self, now: Time) {}
    pub fn handle_upstream_head(&mut self, status: u16, headers: &Headers, now: Time) {}
    pub fn handle_upstream_bytes(&mut self, bytes: &[u8], now: Time) {}
    pub fn handle_upstream_end(&mut self, now: Time) {}
    pub fn handle_upstream_failure(&mut self, cause: &str, now: Time) {}
    pub fn handle_store_reply(&mut self, reply: StoreReply, now: Time) {}
    pub fn handle_written(&mut self, now: Time) {}
    /// Call at most once. Harmless after the last `Write`.
    pub fn handle_client_gone(&mut self, now: Time) {}
    pub fn handle_timeout(&mut self, now: Time) {}
    /// Call once, on SIGTERM. A turn gets SHUTDOWN_TIMEOUT to finish, then ends with an error.
    pub fn handle_shutdown(&mut self, now: Time) {}
    pub fn poll_action(&mut self) -> Option<Action> {
        unimplemented!()
    }
    pub fn poll_wait(&self) -> Wait {
        unimplemented!()
    }
    pub fn failure(&self) -> Option<&Error> {
        None
    }
}
