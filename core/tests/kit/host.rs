//! Drives tasks on a virtual clock, and checks on the way that they keep the order they promise.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use toolgate_core::exchange::{Rung, TurnEvent};
use toolgate_core::gateway::{Action, Gateway, Settings, StoreReply, Task};
use toolgate_core::http::Headers;
use toolgate_core::{Api, Dialect, Time};

use super::seen::Seen;
use super::upstream::{ScriptedUpstream, WireStep};
use super::{Answer, Store, path, request};

pub(crate) const ADMIN: (&str, &str) = ("authorization", "Bearer admin-secret");
pub(crate) const USER: (&str, &str) = ("x-api-key", "user-secret");
const BASE: [(&str, &str); 4] = [
    ("UPSTREAM_URL", "http://upstream.test"),
    ("UPSTREAM_API_KEY", "upstream-secret"),
    ("API_KEY", "admin-secret,user-secret"),
    ("AGENT_TURN_ALLOW_PROSE_WITH_TOOLS", "true"),
];

/// An environment in which only names such as `CLOUD_KEY` are set, to `cloud-secret`.
pub(crate) fn variable(name: &str) -> Option<String> {
    name.strip_suffix("_KEY")
        .map(|owner| format!("{}-secret", owner.to_lowercase()))
}

pub(crate) struct Host {
    pub(crate) gateway: Gateway,
    pub(crate) upstream: ScriptedUpstream,
    /// The config file's upstreams, each at `NAME.test`.
    peers: BTreeMap<&'static str, ScriptedUpstream>,
    pub(crate) store: Rc<RefCell<Store>>,
    pub(crate) now: Time,
    pub(crate) log: Vec<String>,
    /// Of every turn so far.
    pub(crate) events: Vec<TurnEvent>,
    pub(crate) recordings: Vec<Vec<u8>>,
}

/// One task, and what its client and its upstream have seen.
pub(crate) struct Session {
    pub(crate) task: Task,
    /// The pieces of the request's body still to come; `None` is its end.
    pub(crate) upload: VecDeque<Option<Vec<u8>>>,
    /// What the upstream has yet to send on its open connection.
    pub(crate) download: VecDeque<WireStep>,
    /// Whether the client takes what is written.
    pub(crate) reads: bool,
    pub(crate) ended_at: Option<Time>,
    seen: Seen,
    asleep_until: Option<Time>,
    store_reply: Option<StoreReply>,
}

impl Host {
    pub(crate) fn new(settings: &[(&str, &str)]) -> Self {
        Self::with_store(settings, &Rc::default(), 1)
    }

    pub(crate) fn with_store(
        settings: &[(&str, &str)],
        store: &Rc<RefCell<Store>>,
        seed: u64,
    ) -> Self {
        Self::of(
            Settings::from_pairs(&[&BASE, settings].concat()).unwrap(),
            store,
            seed,
        )
    }

    /// The upstreams `box` and `cloud` speak OpenAI's dialect, and `claude` Anthropic's.
    pub(crate) fn with_config(file: &str, settings: &[(&str, &str)]) -> Self {
        let pairs = [
            &BASE[2..],
            &[("TOOLGATE_CONFIG", "toolgate.toml")],
            settings,
        ]
        .concat();
        let mut settings = Settings::from_pairs(&pairs).unwrap();
        settings.read_config(file, variable).unwrap();
        let peers = [
            ("box", Dialect::OpenAi),
            ("cloud", Dialect::OpenAi),
            ("claude", Dialect::Anthropic),
        ];
        let peers = peers
            .map(|(name, dialect)| (name, ScriptedUpstream::new(dialect)))
            .into();
        Self {
            peers,
            ..Self::of(settings, &Rc::default(), 1)
        }
    }

    pub(crate) fn peer(&mut self, name: &str) -> &mut ScriptedUpstream {
        self.peers.get_mut(name).unwrap()
    }

    /// The rounds that each of `box`, `cloud` and `claude` has been asked for since its last script.
    pub(crate) fn asked(&self) -> [usize; 3] {
        ["box", "cloud", "claude"].map(|name| self.peers[name].requests.len())
    }

    /// With exactly these settings.
    pub(crate) fn of(settings: Settings, store: &Rc<RefCell<Store>>, seed: u64) -> Self {
        let (upstream, now) = (
            ScriptedUpstream::new(settings.dialect()),
            Time::from_unix_millis(1_800_000_000_000),
        );
        let gateway = Gateway::new(settings, seed, now);
        Self {
            gateway,
            upstream,
            peers: BTreeMap::new(),
            store: store.clone(),
            now,
            log: Vec::new(),
            events: Vec::new(),
            recordings: Vec::new(),
        }
    }

    pub(crate) fn start(&mut self, make: fn(&Gateway, Time) -> Task) -> Session {
        let mut session = Session::new(make(&self.gateway, self.now));
        self.pump(&mut session);
        session
    }

    /// A request that has not been driven yet. `line` is its method and target.
    pub(crate) fn accept(&mut self, line: &str, fields: &[(&str, &str)], body: &[u8]) -> Session {
        let (method, target) = line.split_once(' ').unwrap();
        let mut headers: Headers = fields.iter().copied().collect();
        if headers.get("transfer-encoding").is_none() {
            headers.push("content-length", body.len().to_string());
        }
        let mut session = Session::new(self.gateway.accept(method, target, headers, self.now));
        session.upload = body
            .chunks(4096)
            .map(|piece| Some(piece.to_vec()))
            .chain([None])
            .collect();
        session
    }

    /// Sends a request, and drives it as far as it goes with no time passing.
    pub(crate) fn open(&mut self, line: &str, fields: &[(&str, &str)], body: &Value) -> Session {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let mut session = self.accept(line, fields, body.as_bytes());
        self.pump(&mut session);
        session
    }

    pub(crate) fn send(&mut self, line: &str, fields: &[(&str, &str)], body: &Value) -> Session {
        let mut session = self.open(line, fields, body);
        self.finish(&mut session);
        session
    }

    pub(crate) fn get(&mut self, target: &str, key: (&str, &str)) -> Session {
        self.send(&format!("GET {target}"), &[key], &Value::Null)
    }

    pub(crate) fn open_turn(&mut self, api: Api, stream: bool, fields: &[(&str, &str)]) -> Session {
        self.open(path(api), fields, &request(api, stream, None))
    }

    pub(crate) fn turn(&mut self, api: Api, stream: bool) -> Answer {
        let session = self.send(path(api), &[ADMIN], &request(api, stream, None));
        Answer::read(api, &session)
    }

    /// How many events pass `test`.
    pub(crate) fn count(&self, test: impl Fn(&TurnEvent) -> bool) -> usize {
        self.events.iter().filter(|event| test(event)).count()
    }

    /// The reason of every retry so far.
    pub(crate) fn retries(&self) -> Vec<&'static str> {
        self.events
            .iter()
            .filter_map(TurnEvent::retry_reason)
            .collect()
    }

    /// Every rung that a round has taken.
    pub(crate) fn rungs(&self) -> Vec<Rung> {
        let rungs = self.events.iter().filter_map(|event| match event {
            TurnEvent::RoundStarted { rung } => *rung,
            _ => None,
        });
        rungs.collect()
    }

    /// The quirks that each turn has learnt, with commas between them.
    pub(crate) fn learnt(&self) -> Vec<&str> {
        let learnt = self.events.iter().filter_map(|event| match event {
            TurnEvent::QuirksLearnt(quirks) => Some(quirks.as_str()),
            _ => None,
        });
        learnt.collect()
    }

    pub(crate) fn logged(&self, text: &str) -> usize {
        self.log.iter().filter(|line| line.contains(text)).count()
    }

    pub(crate) fn assert_nothing_is_held(&mut self) {
        let page = self.get("/metrics", ADMIN);
        for gauge in ["toolgate_turns_in_flight 0\n", "toolgate_held_bytes 0\n"] {
            assert!(page.text().contains(gauge), "{}", page.text());
        }
    }

    pub(crate) fn finish(&mut self, session: &mut Session) {
        self.run_for(session, Duration::from_secs(24 * 3600));
        assert!(session.done, "the task never ended");
    }

    /// Lets `time` pass, or less if the task ends.
    pub(crate) fn run_for(&mut self, session: &mut Session, time: Duration) {
        let end = self.now + time;
        self.pump(session);
        while !session.done && self.now < end {
            let deadline = session
                .task
                .poll_wait()
                .deadline
                .expect("the task could wait for ever");
            let awake = session
                .asleep_until
                .filter(|&at| at > self.now)
                .unwrap_or(end);
            let next = deadline.min(awake).min(end);
            self.now = self.now.max(next);
            session.task.handle_timeout(self.now);
            self.pump(session);
            assert!(
                session.done || session.task.poll_wait().deadline > Some(self.now),
                "the task spins"
            );
        }
    }

    pub(crate) fn pump(&mut self, session: &mut Session) {
        loop {
            self.events.extend(session.task.take_turn_events());
            while let Some(action) = session.task.poll_action() {
                self.perform(action, session);
            }
            if session.done || !session.give_input(self.now) {
                return;
            }
        }
    }

    fn perform(&mut self, action: Action, session: &mut Session) {
        session.seen.note(&action);
        match action {
            Action::Send(request) => {
                let peer = self
                    .peers
                    .iter_mut()
                    .find(|(name, _)| request.url.contains(&format!("//{name}.test")));
                let upstream = peer.map_or(&mut self.upstream, |(_, peer)| peer);
                session.download = upstream.answer(request);
                session.asleep_until = None;
            }
            Action::CloseUpstream => session.download.clear(),
            Action::Store(request) => session.store_reply = self.store.borrow_mut().answer(request),
            Action::Respond { .. } | Action::Write(_) | Action::Disconnect => {}
            Action::EndResponse => session.ended_at = Some(self.now),
            Action::Log(level, line) => self.log.push(format!("{level} {line}")),
            Action::Record { bytes, .. } => self.recordings.push(bytes),
            Action::Done => {
                assert!(session.download.is_empty(), "the upstream was left open");
            }
            other => panic!("unknown action {other:?}"),
        }
    }
}

impl Deref for Session {
    type Target = Seen;

    fn deref(&self) -> &Seen {
        &self.seen
    }
}

impl Session {
    pub(crate) fn new(task: Task) -> Self {
        Self {
            task,
            upload: VecDeque::new(),
            download: VecDeque::new(),
            reads: true,
            ended_at: None,
            seen: Seen::default(),
            asleep_until: None,
            store_reply: None,
        }
    }

    pub(crate) fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|error| panic!("{error}: {}", self.text()))
    }

    pub(crate) fn answered_by(&self) -> &str {
        self.headers.get("x-toolgate-answered-by").unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, status: u16, cause: &str) {
        assert_eq!(self.status, Some(status), "{}", self.text());
        assert!(self.text().contains(cause), "{}", self.text());
    }

    fn give_input(&mut self, now: Time) -> bool {
        let wait = self.task.poll_wait();
        if self.writing && self.reads {
            self.seen.writing = false;
            self.task.handle_written(now);
        } else if let Some(reply) = self.store_reply.take() {
            self.task.handle_store_reply(reply, now);
        } else if let Some(piece) = self.upload.pop_front_if(|_| wait.request) {
            match piece {
                Some(bytes) => self.task.handle_request_bytes(&bytes, now),
                None => self.task.handle_request_end(now),
            }
        } else {
            return wait.upstream
                && self.asleep_until.is_none_or(|at| now >= at)
                && self.give_upstream(now);
        }
        true
    }

    fn give_upstream(&mut self, now: Time) -> bool {
        match self
            .download
            .pop_front_if(|piece| !matches!(piece, WireStep::Hang))
        {
            Some(WireStep::Head(status)) => {
                self.task
                    .handle_upstream_head(status, &Headers::default(), now)
            }
            Some(WireStep::Bytes(bytes)) => self.task.handle_upstream_bytes(&bytes, now),
            Some(WireStep::Sleep(time)) => self.asleep_until = Some(now + time),
            Some(WireStep::End) => self.task.handle_upstream_end(now),
            Some(WireStep::Drop) => self.task.handle_upstream_failure("connection reset", now),
            Some(WireStep::Hang) | None => return false,
        }
        true
    }
}
