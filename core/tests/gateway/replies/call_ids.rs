//! The server's call ids are kept when they are usable.

use serde_json::{Value, json};
use toolgate_core::Api;

use super::{ask, call};
use crate::support::{APIS, Host, bash, native};

/// The ids that the client gets for `round`, after a history with one call under the id `past`.
fn ids(host: &mut Host, api: Api, past: &str, round: Value) -> Vec<String> {
    let reply = ask(host, api, false, history(api, past, "pwd"), json!([round])).json();
    let (list, key) = match api {
        Api::Messages => (&reply["content"], "id"),
        Api::Chat => (&reply["choices"][0]["message"]["tool_calls"], "id"),
        _ => (&reply["output"], "call_id"),
    };
    let items = list.as_array().unwrap().iter();
    items
        .filter_map(|item| Some(item[key].as_str()?.into()))
        .collect()
}

fn history(api: Api, id: &str, command: &str) -> Value {
    let (user, input) = (
        json!({ "role": "user", "content": "Go." }),
        json!({ "command": command }),
    );
    match api {
        Api::Messages => json!({ "messages": [
            user,
            { "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": "Bash", "input": input }] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": "ok" }] },
        ] }),
        Api::Chat => json!({ "messages": [
            user,
            { "role": "assistant", "tool_calls": call(0, id, command)["delta"]["tool_calls"] },
            { "role": "tool", "tool_call_id": id, "content": "ok" },
        ] }),
        _ => json!({ "input": [
            user,
            { "type": "function_call", "call_id": id, "name": "Bash", "arguments": input.to_string() },
            { "type": "function_call_output", "call_id": id, "output": "ok" },
        ] }),
    }
}

#[test]
fn an_id_is_kept_unless_it_is_taken_malformed_or_a_counter_from_another_protocol() {
    let given = [
        "call_Xy9Qa",
        "call_Xy9Qa",
        "call_past",
        "with space",
        "",
        "call_0",
    ];
    for api in APIS {
        let round = given
            .iter()
            .enumerate()
            .map(|(at, id)| call(at, id, &at.to_string()));
        let got = ids(&mut Host::new(&[]), api, "call_past", round.collect());
        let kept: Vec<bool> = got.iter().zip(given).map(|(got, id)| got == id).collect();
        assert_eq!(
            kept,
            [true, false, false, false, false, api == Api::Chat],
            "{api}"
        );
    }
}

#[test]
fn kimi_gets_ids_of_its_own_form_on_every_api() {
    const PAST: &str = "functions.Bash:0";
    for api in APIS {
        let mut host = Host::new(&[]);
        let round = json!([call(0, "functions.Bash:1", "ls"), call(1, PAST, "id")]);
        assert_eq!(
            ids(&mut host, api, PAST, round),
            ["functions.Bash:1", "functions.Bash:2"]
        );
        assert_eq!(
            host.upstream.body(0)["messages"][1]["tool_calls"][0]["id"],
            PAST
        );
        assert_eq!(
            ids(&mut host, api, PAST, json!([{ "text": bash("ls") }])),
            ["functions.Bash:1"]
        );
    }
}

#[test]
fn a_note_under_a_counted_id_reaches_no_other_conversation() {
    let mut host = Host::new(&[]);
    let is_told = |host: &mut Host, command| {
        let history = history(Api::Chat, "call_0", command);
        ask(
            host,
            Api::Chat,
            false,
            history,
            json!([[{ "text": "Done." }]]),
        );
        host.upstream.body(0).to_string().contains("did not run")
    };
    let with_sibling = json!([call(0, "call_0", "ls"), native(1, "Deploy", "{}")]);
    assert_eq!(ids(&mut host, Api::Chat, "a", with_sibling), ["call_0"]);
    assert_eq!(
        [is_told(&mut host, "ls"), is_told(&mut host, "id")],
        [true, false]
    );
    ids(&mut host, Api::Chat, "a", json!([call(0, "call_0", "ls")]));
    assert!(!is_told(&mut host, "ls"));
}
