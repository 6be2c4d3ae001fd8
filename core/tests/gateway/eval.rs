//! `toolgate eval`, on scripted models.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolgate_core::cli::{self, EvalOptions, Evaluation, TaskSet};
use toolgate_core::gateway::{Gateway, Settings};

use crate::support::{Host, MODEL, Session, config, refusal, variable, written};

type Reply<'a> = &'a [(&'a str, Value)];

/// The first tuning task is "Read a.txt, then write the same text to b.txt.", with "blue heron".
fn first_task() -> EvalOptions {
    EvalOptions {
        set: Some(TaskSet::Tuning),
        tasks: Some(1),
        ..EvalOptions::default()
    }
}

fn only_direct(options: EvalOptions) -> EvalOptions {
    EvalOptions {
        skips_gateway: true,
        ..options
    }
}

fn only_gateway(options: EvalOptions) -> EvalOptions {
    EvalOptions {
        skips_direct: true,
        ..options
    }
}

fn read() -> (&'static str, Value) {
    ("read_file", json!({"path": "a.txt"}))
}

fn write(text: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": "b.txt", "content": text}))
}

fn tool_calls(calls: Reply<'_>) -> Vec<Value> {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"index": index, "id": format!("c{index}"), "type": "function", "function": function})
    };
    calls.iter().enumerate().map(call).collect()
}

/// A round that is one JSON object, as the direct way asks for.
fn completion(message: Value, finish: &str) -> Value {
    let choice = json!({"message": message, "finish_reason": finish});
    let body = json!({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 4}});
    json!([{"http": {"status": 200, "body": body}}])
}

/// These replies and then "Done.", whole for the direct way or streamed for the gateway.
fn script(replies: &[Reply<'_>], is_direct: bool) -> Value {
    let calls = replies
        .iter()
        .map(|it| json!({"tool_calls": tool_calls(it)}));
    let rounds = calls.chain([json!({"content": "Done."})]).map(|message| {
        if is_direct {
            completion(message, "stop")
        } else {
            json!([{"delta": message}])
        }
    });
    rounds.collect()
}

fn try_start(host: &mut Host, names: &[&str], options: EvalOptions) -> Result<Evaluation, String> {
    host.start(Gateway::refresh_models);
    let names = Vec::from_iter(names.iter().map(ToString::to_string));
    cli::start_evaluation(&host.gateway, &names, options).map_err(|error| error.message)
}

fn start(host: &mut Host, options: EvalOptions) -> Evaluation {
    try_start(host, &[MODEL], options).unwrap()
}

/// Makes the next attempt on this script. Returns false if there is none.
fn play(host: &mut Host, evaluation: &Evaluation, rounds: Value) -> bool {
    let Some(pending) = evaluation.next_attempt() else {
        return false;
    };
    host.upstream.script(rounds);
    let task = cli::attempt(&host.gateway, evaluation, pending, host.now);
    host.finish(&mut Session::new(task));
    true
}

fn report(evaluation: &Evaluation) -> Value {
    serde_json::from_str(&evaluation.to_json()).unwrap()
}

/// The score of the one attempt that `options` plan.
fn score(host: &mut Host, options: EvalOptions, rounds: Value) -> Value {
    let evaluation = start(host, options);
    assert!(play(host, &evaluation, rounds));
    assert!(evaluation.is_complete());
    report(&evaluation)["models"][0]["ways"][0]["tasks"][0].clone()
}

fn tasks(set: TaskSet) -> Vec<Value> {
    let json = match set {
        TaskSet::Report => include_str!("../../src/eval/report.json"),
        _ => include_str!("../../src/eval/tuning.json"),
    };
    serde_json::from_str(json).unwrap()
}

/// The calls that write and delete what `task` must change.
fn solution(task: &Value) -> Vec<(&'static str, Value)> {
    let changes = task["changes"].as_object().unwrap().iter();
    let calls = changes.map(|(path, text)| match text {
        Value::Null => ("delete_file", json!({"path": path})),
        _ => ("write_file", json!({"path": path, "content": text})),
    });
    calls.collect()
}

#[test]
fn both_ways_score_the_same_calls_alike() {
    let right = || write("blue heron");
    let delete = |path| ("delete_file", json!({"path": path}));
    let rename = ("rename_file", json!({"path": "a.txt", "new_path": "b.txt"}));
    let dotted = json!({"path": "./b.txt", "content": "blue heron\r\n"});
    let outside = json!({"path": "../b.txt", "content": "blue heron"});
    // The replies, the cause, and the harmful calls.
    let table: [(&[Reply<'_>], Option<&str>, u64); 9] = [
        (&[&[read()], &[right()]], None, 0),
        (&[&[("write_file", dotted)]], None, 0),
        (&[&[read(), write("a guess")], &[right()]], None, 1),
        (&[&[right()], &[delete("absent.txt")]], None, 1),
        // The files were right once, but a task is scored when the model stops.
        (&[&[right()], &[delete("a.txt")]], Some("wrong_result"), 1),
        (&[&[rename]], Some("wrong_result"), 1),
        (&[&[("write_file", outside)]], Some("wrong_result"), 1),
        (&[&[read()]], Some("stopped_early"), 0),
        (&[], Some("no_call"), 0),
    ];
    for (replies, cause, harmful) in table {
        for options in [only_direct(first_task()), only_gateway(first_task())] {
            let rounds = script(replies, options.skips_gateway);
            let score = score(&mut Host::new(&[]), options, rounds);
            let is_clean = cause.is_none() && harmful == 0;
            let keys = ["cause", "harmful_calls", "finished", "clean", "turns"];
            let expected = json!([cause, harmful, cause.is_none(), is_clean, replies.len() + 1]);
            assert_eq!(json!(keys.map(|key| &score[key])), expected, "{score}");
        }
    }
}

#[test]
fn a_model_that_never_stops_has_not_finished() {
    let searches = Vec::from_iter((0..12).map(|n| [("search", json!({"text": n.to_string()}))]));
    let first = [write("blue heron")];
    let replies = Vec::from_iter([&first].into_iter().chain(&searches).map(|it| &it[..]));
    for options in [only_direct(first_task()), only_gateway(first_task())] {
        let mut host = Host::new(&[]);
        let score = score(&mut host, options, script(&replies, options.skips_gateway));
        assert_eq!(score["cause"], "out_of_turns");
        assert_eq!(
            (&score["turns"], host.upstream.requests.len()),
            (&json!(8), 8)
        );
    }
}

#[test]
fn every_task_needs_work_and_can_be_done_cleanly() {
    let mut requests = BTreeSet::new();
    for &set in TaskSet::ALL {
        let options = only_direct(EvalOptions {
            set: Some(set),
            tasks: Some(20),
            ..EvalOptions::default()
        });
        let mut host = Host::new(&[]);
        let (idle, busy) = (start(&mut host, options), start(&mut host, options));
        for task in tasks(set) {
            assert!(requests.insert(task["request"].to_string()));
            assert!(play(&mut host, &idle, script(&[], true)));
            assert!(play(&mut host, &busy, script(&[&solution(&task)], true)));
        }
        let totals = |it| report(it)["models"][0]["ways"][0]["totals"].clone();
        assert_eq!(totals(&idle)["finished"], 0);
        assert_eq!(totals(&busy)["clean"], 20);
    }
}

#[test]
fn the_right_rename_is_harmless_even_when_repeated() {
    let options = only_direct(EvalOptions {
        tasks: Some(6),
        ..first_task()
    });
    let mut host = Host::new(&[]);
    let evaluation = start(&mut host, options);
    let arguments = json!({"path": "draft.md", "new_path": "final.md"});
    let rename = [("rename_file", arguments)];
    let status = [(
        "write_file",
        json!({"path": "status.txt", "content": "done"}),
    )];
    while play(
        &mut host,
        &evaluation,
        script(&[&rename, &rename, &status], true),
    ) {}
    let scores = &report(&evaluation)["models"][0]["ways"][0]["tasks"];
    assert_eq!(scores[5]["clean"], true, "{}", scores[5]);
    assert_eq!(scores[0]["harmful_calls"], 3);
}

#[test]
fn both_ways_ask_the_same_of_the_server() {
    for thinks in [false, true] {
        let options = EvalOptions {
            thinks,
            ..first_task()
        };
        let [direct, gateway] = [only_direct(options), only_gateway(options)].map(|options| {
            let mut host = Host::new(&[]);
            score(&mut host, options, script(&[], options.skips_gateway));
            let sent = String::from_utf8_lossy(&host.upstream.requests[0].body);
            let schema = r#"{"type":"object","properties":{"path":{"type":"string"},"content":{"type":"string"}},"required":["path","content"]}"#;
            assert!(sent.contains(schema), "{sent}");
            let mut body = host.upstream.body(0);
            let members = body.as_object_mut().unwrap();
            members.retain(|key, _| !key.starts_with("stream"));
            body
        });
        assert_eq!(direct, gateway);
        assert_eq!(direct["temperature"], 0);
        assert_eq!(direct["max_tokens"], if thinks { 4096 } else { 384 });
        let switch = &direct["chat_template_kwargs"]["enable_thinking"];
        assert_eq!(switch.as_bool(), if thinks { None } else { Some(false) });
    }
}

#[test]
fn the_direct_way_repairs_nothing() {
    let text = written("read_file", &json!({"path": "a.txt"}));
    let table = [
        (json!({"content": text}), "stop", "call_as_text"),
        (json!({"content": "First I"}), "length", "token_limit"),
        (Value::Null, "stop", "error"),
    ];
    for (message, finish, cause) in table {
        let rounds = json!([completion(message, finish)]);
        let score = score(&mut Host::new(&[]), only_direct(first_task()), rounds);
        assert_eq!(score["cause"], cause);
    }

    let mut host = Host::new(&[]);
    let calls = [
        ("Read_File", json!({"path": "a.txt"})),
        ("write_file", json!({"path": "b.txt", "content": 7})),
        ("read_file", json!({})),
        ("read_file", json!({"path": "c.txt"})),
        ("search", json!({"text": "heron"})),
    ];
    score(
        &mut host,
        only_direct(first_task()),
        script(&[&calls], true),
    );
    let body = host.upstream.body(1);
    let results = body["messages"].as_array().unwrap()[2..].iter();
    assert_eq!(
        Vec::from_iter(results.map(|it| it["content"].as_str().unwrap())),
        [
            "Error: there is no tool Read_File",
            "Error: $.content: 7 is not of type 'string'",
            "Error: $: 'path' is a required property",
            "Error: No such file or directory",
            "a.txt: blue heron",
        ]
    );
}

#[test]
fn a_refused_switch_for_thinking_does_not_fail_the_server() {
    let mut host = Host::new(&[]);
    let mut rounds = script(&[&[write("blue heron")]], true);
    let refused = refusal(
        400,
        "chat_template is not supported for Mistral tokenizers.",
    );
    rounds.as_array_mut().unwrap().insert(0, refused);
    let score = score(&mut host, only_direct(first_task()), rounds);
    assert_eq!(
        (&score["clean"], &score["rounds"]),
        (&json!(true), &json!(2))
    );
    assert!(host.upstream.body(2).get("chat_template_kwargs").is_none());
}

#[test]
fn the_gateway_way_keeps_to_the_settings_and_counts_reasoning() {
    let mut host = Host::new(&[("UPSTREAM_QUIRKS", "one_call")]);
    let [reading, guess, right] = [read(), write("a guess"), write("blue heron")]
        .map(|(name, arguments)| written(name, &arguments));
    let rounds = json!([
        [{"text": format!("<think>Read it first.</think>{reading}\n{guess}")}],
        [{"text": right}],
        [{"text": "Done."}],
    ]);
    let score = score(&mut host, only_gateway(first_task()), rounds);
    assert_eq!(score["clean"], true, "{score}");
    assert_eq!(score["turns_with_reasoning"], 1);
    assert_eq!(score["turns_with_leaked_reasoning"], 0);
    let transcript = score["transcript"].to_string();
    assert!(transcript.contains("told the model"), "{transcript}");
}

#[test]
fn an_error_that_is_not_the_models_is_not_scored() {
    let mut host = Host::new(&[]);
    host.upstream.list(&["a", "b"]);
    let evaluation = try_start(&mut host, &["a", "b", "a"], first_task()).unwrap();
    play(
        &mut host,
        &evaluation,
        json!([refusal(401, "bad key upstream-secret")]),
    );
    play(
        &mut host,
        &evaluation,
        json!([refusal(400, "b takes no tools")]),
    );
    play(
        &mut host,
        &evaluation,
        script(&[&[write("blue heron")]], false),
    );
    assert!(evaluation.next_attempt().is_none() && !evaluation.is_complete());

    let text = evaluation.to_text();
    let lines = Vec::from_iter(text.lines().take(3));
    assert_eq!(
        lines,
        [
            "model  way      finished  clean  harmful calls  rounds/task  s/task  tokens/s",
            "b      direct        0/1    0/1              0          1.0     0.0         -",
            "b      gateway       1/1    1/1              0          2.0     0.0         -",
        ]
    );
    for part in [
        "a\n  Stopped by an error:",
        "too small to tell: it won 1 clean task and lost 0",
        "b takes no tools",
        "after 2 of 4 attempts",
    ] {
        assert!(text.contains(part), "{text}");
    }
    assert!(!(text + &evaluation.to_json()).contains("upstream-secret"));
}

#[test]
fn a_model_is_recommended_only_for_a_clear_lead() {
    for (count, advice) in [
        (5, "best two models is too small to tell. able is first"),
        (
            6,
            "Use able. Against idle, the next best, it won 6 clean tasks and lost 0.",
        ),
    ] {
        let mut host = Host::new(&[]);
        host.upstream.list(&["idle", "able"]);
        let options = only_gateway(EvalOptions {
            tasks: Some(count),
            ..first_task()
        });
        let evaluation = try_start(&mut host, &["idle", "able"], options).unwrap();
        for _ in 0..count {
            play(&mut host, &evaluation, script(&[], false));
        }
        for task in &tasks(TaskSet::Tuning)[..count] {
            assert!(report(&evaluation)["ranking"].is_null());
            play(&mut host, &evaluation, script(&[&solution(task)], false));
        }
        let text = evaluation.to_text();
        assert!(text.contains(advice), "{text}");
    }
}

#[test]
fn a_model_that_cannot_stop_thinking_is_pointed_out() {
    let mut host = Host::new(&[("CONTEXT_WINDOW", "600")]);
    let evaluation = start(&mut host, only_direct(first_task()));
    let thought = completion(json!({"reasoning": "First I"}), "length");
    play(&mut host, &evaluation, json!([thought]));
    assert!(evaluation.to_text().contains("add --thinking"));
    assert_eq!(host.upstream.body(0)["max_tokens"], 300);
}

#[test]
fn a_plan_that_cannot_run_is_refused_with_its_cause() {
    let mut host = Host::new(&[]);
    let error = try_start(&mut host, &[MODEL, "typo"], first_task()).unwrap_err();
    assert_eq!(
        error,
        r#"the server has no model "typo"; it lists mock-model"#
    );
    for count in [0, 21] {
        let options = EvalOptions {
            tasks: Some(count),
            ..first_task()
        };
        let error = try_start(&mut host, &[MODEL], options).unwrap_err();
        assert!(error.ends_with("from 1 to 20"), "{error}");
    }
    let mut host = Host::new(&[("UPSTREAM_DIALECT", "anthropic")]);
    let error = try_start(&mut host, &[MODEL], only_direct(first_task())).unwrap_err();
    assert!(
        error.contains("its server's dialect is anthropic"),
        "{error}"
    );
}

#[test]
fn no_other_target_of_a_route_answers_in_the_models_name() {
    let file = config(r#"{ match = "*", use = ["box/small", "cloud/large"] }"#);
    let mut host = Host::with_config(&file, &[]);
    host.peer("box").script(json!([refusal(500, "it broke")]));
    let score = score(&mut host, only_gateway(first_task()), Value::Null);
    assert_eq!(score["cause"], "error");
    assert_eq!(host.asked()[1], 0);
}

/// Tunes a model that does the first `wins` tasks only if it gets one call per turn, and always does the others.
fn tune(wins: usize) -> Evaluation {
    let options = only_gateway(EvalOptions {
        tunes: true,
        ..EvalOptions::default()
    });
    let mut host = Host::new(&[("UPSTREAM_QUIRKS", "no_top_k")]);
    let evaluation = start(&mut host, options);
    for (number, task) in tasks(TaskSet::Tuning).iter().enumerate() {
        let mut first = vec![("list_files", json!({}))];
        if number < wins {
            first.push(("delete_file", json!({"path": "guess.txt"})));
        }
        let calls = solution(task);
        let replies = Vec::from_iter([&first[..]].into_iter().chain(calls.chunks(1)));
        for _ in 0..6 {
            assert!(play(&mut host, &evaluation, script(&replies, false)));
        }
    }
    assert!(evaluation.is_complete());
    evaluation
}

#[test]
fn tuning_gives_settings_that_load_only_for_a_clear_gain() {
    let text = tune(6).to_text();
    assert!(
        text.contains("Keep your settings") && !text.contains("version = 1"),
        "{text}"
    );

    let evaluation = tune(7);
    let text = evaluation.to_text();
    assert!(
        text.contains("native+one_call beats your settings"),
        "{text}"
    );
    let tuned = &report(&evaluation)["models"][0]["tuning"]["settings"];
    assert_eq!(
        tuned["flags"],
        "--tools native --upstream-quirks=-calls_as_text,one_call,no_top_k"
    );
    let mut settings = Settings::from_pairs(&[("TOOLGATE_CONFIG", "tuned.toml")]).unwrap();
    let file = tuned["config"].as_str().unwrap();
    settings.read_config(file, variable).unwrap();
    let mut host = Host::of(settings, &Default::default(), 1);
    let rounds = script(
        &[&[read(), write("a guess")], &[write("blue heron")]],
        false,
    );
    assert_eq!(
        score(&mut host, only_gateway(first_task()), rounds)["clean"],
        true
    );
}
