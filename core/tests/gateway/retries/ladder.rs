//! Each rung of the ladder, and each sign that a call was meant.

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::exchange::{Rung, TurnEvent};

use crate::support::{ADMIN, APIS, Answer, Host, bash, native, path, request, written};

const AGENT: (&str, &str) = ("user-agent", "claude-cli/2.1.358 (external, cli)");

fn ask(host: &mut Host, api: Api, fields: &[(&str, &str)], rounds: Value) -> Answer {
    host.upstream.script(rounds);
    let session = host.send(
        path(api),
        &[&[ADMIN], fields].concat(),
        &request(api, true, None),
    );
    Answer::read(api, &session)
}

fn messages(host: &Host, round: usize) -> Vec<Value> {
    host.upstream.body(round)["messages"]
        .as_array()
        .unwrap()
        .clone()
}

fn good() -> Value {
    json!([native(0, "Bash", r#"{"command":"ls"}"#)])
}

fn wrong_key() -> Value {
    json!([native(0, "Read", r#"{"filename": "a"}"#)])
}

fn failure(status: u16, error: Value) -> Value {
    json!([{ "http": { "status": status, "body": { "error": error } } }])
}

#[test]
fn the_model_is_shown_its_call_the_valid_names_and_the_nearest() {
    let table = [
        (
            "Read",
            r#"{"filename": "a"}"#,
            r#"file_path, limit, offset; the nearest to "filename" is "file_path""#,
        ),
        (
            "run_terminal",
            r#"{"command": "id"}"#,
            r#"The nearest is "Bash""#,
        ),
        ("websearch", "{}", r#"The nearest is "web_search""#),
        (
            "get_weather",
            r#"{"city": "Cork", "unit": "k"}"#,
            r#""unit" must be one of "c", "f""#,
        ),
    ];
    for (api, (name, arguments, words)) in
        APIS.into_iter().flat_map(|api| table.map(|row| (api, row)))
    {
        let mut host = Host::new(&[]);
        let answer = ask(
            &mut host,
            api,
            &[],
            json!([[native(0, name, arguments)], good()]),
        );
        assert_eq!(answer.commands(), ["ls"]);
        let [prefix @ .., call, result] = &messages(&host, 1)[..] else {
            panic!()
        };
        assert_eq!(prefix, messages(&host, 0));
        assert_eq!(
            host.upstream.body(0)["tools"],
            host.upstream.body(1)["tools"]
        );
        assert_eq!(
            call["tool_calls"][0]["function"],
            json!({ "name": name, "arguments": arguments })
        );
        assert_eq!(call["tool_calls"][0]["id"], result["tool_call_id"]);
        assert!(
            result["content"].as_str().unwrap().contains(words),
            "{result}"
        );
    }
}

#[test]
fn no_two_rounds_ask_the_same_on_any_dialect() {
    for dialect in ["openai", "qwen", "anthropic"] {
        let settings = [
            ("UPSTREAM_DIALECT", dialect),
            ("TEXT_CALLS", "true"),
            ("AGENT_TURN_MAX_ATTEMPTS", "5"),
        ];
        let mut host = Host::new(&settings);
        let answer = ask(
            &mut host,
            Api::Messages,
            &[],
            json!([[{ "text": written("Deploy", &json!({})) }]]),
        );
        assert_eq!((answer.calls.len(), host.upstream.requests.len()), (0, 5));
        for round in 0..5 {
            assert_eq!(
                json!(messages(&host, round))
                    .to_string()
                    .matches("did not run")
                    .count(),
                round
            );
        }
    }
}

#[test]
fn a_second_failure_is_constrained_and_read_from_the_content() {
    let content =
        "<tool_call>Bash<arg_key>command</arg_key><arg_value>rm</arg_value></tool_call></think>";
    let arguments = json!({ "file_path": "a", "content": content });
    let bad = json!([native(0, "Write", r#"{"path": "a", "content": "b"}"#)]);
    for api in APIS {
        let mut host = Host::new(&[]);
        host.upstream.split = 3;
        let answer = ask(
            &mut host,
            api,
            &[],
            json!([bad, bad, [{ "text": arguments.to_string() }]]),
        );
        assert_eq!(
            (answer.calls, &*answer.text),
            (vec![json!({ "name": "Write", "arguments": arguments })], "")
        );
        let last = host.upstream.body(2);
        assert_eq!(
            last["response_format"]["json_schema"]["schema"]["required"],
            json!(["file_path", "content"])
        );
        assert!(last["tools"].is_null() && last["tool_choice"].is_null());
        let metrics = host.get("/metrics", ADMIN);
        for rung in ["correct", "constrain"] {
            assert!(
                metrics
                    .text()
                    .contains(&format!("toolgate_rungs_total{{rung=\"{rung}\"}} 1"))
            );
        }
    }
}

#[test]
fn a_constraint_needs_a_meant_tool_a_whole_answer_and_a_willing_server() {
    let mut host = Host::new(&[("HAND_OVER", "false")]);
    ask(
        &mut host,
        Api::Chat,
        &[],
        json!([[native(0, "Reed", r#"{"file_path": "a"}"#)]]),
    );
    assert!(host.upstream.body(2)["response_format"].is_null());

    let cut = json!([{ "text": r#"{"file_path": "/tmp/bu"# }, { "finish": "length" }]);
    let answer = ask(
        &mut host,
        Api::Chat,
        &[],
        json!([wrong_key(), wrong_key(), cut]),
    );
    assert_eq!(
        (answer.calls.len(), answer.stop, &*answer.text),
        (0, "length", "")
    );

    let refusal = failure(400, json!({ "message": "no" }));
    let answer = ask(
        &mut host,
        Api::Chat,
        &[],
        json!([wrong_key(), wrong_key(), refusal, good()]),
    );
    assert_eq!(answer.commands(), ["ls"]);
    assert!(host.upstream.body(3)["tools"].is_array());
}

#[test]
fn a_servers_parser_is_left_out_once_it_has_failed() {
    let mut host = Host::new(&[]);
    let quotes = [
        (
            500,
            json!({ "message": format!("Failed to parse input at pos 9: {}", bash("a  b")) }),
        ),
        (
            500,
            json!(format!(
                "error parsing tool call: raw='{}', err=invalid character",
                bash("a  b")
            )),
        ),
        (
            400,
            json!({ "message": "Failed to call a function.", "failed_generation": bash("a  b") }),
        ),
    ];
    for (status, error) in quotes {
        let answer = ask(
            &mut host,
            Api::Messages,
            &[],
            json!([failure(status, error)]),
        );
        assert_eq!(
            (answer.commands(), host.upstream.requests.len()),
            (vec!["a  b"], 1)
        );
    }
    let cut = r#"Failed to parse input at pos 0: <tool_call>{"name": "Bash", "arguments": {"command": "rm /tmp/bu"#;
    let rounds = json!([failure(500, json!(cut)), [{ "text": bash("ls") }]]);
    assert_eq!(ask(&mut host, Api::Chat, &[], rounds).commands(), ["ls"]);
    assert!(host.upstream.body(1)["tools"].is_null());
    assert!(
        messages(&host, 1)[0]["content"]
            .as_str()
            .unwrap()
            .contains("[TOOL CALL]")
    );

    let answer = ask(
        &mut host,
        Api::Chat,
        &[],
        json!([failure(500, json!("XML syntax error on line 6"))]),
    );
    assert_eq!((answer.status, host.upstream.requests.len()), (500, 2));
    assert!(
        host.upstream.body(0)["tools"].is_array(),
        "the mode outlived its turn"
    );
    ask(
        &mut host,
        Api::Chat,
        &[],
        json!([failure(500, json!("out of memory"))]),
    );
    assert_eq!(host.upstream.requests.len(), 1);
}

/// As Ollama answers when its parser matches a call to no tool.
fn swallowed(tokens: u64) -> Value {
    json!([{ "text": "" }, { "data": { "choices": [], "usage": { "prompt_tokens": 9000, "completion_tokens": tokens } } }])
}

#[test]
fn a_swallowed_reply_is_asked_for_again_past_the_servers_parser_and_with_no_hint() {
    let mut host = Host::new(&[]);
    let answer = ask(
        &mut host,
        Api::Chat,
        &[],
        json!([swallowed(73), [{ "text": bash("ls") }]]),
    );
    assert_eq!(answer.commands(), ["ls"]);
    let [system, rest @ ..] = &messages(&host, 1)[..] else {
        panic!()
    };
    assert!(
        host.upstream.body(1)["tools"].is_null()
            && system["content"].as_str().unwrap().contains("<tool_call>")
    );
    assert_eq!(rest, messages(&host, 0));

    // An invented tool is corrected only if it is like a declared one, and the client gets no error for it.
    for (arguments, rounds) in [
        (json!({ "genre": "noir" }), 2),
        (json!({ "command": "ls" }), 3),
    ] {
        let answer = ask(
            &mut host,
            Api::Chat,
            &[],
            json!([swallowed(45), [{ "text": written("find", &arguments) }]]),
        );
        assert_eq!(
            (answer.status, answer.stop, answer.calls.len()),
            (200, "end", 0)
        );
        assert_eq!(host.upstream.requests.len(), rounds);
    }
    assert!(
        host.upstream
            .body(2)
            .to_string()
            .contains("If none of them fits, answer in words.")
    );

    ask(&mut host, Api::Chat, &[], json!([swallowed(1), good()]));
    assert!(host.upstream.body(1)["tools"].is_array());
}

#[test]
fn a_retry_that_scatters_calls_to_the_meant_tool_is_constrained_and_two_meant_calls_are_not() {
    let scattered = json!([
        native(0, "Read", r#"{"path": "a"}"#),
        native(1, "Read", r#"{"file": "b"}"#)
    ]);
    for (first, is_constrained) in [(wrong_key(), true), (scattered.clone(), false)] {
        let mut host = Host::new(&[]);
        ask(&mut host, Api::Chat, &[], json!([first, scattered, good()]));
        assert_eq!(
            host.upstream.body(2)["response_format"].is_object(),
            is_constrained
        );
    }
}

#[test]
fn only_an_agent_is_handed_a_text_call_that_stays_bad() {
    let agents = [
        "claude-cli/2.1",
        "codex_exec/0.177",
        "codex_cli_rs/0.177",
        "opencode/1.19",
        "QwenCode/0.24",
    ];
    let table = agents.map(|name| (name, "", true)).into_iter();
    let others = [
        ("OpenAI/Python", "", false),
        ("OpenAI/Python", "true", true),
        (agents[0], "false", false),
    ];
    for (name, setting, is_handed) in table.chain(others) {
        for api in APIS {
            let mut host = Host::new(&[("HAND_OVER", setting)]);
            let answer = ask(
                &mut host,
                api,
                &[("user-agent", name)],
                json!([[{ "text": written("Read", &json!({ "filename": "a" })) }]]),
            );
            let call =
                is_handed.then(|| json!({ "name": "Read", "arguments": { "filename": "a" } }));
            assert_eq!(
                (answer.calls, answer.error.is_none()),
                (Vec::from_iter(call), setting != "false")
            );
        }
    }
}

#[test]
fn the_run_shows_each_rung() {
    let mut host = Host::new(&[]);
    ask(
        &mut host,
        Api::Chat,
        &[AGENT, ("x-session-id", "r")],
        json!([wrong_key()]),
    );
    assert_eq!(host.rungs(), [Rung::Correct, Rung::Constrain]);
    assert_eq!(
        host.count(|event| matches!(event, TurnEvent::HandedOver(_))),
        1
    );
    let run = host.get("/api/run-progress/r", ADMIN);
    for words in ["rung correct", "rung constrain", "rung hand_over: Read"] {
        assert!(run.text().contains(words), "{}", run.text());
    }
}

#[test]
fn arguments_that_are_cut_or_have_two_readings_are_never_handed_over() {
    let arguments = [
        r#"{"command": "rm /tmp/bu"#,
        r#"{"a": "rm", "a": "ls"}"#,
        r#"{"a": "say "x", "b": "y""}"#,
    ];
    for (name, arguments) in ["Bash", "Shell"]
        .into_iter()
        .flat_map(|name| arguments.map(|it| (name, it)))
    {
        let answer = ask(
            &mut Host::new(&[]),
            Api::Responses,
            &[AGENT],
            json!([[native(0, name, arguments)]]),
        );
        assert_eq!((answer.calls.len(), answer.stop), (0, "end"), "{arguments}");
        assert!(answer.text.contains("did not run"), "{answer:?}");
    }
}

#[test]
fn a_sign_gets_one_retry_and_its_answer_stands_unless_a_call_comes() {
    let failed_block = format!("First this.\n{}", written("Read", &json!({ "path": "a" })));
    let markup = r#"<|act|>Read<|with|>{"file_path": "a"}<|done|>"#;
    let texts = [
        "Opening it:",
        "接下来读取文件：",
        "**Next:**\n",
        &failed_block,
        markup,
    ];
    let lost = json!([{ "text": "Running it." }, { "finish": "tool_calls" }]);
    let other = json!([{ "think": "Hm." }, { "text": "Other words:" }]);
    for first in texts
        .map(|text| json!([{ "text": text }]))
        .into_iter()
        .chain([lost])
    {
        for api in APIS {
            let mut host = Host::new(&[]);
            let alone = ask(
                &mut Host::new(&[("AGENT_TURN_MAX_ATTEMPTS", "1")]),
                api,
                &[],
                json!([first]),
            );
            let mended = ask(&mut host, api, &[], json!([first, [first[0], good()[0]]]));
            // The markup of a failed block is withheld once the call has come.
            let words = alone.text.split("[TOOL CALL]").next().unwrap();
            assert_eq!(
                (mended.commands(), &*mended.text),
                (vec!["ls"], words),
                "{first}"
            );
            for second in [&first, &other, &json!([]), &failure(503, json!("busy"))] {
                let answer = ask(&mut host, api, &[AGENT], json!([first, second]));
                assert_eq!(
                    (&answer.text, answer.stop, &*answer.thinking),
                    (&alone.text, "end", ""),
                    "{first}"
                );
                assert_eq!(host.upstream.requests.len(), 2, "{first}");
            }
        }
    }
}

#[test]
fn a_finished_answer_is_no_sign() {
    let example = format!(
        "Not so:\n{}\nThat lacks a key.",
        written("Read", &json!({}))
    );
    for text in [
        "Done :tada:",
        "12:",
        &format!("{}:", "long words ".repeat(30)),
        &example,
        "a:\n- b",
    ] {
        let mut host = Host::new(&[]);
        ask(&mut host, Api::Chat, &[], json!([[{ "text": text }]]));
        assert_eq!(host.upstream.requests.len(), 1, "{text}");
    }
}

#[test]
fn reasoning_alone_after_a_result_is_asked_again_even_where_silence_is_meant() {
    let mut host = Host::new(&[("UPSTREAM_DIALECT", "anthropic")]);
    host.upstream
        .script(json!([[{ "think": "Hm." }], [{ "text": "It works." }]]));
    let session = host.send(path(Api::Chat), &[ADMIN], &after_results(&["ok"]));
    assert_eq!(Answer::read(Api::Chat, &session).text, "It works.");
}

#[test]
fn an_agents_model_is_told_to_write_less() {
    let rounds =
        json!([[native(0, "Bash", r#"{"command": "rm /tmp/bu"#), { "finish": "length" }], good()]);
    let mut host = Host::new(&[]);
    assert_eq!(
        ask(&mut host, Api::Chat, &[], rounds.clone()).stop,
        "length"
    );
    assert_eq!(
        ask(&mut host, Api::Chat, &[AGENT], rounds).commands(),
        ["ls"]
    );
    assert_eq!(host.retries(), ["cut_call"]);
    assert!(
        json!(messages(&host, 1))
            .to_string()
            .contains(toolgate_parser::hints::CUT_CALL)
    );
}

#[test]
fn a_loop_is_cut_at_one_position_and_data_is_none() {
    let texts = [1, 7, 0].map(|split| {
        let mut host = Host::new(&[]);
        host.upstream.split = split;
        let rounds =
            json!([[{ "text": "Я проверю это ещё раз. ".repeat(600) }, { "hang": true }], good()]);
        let answer = ask(&mut host, Api::Chat, &[], rounds);
        assert_eq!(answer.commands(), ["ls"]);
        answer.text
    });
    assert!((16 << 10..18 << 10).contains(&texts[0].len()));
    assert!(texts.iter().all(|text| *text == texts[0]));
    let fenced = format!("```\n{}```", "the same line\n".repeat(2000));
    for text in [
        fenced,
        "| none | none |\n".repeat(2000),
        "0,0,0\n".repeat(5000),
    ] {
        let answer = ask(
            &mut Host::new(&[]),
            Api::Chat,
            &[],
            json!([[{ "text": text }], good()]),
        );
        assert_eq!((answer.text, answer.stop), (text, "end"));
    }
}

/// A chat request in which one call has had each of `results`.
fn after_results(results: &[&str]) -> Value {
    let mut body = request(Api::Chat, false, None);
    for (at, result) in results.iter().enumerate() {
        let (id, function) = (
            format!("c{at}"),
            json!({ "name": "Bash", "arguments": r#"{"command":"make"}"# }),
        );
        body["messages"].as_array_mut().unwrap().extend([
            json!({ "role": "assistant", "tool_calls": [{ "id": id, "type": "function", "function": function }] }),
            json!({ "role": "tool", "tool_call_id": id, "content": result }),
        ]);
    }
    body
}

#[test]
fn a_call_that_keeps_its_result_is_pointed_out_behind_the_same_prefix() {
    let sent = |results: &[&str]| {
        let mut host = Host::new(&[]);
        host.send(path(Api::Chat), &[ADMIN], &after_results(results));
        messages(&host, 0)
    };
    let is_told = |results: &[&str]| {
        json!(sent(results))
            .to_string()
            .contains(&toolgate_parser::hints::repeated_call(3))
    };
    assert!(is_told(&["no"; 3]) && !is_told(&["no"; 2]) && !is_told(&["1%", "2%", "3%"]));
    assert!(is_told(&[
        "Chunk ID: a\nno",
        "Chunk ID: b\nno",
        "Chunk ID: c\nno"
    ]));
    assert!(
        (2..5).all(|times| sent(&vec!["no"; times + 1]).starts_with(&sent(&vec!["no"; times])))
    );
}

#[test]
fn a_tool_that_loads_late_is_called_at_once() {
    let prompt = "The following deferred tools are available via ToolSearch:\nWebFetch\nmcp__db__query\n\nGo on.";
    for (loader, name, rounds) in [
        ("ToolSearch", "mcp__db__query", 1),
        ("ToolSearch", "mcp__db__drop", 3),
        ("Other", "WebFetch", 3),
    ] {
        let mut host = Host::new(&[]);
        host.upstream
            .script(json!([[native(0, name, r#"{"q": 1}"#)]]));
        let tools = json!([{ "name": loader, "input_schema": { "type": "object" } }]);
        let body = json!({ "model": "mock-model", "tools": tools, "messages": [{ "role": "user", "content": prompt }] });
        let answer = Answer::read(
            Api::Messages,
            &host.send(path(Api::Messages), &[ADMIN, AGENT], &body),
        );
        assert_eq!(
            answer.calls,
            [json!({ "name": name, "arguments": { "q": 1 } })]
        );
        assert_eq!(host.upstream.requests.len(), rounds);
    }
}

#[test]
fn every_round_is_counted_and_the_context_is_the_last_ones() {
    let usage = |input| json!({ "data": { "choices": [], "usage": { "prompt_tokens": input, "completion_tokens": 7 } } });
    let mut host = Host::new(&[("UPSTREAM_QUIRKS", "-no_tools")]);
    let answer = ask(
        &mut host,
        Api::Messages,
        &[],
        json!([[wrong_key()[0], usage(900)], [good()[0], usage(950)]]),
    );
    assert_eq!(answer.tokens, (950, 14));
    assert!(
        host.get("/metrics", ADMIN)
            .text()
            .contains(r#"toolgate_tokens_total{kind="input"} 1850"#)
    );
}

/// Final answers with the Markdown that comes closest to a call, or to a lead-in with nothing after it.
const MARKDOWN_ANSWERS: &[&str] = &[
    "# Setup\n\nRun this:\n\n```sh\ncargo build\n```\n",
    "| Tool | Key |\n| --- | --- |\n| Bash | command |\n| Read | file_path |",
    "Two files differ:\n\n- [a.rs](src/a.rs)\n- [b.rs](src/b.rs)",
    "The Bash tool takes a `command`, as in `Bash(command=\"ls\")`.",
    "A call looks like this:\n\n```json\n{\"name\": \"Bash\", \"arguments\": {\"command\": \"ls\"}}\n```\n\nThat is all.",
    "> Note: Read needs a file_path.\n\n<details><summary>Log</summary>\n\nok\n\n</details>",
    "All tests pass :tada:",
    "See [the guide][1].\n\n[1]: https://example.com/guide",
];

/// The text of every Markdown file under `root`, each with its path.
fn markdown_files(root: &str) -> Vec<(String, String)> {
    let mut paths = vec![std::path::PathBuf::from(root)];
    let mut files = Vec::new();
    while let Some(path) = paths.pop() {
        if let Ok(entries) = path.read_dir() {
            paths.extend(entries.map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "md")
            && let Ok(text) = std::fs::read_to_string(&path)
            && !text.trim().is_empty()
        {
            files.push((path.display().to_string(), text));
        }
    }
    files
}

/// With `MARKDOWN_DIR` set, every Markdown file under it is tried in place of the answers above.
#[test]
fn real_markdown_is_hardly_ever_asked_again() {
    let answers = match std::env::var("MARKDOWN_DIR") {
        Ok(root) => markdown_files(&root),
        Err(_) => MARKDOWN_ANSWERS
            .iter()
            .map(|text| (text.to_string(), text.to_string()))
            .collect(),
    };
    let files = answers.len();
    let mut retried = Vec::new();
    let mut host = Host::new(&[]);
    for (name, text) in answers {
        ask(&mut host, Api::Chat, &[AGENT], json!([[{ "text": text }]]));
        if host.upstream.requests.len() > 1 {
            retried.push(name);
        }
    }
    println!("{} of {files} were asked again: {retried:?}", retried.len());
    assert!(retried.len() * 200 < files);
}
