//! Builds a client's request from the fuzzer's bytes, and checks the gateway's reply to it.

use toolgate_core::Api;
use toolgate_core::gateway::Settings;
use toolgate_core::http::Headers;

use crate::checks::{calls, reply};
use crate::input::{GATEWAY_CAP, bit, pick};
use crate::targets::exchange::REQUESTS;

pub const ADMIN_KEY: &str = "sk-admin-7c41e09b3f6a2d58";
pub const USER_KEY: &str = "sk-user-d2b85a10c97e4f63";
/// Only the admin's turns have this session id.
pub const ADMIN_RUN: &str = "run-of-the-admin";
const NEW_MAP: &[u8] = br#"{"entries": [{"alias": "opus", "target": "large"}]}"#;

/// What a key may do, from the least to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    Stranger,
    User,
    Admin,
}

/// Method, target, the least rank that it serves, and the API of a turn. `seeds.py` counts on the order.
const ROUTES: [(&str, &str, Rank, Option<Api>); 15] = [
    ("POST", "/v1/messages", Rank::User, Some(Api::Messages)),
    ("POST", "/v1/chat/completions", Rank::User, Some(Api::Chat)),
    ("POST", "/v1/responses", Rank::User, Some(Api::Responses)),
    ("POST", "/v1/messages/count_tokens", Rank::User, None),
    ("GET", "/v1/models", Rank::User, None),
    ("GET", "/v1/models/small", Rank::User, None),
    ("GET", "/metrics", Rank::User, None),
    ("GET", "/api/runs", Rank::User, None),
    (
        "GET",
        "/api/run-progress/run-of-the-admin",
        Rank::User,
        None,
    ),
    ("GET", "/api/overview", Rank::Admin, None),
    ("GET", "/api/settings", Rank::Admin, None),
    ("POST", "/api/setModelMap", Rank::Admin, None),
    ("GET", "/health", Rank::Stranger, None),
    ("GET", "/", Rank::Stranger, None),
    // The input spells out the whole target.
    ("GET", "", Rank::Stranger, None),
];
const METRICS: u8 = 6;

pub struct ClientRequest {
    pub method: &'static str,
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
    /// The body comes only as steps say.
    pub slow_upload: bool,
    /// The status that it must be refused with, before the upstream or the store hears of it.
    pub refusal: Option<u16>,
    rank: Rank,
    turn: Option<Api>,
    /// The body is one of [`REQUESTS`], so its tools are known.
    usual_body: bool,
}

impl ClientRequest {
    /// `text` is the body of a POST, in place of a valid one, and the query of a GET.
    pub fn new(route: u8, key: u8, flags: u8, text: &[u8], settings: &Settings) -> Self {
        let (method, path, needs, turn) = pick(route, &ROUTES);
        let words = String::from_utf8_lossy(text);
        let (target, body) = match method {
            "GET" if path.is_empty() => (format!("/{words}"), Vec::new()),
            "GET" => (format!("{path}?{words}"), Vec::new()),
            _ if !text.is_empty() => (path.into(), text.into()),
            _ if needs == Rank::Admin => (path.into(), NEW_MAP.into()),
            _ => (
                path.into(),
                REQUESTS[&(turn.unwrap_or(Api::Messages), !bit(flags, 0), bit(flags, 1))].clone(),
            ),
        };
        let method = if method == "GET" && bit(flags, 2) {
            "HEAD"
        } else {
            method
        };

        let (mut headers, given) = credentials(key);
        let foreign_origin = bit(flags, 3);
        let foreign_host = bit(flags, 4);
        headers.push(
            "host",
            if foreign_host {
                "example.test"
            } else {
                "127.0.0.1:3000"
            },
        );
        headers.push(
            "origin",
            if foreign_origin {
                "http://example.test"
            } else {
                "http://127.0.0.1:3000"
            },
        );
        if bit(flags, 6) {
            headers.push("transfer-encoding", "chunked");
        } else {
            headers.push("content-length", body.len().to_string());
        }
        let is_open = toolgate_core::cli::admin_key(settings).is_none();
        let rank = if is_open { Rank::Admin } else { given };
        if !bit(flags, 7) {
            headers.push(
                "x-session-id",
                if rank == Rank::Admin {
                    ADMIN_RUN
                } else {
                    "run-of-a-user"
                },
            );
        }
        let refusal = match rank {
            _ if is_open && (foreign_origin || foreign_host) => Some(403),
            _ if rank >= needs => None,
            Rank::Stranger => Some(401),
            _ => Some(403),
        };
        let slow_upload = bit(flags, 5);
        let usual_body = text.is_empty();
        Self {
            method,
            target,
            headers,
            body,
            slow_upload,
            refusal,
            rank,
            turn,
            usual_body,
        }
    }

    pub fn metrics(settings: &Settings) -> Self {
        Self::new(METRICS, 0, 0, b"", settings)
    }

    pub fn may_change_the_map(&self) -> bool {
        self.refusal.is_none() && self.target == "/api/setModelMap"
    }

    /// Checks the reply. `runs_are_true` is false if the input itself could have put the admin's run in
    /// it, by naming that run or by forging an answer of the store.
    pub fn check(&self, status: u16, streamed: bool, body: &str, runs_are_true: bool) {
        assert!(
            self.refusal.is_none_or(|refusal| status == refusal),
            "{status} for {}: {body}",
            self.target
        );
        if self.method == "HEAD" {
            assert_eq!(body, "", "a HEAD got a body");
        } else if let Some(api) = self.turn {
            let calls = if streamed {
                reply::read_stream(api, body)
            } else {
                reply::read_whole(api, status, body)
            };
            if self.usual_body {
                calls::check_whole(&calls, GATEWAY_CAP);
            }
        } else if status != 200 {
            let explains = reply::parse(body).is_none_or(|reply| !reply["error"].is_null());
            assert!((400..600).contains(&status) && explains, "{status}: {body}");
        } else {
            let is_foreign = self.rank < Rank::Admin && body.contains(ADMIN_RUN) && runs_are_true;
            assert!(!is_foreign, "a user sees the admin's run: {body}");
        }
    }
}

fn credentials(key: u8) -> (Headers, Rank) {
    let almost = &ADMIN_KEY[..ADMIN_KEY.len() - 1];
    let longer = format!("{USER_KEY}0");
    let wrong = pick(key >> 3, &[almost, &longer, " "]);
    let (value, rank) = pick(
        key,
        &[
            (ADMIN_KEY, Rank::Admin),
            (USER_KEY, Rank::User),
            (wrong, Rank::Stranger),
            ("", Rank::Stranger),
        ],
    );
    let field = pick(
        key >> 2,
        &[
            ("x-api-key", value.to_owned()),
            ("authorization", format!("Bearer {value}")),
        ],
    );
    let mut headers = Headers::default();
    if !value.is_empty() {
        headers.push(field.0, field.1);
    }
    (headers, rank)
}
