//! The requests of Ollama's API that are no turns: embeddings, raw prompts, and the loading of a model.
//!
//! Ollama gets them as they came. Any other server gets OpenAI's `/embeddings` or `/completions`, whose answer is
//! translated back once it is whole.

use toolgate_parser::json::walk;

use super::members::{self, COMMON_OPTIONS, LIMIT, MORE_OPTIONS, OPTIONS};
use super::reply::timestamp;
use crate::base::write::{ToJson, list, members, object};
use crate::conversation::is_void;
use crate::http::Request;
use crate::json::Object;
use crate::protocol::request::common::post_beside_v1;
use crate::protocol::request::{relayed, route_members};
use crate::upstreams::ModelServer;
use crate::{Error, ErrorKind, Time};

/// The limit on a completion whose request names none. OpenAI's default, 16 tokens, is less than Ollama's clients expect.
const DEFAULT_COMPLETION_TOKENS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Endpoint {
    /// `/api/chat` with no messages, which loads or unloads a model.
    Chat,
    Generate,
    Embed,
    /// The older form of `Embed`, for one text.
    Embeddings,
}

/// What a request to `/api/chat` or `/api/generate` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It has nothing to answer, and only loads or unloads the model.
    Load,
    /// An answer by the model's chat template.
    Answer,
    /// The text that follows a prompt as it is.
    Completion,
    /// Something that takes this member, which only Ollama has.
    OllamaOnly(&'static str),
}

impl Endpoint {
    pub(crate) const fn path(self) -> &'static str {
        match self {
            Self::Chat => "/api/chat",
            Self::Generate => "/api/generate",
            Self::Embed => "/api/embed",
            Self::Embeddings => "/api/embeddings",
        }
    }

    /// `request` is the client's JSON, which need not be valid.
    pub(crate) fn purpose(self, request: &str) -> Purpose {
        let has = |key| walk::get(request, key).is_some_and(|json| !is_void(json.as_bytes()));
        if self == Self::Chat {
            let messages = walk::get(request, "messages").unwrap_or("null");
            let is_empty_list = messages.starts_with('[') && walk::items(messages).next().is_none();
            if messages == "null" || is_empty_list {
                return Purpose::Load;
            }
        } else if !has("prompt") && !has("suffix") {
            return Purpose::Load;
        } else if let Some(key) = ["template", "context"].into_iter().find(|key| has(key)) {
            return Purpose::OllamaOnly(key);
        } else if has("raw") || has("suffix") {
            let lost = ["images", "format"].into_iter().find(|key| has(key));
            return lost.map_or(Purpose::Completion, Purpose::OllamaOnly);
        }
        Purpose::Answer
    }

    /// The client's `request`, a JSON object, for Ollama itself.
    pub(crate) fn for_ollama(self, request: &str, model: &str, upstream: &ModelServer) -> Request {
        let mut body = Object::parse(request).unwrap_or_default();
        if !model.is_empty() {
            body.set("model", model);
        }
        if matches!(self, Self::Chat | Self::Generate) {
            members::forbid_cuts(&mut body);
            members::ask_for_window(&mut body, upstream, model);
        }
        let mut route = route_members(upstream);
        members::place(&mut route);
        body.overlay(&route);
        post_beside_v1(upstream, self.path(), &body, request.len())
    }

    /// The same request for a server that has only OpenAI's routes.
    pub(crate) fn for_openai(self, request: &str, model: &str, upstream: &ModelServer) -> Request {
        let asked = Object::parse(request).unwrap_or_default();
        let member = |key| asked.get(key).map(str::as_bytes);
        if matches!(self, Self::Embed | Self::Embeddings) {
            let input = member("input").or(member("prompt"));
            let body =
                object! { "model": model, "input": input, "dimensions": member("dimensions") };
            return relayed("/embeddings", &body.to_json(), model, upstream);
        }
        let options = asked.get(OPTIONS).and_then(Object::parse);
        let mut options = options.unwrap_or_default();
        let limit = options.get(LIMIT).and_then(|it| it.parse().ok());
        let limit = limit.filter(|&tokens| tokens > 0);
        options.retain(|key| COMMON_OPTIONS.contains(&key) || MORE_OPTIONS.contains(&key));
        let body = object! {
            "model": model,
            "prompt": member("prompt").unwrap_or(b"\"\""),
            "suffix": member("suffix").filter(|json| !is_void(json)),
            "max_tokens": limit.unwrap_or(DEFAULT_COMPLETION_TOKENS),
            ..options.spread(),
        };
        relayed("/completions", &body.to_json(), model, upstream)
    }

    /// Translates the `answer` to [`for_openai`](Self::for_openai). It is one line, so it is a whole stream too.
    pub(crate) fn translate_answer(
        self,
        request: &str,
        answer: &[u8],
        now: Time,
    ) -> Result<Vec<u8>, Error> {
        let answer = String::from_utf8_lossy(answer);
        let unreadable = || {
            let message = format!("the upstream's answer has nothing to give {}", self.path());
            Error::new(ErrorKind::Upstream, message)
        };
        serde_json::from_str::<serde::de::IgnoredAny>(&answer).map_err(|_| unreadable())?;
        let items = |key| walk::items(walk::get(&answer, key).unwrap_or_default());
        let count = |key| walk::get(walk::get(&answer, "usage")?, key).map(str::as_bytes);
        let head = members! {
            "model": walk::get(request, "model").map(str::as_bytes),
            "prompt_eval_count": count("prompt_tokens"),
        };
        let mut json = if matches!(self, Self::Embed | Self::Embeddings) {
            let mut items = Vec::from_iter(items("data"));
            items.sort_by_key(|item| walk::get(item, "index")?.parse::<u64>().ok());
            let vector = |item| walk::get(item, "embedding").filter(|it| it.starts_with('['));
            let vectors: Option<Vec<&str>> = items.into_iter().map(vector).collect();
            let vectors = vectors.ok_or_else(unreadable)?;
            let input = walk::get(request, "input");
            if vectors.is_empty() && input.is_some_and(|json| !is_void(json.as_bytes())) {
                return Err(unreadable());
            }
            if self == Self::Embeddings {
                let first = vectors.first().ok_or_else(unreadable)?;
                object! { "embedding": first.as_bytes() }.to_bytes()
            } else {
                let vectors = list(vectors.iter().map(|it| it.as_bytes()));
                object! { ..head, "embeddings": vectors }.to_bytes()
            }
        } else {
            let choice = items("choices").next().unwrap_or_default();
            let is_cut = walk::text(choice, "finish_reason").is_some_and(|it| it == "length");
            object! {
                ..head,
                "created_at": timestamp(now),
                "response": walk::get(choice, "text").ok_or_else(unreadable)?.as_bytes(),
                "done": true,
                "done_reason": if is_cut { "length" } else { "stop" },
                "eval_count": count("completion_tokens"),
            }
            .to_bytes()
        };
        // In valid JSON a line break can only be white space.
        json.retain(|byte| !matches!(byte, b'\r' | b'\n'));
        json.push(b'\n');
        Ok(json)
    }

    /// The answer to [`Purpose::Load`] from a server that needs no loading.
    pub(crate) fn loaded(self, request: &str, now: Time) -> Vec<u8> {
        let keep_alive = walk::get(request, "keep_alive").unwrap_or_default();
        let unloads = matches!(keep_alive.trim_matches('"'), "0" | "0s" | "0m");
        let nothing = if self == Self::Chat {
            members! { "message": object! { "role": "assistant", "content": "" } }.to_bytes()
        } else {
            members! { "response": "" }.to_bytes()
        };
        let line = object! {
            "model": walk::get(request, "model").map(str::as_bytes),
            "created_at": timestamp(now),
            ..nothing,
            "done": true,
            "done_reason": if unloads { "unload" } else { "load" },
        };
        (line, b"\n").to_bytes()
    }
}
