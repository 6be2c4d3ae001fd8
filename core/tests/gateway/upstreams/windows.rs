//! Servers that keep their context windows apart from their model lists, and cut a prompt in silence.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Host, Session, path, refusal};

/// Ollama cuts a prompt only at its `/v1`.
const AT_V1: (&str, &str) = ("UPSTREAM_QUIRKS", "no_native_api");

fn server(settings: &[(&str, &str)], id: &str, owner: &str) -> Host {
    let mut host = Host::new(settings);
    let data = json!([{ "id": "first:1b", "owned_by": owner }, { "id": id, "owned_by": owner }]);
    host.upstream
        .pages
        .insert("http://upstream.test/v1/models", json!({ "data": data }));
    host
}

fn say(host: &mut Host, model: &str, words: usize) -> Session {
    let messages = json!([{ "role": "user", "content": "the ".repeat(words) }]);
    host.send(
        path(Api::Messages),
        &[ADMIN],
        &json!({ "model": model, "messages": messages }),
    )
}

fn loaded(name: &str) -> Value {
    json!({ "models": [{ "name": name, "context_length": 1000 }] })
}

#[test]
fn a_prompt_past_the_served_window_is_an_overflow() {
    let instances = json!([{ "id": "coder", "config": { "context_length": 1000 } }]);
    for (id, owner, page, body) in [
        (
            "coder:latest",
            "library",
            "http://upstream.test/api/ps",
            loaded("coder:latest"),
        ),
        (
            "ann/coder:7b",
            "ann",
            "http://upstream.test/api/ps",
            loaded("ann/coder:7b"),
        ),
        (
            "coder",
            "organization_owner",
            "http://upstream.test/api/v1/models",
            json!({ "models": [{ "key": "coder", "loaded_instances": instances }] }),
        ),
    ] {
        let mut host = server(&[AT_V1], id, owner);
        host.upstream.pages.insert(page, body);
        say(&mut host, id, 1200)
            .assert_refused(400, "prompt is too long: 1201 tokens > 1000 maximum");
        assert_eq!(
            (say(&mut host, id, 900).status, host.upstream.requests.len()),
            (Some(200), 1)
        );
    }
}

#[test]
fn a_cut_is_seen_in_the_count_until_the_loaded_model_tells_its_window() {
    let mut host = server(&[AT_V1], "coder:latest", "library");
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 990, "completion_tokens": 1 } });
    host.upstream
        .script(json!([[{ "text": "What task?" }, { "data": usage }]]));
    say(&mut host, "coder", 1200).assert_refused(400, "of which 990 were read");
    host.upstream
        .pages
        .insert("http://upstream.test/api/ps", loaded("coder:latest"));
    say(&mut host, "coder", 1200).assert_refused(400, "> 1000 maximum");
    assert_eq!(host.upstream.requests.len(), 1);
}

#[test]
fn a_users_message_that_a_cut_has_taken_is_an_overflow() {
    for (owner, words, status) in [
        ("library", 900, 400),
        ("library", 9, 500),
        ("vllm", 900, 500),
    ] {
        let mut host = server(&[("CONTEXT_WINDOW", "1000")], "coder:latest", owner);
        host.upstream
            .script(json!([refusal(500, "no user query found in messages")]));
        let reply = say(&mut host, "coder", words);
        assert_eq!(reply.status, Some(status), "{owner} {words}");
        assert_eq!(reply.text().contains("prompt is too long"), status == 400);
    }
}

#[test]
fn a_server_that_reports_its_own_overflow_is_left_to() {
    assert_eq!(
        say(
            &mut server(&[("CONTEXT_WINDOW", "1000")], "coder", "vllm"),
            "coder",
            1200
        )
        .status,
        Some(200)
    );
}

#[test]
fn a_name_is_its_latest_tag_before_it_is_the_fallback() {
    let mut host = server(&[("MODEL_MAP", "*=first:1b")], "coder:latest", "library");
    for (round, (asked, sent)) in [
        ("Coder", "coder:latest"),
        ("first", "first:1b"),
        ("coder:7b", "first:1b"),
    ]
    .iter()
    .enumerate()
    {
        say(&mut host, asked, 1);
        assert_eq!(host.upstream.body(round)["model"], *sent);
    }
}

#[test]
fn a_list_tells_what_its_server_would_ignore() {
    let call = json!({ "id": "a", "function": { "name": "f", "arguments": "{}" } });
    let request = json!({
        "model": "m:latest", "reasoning_effort": "low", "tool_choice": "required", "tools": [{ "function": { "name": "f" } }],
        "messages": [{ "role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call] }],
    });
    let [ollama, llama] = ["library", "llamacpp"].map(|owner| {
        let mut host = server(&[("AGENT_TURN_MAX_ATTEMPTS", "1")], "m:latest", owner);
        host.send(path(Api::Chat), &[ADMIN], &request);
        host.upstream.body(0)
    });
    assert_eq!(ollama["messages"][0]["reasoning"], "Hm.");
    assert_eq!(
        ollama["messages"][2]["content"],
        "This reply must call a tool."
    );
    assert_eq!(
        llama["chat_template_kwargs"],
        json!({ "reasoning_effort": "low" })
    );
}
