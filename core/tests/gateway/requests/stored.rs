//! Stored responses: `previous_response_id`, `GET` and `DELETE`, on one gateway and on replicas.

use std::time::Duration;

use toolgate_core::gateway::Gateway;

use super::*;
use crate::support::{Answer, Store, USER, bash, request};

pub(super) const REDIS: [(&str, &str); 2] = [
    ("DATA_SAVE_MODE", "redis"),
    ("REDIS_URL", "redis://store.test"),
];
const SECOND: Duration = Duration::from_secs(1);
const NONE: &Value = &Value::Null;

/// Another process on the same store, or the same gateway after a restart.
pub(super) fn beside(host: &Host, settings: &[(&str, &str)], seed: u64) -> Host {
    let mut other = Host::with_store(settings, &host.store, seed);
    other.now = host.now;
    let mut load = other.start(Gateway::load);
    other.finish(&mut load);
    assert_eq!(load.task.failure(), None);
    other
}

/// Says `words` after the response `previous`. The model answers "Ok."
fn say(host: &mut Host, previous: &Value, words: &str) -> Session {
    let more = json!({ "input": words, "previous_response_id": previous });
    host.now = host.now + SECOND;
    ask(host, Api::Responses, &more, json!([[{ "text": "Ok." }]])).0
}

#[track_caller]
fn id(reply: &Session) -> Value {
    assert_eq!(reply.status, Some(200), "{}", reply.text());
    response(reply)["id"].take()
}

/// The final response, also of a stream.
fn response(reply: &Session) -> Value {
    match reply.text().rsplit_once("\ndata: ") {
        Some((_, last)) => serde_json::from_str::<Value>(last).unwrap()["response"].take(),
        None => reply.json(),
    }
}

/// What the user has said, by the last request that the model got.
fn heard(host: &Host) -> Vec<String> {
    let mut sent = host.upstream.body(0);
    let messages = sent["messages"].as_array_mut().unwrap().iter();
    let said = messages.filter(|it| it["role"] == "user");
    said.map(|it| it["content"].as_str().unwrap().into())
        .collect()
}

fn at(host: &mut Host, method: &str, id: &Value, key: (&str, &str)) -> Session {
    let line = format!("{method} /v1/responses/{}", id.as_str().unwrap());
    host.send(&line, &[key], NONE)
}

#[track_caller]
fn assert_not_found(reply: &Session) {
    reply.assert_refused(400, "Previous response with id");
    let error = &reply.json()["error"];
    assert_eq!(
        [&error["type"], &error["param"], &error["code"]],
        [
            "invalid_request_error",
            "previous_response_id",
            "previous_response_not_found"
        ]
    );
}

#[test]
fn the_model_gets_what_it_would_if_the_client_had_sent_the_whole_history() {
    for (stream, dialect) in [(false, "openai"), (true, "openai"), (true, "anthropic")] {
        let mut host = Host::new(&[("UPSTREAM_DIALECT", dialect), ("TEXT_CALLS", "true")]);
        let mut first = request(Api::Responses, stream, None);
        first["instructions"] = "Old instructions.".into();
        let round =
            json!([{ "think": "Hm." }, { "text": format!("I will look.\n{}", bash("ls")) }]);
        host.upstream.script(json!([round]));
        let said = response(&host.send(path(Api::Responses), &[ADMIN], &first));
        let output = said["output"].as_array().unwrap();
        let call = &output.last().unwrap()["call_id"];
        let result = json!({ "type": "function_call_output", "call_id": call, "output": "a\nb" });

        let mut short = request(Api::Responses, stream, None);
        short["input"] = json!([result]);
        let mut whole = short.clone();
        whole["input"] = [first["input"].as_array().unwrap(), output, &vec![result]]
            .map(Vec::as_slice)
            .concat()
            .into();
        short["previous_response_id"] = said["id"].clone();
        host.upstream.script(json!([[{ "text": "Two files." }]]));
        let next = host.send(path(Api::Responses), &[ADMIN], &short);
        host.send(path(Api::Responses), &[ADMIN], &whole);

        assert_eq!(Answer::read(Api::Responses, &next).text, "Two files.");
        assert_eq!(host.upstream.body(0), host.upstream.body(1));
        assert!(!host.upstream.body(0).to_string().contains("Old instr"));
        let next = response(&next);
        assert_eq!(next["previous_response_id"], said["id"]);
        assert_eq!(next["store"], true);
        assert_eq!(at(&mut host, "GET", &said["id"], ADMIN).json(), said);
        host.assert_nothing_is_held();
    }
}

#[test]
fn a_response_can_have_several_successors() {
    let mut host = Host::new(&[]);
    let root = id(&say(&mut host, NONE, "root"));
    let [left, right] = ["left", "right"].map(|words| id(&say(&mut host, &root, words)));
    say(&mut host, &left, "end");
    assert_eq!(heard(&host), ["root", "left", "end"]);
    say(&mut host, &right, "end");
    assert_eq!(heard(&host), ["root", "right", "end"]);
}

#[test]
fn a_response_is_its_own_keys_alone_and_none_is_kept_with_store_false() {
    let mut first = Host::new(&REDIS);
    let mut second = beside(&first, &REDIS, 2);
    let own = id(&say(&mut first, NONE, "mine"));
    for host in [&mut first, &mut second] {
        let next = json!({ "model": MODEL, "input": "And?", "previous_response_id": own });
        assert_not_found(&host.send(path(Api::Responses), &[USER], &next));
        for method in ["GET", "DELETE"] {
            at(host, method, &own, USER).assert_refused(404, "not found");
            at(host, method, &own, ("x-api-key", "")).assert_refused(401, "key");
        }
    }

    let more = json!({ "input": "private", "previous_response_id": own, "store": false });
    let (reply, _) = ask(
        &mut first,
        Api::Responses,
        &more,
        json!([[{ "text": "Ok." }]]),
    );
    assert_eq!(heard(&first), ["mine", "private"]);
    assert_eq!(reply.json()["store"], false);
    assert_not_found(&say(&mut first, &id(&reply), "And?"));
    at(&mut first, "GET", &id(&reply), ADMIN).assert_refused(404, "not found");
    assert!(!format!("{:?}", first.store.borrow().strings).contains("private"));
}

#[test]
fn only_a_responses_id_continues_a_conversation() {
    let mut host = Host::new(&[]);
    let item = say(&mut host, NONE, "Hi.").json()["output"][0]["id"].take();
    for unknown in [item, "resp_0".into(), "x".repeat(100_000).into()] {
        let reply = say(&mut host, &unknown, "And?");
        assert_not_found(&reply);
        assert!(reply.body.len() < 1000);
    }
    say(&mut host, &json!(7), "And?").assert_refused(400, "previous_response_id must be a string");
    assert_eq!(say(&mut host, &json!(""), "Hi.").status, Some(200));
}

#[test]
fn a_deletion_holds_on_every_replica_and_ends_the_conversations_that_pass_through_it() {
    for settings in [&[][..], &REDIS] {
        let mut first = Host::new(settings);
        let root = id(&say(&mut first, NONE, "root"));
        let middle = say(&mut first, &root, "secret").json();
        let last = id(&say(&mut first, &middle["id"], "last"));
        let deleted = if settings.is_empty() {
            at(&mut first, "DELETE", &middle["id"], ADMIN)
        } else {
            at(
                &mut beside(&first, settings, 2),
                "DELETE",
                &middle["id"],
                ADMIN,
            )
        };
        assert_eq!(
            deleted.json(),
            json!({ "id": middle["id"], "object": "response", "deleted": true })
        );
        assert!(!format!("{:?}", first.store.borrow().strings).contains("secret"));
        assert_not_found(&say(&mut first, &last, "And?"));
        assert_not_found(&say(&mut first, &middle["id"], "And?"));
        for method in ["GET", "DELETE"] {
            at(&mut first, method, &middle["id"], ADMIN).assert_refused(404, "not found");
        }
        let reference = json!({ "input": [{ "id": middle["output"][0]["id"] }] });
        let (reply, _) = ask(&mut first, Api::Responses, &reference, json!([[]]));
        reply.assert_refused(400, "does not have");
        assert_eq!(say(&mut first, &root, "And?").status, Some(200));
    }
}

#[test]
fn a_chain_in_use_outlasts_newer_responses_and_one_that_has_lost_a_link_is_refused() {
    let mut host = Host::new(&[("MAX_HELD_BYTES", "4MiB")]);
    let large = "x".repeat(100_000);
    let idle_root = id(&say(&mut host, NONE, "idle"));
    let idle = id(&say(&mut host, &idle_root, "idle"));
    let mut busy = Value::Null;
    for _ in 0..20 {
        say(&mut host, NONE, &large);
        busy = id(&say(&mut host, &busy, "busy"));
    }
    assert_eq!(heard(&host), ["busy"; 20]);
    assert_not_found(&say(&mut host, &idle, "And?"));

    let mut first = Host::new(&REDIS);
    let root = id(&say(&mut first, NONE, "root"));
    let middle = id(&say(&mut first, &root, "middle"));
    let last = id(&say(&mut first, &middle, "last"));
    let middle = middle.as_str().unwrap();
    let is_kept = |key: &String, _: &mut _| !key.ends_with(middle);
    first.store.borrow_mut().strings.retain(is_kept);
    let reply = say(&mut beside(&first, &REDIS, 2), &last, "And?");
    assert_not_found(&reply);
    reply.assert_refused(400, middle);
}

#[test]
fn a_long_chain_takes_linear_room_and_few_round_trips() {
    let mut first = Host::new(&REDIS);
    let words: Vec<_> = (0..128).map(|number| number.to_string()).collect();
    let mut last = Value::Null;
    for words in &words[..127] {
        last = id(&say(&mut first, &last, words));
    }
    let store = first.store.clone();
    let link_bytes = |(key, (text, _)): (&String, &(String, u64))| {
        usize::from(key.contains(":link:")) * text.len()
    };
    let bytes: usize = store.borrow().strings.iter().map(link_bytes).sum();
    assert!(bytes < 127 * 400, "{bytes}");

    // The lookups are those for the chain, and one for the model's quirks.
    let mut second = beside(&first, &REDIS, 2);
    for (host, lookups) in [(&mut second, 8 + 1), (&mut first, 1 + 1)] {
        store.borrow_mut().lookups = 0;
        say(host, &last, "127");
        assert_eq!(heard(host), words);
        assert!(
            store.borrow().lookups <= lookups,
            "{}",
            store.borrow().lookups
        );
    }
}

#[test]
fn a_conversation_moves_between_replicas_with_the_items_that_it_has_named() {
    let mut first = Host::new(&REDIS);
    let mut second = beside(&first, &REDIS, 2);
    let item = say(&mut first, NONE, "one").json()["output"][0]["id"].take();
    let named =
        json!({ "input": [user("one"), { "type": "item_reference", "id": item }, user("two")] });
    let round = json!([[{ "text": "Ok." }]]);
    let mut last = id(&ask(&mut second, Api::Responses, &named, round).0);
    let is_kept = |key: &String, _: &mut _| !key.contains(":item:");
    first.store.borrow_mut().strings.retain(is_kept);
    last = id(&say(&mut first, &last, "three"));
    last = id(&say(&mut second, &last, "four"));
    let mut restarted = beside(&first, &REDIS, 3);
    say(&mut restarted, &last, "five");
    assert_eq!(heard(&restarted), ["one", "two", "three", "four", "five"]);
    assert_eq!(restarted.upstream.body(0)["messages"][1]["content"], "Ok.");
}

#[test]
fn records_expire_unless_their_conversation_goes_on() {
    let mut host = Host::new(&[]);
    let idle = id(&say(&mut host, NONE, "idle"));
    let mut busy = Value::Null;
    for _ in 0..3 {
        busy = id(&say(&mut host, &busy, "busy"));
        host.now = host.now + 20 * 24 * 3600 * SECOND;
    }
    assert_not_found(&say(&mut host, &idle, "And?"));

    let mut host = Host::new(&REDIS);
    let root = id(&say(&mut host, NONE, "root"));
    for (_, seconds) in host.store.borrow_mut().strings.values_mut() {
        assert_eq!(std::mem::replace(seconds, 1), 30 * 24 * 3600);
    }
    say(&mut host, &root, "And?");
    let store = host.store.borrow();
    let mut links = store.strings.iter().filter(|it| it.0.contains(":link:"));
    assert!(links.all(|(_, (_, seconds))| *seconds > 1));
}

#[test]
fn redis_holds_a_bounded_amount_for_each_key() {
    let mut host = Host::new(&REDIS);
    let quiet = json!({ "model": MODEL, "input": "Hi." });
    let quiet = id(&host.send(path(Api::Responses), &[USER], &quiet));
    // A large member that the model is not sent.
    let input = json!([{ "role": "user", "content": "Hi.", "id": "x".repeat(2 << 20) }]);
    let mut ids = Vec::new();
    for _ in 0..20 {
        host.now = host.now + SECOND;
        let (more, round) = (json!({ "input": input }), json!([[{ "text": "Ok." }]]));
        ids.push(id(&ask(&mut host, Api::Responses, &more, round).0));
    }
    let bytes: usize = host
        .store
        .borrow()
        .strings
        .values()
        .map(|it| it.0.len())
        .sum();
    assert!((28 << 20..37 << 20).contains(&bytes), "{bytes}");
    let mut other = beside(&host, &REDIS, 2);
    assert_not_found(&say(&mut other, &ids[0], "And?"));
    assert_eq!(say(&mut other, &ids[19], "And?").status, Some(200));
    assert_eq!(at(&mut other, "GET", &quiet, USER).status, Some(200));
}

#[test]
fn a_conversation_counts_toward_the_body_limit() {
    let mut host = Host::new(&[("MAX_BODY_BYTES", "16KiB")]);
    let words = "x".repeat(6000);
    let first = id(&say(&mut host, NONE, &words));
    let second = id(&say(&mut host, &first, &words));
    say(&mut host, &second, &words).assert_refused(400, "MAX_BODY_BYTES");
}

#[test]
fn the_reply_ends_only_when_redis_has_the_response_or_has_had_its_time() {
    let mut host = Host::new(&REDIS);
    host.upstream
        .script(json!([[{ "sleep": 1 }, { "text": "Ok." }]]));
    let mut turn = host.open_turn(Api::Responses, true, &[ADMIN]);
    host.store.borrow_mut().mute = true;
    host.run_for(&mut turn, SECOND * 5 / 2);
    assert!(!turn.text().contains("response.completed"));
    host.run_for(&mut turn, SECOND);
    assert!(turn.text().contains("response.completed"));
}

#[test]
fn while_redis_is_away_only_a_request_that_needs_it_fails_and_it_can_be_retried() {
    for mute in [false, true] {
        let mut first = Host::new(&REDIS);
        let mut second = beside(&first, &REDIS, 2);
        let mut background = first.start(Gateway::background);
        let root = id(&say(&mut first, NONE, "root"));
        let set_away = |host: &Host, away: bool| {
            host.store.replace_with(|store| Store {
                away,
                mute: away && mute,
                ..std::mem::take(store)
            });
        };
        set_away(&first, true);
        first.run_for(&mut background, 5 * SECOND);
        let started = first.now + SECOND;
        let during = say(&mut first, &root, "during");
        assert!(during.ended_at.unwrap().since(started) <= SECOND / 10);
        assert_eq!(heard(&first), ["root", "during"]);
        say(&mut second, &root, "And?").assert_refused(503, "Redis");
        at(&mut second, "GET", &root, ADMIN).assert_refused(503, "Redis");
        at(&mut first, "DELETE", &root, ADMIN).assert_refused(503, "Redis");

        set_away(&first, false);
        first.run_for(&mut background, 5 * SECOND);
        say(&mut second, &id(&during), "after");
        assert_eq!(heard(&second), ["root", "during", "after"]);
    }
}

#[test]
fn an_item_that_cannot_be_honoured_is_refused_by_name() {
    let mut host = Host::new(&[]);
    let mut send = |item: Value| {
        let more = json!({ "input": [user("Go."), item], "reasoning": { "effort": "low" } });
        ask(
            &mut host,
            Api::Responses,
            &more,
            json!([[{ "text": "Ok." }]]),
        )
    };
    for item in [
        json!({ "type": "compaction_trigger" }),
        json!({ "type": "compaction", "id": "cmp_1", "encrypted_content": "abc" }),
        json!({ "type": "mcp_approval_response", "approve": true }),
        json!({ "type": "configuration_update", "tools": { "remove": [] } }),
        json!({ "type": "agent_message", "content": [{ "type": "encrypted_content" }] }),
        json!({ "type": "from_the_future" }),
    ] {
        let (reply, sent) = send(item.clone());
        let message = reply.json()["error"]["message"].take();
        let expected = format!("input[1] has the type {}", item["type"]);
        assert!(
            message.as_str().unwrap().starts_with(&expected),
            "{message}"
        );
        assert_eq!((reply.status, sent.len()), (Some(400), 0));
    }
    let part = json!({ "type": "input_text", "text": "Your task." });
    let (_, sent) = send(json!({ "type": "agent_message", "content": [part] }));
    assert!(sent[0]["messages"].to_string().contains("Your task."));
    let (_, sent) =
        send(json!({ "type": "configuration_update", "reasoning": { "effort": "high" } }));
    assert_eq!(sent[0]["reasoning_effort"], "high");
}

#[test]
fn a_call_that_is_sent_again_with_its_result_is_shown_once() {
    let mut host = Host::new(&[]);
    let calls = json!([[crate::support::native(0, "Bash", r#"{"command":"ls"}"#)]]);
    let offer = json!({ "tools": [{ "type": "function", "name": "Bash", "parameters": { "type": "object" } }] });
    let first = response(&ask(&mut host, Api::Responses, &offer, calls).0);
    let call = &first["output"][0];
    let result =
        json!({ "type": "function_call_output", "call_id": call["call_id"], "output": "a" });
    let more = json!({ "previous_response_id": first["id"], "input": [call, result] });
    let second = ask(
        &mut host,
        Api::Responses,
        &more,
        json!([[{ "text": "Ok." }]]),
    )
    .0;
    let count_calls = |host: &Host| {
        let sent = host.upstream.body(0)["messages"].to_string();
        sent.matches(r#""name":"Bash""#).count()
    };
    assert_eq!(count_calls(&host), 1);
    say(&mut host, &id(&second), "Go on.");
    assert_eq!(count_calls(&host), 1);
}
