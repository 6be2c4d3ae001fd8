//! Decides whether a model's context window will do for an agent, and says how to get one that does.
//!
//! It uses `choice`, `command_line`, `shell` and `figures`, and the facts in `upstreams`.

use serde_json::Value;

use super::choice::Candidate;
use super::command_line::CommandLine;
use super::figures::grouped;
use super::shell;
use crate::config::Agent;
use crate::http::{Request, Uri};
use crate::protocol::{facts, request};
use crate::upstreams::{Model, ServerKind, Target};

/// What any agent is given where the window can be set, since its own minimum leaves little for files.
const ROOMY_WINDOW: u64 = 32_000;

/// What to do about the window before the agent starts.
#[derive(Debug)]
pub enum WindowPlan {
    /// It will do.
    Keep,
    /// Have the server load the model with this window, and tell the user so.
    Set {
        /// The window.
        tokens: u64,
        /// What to tell the user.
        note: String,
    },
    /// Start the agent, after this warning.
    Warn(String),
    /// Do not start the agent.
    Stop(Box<Shortfall>),
}

/// A window that is too small, and that toolgate cannot raise.
#[derive(Debug)]
pub struct Shortfall {
    agent: Agent,
    candidate: Candidate,
    /// The most that the model has now.
    window: u64,
    target: Target,
}

/// `model` has the name and the window that the agent would be given, and `target` is who answers for it.
pub(crate) fn plan(agent: &Agent, model: &Model, target: Target) -> WindowPlan {
    let candidate = Candidate::new(model.clone(), &target.model, &target.server);
    let name = candidate.shown_name();
    let title = &agent.title;
    if candidate.can_set_window
        && !candidate.is_window_set
        && let Some(trained) = candidate.model.facts.trained_window()
        && trained >= agent.min_window
    {
        let enough = agent.min_window.max(ROOMY_WINDOW).min(trained);
        let tokens = match candidate.model.context_window {
            // Another window would have Ollama load the model anew, and so would naming none, if
            // this one is not its default.
            Some(loaded) if loaded >= enough => loaded,
            _ => {
                let usual = candidate.model.facts.asked.and_then(|it| it.default_window);
                wanted_window(agent).max(usual.unwrap_or(0)).min(trained)
            }
        };
        let note = format!(
            "asking Ollama for a window of {} tokens for {title} (--context-window sets another)",
            grouped(tokens)
        );
        return WindowPlan::Set { tokens, note };
    }
    match candidate.largest_window() {
        Some(window) if window >= agent.min_window => WindowPlan::Keep,
        // The user has chosen this window.
        Some(window) if candidate.is_window_set => {
            WindowPlan::Warn(too_small(&name, window, agent))
        }
        Some(window) => WindowPlan::Stop(Box::new(Shortfall {
            agent: agent.clone(),
            candidate,
            window,
            target,
        })),
        None if agent.min_window == 0 => WindowPlan::Keep,
        None => WindowPlan::Warn(format!(
            "the context window of {name} is not known, so {title} cannot compact in time; \
             pass --context-window, or set context_window in the config file"
        )),
    }
}

/// The usual size of a window that leaves `agent` room to work.
fn wanted_window(agent: &Agent) -> u64 {
    let least = agent.min_window.max(ROOMY_WINDOW);
    least.checked_next_power_of_two().unwrap_or(least)
}

fn too_small(name: &str, window: u64, agent: &Agent) -> String {
    format!(
        "{name} has a context window of {} tokens, and {} needs at least {}",
        grouped(window),
        agent.title,
        grouped(agent.min_window)
    )
}

impl Shortfall {
    /// What is wrong, in one sentence.
    pub fn problem(&self) -> String {
        too_small(&self.candidate.shown_name(), self.window, &self.agent)
    }

    /// A request whose answer makes [`message`](Self::message) exact. Only llama.cpp's `/props` has
    /// the path of the model's file.
    pub fn question(&self) -> Option<Request> {
        if self.candidate.model.facts.server != Some(ServerKind::LlamaCpp) {
            return None;
        }
        Some(request::get_beside_v1(
            &self.target.server,
            facts::LLAMA_CPP.path,
        ))
    }

    /// The problem, and the commands that solve it. `others` are the server's models, best first,
    /// and `answer` is the body that [`question`](Self::question) got.
    pub fn message(&self, command: &CommandLine, others: &[Candidate], answer: &[u8]) -> String {
        let least = self.agent.min_window;
        let mut message = format!("{}.\n", self.problem());
        let mut suggest = |advice: &str, command: &dyn ToString| {
            message += &format!("\n{advice}:\n  {}\n", command.to_string());
        };
        let trained = self.candidate.model.facts.trained_window();
        let larger = others
            .iter()
            .find(|other| other.fits(least) == Some(true) && !other.is_in_cloud());
        if trained.is_none_or(|trained| trained >= least) {
            let tokens = wanted_window(&self.agent).min(trained.unwrap_or(u64::MAX));
            let (advice, fix) = self.way_to_raise(tokens, command, answer);
            suggest(advice, &fix);
        } else if larger.is_none() {
            let advice =
                "It was not trained for a window that large. Get a model that was, such as";
            suggest(advice, &self.way_to_get_another());
        }
        if let Some(larger) = larger {
            let fix = command.with("--model", Some(&larger.model.id));
            suggest("To use a model that has the room", &fix);
        }
        let lean = self.agent.lean.as_ref();
        if lean.is_some_and(|lean| lean.min_window <= self.window) {
            let fix = command.with("--lean", None);
            suggest("To give the agent fewer tools, so that it fits", &fix);
        }
        let anyway = command.with("--context-window", Some(&self.window.to_string()));
        suggest("To start it anyway", &anyway);
        message.trim_end().into()
    }

    /// What to do, and the command for it.
    fn way_to_raise(
        &self,
        tokens: u64,
        command: &CommandLine,
        answer: &[u8],
    ) -> (&'static str, String) {
        const RESTART: &str = "To raise it, restart the server like this, with your other flags";
        let model = shell::quote(&self.target.model);
        let port = self.port_flag();
        match self.candidate.model.facts.server {
            Some(ServerKind::LlamaCpp) => {
                let props: Value = serde_json::from_slice(answer).unwrap_or_default();
                let file = shell::quote(props["model_path"].as_str().unwrap_or(&self.target.model));
                let fix = format!("llama-server --model {file}{port} --ctx-size {tokens}");
                (RESTART, fix)
            }
            Some(ServerKind::Vllm) => {
                let fix = format!("vllm serve {model}{port} --max-model-len {tokens}");
                (RESTART, fix)
            }
            Some(ServerKind::Sglang) => {
                let start = "python -m sglang.launch_server --model-path";
                let fix = format!("{start} {model}{port} --context-length {tokens}");
                (RESTART, fix)
            }
            Some(ServerKind::LmStudio) => (
                "To raise it, load the model again",
                format!("lms unload {model} && lms load {model} --context-length {tokens}"),
            ),
            Some(ServerKind::Ollama) => (
                "To raise it, restart Ollama like this",
                format!("OLLAMA_CONTEXT_LENGTH={tokens} ollama serve"),
            ),
            None => (
                "Raise the window on the server, and then run",
                command
                    .with("--context-window", Some(&tokens.to_string()))
                    .to_string(),
            ),
        }
    }

    /// Only Ollama and llama.cpp publish the window that a model was trained for.
    fn way_to_get_another(&self) -> String {
        if self.candidate.model.facts.server == Some(ServerKind::Ollama) {
            return "ollama pull gpt-oss:20b".into();
        }
        format!(
            "llama-server -hf ggml-org/gpt-oss-20b-GGUF{} --ctx-size {}",
            self.port_flag(),
            wanted_window(&self.agent)
        )
    }

    fn port_flag(&self) -> String {
        let url = self.target.server.url.parse::<Uri>().unwrap_or_default();
        url.port_u16()
            .map_or_else(String::new, |port| format!(" --port {port}"))
    }
}
