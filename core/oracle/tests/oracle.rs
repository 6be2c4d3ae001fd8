//! Whole turns on generated schemas and calls, judged by the `jsonschema` crate.
//!
//! Keys and values come from small sets, so that both valid and invalid calls are common.

#[allow(dead_code, unused_imports, reason = "each test uses a part of the kit")]
#[path = "../../tests/kit/mod.rs"]
mod support;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Answer, Host, native, path};

const KEYS: [&str; 4] = ["a", "b", "ab", "c"];
const TYPES: [&str; 7] = [
    "null", "boolean", "integer", "number", "string", "array", "object",
];
const DRAFTS: [&str; 3] = [
    "https://json-schema.org/draft/2020-12/schema",
    "https://json-schema.org/draft/2019-09/schema",
    "http://json-schema.org/draft-07/schema#",
];

fn values() -> BoxedStrategy<Value> {
    let scalars = json!([
        null, true, false, 0, 1, 1.0, 2, -3, 0.5, 2.5, 12, "", "a", "ab", "5", "true", "blue",
        "BLUE", "a b", "[1]"
    ]);
    select(scalars.as_array().unwrap().clone())
        .prop_recursive(2, 8, 3, |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Value::from),
                btree_map(select(&KEYS), inner, 0..4).prop_map(|members| json!(members)),
            ]
        })
        .boxed()
}

/// One keyword with a value from `values`.
fn keyword<T: Into<Value> + std::fmt::Debug>(
    names: &'static [&'static str],
    values: impl Strategy<Value = T> + 'static,
) -> BoxedStrategy<Value> {
    (select(names), values)
        .prop_map(|(name, value)| json!({ name: value.into() }))
        .boxed()
}

/// A schema with the keywords of up to three of `parts`.
fn joined(parts: impl Strategy<Value = Value> + 'static) -> BoxedStrategy<Value> {
    let join = |parts: Vec<Value>| {
        let members = parts
            .into_iter()
            .flat_map(|part| part.as_object().unwrap().clone());
        Value::Object(members.collect::<Map<_, _>>())
    };
    vec(parts, 1..4).prop_map(join).boxed()
}

fn assertions() -> BoxedStrategy<Value> {
    let keys = || subsequence(&KEYS, 0..3);
    prop_oneof![
        3 => keyword(&["type"], subsequence(&TYPES, 1..5)),
        1 => keyword(&["type"], select(&TYPES)),
        1 => keyword(&["const"], values()),
        1 => keyword(&["enum"], vec(values(), 1..6)),
        2 => keyword(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"], select(vec![0.5, 1.0, 2.0, 3.0])),
        3 => keyword(&["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"], 0..3),
        1 => keyword(&["pattern"], select(&["^a", "b$", r"^\w+$", r"\s", "^[a-z]{2,}$"])),
        1 => keyword(&["uniqueItems"], any::<bool>()),
        2 => keyword(&["required"], keys()),
        1 => keyword(&["dependentRequired"], btree_map(select(&KEYS), keys(), 1..3).prop_map(|it| json!(it))),
    ]
    .boxed()
}

/// `target` is what a `$ref` points to, in the same place or in a child.
fn schemas(in_place: Option<&'static str>, target: &'static str) -> BoxedStrategy<Value> {
    let leaf = prop_oneof![8 => joined(assertions()), 1 => any::<bool>().prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 3, move |inner| {
        let child = || prop_oneof![5 => inner.clone(), 1 => Just(json!({ "$ref": target }))];
        let named = |names: &'static [&'static str]| btree_map(select(names), child(), 1..3).prop_map(|it| json!(it));
        joined(prop_oneof![
            3 => assertions(),
            3 => keyword(&["properties"], named(&KEYS)),
            1 => keyword(&["patternProperties"], named(&["^a", "b$"])),
            5 => keyword(&["additionalProperties", "items", "contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems"], child()),
            1 => keyword(&["prefixItems"], vec(child(), 1..3)),
            4 => keyword(&["allOf", "anyOf", "oneOf"], vec(inner.clone(), 1..4)),
            1 => keyword(&["not"], inner.clone()),
            1 => keyword(&["dependentSchemas"], btree_map(select(&KEYS), inner.clone(), 1..3).prop_map(|it| json!(it))),
            1 => (inner.clone(), inner.clone(), inner.clone()).prop_map(|(test, then, other)| json!({ "if": test, "then": then, "else": other })),
            1 => Just(in_place.map_or(json!({}), |target| json!({ "$ref": target }))),
        ])
    })
    .boxed()
}

/// The schema of a tool with one key, `v`.
fn tools() -> impl Strategy<Value = Value> {
    let value = schemas(Some("#/definitions/shared"), "#/properties/v");
    let shared = schemas(None, "#/definitions/shared");
    let draft = prop_oneof![3 => Just(DRAFTS[0]), 1 => select(&DRAFTS)];
    (draft, value, shared).prop_map(|(draft, value, shared)| {
        json!({ "$schema": draft, "properties": { "v": value }, "definitions": { "shared": shared } })
    })
}

/// What the client gets if the model is not asked again.
fn delivered_at_once(schema: &Value, arguments: &Value) -> Option<Value> {
    let mut host = Host::new(&[]);
    host.upstream
        .script(json!([[native(0, "t", &arguments.to_string())], [{ "text": "No." }]]));
    let body = json!({
        "model": "mock-model",
        "tools": [{ "name": "t", "input_schema": schema }],
        "messages": [{ "role": "user", "content": "Go." }],
    });
    let answer = Answer::read(
        Api::Messages,
        &host.send(path(Api::Messages), &[ADMIN], &body),
    );
    assert_eq!(host.logged("cut short"), 0);
    if host.upstream.requests.len() > 1 {
        return None;
    }
    Some(answer.calls[0]["arguments"].clone())
}

/// Whether toolgate knowingly lets some invalid calls to this tool pass.
fn is_lenient(schema: &Value) -> bool {
    let text = schema.to_string();
    let has = |keyword: &str| text.contains(keyword);
    schema["$schema"] != DRAFTS[0] || has("oneOf") || has("contains") && has("unevaluatedItems")
}

fn config() -> Config {
    let usual = Config::default();
    let cases = std::env::var("PROPTEST_CASES").map_or(600, |_| usual.cases);
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..usual
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_valid_call_passes_unchanged_and_an_invalid_one_is_noticed(schema in tools(), values in vec(values(), 6)) {
        let oracle = jsonschema::validator_for(&schema).unwrap();
        for value in values {
            let arguments = json!({ "v": value });
            // By JSON Schema's equality, under which `1.0` is `1`.
            let is_unchanged = |call: &Value| jsonschema::is_valid(&json!({ "const": arguments }), call);
            let delivered = delivered_at_once(&schema, &arguments);
            if oracle.is_valid(&arguments) {
                prop_assert!(delivered.as_ref().is_some_and(is_unchanged), "{arguments} became {delivered:?} under {schema}");
            } else if let Some(call) = delivered {
                prop_assert!(oracle.is_valid(&call) || is_lenient(&schema), "{arguments} went out as {call} under {schema}");
            }
        }
    }
}
