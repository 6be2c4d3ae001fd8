//! Finds a model server on this machine, when the user has named none.
//!
//! Only loopback addresses are asked, only for their model list, and with no key. A port does not
//! say what runs on it, so a server is judged by that list alone. This module uses the list's
//! reader in `protocol`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use serde_json::Value;

use super::shell;
use crate::Error;
use crate::http::{Headers, Request};
use crate::protocol::models;
use crate::upstreams::ServerKind;

const OLLAMA_PORT: u16 = 11434;

/// In the order of preference.
const USUAL_PORTS: [(ServerKind, u16); 5] = [
    (ServerKind::Ollama, OLLAMA_PORT),
    (ServerKind::LlamaCpp, 8080),
    (ServerKind::LmStudio, 1234),
    (ServerKind::Vllm, 8000),
    (ServerKind::Sglang, 30000),
];

/// A server that was told to listen on `localhost` may have bound either.
const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// One search. The host sends all of its [`requests`](Self::requests) at once, and passes on the answers.
#[derive(Debug)]
pub struct Search {
    places: Vec<Place>,
    /// Why `OLLAMA_HOST` is not among the places.
    skipped: Option<String>,
}

/// One port that is asked.
#[derive(Debug)]
struct Place {
    /// Why it is asked.
    label: &'static str,
    /// Its URL on each address.
    roots: Vec<String>,
}

/// What came of one request.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The connection failed.
    Unreachable,
    /// The answer was not whole within [`Search::TIME_LIMIT`] and [`Search::MAX_BYTES`].
    Unfinished,
    /// The status and the body.
    Whole(u16, Vec<u8>),
}

/// The server to use.
#[derive(Debug)]
pub struct Found {
    /// Its root.
    pub url: String,
    /// What to tell the user, one line each.
    pub notes: Vec<String>,
}

/// What runs at a URL. Of the two addresses of one port, the finding that is listed first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    /// A model server, and what to call it.
    Server(&'static str),
    Loading,
    NoChatModel,
    WantsKey,
    Toolgate,
    OtherProgram,
    Silent,
    Nothing,
}

impl Search {
    /// How long the host waits for an answer.
    pub const TIME_LIMIT: Duration = Duration::from_secs(3);
    /// How much of an answer the host reads.
    pub const MAX_BYTES: usize = 4 << 20;

    /// `ollama_host` is the value of `OLLAMA_HOST`.
    pub fn new(ollama_host: Option<&str>) -> Self {
        let mut places = Vec::new();
        let mut skipped = None;
        let named = ollama_host.unwrap_or_default();
        match named.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'') {
            "" => {}
            named => match ollama_roots(named) {
                Ok(roots) => places.push(Place {
                    label: "OLLAMA_HOST",
                    roots,
                }),
                Err(reason) => skipped = Some(reason),
            },
        }
        for (kind, port) in USUAL_PORTS {
            let label = name_of(Some(kind));
            let mut roots = Vec::from(LOOPBACK.map(|ip| root("http", ip, port, "")));
            roots.retain(|root| !places.iter().any(|place| place.roots.contains(root)));
            if !roots.is_empty() {
                places.push(Place { label, roots });
            }
        }
        Self { places, skipped }
    }

    /// The requests to send. None has a header field, so none can hold a key.
    pub fn requests(&self) -> Vec<Request> {
        let roots = self.places.iter().flat_map(|place| &place.roots);
        roots.map(|root| get(format!("{root}/v1/models"))).collect()
    }

    /// The first model server among the `answers`, which are in the order of the requests.
    ///
    /// # Errors
    /// When there is none. The message says what was at each port, and how to name a server.
    pub fn conclude(&self, answers: &[Answer]) -> Result<Found, Error> {
        let mut answers = answers.iter();
        let mut servers = Vec::new();
        let mut looked = String::new();
        for place in &self.places {
            let judged = place.roots.iter().zip(answers.by_ref().map(judge));
            let Some((root, finding)) = judged.min_by_key(|(_, finding)| *finding) else {
                continue;
            };
            if let Finding::Server(name) = finding {
                servers.push((name, root));
            }
            let label = format!("({})", place.label);
            looked += &format!("  {root:<23} {label:<14} {}\n", finding.words());
        }
        let Some((name, url)) = servers.first() else {
            let skipped = self.skipped.iter().map(|reason| format!("{reason}.\n"));
            return Err(Error::invalid_request(format!(
                "no model server was found on this machine. These were asked for their models:\n\n\
                 {looked}\n{}\
                 Start one, or name yours with --upstream HOST:PORT (or in UPSTREAM_URL).",
                skipped.collect::<String>()
            )));
        };
        let mut notes = Vec::from_iter(self.skipped.clone());
        notes.push(format!("found {name} at {url}"));
        for (name, other) in &servers[1..] {
            notes.push(format!(
                "also found {name}; to use it, pass --upstream {}",
                shell::quote(other)
            ));
        }
        Ok(Found {
            url: (*url).clone(),
            notes,
        })
    }
}

impl Finding {
    fn words(self) -> &'static str {
        match self {
            Self::Nothing => "nothing answers",
            Self::Silent => "something listens, but sent no list in time",
            Self::OtherProgram => "a program that is not a model server",
            Self::Toolgate => "another toolgate, which `launch --gateway URL` can use",
            Self::WantsKey => "it wants a key, which is sent only to a server that you name",
            Self::NoChatModel => "it lists no chat model: pull or load one",
            Self::Loading => "it is still loading its model: try again in a moment",
            Self::Server(name) => name,
        }
    }
}

fn get(url: String) -> Request {
    Request {
        method: "GET",
        url,
        headers: Headers::default(),
        body: Vec::new(),
        needs_new_connection: true,
        connect_timeout: None,
    }
}

fn root(scheme: &str, ip: IpAddr, port: u16, path: &str) -> String {
    format!("{scheme}://{}{path}", SocketAddr::new(ip, port))
}

/// Reads `OLLAMA_HOST` as Ollama does: `[scheme://][host][:port][/path]`. No name but `localhost`
/// is looked up, since it could lead off this machine.
fn ollama_roots(named: &str) -> Result<Vec<String>, String> {
    let unreadable = || "OLLAMA_HOST is not a host and port, so it is ignored".to_owned();
    let (scheme, usual_port, rest) = match named.split_once("://") {
        None => ("http", OLLAMA_PORT, named),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => ("http", 80, rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => ("https", 443, rest),
        Some(_) => return Err(unreadable()),
    };
    if !rest.bytes().all(|byte| byte.is_ascii_graphic()) || rest.contains(['@', '?', '#']) {
        return Err(unreadable());
    }
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let is_bare_address = authority.ends_with(']') || authority.parse::<Ipv6Addr>().is_ok();
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !is_bare_address => (host, port.parse().map_err(|_| unreadable())?),
        _ => (authority, usual_port),
    };
    let addresses = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => vec![ip],
        // The server listens on every address, loopback among them.
        Ok(ip) if ip.is_unspecified() => LOOPBACK.into(),
        Err(_) if host.is_empty() || host.eq_ignore_ascii_case("localhost") => LOOPBACK.into(),
        _ => {
            let url = shell::quote(&format!("{scheme}://{host}:{port}{path}"));
            return Err(format!(
                "OLLAMA_HOST is not a loopback address, so it was not asked; to use it, pass --upstream {url}"
            ));
        }
    };
    let path = path.trim_end_matches('/').trim_end_matches("/v1");
    let roots = addresses.into_iter().map(|ip| root(scheme, ip, port, path));
    Ok(roots.collect())
}

fn judge(answer: &Answer) -> Finding {
    let (status, body) = match answer {
        Answer::Unreachable => return Finding::Nothing,
        Answer::Unfinished => return Finding::Silent,
        Answer::Whole(status, body) => (*status, body),
    };
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = json["error"]["message"].as_str().unwrap_or_default();
    match status {
        200 => judge_list(&json, body),
        401 if message.contains("the gateway's API_KEY") => Finding::Toolgate,
        401 | 403 => Finding::WantsKey,
        503 if message == "Loading model" => Finding::Loading,
        _ => Finding::OtherProgram,
    }
}

fn judge_list(list: &Value, body: &[u8]) -> Finding {
    let entries = list["data"].as_array().map_or(&[][..], Vec::as_slice);
    // toolgate's list has Anthropic's paging beside Codex's catalog, even while it has no entries.
    if entries.iter().any(|entry| entry["owned_by"] == "toolgate")
        || (list["has_more"].is_boolean() && list["models"].is_array())
    {
        return Finding::Toolgate;
    }
    // Many web APIs have a `data` list of things with ids.
    let is_model = |entry: &Value| {
        entry["id"].is_string() && (entry["object"] == "model" || entry["owned_by"].is_string())
    };
    if !entries.iter().all(is_model) || (entries.is_empty() && list["object"] != "list") {
        return Finding::OtherProgram;
    }
    let listed = models::parse(body).unwrap_or_default().models;
    match listed.iter().find(|model| model.chat) {
        Some(model) => Finding::Server(name_of(model.facts.server)),
        None => Finding::NoChatModel,
    }
}

fn name_of(server: Option<ServerKind>) -> &'static str {
    match server {
        Some(ServerKind::Ollama) => "Ollama",
        Some(ServerKind::LlamaCpp) => "llama.cpp",
        Some(ServerKind::LmStudio) => "LM Studio",
        Some(ServerKind::Vllm) => "vLLM",
        Some(ServerKind::Sglang) => "SGLang",
        None => "a model server",
    }
}
