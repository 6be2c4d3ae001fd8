//! Finds a request's route, authenticates the caller, and starts the route's first job. The routes
//! may use the rest of `gateway` and every module below it.

mod models;
mod ollama;
mod overview;
mod relay;
mod responses;
mod runs;
mod settings;
mod turn;
mod upstreams;

use std::fmt;

use percent_encoding::percent_decode_str;
use serde_json::json;

use self::relay::Relayed;
use super::task::job::{JobResult, JobStep, TaskScope};
use super::{dashboard, origins};
use crate::http::Headers;
use crate::{Api, Error, ErrorKind};

/// A request without its body.
pub(super) struct Head {
    method: String,
    path: String,
    query: String,
    headers: Headers,
    route: Option<Endpoint>,
}

enum Endpoint {
    Health,
    Asset(Headers, &'static [u8]),
    Turn(Api),
    Relayed(Relayed),
    Ollama(ollama::Route),
    StoredResponse(String),
    CountTokens,
    Models,
    Model(String),
    Metrics,
    Runs,
    RunProgress(String),
    Recording(String),
    Overview,
    Usage,
    Settings,
    SetModelMap,
}

impl Endpoint {
    fn find(path: &str) -> Option<Self> {
        if let Some((headers, body)) = dashboard::asset(path) {
            return Some(Self::Asset(headers, body));
        }
        let decoded = |segments: &[&str]| {
            percent_decode_str(&segments.join("/"))
                .decode_utf8_lossy()
                .into_owned()
        };
        // Some clients want `/v1` in their base URL and some add it, so none or two are as good as one.
        let segments: Vec<&str> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let versions = segments
            .iter()
            .take_while(|&&segment| segment == "v1")
            .count();
        Some(match segments.get(versions..)? {
            ["health"] => Self::Health,
            ["messages", "count_tokens"] => Self::CountTokens,
            ["embeddings"] => Self::Relayed(Relayed::Embeddings),
            ["completions"] => Self::Relayed(Relayed::Completions),
            ["rerank"] => Self::Relayed(Relayed::Rerank),
            ["responses", id] if id.starts_with("resp_") => Self::StoredResponse(decoded(&[id])),
            ["models"] => Self::Models,
            ["models", name @ ..] => Self::Model(decoded(name)),
            ["metrics"] => Self::Metrics,
            ["api", "runs"] => Self::Runs,
            ["api", "run-progress", id @ ..] => Self::RunProgress(decoded(id)),
            ["api", "recording", turn] => Self::Recording(decoded(&[turn])),
            ["api", "overview"] => Self::Overview,
            ["api", "usage"] => Self::Usage,
            ["api", "settings"] => Self::Settings,
            ["api", "setModelMap"] => Self::SetModelMap,
            ["api", rest @ ..] => Self::Ollama(ollama::Route::find(rest)?),
            segments => Self::Turn(Api::at_path(segments)?),
        })
    }

    /// Whether a page of an allowed origin may use it. The dashboard and the routes that it reads are never open to one.
    fn is_for_clients(&self) -> bool {
        match self {
            Self::Health
            | Self::Turn(_)
            | Self::Ollama(_)
            | Self::Relayed(_)
            | Self::StoredResponse(_)
            | Self::CountTokens
            | Self::Models
            | Self::Model(_) => true,
            Self::Asset(..)
            | Self::Metrics
            | Self::Runs
            | Self::RunProgress(_)
            | Self::Recording(_)
            | Self::Overview
            | Self::Usage
            | Self::Settings
            | Self::SetModelMap => false,
        }
    }

    fn methods(&self) -> &'static [&'static str] {
        match self {
            Self::Turn(_) | Self::Relayed(_) | Self::CountTokens | Self::SetModelMap => &["POST"],
            Self::Ollama(route) => route.methods(),
            Self::StoredResponse(_) => &["GET", "HEAD", "DELETE"],
            _ => &["GET", "HEAD"],
        }
    }
}

impl Head {
    pub(super) fn new(method: &str, target: &str, headers: Headers) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Self {
            method: method.into(),
            path: path.into(),
            query: query.into(),
            headers,
            route: Endpoint::find(path),
        }
    }

    /// The API whose error format the client reads.
    pub(super) fn api(&self) -> Api {
        match self.route {
            Some(Endpoint::Turn(api)) => api,
            Some(Endpoint::Ollama(_)) => Api::Ollama,
            Some(Endpoint::CountTokens) => Api::Messages,
            _ if self.headers.get("anthropic-version").is_some() => Api::Messages,
            _ => Api::Chat,
        }
    }

    /// A POST to no route counts too, since it most often comes from an agent with a wrong base URL.
    pub(super) fn is_from_agent(&self) -> bool {
        match &self.route {
            Some(route) => route.is_for_clients(),
            None => self.method == "POST",
        }
    }

    pub(super) fn has_body(&self) -> bool {
        let length = self.headers.get("content-length");
        length.is_some_and(|length| length != "0")
            || self.headers.get("transfer-encoding").is_some()
    }

    fn parameter(&self, name: &str) -> Option<String> {
        let (_, value) =
            form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name)?;
        Some(value.into_owned()).filter(|value| !value.is_empty())
    }
}

/// The query is left out, since some clients put a key there.
impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.20} {:.200}", self.method, self.path)
    }
}

pub(super) fn answer(mut head: Head, cx: &mut TaskScope) -> JobResult {
    if head.method == "HEAD" {
        cx.out.omit_body();
    }
    // An allowed page may also read that it has asked for an unknown route.
    let is_for_clients = head.route.as_ref().is_none_or(Endpoint::is_for_clients);
    origins::admit(&head.method, &head.headers, is_for_clients, cx)?;
    if origins::is_preflight(&head.method, &head.headers) {
        return origins::answer_preflight(&head.headers, cx);
    }
    let api = head.api();
    let Some(route) = head.route.take() else {
        let routes = "POST /v1/messages, /v1/chat/completions, /v1/responses and /api/chat, and GET /v1/models";
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no {head}; clients are served at {routes}"),
        ));
    };
    if !route.methods().contains(&head.method.as_str()) {
        let allowed = route.methods().join(", ");
        let error =
            Error::invalid_request(format!("there is no {head}; use {allowed}")).with_status(405);
        cx.out.refuse(api, &error, &[("allow", &allowed)]);
        return Ok(JobStep::Done);
    }
    let caller = cx.state.keys.caller(&head.headers);
    match route {
        Endpoint::Health => cx.respond_json(200, &json!({ "status": "ok" })),
        Endpoint::Asset(headers, body) => {
            cx.out.respond_whole(200, headers, body.to_vec());
            Ok(JobStep::Done)
        }
        Endpoint::Turn(api) => turn::start(api, head.headers, caller?, cx),
        Endpoint::Relayed(kind) => relay::start(kind, &head.headers, caller?, cx),
        Endpoint::Ollama(route) => route.answer(head.headers, caller?, cx),
        Endpoint::StoredResponse(id) => responses::answer(id, &head, &caller?, cx),
        Endpoint::CountTokens => caller.and_then(|_| turn::count_tokens(head.headers, cx)),
        Endpoint::Models => caller.and_then(|_| models::list(cx)),
        Endpoint::Model(name) => caller.and_then(|_| models::one(name, cx)),
        Endpoint::Metrics => overview::metrics(&caller?, cx),
        Endpoint::Runs => runs::list(&head, caller?.identified()?, cx),
        Endpoint::Recording(turn) => runs::recording(&turn, &caller?.identified()?, cx),
        Endpoint::RunProgress(id) => runs::progress(id, &head, &caller?, cx),
        Endpoint::Overview => caller?
            .check_admin()
            .and_then(|()| overview::show(&head, cx)),
        Endpoint::Usage => overview::usage(&caller?, cx),
        Endpoint::Settings => caller?.check_admin().and_then(|()| settings::show(cx)),
        Endpoint::SetModelMap => caller?
            .check_admin()
            .and_then(|()| settings::set_model_map(&head.headers, cx)),
    }
}
