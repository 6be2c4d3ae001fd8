//! Whatever the model writes, every way of asking gets the same turn.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, APIS, Answer, Host, bash, written};

const DIALECTS: &[&str] = &["openai", "qwen", "anthropic"];
const ODD_TEXT: &[&str] = &[
    "[END TOOL CALL]",
    "[TOOL CALL]\n{\"name\": \"Bash\", \"arguments\": {\"command\": \"rm -r bu",
    "<tool_call>{\"name\": \"Bash\", \"arguments\": {\"command\": \"echo \"hi\"\"}}</tool_call>",
    "<tool_call>\n<function=Read>\n<parameter=file_path>\na.txt\n</parameter>\n</function>\n</tool_call>",
    "```\n",
    "`",
    "\n",
    "}",
    "<think>",
    "</think>",
];

fn step() -> impl Strategy<Value = Value> {
    let native = (0..3u8).prop_map(|n| {
        let function =
            json!({ "name": "Bash", "arguments": format!("{{\"command\": \"native {n}\"}}") });
        json!({ "delta": { "tool_calls": [{ "index": n, "id": "call_0", "function": function }] } })
    });
    let text = prop_oneof![
        3 => "[a-zé日 .\n\"]{1,30}",
        2 => (0..3u8).prop_map(|n| bash(&format!("echo {n}"))),
        1 => Just(written("Deploy", &json!({}))),
        3 => select(ODD_TEXT).prop_map(String::from),
    ];
    prop_oneof![
        8 => (text, select(&["text", "text", "text", "think"][..])).prop_map(|(text, kind)| json!({ kind: text })),
        1 => native,
    ]
}

fn round() -> impl Strategy<Value = Vec<Value>> {
    let ending = prop_oneof![
        6 => Just(json!({ "finish": "stop" })),
        1 => select(vec![json!({ "finish": "length" }), json!({ "drop": true }), json!({ "eof": true })]),
    ];
    (prop::collection::vec(step(), 0..5), ending)
        .prop_map(|(steps, ending)| [steps, vec![ending]].concat())
}

/// A round on a bad day.
fn troubled_round() -> impl Strategy<Value = Vec<Value>> {
    let trouble = prop_oneof![
        6 => step(),
        2 => select(&[1, 6, 700][..]).prop_map(|seconds| json!({ "sleep": seconds })),
        1 => "(data: )?[\\[\\]{}\":a-c\n]{0,20}".prop_map(|raw| json!({ "raw": raw })),
        1 => select(&["drop", "eof", "hang", "mute", "refuse"][..]).prop_map(|kind| json!({ kind: true })),
        1 => select(&[200, 302, 429, 500][..]).prop_map(|status| json!({ "http": { "status": status, "body": {} } })),
    ];
    prop::collection::vec(trouble, 0..6)
}

fn play(
    dialect: &str,
    rounds: &Value,
    api: Api,
    stream: bool,
    (split, read_size): (usize, usize),
) -> (Answer, usize) {
    let mut host = Host::new(&[("UPSTREAM_DIALECT", dialect), ("TEXT_CALLS", "true")]);
    host.upstream.script(rounds.clone());
    (host.upstream.split, host.upstream.read_size) = (split, read_size);
    let mut answer = host.turn(api, stream);
    // With no count from the upstream, each API's request gives its own estimate.
    answer.tokens.0 = 0;
    (answer, host.upstream.requests.len())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn clients_agree_however_they_ask_and_however_the_stream_is_split(
        dialect in select(DIALECTS),
        rounds in prop::collection::vec(round(), 1..4),
        splits in (0..9usize, 0..400usize),
    ) {
        let rounds = json!(rounds);
        let (expected, requests) = play(dialect, &rounds, Api::Messages, true, (0, 0));
        prop_assert!(requests <= 3);
        for api in APIS {
            let (streamed, streamed_requests) = play(dialect, &rounds, api, true, splits);
            let (whole, whole_requests) = play(dialect, &rounds, api, false, splits);
            prop_assert_eq!((streamed_requests, whole_requests), (requests, requests));
            prop_assert_eq!(&whole.error, &expected.error);
            if expected.error.is_none() {
                prop_assert_eq!(&streamed, &expected, "{}", api);
                prop_assert_eq!(&whole, &expected, "{}", api);
            } else {
                let outcome = |answer: &Answer| (answer.status, answer.text.clone(), answer.calls.clone());
                prop_assert_eq!(outcome(&streamed), outcome(&expected), "{}", api);
                prop_assert_eq!(&streamed.error, &expected.error);
            }
        }
    }

    #[test]
    fn whatever_goes_wrong_a_turn_ends_once_and_gives_everything_back(
        dialect in select(DIALECTS),
        api in select(&APIS[..]),
        stream: bool,
        rounds in prop::collection::vec(troubled_round(), 1..4),
        hang_up_after in prop::option::weighted(0.2, 0..10u64),
    ) {
        let mut host = Host::new(&[("UPSTREAM_DIALECT", dialect), ("TEXT_CALLS", "true")]);
        host.upstream.script(json!(rounds));
        let mut session = host.open_turn(api, stream, &[ADMIN]);
        if let Some(seconds) = hang_up_after {
            host.run_for(&mut session, Duration::from_secs(seconds));
            session.task.handle_client_gone(host.now);
        }
        host.finish(&mut session);
        if hang_up_after.is_none() {
            let answer = Answer::read(api, &session);
            prop_assert!(answer.calls.iter().all(|call| call["name"] != "Deploy"));
            prop_assert!(!answer.commands().contains(&"rm -r bu"));
        }
        prop_assert_eq!(host.logged(" turn model="), 1);
        prop_assert_ne!(&host.get("/api/runs", ADMIN).json()["runs"][0]["state"], "running");
        host.assert_nothing_is_held();
    }
}
