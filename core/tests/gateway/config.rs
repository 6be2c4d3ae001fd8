//! The config file: what it means, its mistakes, its keys, and reloading it.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::gateway::{Gateway, Settings};
use toolgate_core::{Api, cli};

use crate::support::{
    ADMIN, Answer, Host, Session, config, fixture, path, refusal, request, variable,
};
use crate::upstreams::model_map::{one_row, save};

const ALICE: (&str, &str) = ("x-api-key", "alice-secret");

fn ask(host: &mut Host, key: (&str, &str), model: &str) -> Session {
    let mut body = request(Api::Chat, false, Some(&vec![]));
    (body["model"], body["temperature"]) = (model.into(), 0.1.into());
    host.send(path(Api::Chat), &[key], &body)
}

fn listed(host: &mut Host) -> Vec<Value> {
    host.get("/v1/models", ADMIN).json()["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["id"].clone())
        .collect()
}

fn mistake(file: &str) -> String {
    let mut settings = Settings::from_pairs(&[("TOOLGATE_CONFIG", "a.toml")]).unwrap();
    settings.read_config(file, variable).unwrap_err().message
}

#[test]
fn version_1_means_the_same_however_it_was_saved() {
    let file = fixture("config-v1.toml").replace("\r\n", "\n");
    let shouted = file
        .replace("url =", "URL =")
        .replace("\"box/", "\"Box/")
        .replace("haiku", "HAIKU");
    for file in [
        format!("\u{feff}{}", file.replace('\n', "\r\n")),
        shouted,
        file,
    ] {
        let mut host = Host::with_config(&file, &[]);
        let answered = ["claude-haiku-4-5[1m]", "gpt-5"].map(|name| ask(&mut host, ALICE, name));
        assert_eq!(
            answered[0].answered_by(),
            "box/qwen3-4b; reason=first_choice"
        );
        assert_eq!(
            answered[1].answered_by(),
            "box/qwen3-coder; reason=first_choice"
        );
        assert_eq!(answered[1].json()["model"], "gpt-5");
        assert_eq!(
            [0, 1].map(|round| host.peer("box").body(round)["temperature"].clone()),
            [0.1, 0.7]
        );
        assert_eq!(host.asked(), [2, 0, 0]);
    }
}

#[test]
fn a_mistake_names_its_line_its_key_and_the_fix() {
    let file = fixture("config-v1.toml").replace("\r\n", "\n");
    let table = [
        (
            "version = 1",
            "version = 2\nnew = 1",
            "line 1, version: the file has version 2",
            "upgrade",
        ),
        (
            "version = 1",
            "",
            "line 1: version is missing",
            "version = 1",
        ),
        (
            "url = \"http://box",
            "uri = \"http://box",
            "line 4, upstreams.box.uri:",
            "use one of url, dialect",
        ),
        (
            "http://box.test/v1",
            "box.test",
            "line 4, upstreams.box.url:",
            "http://",
        ),
        (
            "[upstreams.cloud]",
            "[upstreams.cloud]\ntools = 'yes'",
            "line 7, upstreams.cloud.tools:",
            "native",
        ),
        (
            "[upstreams.cloud]",
            "[upstreams.'a b']",
            "line 6, upstreams.a b:",
            "letters",
        ),
        (
            "CLOUD_KEY",
            "UNSET",
            "line 8, upstreams.cloud.key_env:",
            "the variable UNSET is not set",
        ),
        (
            "CLOUD_KEY",
            "sk-hunter2",
            "line 8, upstreams.cloud.key_env:",
            "name of an environment variable",
        ),
        (
            "key_env = \"CLOUD_KEY\"",
            "key = sk-hunter2",
            "line 8, key:",
            "not valid TOML",
        ),
        (
            "\"cloud/qwen/",
            "\"clod/qwen/",
            "line 16, routes[2].use[2]:",
            "or use one of box, cloud",
        ),
        (
            "[\"box/qwen3-4b\"]",
            "[]",
            "line 12, routes[1].use:",
            "name a target",
        ),
        (
            "use = [\"box/qwen3-4b\"]",
            "",
            "line 10, routes[1]:",
            "add use =",
        ),
        (
            "cloud/big-model",
            "cloud/",
            "line 17, routes[2].escalate_to:",
            "after the slash",
        ),
        (
            "temperature = 0.7",
            "stream = false",
            "line 18, routes[2].body.stream:",
            "remove it",
        ),
        (
            "0.7",
            "nan",
            "line 18, routes[2].body.temperature:",
            "plain number",
        ),
        (
            "{ temperature = 0.7 }",
            "3",
            "line 18, routes[2].body:",
            "write a table",
        ),
        (
            "cloud/big-model",
            "cloud/big-model, box/a",
            "line 17, routes[2].escalate_to:",
            "more than one target",
        ),
        (
            "[\"box/qwen3-4b\"]",
            "'box/a Cloud/b'",
            "line 12, routes[1].use:",
            "more than one target",
        ),
        (
            "key_env = \"CLOUD_KEY\"",
            "key = '${CLOUD_KEY}'",
            "line 8, upstreams.cloud.key:",
            "write key_env",
        ),
        (
            "key_env = \"CLOUD_KEY\"",
            "headers.authorization = 'Bearer $CLOUD_KEY'",
            "line 8, upstreams.cloud.headers.authorization:",
            "headers_env",
        ),
        (
            "[keys.alice]",
            "[keys.bob]\nkey = '$BOB'\n[keys.alice]",
            "line 21, keys.bob.key:",
            "write key_env",
        ),
        (
            "[keys.alice]",
            "[keys.bob]\nkey = 'alice-secret'\n[keys.alice]",
            "line 22, keys.alice:",
            "its own",
        ),
    ];
    for (good, bad, place, fix) in table {
        let file = file.replace(good, bad);
        let message = mistake(&file);
        assert!(
            message.starts_with(place) && message.contains(fix),
            "{message}"
        );
        assert!(
            !message.contains("hunter2") && !message.contains("-secret"),
            "{message}"
        );
        assert_eq!(
            mistake(&format!("\u{feff}{}", file.replace('\n', "\r\n"))),
            message
        );
    }
    assert!(mistake("version = 1").contains("there is no route"));
    assert!(mistake(&"#".repeat(2 << 20)).contains("larger than"));
    assert!(mistake(&format!("a = {}", "[".repeat(100_000))).contains("not valid TOML"));
}

#[test]
fn a_route_that_can_never_match_is_warned_of() {
    for (first, second, advice) in [
        ("*", "claude-haiku*", Some("routes[1] comes first")),
        ("*haiku*", "Claude-HAIKU-*", Some("routes[1] comes first")),
        ("big", "big", Some("routes[1] comes first")),
        ("big", "opus[1m]", Some(r#"write match = "opus""#)),
        ("big", "opus, sonnet", Some("give each name a route")),
        ("big", "^claude.*$", Some("only * has a special meaning")),
        ("claude-haiku*", "claude-*", None),
        ("gpt-*-mini", "gpt-*", None),
    ] {
        let routes = format!(
            "{{ match = '{first}', use = 'box' }}, {{ match = '{second}', use = 'cloud' }}"
        );
        let warnings = Host::with_config(&config(&routes), &[]).gateway.warnings();
        assert_eq!(warnings.len(), usize::from(advice.is_some()), "{second}");
        if let Some(advice) = advice {
            assert!(warnings[0].contains("line 2, routes[2]: ") && warnings[0].contains(advice));
        }
    }
}

#[test]
fn each_upstream_gets_only_its_own_key_headers_and_mode() {
    let file = config(r#"{ match = "*", use = ["box", "cloud", "default"] }"#).replace(
        "8192",
        r#"8192, tools = "prompt", headers = { x-tag = "a, b=c" }, headers_env.x-team = "TEAM_KEY""#,
    );
    let flags = [
        ("UPSTREAM_URL", "http://upstream.test"),
        ("UPSTREAM_API_KEY", "flag-secret"),
    ];
    let mut host = Host::with_config(&file, &flags);
    host.peer("box").script(json!([refusal(500, "no")]));
    host.peer("cloud")
        .script(json!([refusal(503, "you sent cloud-secret")]));
    assert_eq!(host.turn(Api::Chat, false).text, "Hello.");
    let sent = [
        host.peer("box").requests[0].clone(),
        host.peer("cloud").requests[0].clone(),
        host.upstream.requests[0].clone(),
    ];
    let field = |name| sent.each_ref().map(|request| request.headers.get(name));
    assert_eq!(
        field("authorization"),
        [
            None,
            Some("Bearer cloud-secret"),
            Some("Bearer flag-secret")
        ]
    );
    assert_eq!(
        (field("x-tag"), field("x-team")),
        (
            [Some("a, b=c"), None, None],
            [Some("team-secret"), None, None]
        )
    );
    assert!(
        host.peer("box").body(0).get("tools").is_none()
            && host.peer("cloud").body(0).get("tools").is_some()
    );
    assert_eq!(
        (host.logged("you sent [redacted]"), host.logged("secret")),
        (1, 0)
    );
}

#[test]
fn a_name_meets_the_map_then_the_routes_then_the_flags() {
    let file =
        config(r#"{ match = "big", use = "cloud/large" }, { match = "mock*", use = "box" }"#);
    let flags = [
        ("UPSTREAM_URL", "http://upstream.test"),
        ("MODEL_MAP", "opus=big"),
    ];
    let mut host = Host::with_config(&file, &flags);
    for (name, target) in [
        ("opus", "cloud/large"),
        ("mock-2", "box/mock-2"),
        ("other", "default/mock-model"),
    ] {
        assert_eq!(
            ask(&mut host, ADMIN, name).answered_by(),
            format!("{target}; reason=first_choice")
        );
    }
    assert_eq!(listed(&mut host), ["big", "mock-model", "opus"]);

    let mut host = Host::with_config(&file, &[("TOOL_MODE", "prompt")]);
    ask(&mut host, ADMIN, "other").assert_refused(404, "no route takes the model");
    assert!(host.gateway.warnings()[0].starts_with("TOOL_MODE (--tools) is ignored"));
    let mut host = Host::with_config(&file, &[("MODEL_MAP", "*=big")]);
    assert_eq!(
        ask(&mut host, ADMIN, "other").answered_by(),
        "cloud/large; reason=first_choice"
    );
}

#[test]
fn the_list_and_an_agent_get_names_that_lead_to_each_route() {
    let mut host = Host::with_config(&fixture("config-v1.toml"), &[]);
    assert_eq!(listed(&mut host), ["qwen3-coder", "claude-haiku"]);
    assert_eq!(host.gateway.default_model().unwrap().id, "qwen3-coder");
    assert_eq!(
        cli::background_model(&host.gateway).unwrap().id,
        "claude-haiku"
    );
    let targets = cli::split_by_target(host.gateway.settings())
        .into_iter()
        .map(|(name, _)| name);
    assert!(targets.eq([
        "box/qwen3-4b",
        "box/qwen3-coder",
        "cloud/qwen/qwen3-coder",
        "cloud/big-model"
    ]));
}

#[test]
fn a_body_is_merged_into_the_request_and_yields_to_a_refusal() {
    let body = "{ top_k = 20, chat_template_kwargs = { enable_thinking = false } }";
    let mut host = Host::with_config(
        &config(&format!(r#"{{ match = "*", use = "box", body = {body} }}"#)),
        &[],
    );
    host.peer("box")
        .script(json!([refusal(400, "top_k is not supported"), [{ "text": "Hi." }]]));
    let mut asked = request(Api::Chat, false, None);
    asked["chat_template_kwargs"] = json!({ "enable_thinking": true, "own": 1 });
    assert_eq!(
        host.send(path(Api::Chat), &[ADMIN], &asked).status,
        Some(200)
    );
    let [first, second] = [0, 1].map(|round| host.peer("box").body(round));
    assert_eq!(
        (&first["top_k"], &second["top_k"]),
        (&json!(20), &Value::Null)
    );
    assert_eq!(
        second["chat_template_kwargs"],
        json!({ "enable_thinking": false, "own": 1 })
    );
}

#[test]
fn usage_is_counted_by_key_and_upstream() {
    let mut host = Host::with_config(&fixture("config-v1.toml"), &[]);
    let counts = json!({ "choices": [], "usage": { "prompt_tokens": 11, "completion_tokens": 3 } });
    host.peer("box")
        .script(json!([[{ "text": "Hi." }, { "data": counts }], refusal(503, "busy")]));
    host.peer("cloud")
        .script(json!([[{ "text": "Hi." }, { "data": counts }]]));
    [ALICE, ALICE, ADMIN]
        .into_iter()
        .for_each(|key| drop(ask(&mut host, key, "any")));
    let row = |key, upstream| json!({ "key": key, "upstream": upstream, "turns": 1, "inputTokens": 11, "outputTokens": 3 });
    assert_eq!(
        host.get("/api/usage", ALICE).json()["usage"],
        json!([row("alice", "box"), row("alice", "cloud")])
    );
    assert_eq!(
        host.get("/api/usage", ADMIN).json()["usage"][2],
        row("key1", "cloud")
    );
    host.get("/api/overview", ALICE)
        .assert_refused(403, "admin");
    let page = host.get("/metrics", ADMIN);
    for sample in [
        r#"key_turns_total{key="alice",upstream="cloud"} 1"#,
        r#"key_tokens_total{key="alice",upstream="box",kind="input"} 11"#,
        r#"upstream_requests_total{upstream="cloud",reason="fallback"} 1"#,
        r#"upstream_failures_total{upstream="box",kind="overloaded"} 1"#,
        r#"upstream_up{upstream="box"} 0"#,
    ] {
        assert!(page.text().contains(sample), "{sample}");
    }
    let own_page = host.get("/metrics", ALICE);
    assert!(own_page.text().contains(r#"key="alice""#) && !own_page.text().contains("key1"));
}

#[test]
fn a_reload_spares_turns_in_flight_and_a_bad_file_changes_nothing() {
    let mut host = Host::with_config(&fixture("config-v1.toml"), &[]);
    host.peer("box").script(
        json!([[{ "sleep": 1 }, { "data": { "error": { "message": "boom", "code": 500 } } }]]),
    );
    let mut background = host.start(Gateway::background);
    let mut in_flight = host.open_turn(Api::Chat, false, &[ALICE]);
    host.gateway
        .reload(
            &config(r#"{ match = "*", use = "claude/sonnet" }"#),
            variable,
        )
        .unwrap();
    host.finish(&mut in_flight);
    assert_eq!(
        in_flight.answered_by(),
        "cloud/qwen/qwen3-coder; reason=fallback"
    );
    assert_eq!(Answer::read(Api::Chat, &in_flight).text, "Hello.");
    host.run_for(&mut background, Duration::from_secs(2));
    assert_eq!(host.peer("claude").lists, 1);

    assert!(
        host.gateway
            .reload("version = 1\nroutes = 3", variable)
            .is_err()
    );
    assert_eq!(
        ask(&mut host, ADMIN, "any").answered_by(),
        "claude/sonnet; reason=first_choice"
    );
    ask(&mut host, ALICE, "any").assert_refused(401, "the key is wrong");
    assert_eq!(
        host.get("/api/usage", ADMIN).json()["usage"][0]["key"],
        "alice"
    );
}

#[test]
fn a_public_address_needs_a_key_from_somewhere_even_after_a_reload() {
    let mut settings =
        Settings::from_pairs(&[("TOOLGATE_CONFIG", "a"), ("LISTEN_ADDRESS", "0.0.0.0:1")]).unwrap();
    settings
        .read_config(&fixture("config-v1.toml"), variable)
        .unwrap();
    assert!(cli::secret_variables(&settings).contains(&"CLOUD_KEY".into()));
    let gateway = Gateway::new(settings, 1, Default::default());
    let open = gateway.reload(&config(r#"{ match = "*", use = "box" }"#), variable);
    assert!(open.unwrap_err().message.contains("other machines"));
}

#[test]
fn a_saved_map_that_overrides_a_given_one_is_told_of() {
    let mut host = Host::new(&[("MODEL_MAP", "mock-model=typed")]);
    host.upstream.list(&["typed", "saved"]);
    assert_eq!(host.gateway.warnings(), [""; 0]);
    save(&mut host, one_row("mock-model", "saved"));
    assert!(host.gateway.warnings()[0].contains("mock-model=typed is NOT in force"));
    host.send(
        path(Api::Chat),
        &[ADMIN, ("x-session-id", "s")],
        &request(Api::Chat, false, None),
    );
    assert!(
        host.get("/api/run-progress/s", ADMIN)
            .text()
            .contains("MODEL_MAP, which would choose typed")
    );
}
