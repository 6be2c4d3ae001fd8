//! What a client and its run see while the model is still writing a call.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Api;

use super::events;
use crate::support::{ADMIN, APIS, Answer, Host, Session};

type Field = (&'static str, &'static str);

const CLAUDE_CODE: Field = ("user-agent", "claude-cli/2.1.358 (external, cli)");
const CODEX: Field = ("originator", "codex-tui");
const SDK: Field = ("user-agent", "OpenAI/Python 3.76.1");
const SENTENCE: &str = "I will write it.\n";

#[derive(Clone, Copy, Debug)]
enum Form {
    Native,
    Json,
    Tags,
}

const FORMS: [Form; 3] = [Form::Native, Form::Json, Form::Tags];

/// A round in which a command of 3,000 bytes takes 9 seconds. `is_whole` is false if the round ends in it.
fn slow_call(form: Form, is_whole: bool) -> Value {
    let (start, end) = match form {
        Form::Native => (r#"{"command": ""#, r#""}"#),
        Form::Json => (
            r#"<tool_call>{"name": "Bash", "arguments": {"command": ""#,
            r#""}}</tool_call>"#,
        ),
        Form::Tags => (
            "<function=Bash><parameter=command>",
            "</parameter></function>",
        ),
    };
    let step = |name: &str, text: &str| match form {
        Form::Native => {
            let function = json!({ "name": name, "arguments": text });
            json!({ "delta": { "tool_calls": [{ "index": 0, "function": function }] } })
        }
        Form::Json | Form::Tags => json!({ "text": text }),
    };
    let mut steps = vec![json!({ "text": SENTENCE }), step("Bash", start)];
    for _ in 0..3 {
        steps.extend([step("", &"x".repeat(1000)), json!({ "sleep": 3 })]);
    }
    if is_whole {
        steps.push(step("", end));
    }
    steps.into()
}

fn begin(host: &mut Host, api: Api, client: Field, rounds: Value) -> Session {
    host.upstream.script(rounds);
    host.open_turn(api, true, &[ADMIN, client, ("x-session-id", "run-1")])
}

fn whole_turn(host: &mut Host, api: Api, client: Field, rounds: Value) -> Session {
    let mut session = begin(host, api, client, rounds);
    host.finish(&mut session);
    session
}

fn of_type(session: &Session, kind: &str) -> Vec<Value> {
    let mut events = events(session);
    events.retain(|event| event["type"] == kind);
    events
}

/// The type of each block that has been stopped, which is all that Claude Code stores.
fn stopped_blocks(session: &Session) -> Vec<Value> {
    let starts = of_type(session, "content_block_start");
    let stops = of_type(session, "content_block_stop");
    let start_of = |stop: &Value| &starts[stop["index"].as_u64().unwrap() as usize];
    let kinds = stops
        .iter()
        .map(|stop| &start_of(stop)["content_block"]["type"]);
    kinds.cloned().collect()
}

fn headings(session: &Session) -> Vec<Value> {
    let deltas = of_type(session, "response.reasoning_summary_text.delta");
    deltas.iter().map(|event| event["delta"].clone()).collect()
}

#[test]
fn the_sentence_ends_when_the_call_begins_and_nothing_of_the_call_is_sent() {
    for form in FORMS {
        for (api, end_of_prose) in [
            (Api::Messages, "content_block_stop"),
            (Api::Responses, "response.output_item.done"),
        ] {
            let mut host = Host::new(&[]);
            let mut session = begin(&mut host, api, SDK, json!([slow_call(form, true)]));
            assert_eq!(of_type(&session, end_of_prose).len(), 1, "{api} {form:?}");
            host.run_for(&mut session, Duration::from_secs(8));
            assert!(!session.text().contains("\"Bash\",\"a") && !session.text().contains("xx"));
            host.finish(&mut session);
            let answer = Answer::read(api, &session);
            assert_eq!((&*answer.text, &*answer.thinking), (SENTENCE, ""));
            assert_eq!(answer.commands(), ["x".repeat(3000)]);
        }
    }
}

#[test]
fn the_run_shows_the_tool_and_the_bytes_so_far() {
    for form in FORMS {
        for api in APIS {
            let mut host = Host::new(&[]);
            let mut session = begin(&mut host, api, SDK, json!([slow_call(form, true)]));
            for thousands in 1..=3 {
                host.run_for(&mut session, Duration::from_secs(1));
                let run = host.get("/api/run-progress/run-1", ADMIN).json();
                assert_eq!(run["narration"], SENTENCE.trim());
                assert_eq!(run["writing"]["tool"], "Bash", "{api} {form:?}");
                assert_eq!(run["writing"]["bytes"].as_u64().unwrap() / 1000, thousands);
                host.run_for(&mut session, Duration::from_secs(2));
            }
            host.finish(&mut session);
            let run = host.get("/api/run-progress/run-1", ADMIN).json();
            assert_eq!((run.get("writing"), &run["calls"]), (None, &json!(1)));
        }
    }
}

#[test]
fn another_replica_shows_the_call_too() {
    let settings = [
        ("DATA_SAVE_MODE", "redis"),
        ("REDIS_URL", "redis://store.test"),
    ];
    let mut host = Host::new(&settings);
    let mut other = Host::with_store(&settings, &host.store, 2);
    let mut session = begin(
        &mut host,
        Api::Chat,
        SDK,
        json!([slow_call(Form::Native, true)]),
    );
    host.run_for(&mut session, Duration::from_secs(1));
    let run = other.get("/api/run-progress/run-1", ADMIN).json();
    assert_eq!(run["writing"], json!({ "tool": "Bash", "bytes": 1013 }));
}

#[test]
fn claude_code_counts_tokens_in_a_block_that_it_never_stores() {
    for form in FORMS {
        let rounds = json!([slow_call(form, true)]);
        let session = whole_turn(&mut Host::new(&[]), Api::Messages, CLAUDE_CODE, rounds);
        let deltas = of_type(&session, "content_block_delta");
        let counts = deltas.iter().map(|it| &it["delta"]["estimated_tokens"]);
        let counts: Vec<u64> = counts.filter_map(Value::as_u64).collect();
        assert!(matches!(counts[..], [250..270, 250, 250, ..]), "{counts:?}");
        assert_eq!(stopped_blocks(&session), ["text", "tool_use"]);
    }
}

#[test]
fn codex_gets_headings_in_an_item_that_it_never_stores() {
    for form in FORMS {
        let rounds = json!([slow_call(form, true)]);
        let session = whole_turn(&mut Host::new(&[]), Api::Responses, CODEX, rounds);
        let mut headings = headings(&session);
        headings.dedup();
        assert_eq!(
            headings,
            [
                "**Writing a call to Bash: 1.0 KB**",
                "**Writing a call to Bash: 2.0 KB**",
                "**Writing a call to Bash: 3.0 KB**",
                "**Working**"
            ]
        );
        let answer = Answer::read(Api::Responses, &session);
        assert_eq!((&*answer.thinking, answer.calls.len()), ("", 1));
    }
}

#[test]
fn a_call_that_was_shown_and_then_refused_leaves_nothing_behind() {
    for form in FORMS {
        let rounds = json!([slow_call(form, false), [{ "text": "I cannot." }]]);
        let session = whole_turn(
            &mut Host::new(&[]),
            Api::Messages,
            CLAUDE_CODE,
            rounds.clone(),
        );
        assert!(session.text().contains("estimated_tokens"));
        assert_eq!(stopped_blocks(&session), ["text", "text"], "{form:?}");

        let session = whole_turn(&mut Host::new(&[]), Api::Responses, CODEX, rounds);
        assert_eq!(headings(&session).last().unwrap(), "**Working**");
        let answer = Answer::read(Api::Responses, &session);
        assert_eq!((&*answer.thinking, answer.calls.len()), ("", 0));
    }
}

#[test]
fn a_connection_lost_inside_a_call_is_retried_for_a_terminal_interface_with_the_prose_said_once() {
    for form in FORMS {
        for end in ["drop", "eof"] {
            let mut dying = slow_call(form, false);
            dying.as_array_mut().unwrap().push(json!({ end: true }));
            let rounds = json!([dying, slow_call(form, true)]);
            let turn = |api, client| whole_turn(&mut Host::new(&[]), api, client, rounds.clone());

            let session = turn(Api::Messages, CLAUDE_CODE);
            assert_eq!(
                stopped_blocks(&session),
                ["text", "tool_use"],
                "{form:?} {end}"
            );
            let deltas = of_type(&session, "content_block_delta");
            let texts = deltas.iter().filter_map(|it| it["delta"]["text"].as_str());
            assert_eq!(texts.collect::<String>(), SENTENCE);
            let answer = Answer::read(Api::Responses, &turn(Api::Responses, CODEX));
            assert_eq!(answer.text, SENTENCE);
            assert_eq!(answer.commands(), ["x".repeat(3000)]);
            assert_eq!(of_type(&turn(Api::Messages, SDK), "error").len(), 1);
        }
    }
}

#[test]
fn only_a_terminal_interface_is_shown_progress_and_only_of_a_slow_call() {
    let slow = json!([slow_call(Form::Native, true)]);
    let mut quick = slow.clone();
    let steps = quick[0].as_array_mut().unwrap();
    steps.retain(|step| step.get("sleep").is_none());
    let headless_claude = ("user-agent", "claude-cli/2.1.358 (external, sdk-cli)");
    for (api, client, rounds, is_on) in [
        (Api::Messages, headless_claude, &slow, "true"),
        (Api::Responses, ("originator", "codex_exec"), &slow, "true"),
        (Api::Messages, CLAUDE_CODE, &quick, "true"),
        (Api::Responses, CODEX, &quick, "true"),
        (Api::Messages, CLAUDE_CODE, &slow, "false"),
        (Api::Responses, CODEX, &slow, "false"),
    ] {
        let reply_to = |client| {
            let mut host = Host::new(&[("AGENT_PROGRESS", is_on)]);
            events(&whole_turn(&mut host, api, client, rounds.clone()))
        };
        assert_eq!(reply_to(client), reply_to(SDK), "{client:?}");
    }
}

#[test]
fn whitespace_among_a_calls_fragments_makes_no_block_of_its_own() {
    let mut round = slow_call(Form::Native, true);
    round
        .as_array_mut()
        .unwrap()
        .insert(3, json!({ "text": "\n" }));
    let session = whole_turn(&mut Host::new(&[]), Api::Messages, SDK, json!([round]));
    assert_eq!(stopped_blocks(&session), ["text", "tool_use"]);
    let session = whole_turn(&mut Host::new(&[]), Api::Chat, SDK, json!([round]));
    assert_eq!(
        Answer::read(Api::Chat, &session).text,
        format!("{SENTENCE}\n")
    );
}

#[test]
fn a_sentence_that_quotes_a_call_stays_one_block() {
    let call = r#"<tool_call>{"name": "Bash", "arguments": {"command": "ls"}}</tool_call>"#;
    let mut host = Host::new(&[]);
    host.upstream.split = 3;
    let rounds = json!([[{ "text": format!("A model writes {call} to list the files.") }]]);
    let session = whole_turn(&mut host, Api::Messages, SDK, rounds);
    assert_eq!(stopped_blocks(&session), ["text"]);
}
