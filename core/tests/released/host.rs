//! A host whose stores hold what the release wrote.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::Value;
use toolgate_core::Time;
use toolgate_core::gateway::{Gateway, Settings};

use crate::support::{Host, Session, Store, fixture};

pub(crate) const ADMIN: &str = "admin-key";
pub(crate) const USER: &str = "user-key";
pub(crate) const SETTINGS_FILE: &[u8] = include_bytes!("../../../fixtures/released/settings.json");

pub(crate) fn start(more: &[(&str, &str)]) -> Host {
    let keys = format!("{ADMIN},{USER}");
    let base = [
        ("UPSTREAM_URL", "http://127.0.0.1:8080/v1"),
        ("API_KEY", &keys),
    ];
    let settings = Settings::from_pairs(&[&base, more].concat()).unwrap();
    let mut host = Host::of(settings, &Rc::new(RefCell::new(released_store())), 1);
    // Soon after the fixtures were written.
    host.now = Time::from_unix_millis(1_798_280_000_000);
    host.upstream.list(&["small", "large"]);
    for chore in [Gateway::load, Gateway::refresh_models] {
        let mut session = host.start(chore);
        host.finish(&mut session);
        assert_eq!(session.task.failure(), None);
    }
    host
}

/// `line` is a method and a target. An empty `key` is none.
pub(crate) fn ask(host: &mut Host, line: &str, key: &str, body: &str) -> Session {
    let fields: &[_] = if key.is_empty() {
        &[]
    } else {
        &[("x-api-key", key)]
    };
    let mut session = host.accept(line, fields, body.as_bytes());
    host.finish(&mut session);
    session
}

fn released_store() -> Store {
    let mut store = Store {
        file: Some(SETTINGS_FILE.into()),
        ..Store::default()
    };
    let keys: Value = serde_json::from_str(&fixture("released/redis.json")).unwrap();
    for (key, held) in keys.as_object().unwrap() {
        if let Some(list) = held.get("list") {
            store
                .lists
                .insert(key.clone(), serde_json::from_value(list.clone()).unwrap());
        } else {
            let fields = held.get("hash").unwrap_or(&held["zset"]);
            store
                .hashes
                .insert(key.clone(), serde_json::from_value(fields.clone()).unwrap());
        }
    }
    store
}
