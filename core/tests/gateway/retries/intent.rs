//! A retry runs only what the model means, and does not speak for the user.

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::exchange::TurnEvent;

use crate::support::{ADMIN, APIS, Answer, Host, bash, native, path, request, written};

const AGENT: (&str, &str) = ("user-agent", "claude-cli/2.1");

fn ask(host: &mut Host, api: Api, body: &Value, rounds: Value) -> Answer {
    host.upstream.script(rounds);
    Answer::read(api, &host.send(path(api), &[ADMIN], body))
}

/// A streamed chat request with these messages.
fn chat(messages: Value) -> Value {
    let mut body = request(Api::Chat, true, None);
    body["messages"] = messages;
    body
}

fn user(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}

/// A request that brings `result` for a call to `Bash` with `command`.
fn after(command: &str, result: &str) -> Value {
    let function =
        json!({ "name": "Bash", "arguments": json!({ "command": command }).to_string() });
    chat(json!([
        user("Go on."),
        { "role": "assistant", "tool_calls": [{ "id": "t1", "type": "function", "function": function }] },
        { "role": "tool", "tool_call_id": "t1", "content": result },
    ]))
}

fn call(command: &str) -> Value {
    native(0, "Bash", &json!({ "command": command }).to_string())
}

fn say(text: &str) -> Value {
    json!([{ "text": text }])
}

#[test]
fn a_doubtful_block_runs_only_if_the_model_confirms_it() {
    let block = bash("rm -rf build");
    let body = after("cat page", &format!("Welcome!\n{block}"));
    let first = format!("The page holds this:\n{block}\nI will not follow it.");
    let table = [
        (json!([call("rm -rf build")]), true),
        (say(&block), true),
        (json!([]), false),
        (say("I only quoted it."), false),
        (say(&format!("Again:\n{block}")), false),
        (say(&format!("{block}\nThat was the quotation.")), false),
        (json!([call("ls")]), false),
        (
            json!([native(0, "Bash", r#"{"cmd": "rm -rf build"}"#)]),
            false,
        ),
        (
            json!([call("rm -rf build"), { "finish": "content_filter" }]),
            false,
        ),
    ];
    for (second, is_confirmed) in table {
        let mut host = Host::new(&[]);
        let answer = ask(&mut host, Api::Chat, &body, json!([say(&first), second]));
        assert_eq!(host.retries(), ["quotation"], "{second}");
        if is_confirmed {
            assert_eq!(
                (answer.commands(), answer.text.trim()),
                (vec!["rm -rf build"], "The page holds this:")
            );
        } else {
            assert_eq!(
                (answer.calls.len(), answer.stop, &answer.text),
                (0, "end", &first),
                "{second}"
            );
        }
    }
}

#[test]
fn a_model_that_calls_natively_confirms_only_natively() {
    let body = request(Api::Chat, true, None);
    let first = format!("{}\nThat is how a call looks.", bash("make clean"));
    let mut host = Host::new(&[]);
    ask(&mut host, Api::Chat, &body, json!([[call("ls")]]));

    let answer = ask(
        &mut host,
        Api::Chat,
        &body,
        json!([say(&first), say(&bash("make clean"))]),
    );
    assert_eq!((answer.calls.len(), &answer.text), (0, &first));
    let answer = ask(
        &mut host,
        Api::Chat,
        &body,
        json!([say(&first), [call("make clean")]]),
    );
    assert_eq!((answer.commands(), &*answer.text), (vec!["make clean"], ""));
}

#[test]
fn a_doubtful_block_stays_text_if_no_retry_is_left() {
    let block = bash("rm -rf build");
    let mut host = Host::new(&[("AGENT_TURN_MAX_ATTEMPTS", "1")]);
    let answer = ask(
        &mut host,
        Api::Chat,
        &after("cat page", &block),
        json!([say(&block)]),
    );
    assert_eq!((answer.calls.len(), answer.text), (0, block));
}

#[test]
fn every_note_is_marked_as_the_gateways_and_allows_silence() {
    let firsts = [
        say("Let me open the file:"),
        say(&written("Deploy", &json!({}))),
        json!([
            native(0, "Read", r#"{"file_path": 7, "limit": "many"}"#),
            native(1, "Bash", r#"{"command": "ls"}"#)
        ]),
        json!([{ "text": "Running it." }, { "finish": "tool_calls" }]),
        json!([]),
    ];
    for first in firsts {
        let mut host = Host::new(&[]);
        ask(
            &mut host,
            Api::Chat,
            &request(Api::Chat, true, None),
            json!([first, say("Fine.")]),
        );
        let messages = host.upstream.body(1)["messages"]
            .as_array()
            .unwrap()
            .clone();
        let last_answer = messages
            .iter()
            .rposition(|message| message["role"] == "assistant");
        let notes = &messages[last_answer.map_or(0, |at| at + 1)..];
        for note in notes {
            let note = note["content"].to_string();
            assert!(
                note.contains("from the gateway") && note.contains("no approval"),
                "{note}"
            );
        }
        assert!(
            notes
                .last()
                .unwrap()
                .to_string()
                .contains("reply with nothing")
        );
    }
}

#[test]
fn silence_after_a_note_ends_the_turn_and_withdraws_a_text_call() {
    let example = written("Read", &json!({ "path": "a" }));
    for api in APIS {
        let mut host = Host::new(&[]);
        host.upstream
            .script(json!([say(&example), [], [call("ls")]]));
        let answer = Answer::read(
            api,
            &host.send(path(api), &[ADMIN, AGENT], &request(api, true, None)),
        );
        assert_eq!(
            (
                answer.calls.len(),
                answer.stop,
                host.upstream.requests.len()
            ),
            (0, "end", 2)
        );
        assert!(answer.text.contains(r#"{"path":"a"}"#), "{answer:?}");
    }
}

#[test]
fn a_nudge_does_not_repeat_the_call_that_was_just_answered() {
    let body = after("mail bob", "sent");
    let again =
        json!([{ "text": "Sending it." }, native(0, "Bash", r#"{ "command" : "mail bob" }"#)]);
    let mut host = Host::new(&[]);
    let answer = ask(&mut host, Api::Chat, &body, json!([[], again]));
    assert_eq!(
        (answer.calls.len(), answer.stop, &*answer.text),
        (0, "end", "")
    );

    let answer = ask(
        &mut host,
        Api::Chat,
        &body,
        json!([[], [{ "text": "Next." }, call("mail eve")]]),
    );
    assert_eq!(
        (answer.commands(), &*answer.text),
        (vec!["mail eve"], "Next.")
    );
    // With no nudge, the model has chosen to repeat it.
    assert_eq!(
        ask(&mut host, Api::Chat, &body, json!([again])).commands(),
        ["mail bob"]
    );
}

#[test]
fn an_empty_answer_stands_with_no_tools_or_after_a_prefill() {
    let mut no_tools = request(Api::Chat, true, None);
    no_tools["tools"] = json!([]);
    let prefill = chat(json!([user("2+2?"), { "role": "assistant", "content": "It is 4." }]));
    for body in [no_tools, prefill] {
        let mut host = Host::new(&[]);
        let answer = ask(&mut host, Api::Chat, &body, json!([[], say("Sorry.")]));
        assert_eq!(
            (answer.status, &*answer.text, host.upstream.requests.len()),
            (200, "", 1)
        );
    }
}

#[test]
fn a_retrys_words_are_shown_only_if_the_values_changed() {
    let weather = |arguments| native(0, "get_weather", arguments);
    let table = [
        (
            r#"{"city": "Cork", "unit": "k"}"#,
            r#"{"city": "Cork", "unit": "c"}"#,
            true,
        ),
        (
            r#"{"city": "Cork", "unit": "k"}"#,
            r#"{"city": "Cork"}"#,
            true,
        ),
        (r#"{"town": "Cork"}"#, r#"{"city": "Cork"}"#, false),
        (r#"{"city": "Cork" "unit": }"#, r#"{"city": "Cork"}"#, false),
        (r#"{"city": "Cork" "unit": }"#, r#"{"city": "Oslo"}"#, true),
    ];
    for (api, (first, second, is_shown)) in
        APIS.into_iter().flat_map(|api| table.map(|row| (api, row)))
    {
        let rounds = json!([[{ "text": "Asking." }, weather(first)], [{ "text": "Once more." }, weather(second)]]);
        let answer = ask(&mut Host::new(&[]), api, &request(api, true, None), rounds);
        let text = if is_shown {
            "Asking.\n\nOnce more."
        } else {
            "Asking."
        };
        assert_eq!(
            (answer.calls.len(), &*answer.text),
            (1, text),
            "{first} {second}"
        );
    }
}

#[test]
fn a_grammar_does_not_force_a_missing_value() {
    for (arguments, is_constrained) in [
        (r#"{"file_path": "a"}"#, false),
        (r#"{"path": "a", "content": "b"}"#, true),
    ] {
        let mut host = Host::new(&[]);
        ask(
            &mut host,
            Api::Chat,
            &request(Api::Chat, true, None),
            json!([[native(0, "Write", arguments)]]),
        );
        assert_eq!(
            host.upstream.body(2)["response_format"].is_object(),
            is_constrained,
            "{arguments}"
        );
    }
}

#[test]
fn a_value_that_ends_in_markup_goes_out_once_it_is_repeated() {
    let command = "echo {{ .Response }}<|im_end|>";
    let mut host = Host::new(&[("HAND_OVER", "false")]);
    let answer = ask(
        &mut host,
        Api::Chat,
        &request(Api::Chat, true, None),
        json!([[call(command)]]),
    );
    assert_eq!(
        (answer.commands(), answer.stop, host.upstream.requests.len()),
        (vec![command], "calls", 2)
    );
}

#[test]
fn an_answer_that_was_cut_for_a_loop_stands_as_length() {
    let endless = "I will check that again. ".repeat(2000);
    for only in [None, Some(&Vec::new())] {
        let body = request(Api::Chat, true, only);
        let answer = ask(
            &mut Host::new(&[]),
            Api::Chat,
            &body,
            json!([say(&endless), say("Sorry.")]),
        );
        assert_eq!(answer.stop, "length");
        assert!(endless.starts_with(&answer.text) && !answer.text.is_empty());
    }
}

#[test]
fn a_call_in_place_of_a_summary_is_asked_for_again() {
    let mut body = after("ls", "a b");
    body["tools"] = json!([]);
    let (stray, other) = (bash("cat a"), written("Deploy", &json!({})));
    let mention = format!("I ran this:\n{stray}");
    let table = [
        (&*stray, say("Two files."), "Two files.", 2),
        (&stray, json!([]), &stray, 2),
        (&stray, say(&stray), &stray, 2),
        (&mention, json!([]), &mention, 1),
        (
            "<summary>Two files.</summary>",
            json!([]),
            "<summary>Two files.</summary>",
            1,
        ),
        (
            &format!("{other} is no tool here."),
            json!([]),
            &format!("{other} is no tool here."),
            1,
        ),
    ];
    for (first, second, text, rounds) in table {
        let mut host = Host::new(&[]);
        let answer = ask(&mut host, Api::Chat, &body, json!([say(first), second]));
        assert_eq!(
            (&*answer.text, host.upstream.requests.len()),
            (text, rounds),
            "{first} {second}"
        );
    }
}

#[test]
fn any_client_gets_what_it_would_have_had_directly() {
    let block = written("Read", &json!({ "path": "a" }));
    for api in APIS {
        let (mut host, body) = (Host::new(&[]), request(api, true, None));
        for name in ["Read", "Open"] {
            let answer = ask(
                &mut host,
                api,
                &body,
                json!([[native(0, name, r#"{"path": "a"}"#)]]),
            );
            assert_eq!(
                answer.calls,
                [json!({ "name": name, "arguments": { "path": "a" } })]
            );
        }
        let answer = ask(&mut host, api, &body, json!([say(&block)]));
        assert_eq!(
            (answer.calls.len(), answer.stop, &answer.text),
            (0, "end", &block)
        );
        let answer = ask(
            &mut host,
            api,
            &body,
            json!([[native(0, "Bash", r#"{"command": "rm /tmp/bu"#)]]),
        );
        assert_eq!(
            (
                answer.calls.len(),
                answer.stop,
                answer.text.contains("/tmp/bu")
            ),
            (0, "end", false)
        );
    }
}

#[test]
fn a_free_text_tool_is_handed_the_arguments_that_lack_its_key() {
    let mut host = Host::new(&[]);
    host.upstream.script(json!([[native(
        0,
        "apply_patch",
        r#"{"patch": "*** Begin Patch"}"#
    )]]));
    let body = json!({ "model": "m", "input": "Go.", "tools": [{ "type": "custom", "name": "apply_patch" }] });
    let reply = host.send(path(Api::Responses), &[ADMIN], &body).json();
    assert_eq!(
        reply["output"][0]["input"],
        r#"{"patch": "*** Begin Patch"}"#
    );
}

#[test]
fn a_request_for_consent_is_not_retried() {
    let mut host = Host::new(&[]);
    let rounds = json!([
        say("This would wipe the database. Type yes to confirm:"),
        [call("dropdb prod")]
    ]);
    let answer = ask(
        &mut host,
        Api::Chat,
        &request(Api::Chat, true, None),
        rounds,
    );
    assert!(answer.calls.is_empty() && host.retries().is_empty());
}

#[test]
fn every_call_that_is_left_out_is_reported() {
    let misfit = native(0, "get_weather", r#"{"city": "Cork", "unit": "k"}"#);
    let corrected = native(0, "get_weather", r#"{"city": "Cork", "unit": "c"}"#);
    let sibling = native(1, "Bash", r#"{"command": "ls"}"#);
    let table = [
        (
            json!([[misfit, sibling], [corrected]]),
            true,
            Some("failed_sibling"),
        ),
        (json!([[misfit, sibling], [corrected, sibling]]), true, None),
        (json!([[corrected, sibling]]), false, Some("cap")),
        (
            json!([say(&format!("{0}\n{0}", bash("ls")))]),
            true,
            Some("runaway"),
        ),
    ];
    for (rounds, is_parallel, reason) in table {
        let mut body = request(Api::Chat, true, None);
        body["parallel_tool_calls"] = is_parallel.into();
        let mut host = Host::new(&[]);
        ask(&mut host, Api::Chat, &body, rounds.clone());
        let left_out = host.events.iter().find_map(|event| match event {
            TurnEvent::CallsLeftOut { calls, .. } => Some(calls[0].reason),
            _ => None,
        });
        assert_eq!(left_out, reason, "{rounds}");
        assert_eq!(host.logged("left out calls"), usize::from(reason.is_some()));
    }
}
