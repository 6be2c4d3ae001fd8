//! Requests that toolgate does not read, and that pass through by the same routes as turns.

use std::mem;

use toolgate_parser::json::walk;
use toolgate_parser::named_enum;

use crate::config::Level;
use crate::gateway::access::Caller;
use crate::gateway::models::refresh::with_lists;
use crate::gateway::task::capacity::Share;
use crate::gateway::task::job::{
    Input, Job, JobResult, JobStep, TaskScope, Then, read_body, until,
};
use crate::http::Headers;
use crate::io::{Progress, UpstreamCall, UpstreamInput, Wait, check_size};
use crate::protocol::ollama::completion::Completion;
use crate::protocol::ollama::relayed::{Endpoint, Purpose};
use crate::protocol::request;
use crate::report::Visit;
use crate::turn::{ANSWERED_BY, Untried, Why, digest, note_answer, note_failure};
use crate::upstreams::{Match, Target, is_upstream_failure};
use crate::{Api, Error, ErrorKind, Usage};

/// A reply's token counts are within this many bytes of its start or its end.
const EDGE_BYTES: usize = 1024;
const PASSED_FIELDS: [&str; 2] = ["content-type", "content-encoding"];

named_enum! {
    /// Named as its path is.
    pub(super) enum Relayed {
        /// Vectors.
        Embeddings = "embeddings",
        /// Text after a prefix, as for an editor.
        Completions = "completions",
        /// Scores of documents.
        Rerank = "rerank",
        /// A chat request for several choices, which a turn cannot read.
        Choices = "chat/completions",
        /// Ollama's request to load or unload a model.
        OllamaChat = "api/chat",
        /// Ollama's answer to one prompt.
        OllamaGenerate = "api/generate",
        /// Ollama's vectors.
        OllamaEmbed = "api/embed",
        /// Ollama's older route for one vector.
        OllamaEmbeddings = "api/embeddings",
    }
}

impl Relayed {
    pub(super) fn of(endpoint: Endpoint) -> Self {
        match endpoint {
            Endpoint::Chat => Self::OllamaChat,
            Endpoint::Generate => Self::OllamaGenerate,
            Endpoint::Embed => Self::OllamaEmbed,
            Endpoint::Embeddings => Self::OllamaEmbeddings,
        }
    }

    /// Which of Ollama's it is, if any.
    fn endpoint(self) -> Option<Endpoint> {
        match self {
            Self::Embeddings | Self::Completions | Self::Rerank | Self::Choices => None,
            Self::OllamaChat => Some(Endpoint::Chat),
            Self::OllamaGenerate => Some(Endpoint::Generate),
            Self::OllamaEmbed => Some(Endpoint::Embed),
            Self::OllamaEmbeddings => Some(Endpoint::Embeddings),
        }
    }

    fn gives_vectors(self) -> bool {
        matches!(
            self,
            Self::Embeddings | Self::OllamaEmbed | Self::OllamaEmbeddings
        )
    }

    /// Whether `target` can answer such a request with this `body`.
    fn suits(self, target: &Target, body: &str) -> bool {
        match self.endpoint() {
            Some(it) if !self.gives_vectors() && it.purpose(body) != Purpose::Completion => {
                target.speaks_ollama()
            }
            _ => target.server.profile.has_relayed_endpoints,
        }
    }
}

pub(super) fn start(
    kind: Relayed,
    headers: &Headers,
    caller: Caller,
    cx: &mut TaskScope,
) -> JobResult {
    let slot = super::turn::take_slot(cx)?;
    read_body(headers, cx, move |body, cx| {
        let body = json_object(body)?;
        if kind != Relayed::Completions {
            return forward(kind, body, caller, slot, cx);
        }
        with_server_known(body, cx, move |body, cx| {
            forward(kind, body, caller, slot, cx)
        })
    })
}

/// Goes on with `body` once the model list has told whether the server of its model is Ollama.
pub(super) fn with_server_known(
    body: String,
    cx: &mut TaskScope,
    then: impl Then<String>,
) -> JobResult {
    let model = walk::text(&body, "model").unwrap_or_default();
    let lists = Vec::from_iter(super::turn::needed_list(&model, cx));
    let mut held = cx.state.capacity.held_bytes.share();
    held.set(body.len());
    with_lists(lists, cx, move |(), cx| {
        drop(held);
        then(body, cx)
    })
}

/// `body` is a JSON object.
pub(super) fn forward(
    kind: Relayed,
    body: String,
    caller: Caller,
    slot: Share,
    cx: &mut TaskScope,
) -> JobResult {
    let targets = targets(kind, &body, cx)?;
    let mut untried = Untried::new(targets, kind.as_str());
    let (target, why) = untried.take_first(cx.now).ok_or_else(|| {
        let prefix = if kind.endpoint().is_some() { "" } else { "/v1" };
        Error::new(
            ErrorKind::NotFound,
            format!("{prefix}/{kind} needs an upstream of the openai dialect, or Ollama"),
        )
    })?;
    let leg = Leg::start(kind, &body, target, why, cx);
    Ok(JobStep::Next(Box::new(Relay {
        kind,
        body,
        caller,
        untried,
        leg,
        past: Vec::new(),
        _slot: slot,
    })))
}

pub(super) fn json_object(body: Vec<u8>) -> Result<String, Error> {
    let text =
        String::from_utf8(body).map_err(|_| Error::invalid_request("the body is not UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}').trim();
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) if text.starts_with('{') => Ok(text.into()),
        Ok(_) => Err(Error::invalid_request("the body is not a JSON object")),
        Err(error) => Err(Error::invalid_request(format!(
            "the body is not JSON: {error}"
        ))),
    }
}

fn targets(kind: Relayed, body: &str, cx: &TaskScope) -> Result<Vec<Target>, Error> {
    let requested = &*walk::text(body, "model").unwrap_or_default();
    let mut map = cx.state.mapping.lock().active().as_ref().clone();
    // The map's `*` row and an upstream's stand-in are chat models, which cannot serve the other
    // endpoints.
    let is_for_chat_model = !kind.gives_vectors() && kind != Relayed::Rerank;
    if !is_for_chat_model {
        map.default_target.clear();
    }
    let mut targets = cx.state.settings.router.resolve(requested, &map)?;
    if !is_for_chat_model && targets.first.how == Match::StandIn {
        targets.first.model = requested.into();
    }
    // Vectors from two models cannot be compared, so embeddings fall back only to the same model.
    let is_alike = |it: &Target| !kind.gives_vectors() || it.has_model_of(&targets.first);
    Ok(targets
        .iter()
        .filter(|it| kind.suits(it, body) && is_alike(it))
        .cloned()
        .collect())
}

/// One relayed request, on its way through its route's targets.
struct Relay {
    kind: Relayed,
    body: String,
    caller: Caller,
    untried: Untried,
    leg: Leg,
    past: Vec<Visit>,
    _slot: Share,
}

/// The request to one target.
struct Leg {
    target: Target,
    visit: Visit,
    call: UpstreamCall,
    /// A good answer's head. It goes out with the first of the body, and until then another target may answer.
    head: Option<(u16, Headers)>,
    /// The answer's start and end, in which its token counts are looked for.
    edges: Vec<u8>,
    /// Set if a request to this endpoint of Ollama's has gone to another server, whose answer must be translated.
    translates: Option<Endpoint>,
    /// Set if a request for a completion has gone to Ollama's own API.
    completion: Option<Completion>,
}

impl Leg {
    fn start(kind: Relayed, body: &str, target: Target, why: Why, cx: &mut TaskScope) -> Self {
        let mut leg = Self {
            visit: Visit::new(target.server.name.clone(), why),
            call: UpstreamCall::new(&target.server, &cx.state.settings, cx.now),
            head: None,
            edges: Vec::new(),
            translates: None,
            completion: None,
            target,
        };
        leg.send(kind, body, cx);
        leg
    }

    fn send(&mut self, kind: Relayed, body: &str, cx: &mut TaskScope) {
        let Target { server, model, .. } = &self.target;
        let request = match kind.endpoint() {
            None if kind == Relayed::Completions && self.target.speaks_ollama() => {
                let id = cx.state.ids.lock().mint("cmpl-");
                let (completion, request) = Completion::start(body, model, server, &id, cx.now);
                self.completion = Some(completion);
                request
            }
            None => request::relayed(&format!("/{kind}"), body, model, server),
            Some(it) if self.target.speaks_ollama() => it.for_ollama(body, model, server),
            Some(it) => {
                self.translates = Some(it);
                let request = it.for_openai(body, model, server);
                return self.call.fetch(request, &mut cx.out);
            }
        };
        self.call.stream(request, &mut cx.out);
    }

    fn take_piece(&mut self, bytes: &[u8], cx: &mut TaskScope) -> Result<(), Error> {
        let Some(completion) = &mut self.completion else {
            self.pass_on(bytes, cx);
            return Ok(());
        };
        let translated = completion.push(bytes)?;
        check_size(completion.held_bytes(), &cx.state.settings)?;
        if !translated.is_empty() {
            self.pass_on(&translated, cx);
        }
        Ok(())
    }

    fn pass_on(&mut self, bytes: &[u8], cx: &mut TaskScope) {
        if let Some((status, fields)) = self.head.take() {
            cx.out.respond(status, fields);
        }
        self.edges.extend_from_slice(bytes);
        if self.edges.len() > 2 * EDGE_BYTES {
            self.edges.drain(EDGE_BYTES..self.edges.len() - EDGE_BYTES);
        }
        cx.out.write(bytes.to_vec());
    }

    fn field(&self, cx: &TaskScope) -> String {
        self.visit
            .why
            .field(&cx.state.settings.redact(&self.target.to_string()))
    }

    fn usage(&self) -> Usage {
        let edges = String::from_utf8_lossy(&self.edges);
        let counts = edges
            .rsplit_once(r#""usage":"#)
            .map_or("", |(_, rest)| rest.trim_start());
        let count = |key| walk::get(counts, key)?.parse().ok();
        // Ollama's counts stand at the top level of its last line.
        let ollamas = |key: &str| {
            let (_, rest) = edges.rsplit_once(&format!("\"{key}\":"))?;
            rest.split([',', '}']).next()?.trim().parse().ok()
        };
        let mut usage = Usage::default();
        usage.input_tokens = count("prompt_tokens")
            .or_else(|| count("total_tokens"))
            .or_else(|| ollamas("prompt_eval_count"))
            .unwrap_or(0);
        usage.output_tokens = count("completion_tokens")
            .or_else(|| ollamas("eval_count"))
            .unwrap_or(0);
        usage
    }
}

impl Relay {
    /// Passes one input on to the client. Returns true once the answer has ended.
    fn relay(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        cx: &mut TaskScope,
    ) -> Result<bool, Error> {
        let leg = &mut self.leg;
        let Some(input) = input else {
            leg.call.check_time(&cx.out)?;
            return Ok(false);
        };
        match leg.call.receive(input, &leg.target.server, &cx.out)? {
            Progress::Waiting => {}
            Progress::Stale => leg.send(self.kind, &self.body, cx),
            Progress::Accepted(status, fields) => {
                let mut head: Headers = fields
                    .iter()
                    .filter(|(name, _)| PASSED_FIELDS.contains(name))
                    .collect();
                if let Some(completion) = &leg.completion {
                    head = Headers::from_iter([("content-type", completion.content_type())]);
                }
                head.push(ANSWERED_BY, leg.field(cx));
                leg.head = Some((status, head));
            }
            Progress::Bytes(bytes) => leg.take_piece(bytes, cx)?,
            Progress::End(mut rest) => {
                if let Some(endpoint) = leg.translates {
                    rest = endpoint.translate_answer(&self.body, &rest, cx.now)?;
                }
                if let Some(completion) = &mut leg.completion {
                    rest = completion.finish()?;
                }
                leg.pass_on(&rest, cx);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Notes the failure, and asks the next target if it may do better. Says whether it has.
    fn fall_back(&mut self, error: &Error, cx: &mut TaskScope) -> bool {
        let health = self.leg.target.health(self.kind.as_str());
        // These requests have no session, so all of one key's count as one conversation.
        if note_failure(error, &health, digest(&self.caller.owner), &mut cx.out) {
            self.leg.visit.outage = Some(error.kind);
        }
        if cx.out.has_begun() || !is_upstream_failure(error) {
            return false;
        }
        let Some(next) = self
            .untried
            .take_after(&self.leg.target.server, error, cx.now)
        else {
            return false;
        };
        let next = Leg::start(self.kind, &self.body, next, Why::Fallback, cx);
        self.past.push(mem::replace(&mut self.leg, next).visit);
        true
    }

    /// Counts and logs the request, and ends the reply.
    fn close(&mut self, failure: Option<Error>, cx: &mut TaskScope) -> JobResult {
        cx.out.close_upstream();
        let usage = self.leg.usage();
        self.leg.visit.counts.usage = usage;
        let mut visits = mem::take(&mut self.past);
        visits.push(self.leg.visit.clone());
        let Self {
            kind, leg, caller, ..
        } = self;
        cx.state.metrics.lock().add_relayed(
            kind.as_str(),
            failure.is_none(),
            &caller.name,
            &visits,
        );
        let Visit { upstream, why, .. } = &leg.visit;
        let line = format!(
            "{kind} model={:.200} upstream={upstream} reason={why}",
            leg.target.model
        );
        let Some(mut error) = failure else {
            cx.out.log(
                Level::Info,
                &format!(
                    "{line} tokens={}+{}",
                    usage.input_tokens, usage.output_tokens
                ),
            );
            cx.out.end_response();
            return Ok(JobStep::Done);
        };
        cx.out.log(
            Level::Warn,
            &format!("{line} error={}: {error}", error.kind),
        );
        error.rewrite(|text| cx.state.settings.redact(text));
        if cx.out.has_begun() {
            // If the body ended cleanly, the client would take it for a whole one.
            cx.out.disconnect("the upstream's answer broke off");
        } else {
            let field = leg.field(cx);
            let api = kind.endpoint().map_or(Api::Chat, |_| Api::Ollama);
            cx.out.refuse(api, &error, &[(ANSWERED_BY, &field)]);
        }
        Ok(JobStep::Done)
    }
}

impl Job for Relay {
    fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) -> JobResult {
        if let Some(why) = cx.out.lost() {
            return self.close(Some(Error::new(ErrorKind::Disconnected, why)), cx);
        }
        match self.relay(input.upstream(), cx) {
            Ok(false) => Ok(JobStep::Pending),
            Ok(true) => {
                note_answer(&self.leg.target.health(self.kind.as_str()), &mut cx.out);
                self.close(None, cx)
            }
            Err(error) if self.fall_back(&error, cx) => Ok(JobStep::Pending),
            Err(error) => self.close(Some(error), cx),
        }
    }

    fn wait(&self, cx: &TaskScope) -> Wait {
        until(self.leg.call.deadline(&cx.out))
    }

    fn abort(&mut self, error: Error, cx: &mut TaskScope) -> JobResult {
        self.close(Some(error), cx)
    }

    fn held_bytes(&self) -> usize {
        let completion = self.leg.completion.as_ref();
        self.body.len() + self.leg.call.held_bytes() + completion.map_or(0, Completion::held_bytes)
    }
}
