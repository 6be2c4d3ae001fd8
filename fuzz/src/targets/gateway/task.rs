//! Drives one task of the gateway: it plays that task's client, its upstream and the store.

use std::time::Duration;

use toolgate_core::Time;
use toolgate_core::exchange::replay;
use toolgate_core::gateway::{Action, StoreReply, StoreRequest, Task};
use toolgate_core::http::Headers;

use super::client_request::{ADMIN_KEY, ADMIN_RUN, ClientRequest, USER_KEY};
use super::{MAX_CLOSING_STEPS, UPSTREAM_URL};
use crate::input::{PART, UPSTREAM_KEY, pick};
use crate::targets::request::NEW_CHAT;
use crate::targets::seen::Seen;
use crate::targets::store::Store;

const KEYS: [&str; 3] = [ADMIN_KEY, USER_KEY, UPSTREAM_KEY];
const MODELS: &[u8] = br#"{"data": [{"id": "small", "max_model_len": 65536}, {"id": "large"}]}"#;
/// If the input holds this much of a key's end, it could have written the key itself, so seeing the key
/// in the output proves no leak.
const KEY_SUFFIX_BYTES: usize = 5;

/// What all tasks share.
pub struct World {
    pub now: Time,
    /// A client takes a write only when a step says so.
    pub slow_clients: bool,
    /// The store answers only when a step says so.
    pub slow_store: bool,
    /// The input has given an answer for the store, which may be anything.
    pub is_store_forged: bool,
    store: Store,
    script: String,
}

impl World {
    pub fn new(now: Time, slow_store: bool, script: &[u8]) -> Self {
        Self {
            now,
            slow_clients: false,
            slow_store,
            is_store_forged: false,
            store: Store::default(),
            script: String::from_utf8_lossy(script).into(),
        }
    }

    fn answer(&mut self, request: StoreRequest) -> StoreReply {
        self.store
            .answer(request)
            .expect("this store always answers")
    }

    /// `contents` are a file's bytes, or a line of words for each Redis command.
    fn answer_from(&mut self, contents: &[u8], request: StoreRequest) -> StoreReply {
        self.is_store_forged = true;
        if let StoreRequest::Redis(_) = request {
            let words = |line: &str| line.split_terminator(PART).map(Into::into).collect();
            return StoreReply::Redis(
                String::from_utf8_lossy(contents)
                    .split('\n')
                    .map(words)
                    .collect(),
            );
        }
        self.store.file = Some(contents.into());
        self.answer(request)
    }

    fn is_secret(&self, word: &str) -> bool {
        !self.script.contains(&word[word.len() - KEY_SUFFIX_BYTES..])
    }

    /// A key that the input holds may pass through as any other text.
    fn assert_no_leak(&self, keys: &[&str], text: &str) {
        assert!(
            !keys
                .iter()
                .any(|key| text.contains(key) && self.is_secret(key)),
            "a key gets out: {text}"
        );
    }
}

pub struct DrivenTask {
    task: Task,
    client: Option<ClientRequest>,
    /// How much of the request's body has been given, until it ends.
    uploaded: Option<usize>,
    store: Option<StoreRequest>,
    promised_length: Option<usize>,
    seen: Seen,
}

impl DrivenTask {
    pub fn new(task: Task, client: Option<ClientRequest>) -> Self {
        let uploaded = client.as_ref().map(|_| 0);
        Self {
            task,
            client,
            uploaded,
            store: None,
            promised_length: None,
            seen: Seen::default(),
        }
    }

    pub fn body(&self) -> &str {
        str::from_utf8(&self.seen.body).expect("the reply is UTF-8")
    }

    /// Inputs come whether or not the task waits for them, since it promises to ignore the rest.
    pub fn step(&mut self, step: &[u8], world: &mut World) {
        let [letter, data @ ..] = step else {
            return;
        };
        if self.seen.done {
            return;
        }
        let first = data.first().copied().unwrap_or(0);
        let now = world.now;
        match letter {
            b'u' => self.upload(if first == 0 { usize::MAX } else { first.into() }, now),
            b'v' if self.uploaded.take().is_some() => self.task.handle_request_failure(now),
            b'a' => self.accept(world),
            b'h' => {
                let wait = String::from_utf8_lossy(data.get(1..).unwrap_or_default());
                let status = pick(first, &[200, 400, 401, 404, 429, 500, 529, 302]);
                self.task.handle_upstream_head(
                    status,
                    &[("retry-after", wait)].into_iter().collect(),
                    now,
                );
            }
            b'e' => {
                self.seen.upstream_url = None;
                self.task.handle_upstream_end(now);
            }
            b'f' => {
                self.seen.upstream_url = None;
                self.task
                    .handle_upstream_failure(&format!("{UPSTREAM_KEY} was refused"), now);
            }
            b'o' | b'j' | b'x' => {
                let Some(request) = self.store.take() else {
                    return;
                };
                let reply = match letter {
                    b'o' => world.answer(request),
                    b'j' => world.answer_from(data, request),
                    _ => StoreReply::Failed("connection refused".into()),
                };
                self.task.handle_store_reply(reply, now);
            }
            b't' => {
                let late = Duration::from_secs(pick(first, &[0, 200, 700, 4000]));
                world.now = self.task.poll_wait().deadline.unwrap_or(now).max(now) + late;
                self.task.handle_timeout(world.now);
                self.drain(world);
                assert!(
                    self.seen.done || self.task.poll_wait().deadline > Some(world.now),
                    "the task spins"
                );
            }
            b'g' if self.client.is_some() && !self.seen.disconnected => {
                self.seen.disconnected = true;
                self.task.handle_client_gone(now);
            }
            b'w' => self.take_write(now),
            b'q' => self.task.handle_shutdown(now),
            _ => self.task.handle_upstream_bytes(data, now),
        }
        self.drain(world);
    }

    /// Answers requests for the model list and for Qwen's chat, and gives a round its 200.
    fn accept(&mut self, world: &mut World) {
        for (path, body) in [("/models", MODELS), ("/chats/new", NEW_CHAT)] {
            if self
                .seen
                .upstream_url
                .as_ref()
                .is_some_and(|url| url.contains(path))
            {
                self.task
                    .handle_upstream_head(200, &Headers::default(), world.now);
                self.task.handle_upstream_bytes(body, world.now);
                self.step(b"e", world);
            }
        }
        self.task
            .handle_upstream_head(200, &Headers::default(), world.now);
    }

    fn upload(&mut self, most: usize, now: Time) {
        let (Some(client), Some(from)) = (&self.client, self.uploaded) else {
            return;
        };
        let piece = client.body[from..].chunks(most).next();
        self.uploaded = piece.map(|piece| from + piece.len());
        match piece {
            Some(piece) => self.task.handle_request_bytes(piece, now),
            None => self.task.handle_request_end(now),
        }
    }

    fn take_write(&mut self, now: Time) {
        if std::mem::take(&mut self.seen.writing) && !self.seen.disconnected {
            self.task.handle_written(now);
        }
    }

    pub fn drain(&mut self, world: &mut World) {
        while !self.seen.done {
            let uploads = self.uploaded.is_some()
                && self
                    .client
                    .as_ref()
                    .is_some_and(|client| !client.slow_upload);
            if let Some(action) = self.task.poll_action() {
                self.perform(action, world);
            } else if self.seen.writing && !world.slow_clients {
                self.take_write(world.now);
            } else if !world.slow_store
                && let Some(request) = self.store.take()
            {
                self.task
                    .handle_store_reply(world.answer(request), world.now);
            } else if uploads && self.task.poll_wait().request {
                self.upload(usize::MAX, world.now);
            } else {
                return assert!(
                    self.task.poll_wait().deadline.is_some(),
                    "it could wait for ever"
                );
            }
        }
    }

    fn perform(&mut self, action: Action, world: &World) {
        let is_refused = self
            .client
            .as_ref()
            .is_some_and(|client| client.refusal.is_some());
        let has_no_key = |text: &str| !KEYS.iter().any(|key| text.contains(key));
        match &action {
            Action::Send(_) | Action::Store(_) if is_refused => {
                panic!("a refused request led to {action:?}")
            }
            Action::Send(request) => {
                assert!(
                    request.url.starts_with(&format!("{UPSTREAM_URL}/")),
                    "{}",
                    request.url
                );
                for (_, value) in request.headers.iter() {
                    world.assert_no_leak(&[ADMIN_KEY, USER_KEY], value);
                }
                world.assert_no_leak(&KEYS, &String::from_utf8_lossy(&request.body));
            }
            Action::Store(request) => {
                world.assert_no_leak(&KEYS, &format!("{request:?}"));
                self.store = Some(request.clone());
            }
            Action::Respond { headers, .. } => {
                assert!(self.client.is_some(), "a background task has no client");
                self.promised_length = headers
                    .get("content-length")
                    .map(|length| length.parse().unwrap());
            }
            Action::Log(_, line) => assert!(has_no_key(line), "{line}"),
            Action::Record { name, bytes } => {
                assert!(
                    !name.contains(['/', '\\']) && has_no_key(&String::from_utf8_lossy(bytes)),
                    "{name}"
                );
                replay(bytes, None, None).expect("a recording replays");
            }
            _ => {}
        }
        self.seen.note(&action);
    }

    /// Fails every upstream request from here on, and lets time pass.
    pub fn close(&mut self, world: &mut World) {
        for _ in 0..MAX_CLOSING_STEPS {
            self.step(b"w", world);
            self.step(
                if self.seen.upstream_url.is_some() {
                    b"f"
                } else {
                    b"t\x01"
                },
                world,
            );
        }
        assert!(
            self.seen.done,
            "{:?} never ends: {:?}",
            self.client.as_ref().map(|client| &client.target),
            self.task
        );
    }

    pub fn check_reply(&self, world: &World) {
        let Some(client) = &self.client else {
            return;
        };
        if self.seen.disconnected {
            return;
        }
        assert!(self.seen.ended, "the reply never ends");
        let body = self.body();
        assert!(
            client.method == "HEAD"
                || self
                    .promised_length
                    .is_none_or(|length| length == body.len())
        );
        world.assert_no_leak(&KEYS, body);
        let status = self.seen.status.expect("the client gets an answer");
        client.check(
            status,
            self.seen.is_streamed(),
            body,
            world.is_secret(ADMIN_RUN) && !world.is_store_forged,
        );
    }
}
