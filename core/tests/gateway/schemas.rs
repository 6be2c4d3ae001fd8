//! The whole schema: what is mended, what is asked again, and what goes out all the same.

use serde_json::{Value, json};
use toolgate_core::Api;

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
fn a_mend_makes_no_call_come_twice() {
    let rounds = json!([[
        native(0, "t", r#"{"a": "BLUE"}"#),
        native(1, "t", r#"{"a":"blue"}"#)
    ]]);
    assert_eq!(
        outcome(&json!({ "enum": ["blue"] }), rounds),
        (vec![json!({ "a": "blue" })], 1)
    );
}
