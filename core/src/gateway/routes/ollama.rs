//! The routes of Ollama's API that are no turns: its lists of models, and the requests that are relayed.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use serde_json::{Value, json};
use toolgate_parser::json::walk;

use super::models::{known_target, offered};
use super::relay::{self, Relayed};
use super::turn;
use crate::gateway::access::Caller;
use crate::gateway::models::refresh::with_fresh_lists;
use crate::gateway::state::Shared;
use crate::gateway::task::capacity::Share;
use crate::gateway::task::job::{Input, JobResult, TaskScope, Then, Waiting, read_body, wait_for};
use crate::http::{Headers, Request};
use crate::io::{Progress, UpstreamCall};
use crate::protocol::ollama::catalog;
use crate::protocol::ollama::relayed::{Endpoint, Purpose};
use crate::protocol::request::{get_beside_v1, post_beside_v1};
use crate::upstreams::{Model, ModelServer, Target};
use crate::{Api, Error, ErrorKind};

/// The longest that a client waits for Ollama's own description, which the gateway can do without.
const DESCRIPTION_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    Ask(Endpoint),
    Tags,
    Running,
    Show,
    Version,
    /// One that installs, changes or removes a model.
    Manage,
}

impl Route {
    /// `segments` are those after `/api`.
    pub(super) fn find(segments: &[&str]) -> Option<Self> {
        Some(match segments {
            ["chat"] => Self::Ask(Endpoint::Chat),
            ["generate"] => Self::Ask(Endpoint::Generate),
            ["embed"] => Self::Ask(Endpoint::Embed),
            ["embeddings"] => Self::Ask(Endpoint::Embeddings),
            ["tags"] => Self::Tags,
            ["ps"] => Self::Running,
            ["show"] => Self::Show,
            ["version"] => Self::Version,
            ["pull" | "push" | "create" | "copy" | "delete"] | ["blobs", _] => Self::Manage,
            _ => return None,
        })
    }

    pub(super) fn methods(self) -> &'static [&'static str] {
        match self {
            Self::Ask(_) | Self::Show => &["POST"],
            Self::Tags | Self::Running | Self::Version => &["GET", "HEAD"],
            Self::Manage => &["POST", "DELETE", "HEAD"],
        }
    }

    pub(super) fn answer(self, headers: Headers, caller: Caller, cx: &mut TaskScope) -> JobResult {
        match self {
            Self::Ask(endpoint) => ask(endpoint, headers, caller, cx),
            Self::Tags => list("/api/tags", cx, |model, _| Some(catalog::entry(model))),
            // Another server has no model to load, so each whose window it has told is running.
            Self::Running => list("/api/ps", cx, |model, target| {
                let is_ready = !target.server.is_ollama() && model.context_window.is_some();
                is_ready.then(|| catalog::running(model))
            }),
            Self::Show => read_body(&headers, cx, |body, cx| show(relay::json_object(body)?, cx)),
            Self::Version => version(cx),
            Self::Manage => Err(Error::new(
                ErrorKind::Permission,
                "toolgate does not pull, push, create, copy or delete models: \
                 send this request to the model server itself",
            )),
        }
    }
}

/// Starts a turn or a relay, by what the body asks for.
fn ask(endpoint: Endpoint, headers: Headers, caller: Caller, cx: &mut TaskScope) -> JobResult {
    let slot = turn::take_slot(cx)?;
    read_body(&headers.clone(), cx, move |body, cx| {
        let is_turn = |text: &str| {
            let text = text.trim_start_matches('\u{feff}');
            endpoint.purpose(text) == Purpose::Answer
        };
        if endpoint == Endpoint::Chat && str::from_utf8(&body).ok().is_none_or(is_turn) {
            return turn::begin(Api::Ollama, &headers, body, caller, slot, cx);
        }
        let body = relay::json_object(body)?;
        let Some(model) = walk::text(&body, "model").map(String::from) else {
            return Err(Error::invalid_request("the request body has no \"model\""));
        };
        relay::with_server_known(body, cx, move |body, cx| {
            let is_for_text = matches!(endpoint, Endpoint::Chat | Endpoint::Generate);
            if is_for_text && !cx.state.targets(&model)?.first.speaks_ollama() {
                return ask_other_server(endpoint, &headers, body, caller, slot, cx);
            }
            relay::forward(Relayed::of(endpoint), body, caller, slot, cx)
        })
    })
}

fn ask_other_server(
    endpoint: Endpoint,
    headers: &Headers,
    body: String,
    caller: Caller,
    slot: Share,
    cx: &mut TaskScope,
) -> JobResult {
    match endpoint.purpose(&body) {
        Purpose::Load => cx.respond(200, "application/json", endpoint.loaded(&body, cx.now)),
        Purpose::Answer => turn::begin(Api::Ollama, headers, body.into(), caller, slot, cx),
        Purpose::Completion => relay::forward(Relayed::of(endpoint), body, caller, slot, cx),
        Purpose::OllamaOnly(member) => Err(Error::invalid_request(format!(
            "{member:?} works only with an Ollama upstream: leave it out, or use /api/chat"
        ))),
    }
}

/// Answers with an entry for each model on offer: Ollama's own from `path`, or else the one that `make` gives.
fn list(
    path: &'static str,
    cx: &mut TaskScope,
    make: fn(&Model, &Target) -> Option<Value>,
) -> JobResult {
    ask_every_ollama(path, cx, move |lists, cx| {
        let entry = |model: Model| {
            let target = cx.state.targets(&model.id).ok()?.first;
            let own = lists.iter().find(|(name, _)| **name == *target.server.name);
            own.and_then(|(_, list)| catalog::own_entry(list, &target.model, &model.id))
                .or_else(|| make(&model, &target))
        };
        let entries = Vec::from_iter(all_models(&cx.state).into_iter().filter_map(entry));
        cx.respond_json(200, &json!({ "models": entries }))
    })
}

/// Ollama's clients choose their embedding model from the same list.
fn all_models(state: &Shared) -> Vec<Model> {
    let mut models = offered(state);
    for upstream in state.upstreams() {
        for model in upstream.listed_models().iter().filter(|it| !it.chat) {
            let is_reached = state.targets(&model.id).is_ok_and(|targets| {
                targets.first.server.name == upstream.name && targets.first.model == model.id
            });
            if is_reached && models.iter().all(|known| known.id != model.id) {
                models.push(model.clone());
            }
        }
    }
    models
}

fn show(body: String, cx: &mut TaskScope) -> JobResult {
    // Older clients call it `name`.
    let mut names = ["model", "name"]
        .into_iter()
        .filter_map(|key| walk::text(&body, key));
    let Some(name) = names.find(|name| !name.is_empty()).map(String::from) else {
        return Err(Error::invalid_request("the request body has no \"model\""));
    };
    let is_verbose = walk::get(&body, "verbose") == Some("true");
    with_fresh_lists(cx, move |(), cx| {
        let target = known_target(&name, cx)?;
        let model = cx.state.offer(name);
        let mut window = model.context_window;
        let mut requests = Vec::new();
        if target.server.is_ollama() {
            // Clients choose their `num_ctx` by this answer, so the window that happens to be loaded must not limit it.
            if target.server.context_window.is_none() {
                window = None;
            }
            let question = json!({ "model": target.model, "verbose": is_verbose }).to_string();
            let mut request = post_beside_v1(&target.server, "/api/show", question.as_bytes(), 0);
            request.needs_new_connection = true;
            requests.push((target.server, request));
        }
        fetch_each(requests, move |mut answers, cx| {
            let mut answer = answers
                .pop()
                .map_or_else(|| catalog::show(&model), |it| it.1);
            catalog::adjust(&mut answer, window);
            cx.respond_json(200, &answer)
        })
    })
}

fn version(cx: &mut TaskScope) -> JobResult {
    ask_every_ollama("/api/version", cx, |answers, cx| {
        let own = answers.iter().find_map(|(_, it)| it["version"].as_str());
        let version = own.unwrap_or(catalog::VERSION);
        cx.respond_json(200, &json!({ "version": version }))
    })
}

/// JSON objects, each with the name of the upstream that gave it.
type Answers = Vec<(String, Value)>;

fn ask_every_ollama(path: &'static str, cx: &mut TaskScope, then: impl Then<Answers>) -> JobResult {
    with_fresh_lists(cx, move |(), cx| {
        let mut requests = Vec::new();
        for server in cx.state.upstreams().map(ModelServer::snapshot) {
            if server.is_ollama() {
                let request = get_beside_v1(&server, path);
                requests.push((server, request));
            }
        }
        fetch_each(requests, then)
    })
}

/// Sends the requests one after the other, and goes on with the answers of those that succeed.
fn fetch_each(requests: Vec<(ModelServer, Request)>, then: impl Then<Answers>) -> JobResult {
    let mut remaining = requests.into_iter();
    let mut under_way: Option<(ModelServer, UpstreamCall)> = None;
    let mut answers = Answers::new();
    let poll = move |input: Input<'_>, cx: &mut TaskScope| {
        if let Some((server, call)) = &mut under_way {
            let progress = match input.upstream() {
                Some(input) => call.receive(input, server, &cx.out),
                None => call.check_time(&cx.out).map(|()| Progress::Waiting),
            };
            match progress {
                Ok(Progress::End(body)) => {
                    if let Ok(answer @ Value::Object(_)) = serde_json::from_slice(&body) {
                        answers.push((server.name.to_string(), answer));
                    }
                }
                Ok(_) => return Continue(Waiting::until(call.deadline(&cx.out))),
                Err(_) => {}
            }
            cx.out.close_upstream();
        }
        let Some((server, request)) = remaining.next() else {
            return Break(std::mem::take(&mut answers));
        };
        let mut call = UpstreamCall::new(&server, &cx.state.settings, cx.now)
            .with_time_limit(DESCRIPTION_LIMIT);
        call.fetch(request, &mut cx.out);
        let deadline = call.deadline(&cx.out);
        under_way = Some((server, call));
        Continue(Waiting::until(deadline))
    };
    wait_for(poll, then)
}
