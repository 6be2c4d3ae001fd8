//! The whole schema: what is mended, what is asked again, and what goes out all the same.

use serde_json::{Value, json};
use toolgate_core::Api;

use toolgate_core::exchange::TurnEvent;

use crate::support::{ADMIN, Answer, Host, native, path};

/// The arguments that go out, and the rounds that it took. `property` is the schema of the key `a`.
fn outcome(property: &Value, rounds: Value) -> (Vec<Value>, usize) {
    let mut host = Host::new(&[]);
    host.upstream.script(rounds);
    let word = json!({ "enum": ["first", "second"] });
    let schema = json!({ "properties": { "a": property }, "$defs": { "word": word } });
    let tools = json!([{ "name": "t", "input_schema": schema }]);
    let body = json!({ "model": "mock-model", "tools": tools, "messages": [{ "role": "user", "content": "Go." }] });
    let answer = Answer::read(
        Api::Messages,
        &host.send(path(Api::Messages), &[ADMIN], &body),
    );
    (
        answer
            .calls
            .iter()
            .map(|call| call["arguments"].clone())
            .collect(),
        host.upstream.requests.len(),
    )
}

fn insisted(property: &Value, value: &Value) -> (Vec<Value>, usize) {
    outcome(
        property,
        json!([[native(0, "t", &json!({ "a": value }).to_string())]]),
    )
}

#[test]
fn what_has_one_reading_is_mended() {
    let table = [
        (
            json!({ "type": "array", "items": { "type": "string" } }),
            json!("x.rs"),
            json!(["x.rs"]),
        ),
        (
            json!({ "items": { "$ref": "#/$defs/word" } }),
            json!(["FIRST", "second"]),
            json!(["first", "second"]),
        ),
        (
            json!({ "enum": ["in_progress"] }),
            json!("IN_PROGRESS"),
            json!("in_progress"),
        ),
        (
            json!({ "enum": ["javascript"] }),
            json!("JavaScript"),
            json!("javascript"),
        ),
        (
            json!({ "properties": { "b": { "type": "integer" } } }),
            json!({ "b": null }),
            json!({}),
        ),
    ];
    for (property, value, mended) in table {
        assert_eq!(
            insisted(&property, &value),
            (vec![json!({ "a": mended })], 1),
            "{property}"
        );
    }
}

#[test]
fn the_rest_is_asked_again_and_then_goes_out_as_written() {
    let table = [
        (json!({ "type": "string" }), json!(5), json!("")),
        (json!({ "type": "integer" }), json!(1.5), json!(2)),
        (json!({ "type": "array" }), json!("a, b"), json!([])),
        (json!({ "enum": ["ab", "AB"] }), json!("Ab"), json!("AB")),
        (
            json!({ "minimum": 1, "exclusiveMaximum": 5 }),
            json!(5),
            json!(1),
        ),
        (json!({ "multipleOf": 0.1 }), json!(0.25), json!(0.3)),
        (
            json!({ "pattern": "^[a-z]+\\d$" }),
            json!("A1"),
            json!("a1"),
        ),
        (json!({ "maxLength": 2 }), json!("abc"), json!("éé")),
        (
            json!({ "minItems": 1, "uniqueItems": true }),
            json!([1, 1]),
            json!([1]),
        ),
        (
            json!({ "prefixItems": [{ "type": "string" }] }),
            json!([1]),
            json!(["a", 1]),
        ),
        (
            json!({ "patternProperties": { "^x": {} }, "additionalProperties": false }),
            json!({ "y": 1 }),
            json!({ "x1": 1 }),
        ),
        (
            json!({ "oneOf": [{ "const": 1 }, { "type": "null" }] }),
            json!(2),
            json!(null),
        ),
    ];
    for (property, bad, good) in table {
        assert_eq!(
            insisted(&property, &bad),
            (vec![json!({ "a": bad })], 2),
            "{property}"
        );
        assert_eq!(
            insisted(&property, &good),
            (vec![json!({ "a": good })], 1),
            "{property}"
        );
    }
}

#[test]
fn no_repair_changes_what_a_call_means() {
    let list = json!({ "type": "array" });
    let table = [
        (json!({ "type": "integer" }), json!("")),
        (json!({ "type": "string", "minLength": 1 }), json!("")),
        (json!({ "enum": ["all"] }), json!(" ")),
        (
            json!({ "additionalProperties": { "type": "string" } }),
            json!({ "OLD": null }),
        ),
        (
            json!({ "patternProperties": { "^O": { "type": "string" } } }),
            json!({ "OLD": null }),
        ),
        (json!({ "items": { "type": "string" } }), json!(["a", null])),
        (json!({ "enum": ["Mb", "Gb"] }), json!("GB")),
        (json!({ "enum": ["Mib"] }), json!("MiB")),
        (json!({ "enum": ["Mbps"] }), json!("MBps")),
        (json!({ "enum": ["Gb per month"] }), json!("GB per month")),
        (list.clone(), json!("a|b")),
        (list.clone(), json!("None")),
        (list.clone(), json!(false)),
        (list, json!({})),
    ];
    for (property, value) in table {
        assert_eq!(
            insisted(&property, &value),
            (vec![json!({ "a": value })], 2),
            "{property}"
        );
    }
}

#[test]
fn a_pattern_is_not_held_to_ascii() {
    for (pattern, value) in [
        (r"^\w+$", "José"),
        (r"^[\w ]+$", "Иван Ли"),
        (r"^\d+$", "٣"),
        (r"^\W$", "é"),
    ] {
        let outcome = insisted(&json!({ "pattern": pattern }), &json!(value));
        assert_eq!(outcome, (vec![json!({ "a": value })], 1), "{pattern}");
    }
}

#[test]
fn a_schema_that_cannot_be_checked_lets_the_call_go() {
    let endless = json!({ "allOf": [{ "$ref": "#/properties/a" }, { "$ref": "#/properties/a" }] });
    for property in [
        json!({ "pattern": "(?=x)" }),
        json!({ "type": "date" }),
        endless,
    ] {
        assert_eq!(
            insisted(&property, &json!("y")),
            (vec![json!({ "a": "y" })], 1),
            "{property}"
        );
    }
}

#[test]
fn calls_keep_their_order_and_a_failed_retry_loses_none() {
    let (property, bad, good) = (json!({ "maximum": 1 }), r#"{"a": 2}"#, r#"{"a": 1}"#);
    let busy = json!([{ "http": { "status": 503, "body": {} } }]);
    let rounds = json!([[native(0, "t", bad), native(1, "t", good)], busy]);
    assert_eq!(
        outcome(&property, rounds),
        (vec![json!({ "a": 2 }), json!({ "a": 1 })], 2)
    );
    let rounds = json!([[native(0, "t", good), native(1, "t", bad)]]);
    assert_eq!(
        outcome(&property, rounds),
        (vec![json!({ "a": 1 }), json!({ "a": 2 })], 1)
    );
    let withdrawn = json!([[native(0, "t", bad)], [{ "text": "That cannot be done." }]]);
    assert_eq!(outcome(&property, withdrawn), (vec![], 2));
}

#[test]
fn a_repair_makes_no_text_call_come_twice() {
    let [upper, lower] =
        ["BLUE", "blue"].map(|value| crate::support::written("t", &json!({ "a": value })));
    let rounds = json!([[{ "text": format!("{upper}\n{lower}") }]]);
    assert_eq!(
        outcome(&json!({ "enum": ["blue"] }), rounds),
        (vec![json!({ "a": "blue" })], 1)
    );
}

/// The host after one turn with a tool `t`, whose model insists on `arguments`.
fn after_turn(schema: &str, arguments: &str) -> Host {
    let mut host = Host::new(&[]);
    host.upstream.script(json!([[native(0, "t", arguments)]]));
    let body = format!(
        r#"{{"model": "mock-model", "tools": [{{"name": "t", "input_schema": {schema}}}],
            "messages": [{{"role": "user", "content": "Go."}}]}}"#
    );
    let mut session = host.accept(path(Api::Messages), &[ADMIN], body.as_bytes());
    host.finish(&mut session);
    host
}

#[test]
fn a_retry_names_the_keys_of_a_tool_that_uses_a_reference() {
    let schema = r##"{"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"file_path": {}}, "required": ["file_path"]}}}"##;
    let retry = after_turn(schema, r#"{"path": "a"}"#).upstream.body(1)["messages"].to_string();
    assert!(
        retry.contains("valid keys: file_path; the nearest"),
        "{retry}"
    );
}

#[test]
fn a_reference_with_properties_beside_it_is_written_out_with_both() {
    let schema = r##"{"$ref": "#/$defs/a", "properties": {"own": {}, "both": {"minimum": 1}}, "required": ["own"],
        "$defs": {"a": {"properties": {"both": {"type": "integer"}, "base": {}}, "required": ["base", "own"]}}}"##;
    let host = after_turn(schema, r#"{"own": 1, "base": 1}"#);
    let sent = &host.upstream.body(0)["tools"][0]["function"]["parameters"];
    let properties = json!({ "own": {}, "both": { "minimum": 1, "type": "integer" }, "base": {} });
    assert_eq!(
        *sent,
        json!({ "properties": properties, "required": ["own", "base"] })
    );
}

#[test]
fn one_huge_number_in_a_schema_turns_no_check_off() {
    let schema = r#"{"properties": {"a": {"enum": ["x"]}, "b": {"maximum": 1e400}}}"#;
    for (arguments, rounds) in [(r#"{"a": "y"}"#, 2), (r#"{"a": "x", "b": 1e399}"#, 1)] {
        assert_eq!(
            after_turn(schema, arguments).upstream.requests.len(),
            rounds,
            "{arguments}"
        );
    }
}

#[test]
fn the_keywords_of_newer_drafts_are_checked() {
    let kind = json!({ "properties": { "kind": { "const": "file" } }, "required": ["kind"] });
    let table = [
        (json!({ "enum": [[0]] }), json!([1]), json!([0.0])),
        (
            json!({ "const": { "a": 1, "b": 20 } }),
            json!({ "a": 1 }),
            json!({ "b": 2e1, "a": 1.0 }),
        ),
        (
            json!({ "uniqueItems": true }),
            json!([1, 1.0]),
            json!([9007199254740992u64, 9007199254740993u64]),
        ),
        (json!({ "not": { "type": "string" } }), json!("x"), json!(1)),
        (
            json!({ "if": kind, "then": { "required": ["path"] } }),
            json!({ "kind": "file" }),
            json!({ "kind": "url" }),
        ),
        (
            json!({ "dependentRequired": { "x": ["y"] } }),
            json!({ "x": 1 }),
            json!({ "y": 1 }),
        ),
        (
            json!({ "dependentSchemas": { "x": { "maxProperties": 1 } } }),
            json!({ "x": 1, "y": 1 }),
            json!({ "x": 1 }),
        ),
        (
            json!({ "propertyNames": { "maxLength": 1 } }),
            json!({ "xy": 1 }),
            json!({ "x": 1 }),
        ),
        (
            json!({ "contains": { "const": 1 }, "maxContains": 1 }),
            json!([1, 1]),
            json!([2, 1]),
        ),
        (
            json!({ "prefixItems": [{}], "items": false }),
            json!([1, 2]),
            json!([1]),
        ),
        (
            json!({ "items": [{}], "additionalItems": false }),
            json!([1, 2]),
            json!([1]),
        ),
        (
            json!({ "allOf": [kind], "unevaluatedProperties": false }),
            json!({ "kind": "file", "x": 1 }),
            json!({ "kind": "file" }),
        ),
        (
            json!({ "anyOf": [{ "prefixItems": [{}] }], "unevaluatedItems": false }),
            json!([1, 2]),
            json!([1]),
        ),
        (
            json!({ "minimum": 1, "exclusiveMinimum": true }),
            json!(1),
            json!(2),
        ),
        (
            json!({ "$id": "Node", "items": { "$ref": "Node" }, "maxItems": 1 }),
            json!([[1, 2]]),
            json!([[1]]),
        ),
        (
            json!({ "pattern": r"^\w+$" }),
            json!("José García"),
            json!("José"),
        ),
    ];
    for (property, bad, good) in table {
        assert_eq!(
            insisted(&property, &bad),
            (vec![json!({ "a": bad })], 2),
            "{property}"
        );
        assert_eq!(
            insisted(&property, &good),
            (vec![json!({ "a": good })], 1),
            "{property}"
        );
    }
}

/// A tool whose key `t` is a tree of blocks of six kinds.
fn tagged_union() -> String {
    let kinds = [
        "paragraph",
        "bulleted",
        "numbered",
        "toggle",
        "quote",
        "callout",
    ];
    let block = json!({ "$ref": "#/$defs/block" });
    let mut definitions = json!({ "block": { "anyOf": kinds.map(|kind| json!({ "$ref": format!("#/$defs/{kind}") })) } });
    for kind in kinds {
        let properties = json!({ "type": { "const": kind }, "color": { "enum": ["blue", "green"] }, "children": { "items": block } });
        definitions[kind] = json!({ "properties": properties, "required": ["type"] });
    }
    json!({ "properties": { "t": block }, "$defs": definitions }).to_string()
}

fn nested_blocks(color: &str) -> String {
    let mut block = json!({ "type": "callout", "color": color });
    for _ in 0..12 {
        block = json!({ "children": [block], "type": "callout" });
    }
    json!({ "t": block }).to_string()
}

#[test]
fn a_call_deep_in_a_tagged_union_is_repaired_and_checked() {
    let host = after_turn(&tagged_union(), &nested_blocks("BLUE"));
    assert_eq!(
        (host.upstream.requests.len(), host.count(|event| matches!(event, TurnEvent::CallDelivered(call) if call.repairs == [toolgate_core::Repair::EnumCase]))),
        (1, 1)
    );
    let host = after_turn(&tagged_union(), &nested_blocks("pink"));
    let retry = host.upstream.body(1)["messages"].to_string();
    assert_eq!(retry.matches("must be one of").count(), 1, "{retry}");
    assert!(
        retry.contains("green") && checks_cut_short(&host) == 0,
        "{retry}"
    );
}

#[test]
fn nested_alternatives_are_checked_once_each() {
    let mut definitions = json!({ "d12": { "required": ["k".repeat(10_000)] } });
    for level in 0..12 {
        let next = json!({ "$ref": format!("#/$defs/d{}", level + 1) });
        definitions[format!("d{level}")] = json!({ "anyOf": vec![next; 8] });
    }
    let schema = json!({ "properties": { "t": { "$ref": "#/$defs/d0" } }, "$defs": definitions });
    let host = after_turn(&schema.to_string(), r#"{"t": {}}"#);
    assert!(host.upstream.requests.len() > 1 && checks_cut_short(&host) == 0);
}

#[test]
fn a_check_that_is_cut_short_lets_the_call_go_and_says_so() {
    let branches: Vec<_> = (0..2000).map(|limit| json!({ "maximum": limit })).collect();
    let wide = json!({ "items": { "anyOf": branches } });
    let explosive = json!({ "pattern": "((a{999}){999}){999}" });
    for (property, value) in [(wide, json!(vec![1999; 2000])), (explosive, json!("b"))] {
        let schema = json!({ "properties": { "t": property } }).to_string();
        let mut host = after_turn(&schema, &json!({ "t": value }).to_string());
        assert_eq!(
            (host.upstream.requests.len(), checks_cut_short(&host)),
            (1, 1)
        );
        let id = host.get("/api/runs", ADMIN).json()["runs"][0]["id"].clone();
        let run = host.get(
            &format!("/api/run-progress/{}", id.as_str().unwrap()),
            ADMIN,
        );
        assert!(run.text().contains("was cut short"), "{}", run.text());
    }
}

#[test]
fn only_a_large_call_under_a_complex_schema_asks_for_another_thread() {
    for (property, is_complex) in [
        (json!({ "type": "string" }), false),
        (json!({ "pattern": "x$" }), true),
    ] {
        let mut host = Host::new(&[]);
        let tools = json!([{ "name": "t", "input_schema": { "properties": { "a": property } } }]);
        let body = json!({ "model": "mock-model", "tools": tools, "messages": [{ "role": "user", "content": "Go." }] });
        for (bytes, is_large) in [(100, false), (30_000, true)] {
            let unfinished = format!(r#"{{"a": "{}"#, "x".repeat(bytes));
            host.upstream
                .script(json!([[native(0, "t", &unfinished), { "hang": true }]]));
            let session = host.open(path(Api::Messages), &[ADMIN], &body);
            assert_eq!(session.task.may_take_long(10), is_complex && is_large);
            assert_eq!(session.task.may_take_long(30_000), is_complex);
        }
    }
}

fn checks_cut_short(host: &Host) -> usize {
    host.count(|event| matches!(event, TurnEvent::CheckCutShort(_)))
}
