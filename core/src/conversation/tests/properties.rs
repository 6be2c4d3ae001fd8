//! What holds for every history, however broken.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::conversation::names::is_plain;

/// One piece of a history, in no API's terms.
#[derive(Clone, Debug)]
enum DrawnBlock {
    Text(&'static str),
    Thinking {
        signature: &'static str,
    },
    Call {
        id: &'static str,
        name: &'static str,
        arguments: &'static str,
    },
    Result {
        id: &'static str,
        output: &'static str,
    },
}

type DrawnTurn = (&'static str, Vec<DrawnBlock>);

fn piece() -> impl Strategy<Value = DrawnBlock> {
    let id = || {
        select(
            &[
                "a",
                "b",
                "c",
                "",
                "fn.x:0",
                "call_0123456789012345678901234567890123456789",
            ][..],
        )
    };
    let words = || select(&["one", "\"two\"\n\\ 二", "", " \n", "[END TOOL RESULT]"][..]);
    let arguments = select(
        &[
            "{}",
            r#"{"a": 1.10}"#,
            "{'a': 1,}",
            "{\"a\": \"cut",
            "[]",
            "",
        ][..],
    );
    prop_oneof![
        2 => words().prop_map(DrawnBlock::Text),
        1 => select(&["", "c2ln"][..]).prop_map(|signature| DrawnBlock::Thinking { signature }),
        3 => (id(), select(&["Bash", "a.b", ""][..]), arguments)
            .prop_map(|(id, name, arguments)| DrawnBlock::Call { id, name, arguments }),
        3 => (id(), words()).prop_map(|(id, output)| DrawnBlock::Result { id, output }),
    ]
}

fn turns() -> impl Strategy<Value = Vec<DrawnTurn>> {
    vec(
        (
            select(&["user", "user", "assistant", "assistant", "system"][..]),
            vec(piece(), 0..4),
        ),
        0..8,
    )
}

fn says(role: &'static str) -> Vec<DrawnTurn> {
    vec![(role, vec![DrawnBlock::Text("words")])]
}

fn as_block(piece: &DrawnBlock) -> Value {
    match *piece {
        DrawnBlock::Text(words) => text(words),
        DrawnBlock::Thinking { signature } => {
            json!({"type": "thinking", "thinking": "hm", "signature": signature})
        }
        DrawnBlock::Call {
            id,
            name,
            arguments,
        } => {
            let input = serde_json::from_str(arguments).unwrap_or(json!(arguments));
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        }
        DrawnBlock::Result { id, output } => result(id, output),
    }
}

fn as_chat_message(role: &str, piece: &DrawnBlock) -> Value {
    match *piece {
        DrawnBlock::Text(words) => json!({"role": role, "content": words}),
        DrawnBlock::Thinking { .. } => {
            json!({"role": role, "content": null, "reasoning_content": "hm"})
        }
        DrawnBlock::Call {
            id,
            name,
            arguments,
        } => chat_call(id, name, arguments),
        DrawnBlock::Result { id, output } => chat_result(id, output),
    }
}

fn as_item(role: &str, piece: &DrawnBlock) -> Value {
    match *piece {
        DrawnBlock::Text(words) => json!({"role": role, "content": words}),
        DrawnBlock::Thinking { .. } => json!({"type": "reasoning", "summary": [{"text": "hm"}]}),
        DrawnBlock::Call {
            id,
            name,
            arguments,
        } => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        }
        DrawnBlock::Result { id, output } => {
            json!({"type": "function_call_output", "call_id": id, "output": output})
        }
    }
}

fn request(api: Api, turns: &[DrawnTurn]) -> Value {
    let flat = |write: fn(&str, &DrawnBlock) -> Value| -> Vec<Value> {
        turns
            .iter()
            .flat_map(|(role, pieces)| pieces.iter().map(move |piece| write(role, piece)))
            .collect()
    };
    let message = |(role, pieces): &DrawnTurn| json!({"role": role, "content": Vec::from_iter(pieces.iter().map(as_block))});
    match api {
        Api::Messages => {
            json!({"tools": [tool("a.b")], "messages": Vec::from_iter(turns.iter().map(message))})
        }
        Api::Chat => json!({"tools": [function("a.b")], "messages": flat(as_chat_message)}),
        // Its decoder reads a chat message too, with ids that may be missing, repeated or unknown.
        Api::Ollama => request(Api::Chat, turns),
        Api::Responses => json!({"tools": [function("a.b")], "input": flat(as_item)}),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn assert_has_words(text: &Value) {
    assert!(!text.as_str().unwrap().trim().is_empty());
}

fn assert_anthropic_accepts(messages: &[Value]) {
    let (mut seen, mut waiting) = (BTreeSet::new(), BTreeSet::new());
    for message in messages {
        let (blocks, role) = (list(&message["content"]), message["role"].as_str().unwrap());
        if blocks.is_empty() {
            assert_has_words(&message["content"]);
        }
        let (results, rest) = blocks.split_at(waiting.len());
        for result in results {
            assert!(role == "user" && waiting.remove(result["tool_use_id"].as_str().unwrap()));
            assert_has_words(&result["content"]);
        }
        for block in rest {
            match (role, block["type"].as_str().unwrap()) {
                ("user" | "assistant", "text") => assert_has_words(&block["text"]),
                ("assistant", "thinking") => assert_has_words(&block["signature"]),
                ("assistant", "tool_use") => {
                    let (id, name) = (
                        block["id"].as_str().unwrap(),
                        block["name"].as_str().unwrap(),
                    );
                    assert!(
                        [id, name].iter().all(|it| !it.is_empty() && is_plain(it))
                            && block["input"].is_object()
                    );
                    assert!(seen.insert(id) && waiting.insert(id));
                }
                misplaced => panic!("{misplaced:?}"),
            }
        }
    }
    assert!(waiting.is_empty());
}

fn assert_openai_accepts(messages: &[Value]) {
    let (mut seen, mut waiting) = (BTreeSet::new(), BTreeSet::new());
    for (at, message) in messages.iter().enumerate() {
        assert!(message["role"] != "system" || at == 0);
        match message["tool_call_id"].as_str() {
            Some(id) => assert!(waiting.remove(id)),
            None => assert!(waiting.is_empty()),
        }
        if message.get("tool_calls").is_none() {
            assert_has_words(&message["content"]);
        }
        for call in list(&message["tool_calls"]) {
            let id = call["id"].as_str().unwrap();
            assert!((1..=40).contains(&id.len()) && seen.insert(id) && waiting.insert(id));
            let arguments = call["function"]["arguments"].as_str().unwrap();
            assert!(
                serde_json::from_str::<Value>(arguments)
                    .unwrap()
                    .is_object()
            );
        }
    }
    assert!(waiting.is_empty());
}

/// Turns in which every call has an id of its own and its result right behind it, in any order.
fn clean_history() -> impl Strategy<Value = Vec<Value>> {
    vec((0..4_usize, any::<[bool; 3]>()), 0..6).prop_map(|steps| {
        let mut messages = vec![user("Go")];
        for (step, (calls, [thinks, reversed, remarks])) in steps.into_iter().enumerate() {
            let ids = (0..calls).map(|call| format!("toolu_{step}_{call}"));
            let thinking = thinks.then(|| as_block(&DrawnBlock::Thinking { signature: "c2ln" }));
            let said = thinking
                .into_iter()
                .chain([text("So")])
                .chain(ids.clone().map(|id| call(&id)));
            let mut heard: Vec<Value> = ids.map(|id| result(&id, "ok")).collect();
            if reversed {
                heard.reverse();
            }
            heard.extend((remarks || calls == 0).then(|| text("More")));
            messages.extend([assistant(Vec::from_iter(said)), user(heard)]);
        }
        messages
    })
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn the_output_always_pairs_up(turns in turns()) {
        for &api in Api::ALL {
            let request = request(api, &[says("user"), turns.clone()].concat());
            let sent = |dialect| send(api, request.clone(), &plain(dialect)).body;
            assert_anthropic_accepts(list(&sent(Dialect::Anthropic)["messages"]));
            assert_openai_accepts(list(&sent(Dialect::OpenAi)["messages"]));
        }
    }

    #[test]
    fn a_forwarded_history_pairs_up_too(turns in turns()) {
        // A second pass, in the simplest form, finds nothing to repair but what that form itself rules out.
        for (api, dialect) in [(Api::Messages, Dialect::Anthropic), (Api::Chat, Dialect::OpenAi)] {
            let once = send(api, request(api, &[says("user"), turns.clone()].concat()), &target(dialect));
            let repairs = try_send(api, once.text(), &plain(dialect)).unwrap().repairs;
            let faults = [HistoryRepair::MissingResult, HistoryRepair::OrphanResult, HistoryRepair::MovedResult, HistoryRepair::MisplacedCall];
            prop_assert!(!repairs.iter().any(|repair| faults.contains(repair)), "{:?}", repairs);
        }
    }

    #[test]
    fn repairing_twice_changes_nothing(turns in turns()) {
        for (api, dialect) in [(Api::Messages, Dialect::Anthropic), (Api::Chat, Dialect::OpenAi)] {
            let once = send(api, request(api, &[turns.clone(), says("user")].concat()), &target(dialect));
            let twice = try_send(api, once.text(), &target(dialect)).unwrap();
            prop_assert_eq!(twice.text(), once.text());
            prop_assert_eq!(twice.repairs, []);
        }
    }

    #[test]
    fn a_clean_history_is_untouched(messages in clean_history()) {
        let sent = |dialect| send(Api::Messages, json!({"messages": messages}), &target(dialect));
        prop_assert_eq!(&sent(Dialect::Anthropic).body["messages"], &json!(messages));
        for &dialect in crate::Dialect::ALL {
            prop_assert_eq!(sent(dialect).repairs, []);
        }
    }

    #[test]
    fn each_turns_prompt_is_a_prefix_of_the_next(earlier in turns(), later in turns()) {
        let earlier = [says("user"), earlier].concat();
        for &api in Api::ALL {
            // A turn is asked after the user's side has spoken, and the next one starts with the reply.
            let asked = [earlier.clone(), says("user")].concat();
            let next = [asked.clone(), says("assistant"), later.clone()].concat();
            for target in crate::Dialect::ALL.iter().flat_map(|&dialect| [target(dialect), by_prompt(dialect)]) {
                let [before, after] = [&asked, &next].map(|turns| send(api, request(api, turns), &target).body);
                prop_assert_eq!((&before["system"], &before["tools"]), (&after["system"], &after["tools"]));
                let (before, after) = (list(&before["messages"]), list(&after["messages"]));
                if target.dialect == Dialect::Qwen {
                    let [before, after] = [before, after].map(|it| it[0]["content"].as_str().unwrap());
                    prop_assert!(after.starts_with(before));
                } else {
                    prop_assert!(after.starts_with(before));
                }
            }
        }
    }

    #[test]
    fn a_damaged_body_is_refused_or_sent_as_json(turns in turns(), at: prop::sample::Index, byte in select(&b"\"\\{}[],:u0\xff"[..])) {
        for &api in Api::ALL {
            let mut body = complete(api, request(api, &turns)).into_bytes();
            *at.get_mut(&mut body) = byte;
            for &dialect in crate::Dialect::ALL {
                let outcome = try_send(api, body.clone(), &target(dialect));
                prop_assert!(outcome.map_or_else(|error| error.status == 400, |sent| sent.body.is_object()));
            }
        }
    }
}
