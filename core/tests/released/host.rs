//! The least host: a model server with one answer, and stores that hold the fixtures.

use serde_json::Value;
use toolgate_core::Time;
use toolgate_core::gateway::{Action, Gateway, Settings, StoreReply, StoreRequest, Task};
use toolgate_core::http::Headers;

pub(crate) const ADMIN: &str = "admin-key";
pub(crate) const USER: &str = "user-key";
pub(crate) const SETTINGS_FILE: &[u8] = include_bytes!("../../../fixtures/released/settings.json");
const REDIS_KEYS: &str = include_str!("../../../fixtures/released/redis.json");
const MODELS: &[u8] = br#"{"data": [{"id": "small"}, {"id": "large"}]}"#;
const ANSWER: &[u8] =
    br#"data: {"choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]}

data: [DONE]

"#;

#[derive(Default)]
pub(crate) struct Served {
    pub(crate) status: u16,
    pub(crate) body: String,
    pub(crate) saved_file: Option<Vec<u8>>,
}

impl Served {
    pub(crate) fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

/// Soon after the fixtures were written.
fn now() -> Time {
    Time::from_unix_millis(1_798_280_000_000)
}

pub(crate) fn start(more: &[(&str, &str)]) -> Gateway {
    let keys = format!("{ADMIN},{USER}");
    let base = [
        ("UPSTREAM_URL", "http://127.0.0.1:8080/v1"),
        ("API_KEY", &keys),
    ];
    let gateway = Gateway::new(
        Settings::from_pairs(&[&base, more].concat()).unwrap(),
        1,
        now(),
    );
    for mut chore in [gateway.load(now()), gateway.refresh_models(now())] {
        drive(&mut chore, "");
        assert_eq!(chore.failure(), None);
    }
    gateway
}

/// `line` is a method and a target. An empty `key` is none.
pub(crate) fn ask(gateway: &Gateway, line: &str, key: &str, body: &str) -> Served {
    let (method, target) = line.split_once(' ').unwrap();
    let fields = [
        ("x-api-key", key.to_owned()),
        ("content-length", body.len().to_string()),
    ];
    let headers = fields
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .collect();
    drive(&mut gateway.accept(method, target, headers, now()), body)
}

fn drive(task: &mut Task, body: &str) -> Served {
    let mut served = Served::default();
    loop {
        match task.poll_action() {
            Some(Action::Send(request)) => {
                task.handle_upstream_head(200, &Headers::default(), now());
                task.handle_upstream_bytes(
                    if request.method == "GET" {
                        MODELS
                    } else {
                        ANSWER
                    },
                    now(),
                );
                task.handle_upstream_end(now());
            }
            Some(Action::Store(request)) => {
                task.handle_store_reply(store(request, &mut served), now())
            }
            Some(Action::Respond { status, .. }) => served.status = status,
            Some(Action::Write(bytes)) => {
                served.body.push_str(str::from_utf8(&bytes).unwrap());
                task.handle_written(now());
            }
            Some(Action::Done) => return served,
            Some(_) => {}
            None => {
                assert!(
                    task.poll_wait().request,
                    "the task waits for nothing that will come"
                );
                task.handle_request_bytes(body.as_bytes(), now());
                task.handle_request_end(now());
            }
        }
    }
}

fn store(request: StoreRequest, served: &mut Served) -> StoreReply {
    match request {
        StoreRequest::ReadFile(path) => StoreReply::File(
            path.ends_with("data/settings.json")
                .then(|| SETTINGS_FILE.into()),
        ),
        StoreRequest::UpdateFile(update) => {
            served.saved_file = Some(update.apply(Some(SETTINGS_FILE)).unwrap());
            StoreReply::Saved
        }
        StoreRequest::Redis(commands) => {
            StoreReply::Redis(commands.iter().map(|words| redis(words)).collect())
        }
        other => panic!("{other:?}"),
    }
}

/// Answers the commands that read a whole key.
fn redis(words: &[String]) -> Vec<String> {
    let keys: Value = serde_json::from_str(REDIS_KEYS).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let pairs = |key: &str, kind| keys[key][kind].as_object().into_iter().flatten();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["HGETALL", key] => pairs(key, "hash")
            .flat_map(|(field, value)| [field.clone(), text(value)])
            .collect(),
        ["LRANGE", key, "0", "-1"] => keys[key]["list"]
            .as_array()
            .into_iter()
            .flatten()
            .map(text)
            .collect(),
        ["ZREVRANGE", key, "0", "-1"] => {
            let mut members: Vec<_> = pairs(key, "zset").collect();
            members.sort_by_key(|(_, score)| text(score).parse::<u64>().unwrap());
            members
                .into_iter()
                .rev()
                .map(|(member, _)| member.clone())
                .collect()
        }
        _ => panic!("this stand-in does not know {words:?}"),
    }
}
