//! The choice of a model, and of its window.

use std::rc::Rc;

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::cli::{self, Agent, Remembered, WindowPlan};
use toolgate_core::gateway::Gateway;

use super::typed;
use crate::support::{Host, MODEL};

const LIST: &str = "http://upstream.test:81/v1/models";

fn server(settings: &[(&str, &str)], entries: &[Value]) -> Host {
    let mut host = Host::new(&[&[("UPSTREAM_URL", "upstream.test:81")], settings].concat());
    host.upstream.pages.insert(LIST, json!({ "data": entries }));
    host
}

/// Each model is a name, a size in billions, its trained window, and whether it has tools.
fn ollama(settings: &[(&str, &str)], models: &[(&str, u64, u64, bool)], loaded: Value) -> Host {
    let entries = models
        .iter()
        .map(|it| json!({ "id": it.0, "owned_by": "library" }));
    let mut host = server(settings, &Vec::from_iter(entries));
    let pages = &mut host.upstream.pages;
    pages.insert(
        "http://upstream.test:81/api/ps",
        json!({ "models": loaded }),
    );
    for &(name, billions, window, has_tools) in models {
        let info = json!({
            "general.architecture": "a",
            "general.parameter_count": billions * 1_000_000_000,
            "a.context_length": window,
        });
        let capabilities = ["completion", if has_tools { "tools" } else { "vision" }];
        let shown = json!({ "capabilities": capabilities, "model_info": info });
        host.upstream.shown.insert(name.into(), shown);
    }
    host.start(Gateway::refresh_models);
    host
}

fn ranking(host: &Host, min_window: u64) -> Vec<String> {
    let candidates = cli::candidates(&host.gateway, min_window);
    candidates.into_iter().map(|it| it.model.id).collect()
}

fn plan(host: &Host, agent: &Agent, name: &str) -> WindowPlan {
    cli::plan_window(&host.gateway, agent, &host.gateway.resolve_model(name))
}

fn agent(name: &str) -> Agent {
    cli::find_agent(None, name).unwrap()
}

fn refusal(host: &Host, name: &str, answer: &Value) -> String {
    let claude = agent("claude");
    let WindowPlan::Stop(shortfall) = plan(host, &claude, name) else {
        panic!("{name} is not stopped");
    };
    let others = cli::candidates(&host.gateway, claude.min_window);
    shortfall.message(&typed("claude"), &others, answer.to_string().as_bytes())
}

#[test]
fn models_are_ranked_by_place_window_tools_and_size() {
    let models = [
        ("llava:7b", 7, 32_768, false),
        ("huge:cloud", 480, 262_144, true),
        ("gemma:70b", 70, 131_072, false),
        ("nomic-embed-text:latest", 1, 2048, false),
        ("small:latest", 3, 131_072, true),
        ("short:32b", 32, 40_960, true),
        ("coder:latest", 30, 262_144, true),
    ];
    let host = ollama(&[], &models, json!([]));
    let (heading, rows) = cli::model_table(&cli::candidates(&host.gateway, 48_000), 48_000);
    assert_eq!(heading, "MODEL           SIZE     WINDOW  TOOLS");
    assert_eq!(
        rows,
        [
            "coder:latest     30B    262,144  yes",
            "small:latest      3B    131,072  yes",
            "gemma:70b        70B    131,072  no",
            "short:32b        32B     40,960  yes    window too small",
            "llava:7b          7B     32,768  no     window too small",
            "huge:cloud      480B    262,144  yes    runs in the cloud",
        ]
    );
    assert_eq!(ranking(&host, 32_000)[0], "short:32b");
    assert_eq!(host.gateway.default_model().unwrap().id, "short:32b");
}

#[test]
fn a_size_in_the_name_stands_in_for_one_that_is_not_published() {
    let names = [
        "first",
        "second",
        "Smol-135M.gguf",
        "llava:7b",
        "mixtral-8x7B",
        "org/qwen2.5-1.5b-1m",
        "qwen3-coder-30b-a3b",
    ];
    let mut host = server(&[], &names.map(|id| json!({ "id": id })));
    host.start(Gateway::refresh_models);
    let expected = [4, 6, 3, 5, 2, 0, 1].map(|at| names[at]);
    assert_eq!(ranking(&host, 48_000), expected);
}

#[test]
fn the_map_or_a_route_that_names_a_model_leaves_no_choice() {
    let models = [("a:1b", 1, 65_536, true), ("b:2b", 2, 65_536, true)];
    let mapped = ollama(&[("MODEL_MAP", "*=a:1b")], &models, json!([]));
    assert!(ranking(&mapped, 0).is_empty());
    assert_eq!(mapped.gateway.default_model().unwrap().id, "a:1b");
    for (target, expected) in [("box/a:1b", &[][..]), ("box", &["b:2b", "a:1b"])] {
        let file = format!(
            "version = 1\nupstreams.box.url = 'http://box.test'\nroutes = [{{ match = '*', use = '{target}' }}]"
        );
        let mut host = Host::with_config(&file, &[]);
        host.peer("box").list(&["a:1b", "b:2b"]);
        host.start(Gateway::refresh_models);
        assert_eq!(ranking(&host, 0), expected);
    }
}

#[test]
fn ollama_is_asked_for_the_window_that_the_agent_needs() {
    let loaded = |window: u64| json!([{ "name": "m:1b", "context_length": window }]);
    for (agent, trained, loaded, expected) in [
        (agent("claude"), 262_144, json!([]), 65_536),
        (agent("claude"), 50_000, loaded(4096), 50_000),
        (agent("claude"), 262_144, loaded(32_768), 65_536),
        (agent("claude"), 262_144, loaded(131_072), 131_072),
        (agent("codex"), 262_144, loaded(4096), 32_768),
        (agent("aider"), 8192, loaded(8192), 8192),
        (Agent::any_program("mine"), 8192, json!([]), 8192),
    ] {
        let host = ollama(&[], &[("m:1b", 1, trained, true)], loaded);
        let WindowPlan::Set { tokens, .. } = plan(&host, &agent, "m:1b") else {
            panic!("no window is set for {}", agent.name);
        };
        assert_eq!(tokens, expected, "{} {trained}", agent.name);
    }
}

#[test]
fn a_larger_window_in_the_modelfile_is_not_lowered() {
    let mut host = server(&[], &[json!({ "id": "m:1b", "owned_by": "library" })]);
    let pages = &mut host.upstream.pages;
    pages.insert("http://upstream.test:81/api/ps", json!({ "models": [] }));
    let info = json!({ "general.architecture": "a", "a.context_length": 262_144 });
    let options = "top_k      20\nnum_ctx    100000";
    host.upstream
        .publish(&json!({ "model_info": info, "parameters": options }));
    host.start(Gateway::refresh_models);
    let plan = plan(&host, &agent("codex"), "m:1b");
    assert!(
        matches!(
            plan,
            WindowPlan::Set {
                tokens: 100_000,
                ..
            }
        ),
        "{plan:?}"
    );
}

#[test]
fn the_window_that_was_planned_goes_to_ollama() {
    let first = ollama(&[], &[(MODEL, 1, 262_144, true)], json!([]));
    let mut settings = first.gateway.settings().clone();
    let mut model = first.gateway.resolve_model(MODEL);
    cli::set_window(&mut settings, &first.gateway, &mut model, 65_536);
    let mut host = Host::of(settings, &Rc::default(), 1);
    host.upstream = first.upstream;
    host.turn(Api::Messages, true);
    assert_eq!(host.upstream.body(0)["options"]["num_ctx"], 65_536);
    assert_eq!(host.gateway.resolve_model(MODEL), model);
}

#[test]
fn a_window_that_the_user_set_or_that_is_unknown_gets_only_a_warning() {
    let models = [("m:1b", 1, 262_144, true)];
    let set = ollama(&[("CONTEXT_WINDOW", "4096")], &models, json!([]));
    let mut unknown = server(&[], &[json!({ "id": "m:1b" })]);
    unknown.start(Gateway::refresh_models);
    for (host, expected) in [(set, "4,096 tokens"), (unknown, "--context-window")] {
        let plan = plan(&host, &agent("claude"), "m:1b");
        let is_warned = matches!(&plan, WindowPlan::Warn(words) if words.contains(expected));
        assert!(is_warned, "{plan:?}");
    }
}

#[test]
fn a_small_window_stops_the_start_with_its_servers_own_command() {
    let props = json!({ "model_path": "my models/m.gguf" });
    for (owner, expected) in [
        (
            "llamacpp",
            "llama-server --model 'my models/m.gguf' --port 81 --ctx-size 65536",
        ),
        ("vllm", "vllm serve org/m --port 81 --max-model-len 65536"),
        (
            "sglang",
            "--model-path org/m --port 81 --context-length 65536",
        ),
        (
            "organization_owner",
            "lms load org/m --context-length 65536",
        ),
        ("someone", "toolgate launch claude --context-window 65536"),
    ] {
        let entry = json!({ "id": "org/m", "owned_by": owner, "max_model_len": 32_768 });
        let mut host = server(&[], &[entry]);
        host.start(Gateway::refresh_models);
        let message = refusal(&host, "org/m", &props);
        for part in [
            "32,768 tokens, and Claude Code needs at least 48,000",
            expected,
            "toolgate launch claude --lean",
            "toolgate launch claude --context-window 32768",
        ] {
            assert!(message.contains(part), "{part} is not in: {message}");
        }
        let lean = agent("claude").made_lean().unwrap();
        assert!(matches!(plan(&host, &lean, "org/m"), WindowPlan::Keep));
    }
}

#[test]
fn a_model_that_was_trained_for_too_little_needs_another() {
    let models = [("tiny:1b", 1, 8192, true), ("long:2b", 2, 131_072, true)];
    for (count, expected) in [(1, "ollama pull"), (2, "launch claude --model long:2b")] {
        let host = ollama(&[], &models[..count], json!([]));
        let message = refusal(&host, "tiny:1b", &Value::Null);
        assert!(message.contains(expected), "{message}");
        assert!(!message.contains("To raise it") && !message.contains("--lean"));
    }
}

#[test]
fn a_choice_is_kept_for_each_server_beside_what_a_later_release_adds() {
    let stored =
        "\u{feff}{\r\n\"version\": 1, \"later\": [1],\r\n\"models\": {\"http://box:1/v1\": \"a\"}}";
    let read = |bytes: &[u8]| Remembered::read(Some(bytes));
    let saved = read(stored.as_bytes())
        .unwrap()
        .with_model("http://localhost:2/v1", "b");
    let models = json!({ "http://box:1/v1": "a", "http://127.0.0.1:2/v1": "b" });
    assert_eq!(
        serde_json::from_slice::<Value>(&saved).unwrap(),
        json!({ "version": 1, "later": [1], "models": models })
    );
    let remembered = read(&saved).unwrap();
    assert_eq!(remembered.model("http://127.0.0.1:2/v1"), Some("b"));
    assert_eq!(remembered.model("http://127.0.0.1:3/v1"), None);
    for (bad, expected) in [
        (r#"{"version": 2, "models": []}"#, "version 2"),
        (r#"{"models": {}}"#, "damaged"),
        ("{", "damaged"),
    ] {
        assert!(read(bad.as_bytes()).unwrap_err().message.contains(expected));
    }
}
