//! What travels beside the model's words: signatures, log probabilities, refusals, items and toolsets.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, APIS, Answer, Host, MODEL, USER, path, request};
use crate::upstreams::quirks::{fine, refusal};

fn call(more: Value) -> Value {
    let mut call = json!({ "index": 0, "id": "c", "function": { "name": "Bash", "arguments": r#"{"command":"ls"}"# } });
    call.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    json!({ "delta": { "tool_calls": [call] } })
}

/// Takes a turn, and gives the request that answers its call. A `forgetful` client keeps only the call.
fn follow(host: &mut Host, api: Api, round: &Value, forgetful: bool) -> Value {
    host.upstream.script(json!([round]));
    let mut request = request(api, false, None);
    let mut reply = host.send(path(api), &[ADMIN], &request).json();
    let kept = |list: &Value| -> Vec<Value> {
        list.as_array()
            .unwrap()
            .iter()
            .filter(|it| !forgetful || it.get("name").is_some())
            .cloned()
            .collect()
    };
    let id_of = |list: &[Value], key: &str| {
        list.iter().find(|it| it.get("name").is_some()).unwrap()[key].clone()
    };
    let items = match api {
        Api::Messages => {
            let said = kept(&reply["content"]);
            let result = json!({ "type": "tool_result", "tool_use_id": id_of(&said, "id"), "content": "ok" });
            vec![
                json!({ "role": "assistant", "content": said }),
                json!({ "role": "user", "content": [result] }),
            ]
        }
        Api::Chat => {
            let said = reply["choices"][0]["message"].take();
            let (id, function) = (
                said["tool_calls"][0]["id"].clone(),
                &said["tool_calls"][0]["function"],
            );
            let bare =
                json!({ "role": "assistant", "tool_calls": [{ "id": id, "function": function }] });
            vec![
                if forgetful { bare } else { said },
                json!({ "role": "tool", "tool_call_id": id, "content": "ok" }),
            ]
        }
        _ => {
            let said = kept(&reply["output"]);
            let result = json!({ "type": "function_call_output", "call_id": id_of(&said, "call_id"), "output": "ok" });
            [said, vec![result]].concat()
        }
    };
    request[if api == Api::Responses {
        "input"
    } else {
        "messages"
    }]
    .as_array_mut()
    .unwrap()
    .extend(items);
    request
}

fn assistant_sent(host: &mut Host, api: Api, request: &Value) -> Value {
    host.upstream.script(json!([fine()]));
    assert_eq!(host.send(path(api), &[ADMIN], request).status, Some(200));
    host.upstream.body(0)["messages"][1].take()
}

fn signed_round() -> (Value, Value, Value) {
    let signature = json!({ "google": { "thought_signature": "c2ln" } });
    let piece =
        |key: &str, value: &str| json!({ "type": "reasoning.text", "index": 0, key: value });
    let encrypted = json!({ "type": "reasoning.encrypted", "index": 0, "data": "ZGF0YQ==" });
    let round = json!([
        { "delta": { "reasoning": "List ", "reasoning_details": [piece("text", "List ")] } },
        { "delta": { "reasoning": "it.", "reasoning_details": [piece("text", "it.")] } },
        { "text": "One moment." },
        { "delta": { "reasoning_details": [piece("signature", "c2Vlbg==")] } },
        call(json!({ "extra_content": signature })),
        { "delta": { "reasoning_details": [encrypted] } },
    ]);
    let whole = json!({ "type": "reasoning.text", "index": 0, "text": "List it.", "signature": "c2Vlbg==" });
    (round, signature, json!([whole, encrypted]))
}

#[test]
fn signatures_come_back_after_a_restart_or_from_a_client_that_drops_them() {
    let (round, signature, details) = signed_round();
    for (api, forgetful, read_size) in APIS
        .into_iter()
        .flat_map(|api| [(api, false, 0), (api, false, 9999), (api, true, 7)])
    {
        let mut host = Host::new(&[]);
        host.upstream.read_size = read_size;
        let next = follow(&mut host, api, &round, forgetful);
        let sent = assistant_sent(
            &mut if forgetful { host } else { Host::new(&[]) },
            api,
            &next,
        );
        assert_eq!(
            (
                &sent["tool_calls"][0]["extra_content"],
                &sent["reasoning_details"]
            ),
            (&signature, &details),
            "{api}"
        );
    }
}

#[test]
fn a_signature_goes_to_no_other_dialect_and_is_left_out_once_if_refused() {
    let next = follow(&mut Host::new(&[]), Api::Messages, &signed_round().0, false);
    let sent = assistant_sent(
        &mut Host::new(&[("UPSTREAM_DIALECT", "anthropic")]),
        Api::Messages,
        &next,
    );
    assert!(!sent.to_string().contains("thinking"), "{sent}");
    let mut host = Host::new(&[]);
    host.upstream.script(json!([
        refusal(400, "Corrupted thought signature."),
        fine()
    ]));
    host.send(path(Api::Messages), &[ADMIN], &next);
    assert!(
        !["c2ln", "ZGF0YQ"]
            .iter()
            .any(|it| host.upstream.body(1).to_string().contains(it))
    );
    assert!(
        assistant_sent(&mut host, Api::Messages, &next)
            .to_string()
            .contains("c2ln")
    );
}

#[test]
fn reasoning_goes_back_under_the_name_that_it_came_by() {
    for (api, name) in APIS
        .into_iter()
        .flat_map(|api| [(api, "reasoning"), (api, "reasoning_content")])
    {
        let mut host = Host::new(&[]);
        let next = follow(
            &mut host,
            api,
            &json!([{ "delta": { name: "Hm." } }, call(json!({}))]),
            false,
        );
        let sent = assistant_sent(&mut host, api, &next);
        assert_eq!(
            (&sent[name], sent.to_string().matches("Hm.").count()),
            (&json!("Hm."), 1),
            "{api}"
        );
    }
}

#[test]
fn log_probabilities_come_back_with_their_text() {
    let token = |text| json!({ "token": text, "logprob": -0.5, "bytes": [0], "top_logprobs": [] });
    let chunk = |text| json!({ "data": { "choices": [{ "delta": { "content": text }, "logprobs": { "content": [token(text)] } }] } });
    let mut host = Host::new(&[]);
    host.upstream
        .script(json!([[chunk("a"), chunk("b"), chunk("b")]]));
    let all = json!(["a", "b", "b"].map(token));
    let whole = host
        .send(path(Api::Chat), &[ADMIN], &request(Api::Chat, false, None))
        .json();
    assert_eq!(whole["choices"][0]["logprobs"]["content"], all);
    let stream = host.send(path(Api::Chat), &[ADMIN], &request(Api::Chat, true, None));
    assert_eq!(
        stream
            .text()
            .matches(&format!(
                r#"{{"content":"b"}},"logprobs":{{"content":[{}]"#,
                token("b")
            ))
            .count(),
        2
    );
    let asked = json!({ "model": MODEL, "input": "Go.", "top_logprobs": 2 });
    assert_eq!(
        host.send(path(Api::Responses), &[ADMIN], &asked).json()["output"][0]["content"][0]["logprobs"],
        all
    );
    assert_eq!(
        (
            &host.upstream.body(2)["logprobs"],
            &host.upstream.body(2)["top_logprobs"]
        ),
        (&json!(true), &json!(2))
    );
}

#[test]
fn a_refusal_has_its_own_member_where_the_api_has_one() {
    for (api, place) in [
        (Api::Chat, "/choices/0/message/refusal"),
        (Api::Responses, "/output/0/content/0/refusal"),
        (Api::Messages, "/content/0/text"),
    ] {
        let mut host = Host::new(&[]);
        host.upstream.script(
            json!([[{ "delta": { "refusal": "I will " } }, { "delta": { "refusal": "not." } }]]),
        );
        let reply = host.send(path(api), &[ADMIN], &request(api, false, None));
        assert_eq!(
            (
                reply.json().pointer(place),
                reply.text().matches("not.").count()
            ),
            (Some(&json!("I will not.")), 1)
        );
        assert_eq!(host.upstream.requests.len(), 1);
    }
}

#[test]
fn an_item_may_be_referred_to_by_its_own_key_and_within_the_body_limit() {
    let mut host = Host::new(&[("MAX_BODY_BYTES", "16KiB")]);
    let round = json!([{ "think": "Hm." }, { "text": "So. ".repeat(200) }, call(json!({}))]);
    let mut next = follow(&mut host, Api::Responses, &round, false);
    let whole = assistant_sent(&mut host, Api::Responses, &next);
    for item in &mut next["input"].as_array_mut().unwrap()[1..4] {
        *item = json!({ "type": "item_reference", "id": item["id"] });
    }
    assert_eq!(assistant_sent(&mut host, Api::Responses, &next), whole);
    host.send(path(Api::Responses), &[USER], &next)
        .assert_refused(400, "input[1] is an item_reference");
    let mut ask = |input: Value, store: bool| {
        host.send(
            path(Api::Responses),
            &[ADMIN],
            &json!({ "model": MODEL, "input": input, "store": store }),
        )
    };
    ask(vec![next["input"][2].clone(); 30].into(), true).assert_refused(400, "MAX_BODY_BYTES");
    let unstored = ask("Go.".into(), false).json()["output"][0]["id"].take();
    ask(json!([{ "id": unstored }]), true).assert_refused(400, "does not have");
}

#[test]
fn the_calls_of_a_nameless_toolset_reach_the_client() {
    let block = |id, name| json!({ "type": "tool_use", "id": id, "name": name, "toolset_name": "browser", "input": {} });
    let blocks = [block("toolu_a", "back"), block("toolu_b", "screenshot")];
    let events = blocks.iter().enumerate().flat_map(|(index, block)| {
        let start =
            json!({ "type": "content_block_start", "index": index, "content_block": block });
        [
            json!({ "data": start }),
            json!({ "data": { "type": "content_block_stop", "index": index } }),
        ]
    });
    let round: Vec<Value> = events.collect();
    for scope in ["all", "direct"] {
        let mut host = Host::new(&[("UPSTREAM_DIALECT", "anthropic"), ("TOOL_SCOPE", scope)]);
        host.upstream.script(json!([round]));
        let mut asked = request(Api::Messages, false, None);
        asked["tools"] = json!([{ "type": "browser_toolset_20260801" }]);
        let reply = host.send(path(Api::Messages), &[ADMIN], &asked);
        assert_eq!(
            (
                &reply.json()["content"],
                Answer::read(Api::Messages, &reply).stop
            ),
            (&json!(blocks), "calls")
        );
        assert_eq!(host.upstream.body(0)["tools"], asked["tools"]);
    }
}
