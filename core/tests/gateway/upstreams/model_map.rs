//! Model names, the upstream's list, and saving the map.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::gateway::Gateway;

use crate::support::{ADMIN, APIS, Host, MODEL, Session, WireStep, path, request};

const FILE: (&str, &str) = ("DATA_DIR", "data");

/// The model that the upstream is asked for when a client asks for `name`.
pub(crate) fn sent_for(host: &mut Host, name: &str) -> String {
    host.upstream.requests.clear();
    let mut body = request(Api::Chat, false, Some(&vec![]));
    body["model"] = name.into();
    assert_eq!(
        host.send(path(Api::Chat), &[ADMIN], &body).status,
        Some(200)
    );
    host.upstream.body(0)["model"].as_str().unwrap().into()
}

pub(crate) fn save(host: &mut Host, change: Value) -> Session {
    host.send("POST /api/setModelMap", &[ADMIN], &change)
}

pub(crate) fn one_row(alias: &str, target: &str) -> Value {
    json!({ "entries": [{ "alias": alias, "target": target }], "fallback": "" })
}

#[test]
fn a_reply_names_the_real_model_only_if_toolgate_picked_it() {
    for (map, named) in [
        ("", MODEL),
        ("*=mock-model", "guard"),
        ("guard=mock-model", "guard"),
    ] {
        for (api, stream) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
            let mut body = request(api, stream, None);
            body["model"] = "guard".into();
            let reply = Host::new(&[("MODEL_MAP", map)]).send(path(api), &[ADMIN], &body);
            let members = reply.text().split(r#""model":""#).skip(1);
            let mut names: Vec<_> = members.filter_map(|rest| rest.split('"').next()).collect();
            names.dedup();
            assert_eq!(names, [named], "{map} {api} {stream}");
        }
    }
}

#[test]
fn names_resolve_in_order() {
    let table: &[(&str, &str, &[&str], &str, &str)] = &[
        (
            "openai",
            "opus=b,*=a",
            &["a", "b", "opus"],
            "OPUS[1m][x]",
            "b",
        ),
        ("openai", "*=a", &["a", "Big"], "big[1m]", "Big"),
        ("openai", "*=a", &["a", "b"], "other", "a"),
        ("openai", "x=y,y=b", &["a", "b"], "x", "y"),
        ("openai", "", &["nomic-embed", "a"], "other", "a"),
        ("openai", "", &["a", "b"], "other", "other"),
        ("openai", "*=a", &[], "other", "a"),
        ("qwen", "", &["a", "b"], "other", "a"),
        ("qwen", "*=a", &["a", "b"], "b-thinking", "b"),
        ("qwen", "*=a", &[], "other", "other"),
    ];
    for (dialect, map, listed, asked, expected) in table {
        let mut host = Host::new(&[("UPSTREAM_DIALECT", dialect), ("MODEL_MAP", map)]);
        host.upstream.list(listed);
        assert_eq!(
            sent_for(&mut host, asked),
            *expected,
            "{dialect} {map} {listed:?} {asked}"
        );
    }
}

#[test]
fn the_map_applies_on_every_api_before_thinking_is_decided() {
    for api in APIS {
        let mut host = Host::new(&[
            ("UPSTREAM_DIALECT", "qwen"),
            ("MODEL_MAP", "mock-model=mock-model-thinking"),
        ]);
        host.turn(api, true);
        let sent = host.upstream.body(0);
        assert_eq!(sent["model"], MODEL);
        assert_eq!(
            sent["messages"][0]["feature_config"]["thinking_enabled"],
            true
        );
    }
}

#[test]
fn names_that_fall_through_are_recorded_within_bounds_and_warned_of_once() {
    let mut host = Host::new(&[("MODEL_MAP", "old=gone")]);
    for name in [
        "gpt\u{1b}\n-4o",
        "GPT-4o[1m]",
        MODEL,
        "old",
        "old",
        &"é".repeat(300),
    ] {
        sent_for(&mut host, name);
    }
    let unmapped =
        |host: &mut Host| host.get("/api/settings", ADMIN).json()["unmappedModels"].clone();
    assert_eq!(unmapped(&mut host), json!(["gpt-4o", "é".repeat(200)]));
    assert_eq!(
        (
            host.logged("warn model \"gpt-4o\""),
            host.logged("target \"gone\"")
        ),
        (1, 1)
    );
    assert_eq!(
        host.get("/api/settings", ADMIN).json()["unlistedTargets"],
        json!(["gone"])
    );
    save(&mut host, one_row("gpt-4o", MODEL));
    assert_eq!(unmapped(&mut host), json!(["é".repeat(200)]));
    (0..120).for_each(|n| drop(sent_for(&mut host, &format!("name-{n}"))));
    assert_eq!(unmapped(&mut host).as_array().unwrap().len(), 100);
}

#[test]
fn a_list_that_never_comes_delays_only_the_first_turn() {
    let mut host = Host::new(&[]);
    host.upstream.models = vec![WireStep::Hang];
    let (mut background, started) = (host.start(Gateway::background), host.now);
    assert_eq!(
        [sent_for(&mut host, "a"), sent_for(&mut host, "b")],
        ["a", "b"]
    );
    assert_eq!(
        (host.now.since(started).as_secs(), host.upstream.lists),
        (2, 1)
    );
    host.run_for(&mut background, Duration::from_secs(100));
    let before = host.now;
    assert_eq!((sent_for(&mut host, "c"), host.now), ("c".into(), before));
}

#[test]
fn the_list_is_fetched_again_when_the_upstream_comes_up_or_changes() {
    let mut host = Host::new(&[]);
    host.upstream.models = vec![WireStep::Drop];
    let mut background = host.start(Gateway::background);
    host.upstream.list(&["first"]);
    host.run_for(&mut background, Duration::from_secs(600));
    assert_eq!(host.upstream.lists, 1, "an idle gateway asks for nothing");
    assert_eq!(sent_for(&mut host, "opus"), "first");
    host.upstream.list(&["second"]);
    assert_eq!(sent_for(&mut host, "opus"), "first");
    host.run_for(&mut background, Duration::from_secs(61));
    assert_eq!(
        (sent_for(&mut host, "opus"), host.upstream.lists),
        ("second".into(), 3)
    );
}

#[test]
fn the_model_list_serves_both_vendors_and_codex() {
    let mut host = Host::new(&[("MODEL_MAP", "opus=mock-model")]);
    let list = host.get("/v1/models?client_version=1", ADMIN).json();
    assert_eq!(
        [&list["data"][0]["id"], &list["data"][1]["display_name"]],
        [MODEL, "opus"]
    );
    assert_eq!(
        (
            &list["models"][1]["slug"],
            &list["models"][1]["context_window"]
        ),
        (&json!("opus"), &json!(65536))
    );
    let mut host = Host::new(&[("CONTEXT_WINDOW", "8000")]);
    assert_eq!(
        host.get("/v1/models/any%2Fname", ADMIN).json()["max_input_tokens"],
        8000
    );
}

#[test]
fn a_bad_map_reports_every_row_and_changes_nothing() {
    let mut host = Host::new(&[FILE, ("MODEL_MAP", "a=mock-model")]);
    let rows = [
        ("ok", MODEL),
        ("OK[1m]", MODEL),
        ("a,b", "missing"),
        (&"x".repeat(201), MODEL),
    ];
    let mut entries: Vec<Value> = rows
        .iter()
        .map(|(alias, target)| json!({ "alias": alias, "target": target }))
        .collect();
    entries.push(json!(7));
    let refusal = save(
        &mut host,
        json!({ "entries": entries, "fallback": "missing" }),
    );
    let errors = refusal.json()["errors"].as_array().unwrap().clone();
    let places: Vec<Value> = errors
        .iter()
        .map(|error| json!([error["index"], error["field"]]))
        .collect();
    let expected = json!([
        [1, "alias"],
        [2, "alias"],
        [2, "target"],
        [3, "alias"],
        [4, "alias"],
        [4, "target"],
        [null, "fallback"]
    ]);
    assert_eq!(
        (refusal.status, json!(places), host.upstream.lists),
        (Some(400), expected, 1)
    );

    let many: Vec<Value> = (0..201)
        .map(|n| json!({ "alias": format!("m{n}"), "target": MODEL }))
        .collect();
    for change in [
        json!({ "entries": many }),
        json!({}),
        json!([]),
        json!({ "entries": [], "fallback": 1 }),
    ] {
        assert_eq!(save(&mut host, change).status, Some(400));
    }
    assert_eq!(
        host.get("/api/settings", ADMIN).json()["modelMap"],
        "a=mock-model"
    );
    assert_eq!(host.store.borrow().file, None);
}

#[test]
fn a_target_added_a_moment_ago_is_accepted() {
    let mut host = Host::new(&[]);
    host.get("/v1/models", ADMIN);
    host.upstream.list(&[MODEL, "new"]);
    let saved = save(&mut host, one_row("opus", "new")).json();
    assert_eq!(
        (&saved["persisted"], sent_for(&mut host, "opus")),
        (&json!(false), "new".into())
    );
}

#[test]
fn a_saved_map_merges_into_the_file_beats_the_environment_and_can_be_reset() {
    let settings = [FILE, ("MODEL_MAP", "env=mock-model")];
    let mut host = Host::new(&settings);
    host.store.borrow_mut().file = Some("\u{feff}{\"version\": 1,\r\n\"other\": [1]}".into());
    let saved = save(&mut host, one_row(" opus ", MODEL)).json();
    assert_eq!(
        json!([saved["status"], saved["persisted"], saved["modelMap"]]),
        json!([true, true, "opus=mock-model"])
    );

    let mut restarted = Host::with_store(&settings, &host.store, 2);
    assert_eq!(restarted.start(Gateway::load).task.failure(), None);
    assert_eq!(restarted.logged("overrides MODEL_MAP"), 1);
    let shown = restarted.get("/api/settings", ADMIN).json();
    assert_eq!(
        [&shown["modelMap"], &shown["modelMapEnv"]],
        ["opus=mock-model", "env=mock-model"]
    );
    assert_eq!(
        save(&mut restarted, json!({ "reset": true })).json()["modelMap"],
        "env=mock-model"
    );
    let file: Value = serde_json::from_slice(host.store.borrow().file.as_ref().unwrap()).unwrap();
    assert_eq!(file, json!({ "version": 1, "other": [1] }));
}

#[test]
fn a_damaged_file_stops_the_start_and_is_never_overwritten() {
    for damaged in [
        "",
        "{\"version\": 1,",
        "[]",
        "{\"version\": 2}",
        "{\"version\": 1, \"modelMap\": \"a\"}",
    ] {
        let mut host = Host::new(&[FILE]);
        host.store.borrow_mut().file = Some(damaged.into());
        let load = host.start(Gateway::load);
        assert!(
            load.task
                .failure()
                .unwrap()
                .message
                .contains("settings.json is damaged"),
            "{damaged}"
        );
    }
    let mut host = Host::new(&[FILE]);
    host.store.borrow_mut().file = Some("{".into());
    assert_eq!(
        save(&mut host, one_row("opus", MODEL)).json()["persisted"],
        false
    );
    assert_eq!(host.store.borrow().file, Some("{".into()));
}
