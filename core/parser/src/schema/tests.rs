use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;

const WORDS: &str = "$ref $id $anchor $defs $schema # #/$defs #/allOf/0 #/%E9 #a a type object array integer \
    enum const properties patternProperties additionalProperties required items prefixItems contains \
    allOf anyOf oneOf not if then else dependencies unevaluatedProperties unevaluatedItems uniqueItems \
    minimum multipleOf maxLength nullable description pattern draft-04 5 [1] é";

/// Any JSON, in which keywords turn up anywhere and with values of any type.
fn soup() -> impl Strategy<Value = String> {
    let words = || select(WORDS.split_whitespace().collect::<Vec<_>>());
    let scalars = select(vec![
        json!(null),
        json!(true),
        json!(false),
        json!(0),
        json!(-1.5),
        json!(1e300),
    ]);
    let tree = prop_oneof![scalars, words().prop_map(Value::from)].prop_recursive(
        4,
        40,
        5,
        move |inner| {
            prop_oneof![
                1 => vec(inner.clone(), 0..4).prop_map(Value::from),
                3 => btree_map(words(), inner, 0..6).prop_map(|members| json!(members)),
            ]
        },
    );
    (tree, any::<bool>()).prop_map(|(tree, is_spaced)| {
        if is_spaced {
            format!("{tree:#}")
        } else {
            tree.to_string()
        }
    })
}

fn schema(text: &str) -> Schema {
    RawValue::from_string(text.into()).unwrap().into()
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok()
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn a_malformed_schema_breaks_nothing(text in soup(), call in soup(), needs in any::<[bool; 4]>()) {
        let schema = schema(&text);
        prop_assert!(is_json(&schema.coerce(call.clone(), 64, &mut Vec::new()).json));
        if let Fit::Repaired { arguments, .. } = schema.fit(&call, 64, &mut NoPatterns) {
            prop_assert!(is_json(&arguments));
            prop_assert_eq!(schema.fit(&arguments, 64, &mut NoPatterns), Fit::Valid);
        }
        let [basic_keywords, needs_properties, no_patterns, no_references] = needs;
        let rewrite = Rewrite { basic_keywords, needs_properties, no_patterns, no_references };
        prop_assert!(is_json(&rewrite.apply(&text)));
    }
}

#[test]
fn a_schema_in_an_unknown_dialect_blames_no_call() {
    for (dialect, is_checked) in [
        ("https://json-schema.org/schema", true),
        ("https://spec.openapis.org/oas/3.1/dialect/base", true),
        ("draft-07", true),
        ("https://example.com/no-validation", false),
    ] {
        let schema = schema(&json!({ "$schema": dialect, "minimum": 10 }).to_string());
        assert_eq!(
            schema.fit("1", 8, &mut NoPatterns) != Fit::Valid,
            is_checked,
            "{dialect}"
        );
    }
}

#[test]
fn a_long_number_is_paid_for_at_each_branch() {
    let schema = schema(&json!({ "anyOf": vec![json!({ "type": "string" }); 40_000] }).to_string());
    let number = format!("0.{}", "1".repeat(100_000));
    assert_eq!(schema.fit(&number, 8, &mut NoPatterns), Fit::CutShort);
}
