use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use toolgate_core::gateway::{
    Action, Agent, Doctor, FileUpdate, Gateway, Launch, Level, Model, Recipe, SaveMode, Setting,
    Settings, Step, StoreReply, StoreRequest, Task, ToolScope, Wait,
};
use toolgate_core::http::{Headers, Request};
use toolgate_core::{Dialect, Error, Time, ToolMode};

use super::Plain;

implements!(Doctor: Send + Sync + Unpin + Debug);
const _: fn(&Gateway, Option<&str>, Result<(), Error>, Time) -> Doctor = Doctor::new;
const _: fn(&mut Doctor) -> Step = Doctor::poll;
const _: fn(&Doctor) -> bool = Doctor::is_waiting;
const _: fn(&mut Doctor, u16, &Headers) = Doctor::handle_head;
const _: fn(&mut Doctor, &[u8]) = Doctor::handle_bytes;
const _: fn(&mut Doctor) = Doctor::handle_end;
const _: fn(&mut Doctor, &str) = Doctor::handle_failure;

implements!(Step: Plain + Debug);
variants!(Step { Say(String), Send(Request) });
const _: fn(bool) -> Step = |usable| Step::Done { usable };

named!(Agent { Claude = "claude", Codex = "codex", OpenCode = "opencode", Qwen = "qwen" });
implements!(Agent: FromStr<Err = Error>);
const _: fn(Agent) -> &'static str = Agent::package;

implements!(Launch: Plain + Clone + Debug);
fields!(Launch { args: Vec<String>, env: Vec<(&'static str, String)>, settings: Option<String> });

implements!(Recipe: Plain + Clone + Debug);
const _: fn(Agent, &str, &Model) -> Recipe = Recipe::new;
const _: fn(Recipe, Vec<String>) -> Recipe = Recipe::with_args;
const _: fn(&Recipe) -> Option<String> = Recipe::warning;
const _: fn(&Recipe, Option<&str>, &str) -> Launch = Recipe::launch;
const _: fn(&Recipe, bool) -> String = Recipe::snippet;

named!(SaveMode { None = "none", File = "file", Redis = "redis" });

implements!(Setting: Plain + Copy + Debug);
fields!(Setting {
    variable: &'static str, flag: &'static str, value_name: &'static str, help: &'static str,
    default: Option<&'static str>, secret: bool,
});

implements!(Settings: Plain + Clone + Debug);
fields!(Settings {
    upstream_url: String, dialect: Dialect, tool_mode: ToolMode, listen: SocketAddr, save_mode: SaveMode,
    data_dir: Option<PathBuf>, redis_url: Option<String>, record_dir: Option<PathBuf>, log_level: Level,
    client_timeout: Duration, client_read_timeout: Duration, max_turns: usize,
});
const _: &[Setting] = Settings::OPTIONS;
const _: fn(String) -> Result<Settings, Error> =
    |value| Settings::from_lookup(|_: &str| Some(value.clone()));
const _: fn(&[(&str, &str)]) -> Result<Settings, Error> = Settings::from_pairs;
const _: fn(&Settings) -> Option<&str> = Settings::admin_key;

implements!(FileUpdate: Plain + Clone + Debug);
fields!(FileUpdate { path: PathBuf });
const _: fn(&FileUpdate, Option<&[u8]>) -> Result<Vec<u8>, Error> = FileUpdate::apply;

implements!(StoreReply: Plain + Clone + Debug + Eq);
variants!(StoreReply { File(Option<Vec<u8>>), Saved, Redis(Vec<Vec<String>>), Failed(String) });

implements!(StoreRequest: Plain + Clone + Debug);
variants!(StoreRequest { ReadFile(PathBuf), UpdateFile(FileUpdate), Redis(Vec<Vec<String>>) });

implements!(Task: Send + Unpin + Debug);
const _: fn(&mut Task, &[u8], Time) = Task::handle_request_bytes;
const _: fn(&mut Task, Time) = Task::handle_request_end;
const _: fn(&mut Task, Time) = Task::handle_request_failure;
const _: fn(&mut Task, u16, &Headers, Time) = Task::handle_upstream_head;
const _: fn(&mut Task, &[u8], Time) = Task::handle_upstream_bytes;
const _: fn(&mut Task, Time) = Task::handle_upstream_end;
const _: fn(&mut Task, &str, Time) = Task::handle_upstream_failure;
const _: fn(&mut Task, StoreReply, Time) = Task::handle_store_reply;
const _: fn(&mut Task, Time) = Task::handle_written;
const _: fn(&mut Task, Time) = Task::handle_client_gone;
const _: fn(&mut Task, Time) = Task::handle_timeout;
const _: fn(&mut Task, Time) = Task::handle_shutdown;
const _: fn(&mut Task) -> Option<Action> = Task::poll_action;
const _: fn(&Task) -> Wait = Task::poll_wait;
const _: fn(&Task) -> Option<&Error> = Task::failure;

const _: fn(Action) -> toolgate_core::exchange::Action = |same| same;

const _: fn(Level) -> toolgate_core::exchange::Level = |same| same;

const _: fn(Wait) -> toolgate_core::exchange::Wait = |same| same;

implements!(Model: Plain + Clone + Debug + Eq);
fields!(Model {
    id: String, context_window: Option<u64>, max_output_tokens: Option<u64>, chat: bool, thinking: bool,
});

named!(ToolScope { Direct = "direct", All = "all" });

implements!(Gateway: Plain + Clone + Debug);
const _: fn(&Gateway, Option<&str>, Result<(), Error>) -> Result<Model, Error> =
    Gateway::model_for_agent;
const _: fn(Settings, u64, Time) -> Gateway = Gateway::new;
const _: fn(&Gateway) -> &Settings = Gateway::settings;
const _: fn(&Gateway, Time) -> Task = Gateway::load;
const _: fn(&Gateway, Time) -> Task = Gateway::background;
const _: fn(&Gateway, &str, &str, Headers, Time) -> Task = Gateway::accept;
const _: fn(&Gateway, Time) -> Task = Gateway::refresh_models;
const _: fn(&Gateway) -> Vec<Model> = Gateway::models;
const _: fn(&Gateway, &str) -> Model = Gateway::resolve_model;
const _: fn(&Gateway) -> Option<Model> = Gateway::default_model;
