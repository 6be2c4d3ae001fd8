//! Names, coercion and required keys.

use toolgate_parser::Repair::{self, *};
use toolgate_parser::{ToolChoice, Verdict};

use crate::support::*;

fn native(setup: &Setup, name: &str, arguments: &str) -> Outcome {
    setup.frames(&[fragment(0, "", name, arguments), finish("tool_calls")])
}

/// A tool `t` whose one key `v` has `schema`.
fn with_property(schema: &str) -> Setup {
    let definitions = r##"{"n": {"type": "integer"}, "loop": {"$ref": "#/$defs/loop"},
        "tree": {"properties": {"n": {"$ref": "#/$defs/n"}, "kids": {"items": {"$ref": "#/$defs/tree"}}}}}"##;
    setup().tools(&format!(
        r#"{{"t": {{"$defs": {definitions}, "properties": {{"v": {schema}}}}}}}"#
    ))
}

#[test]
fn values_are_coerced_only_where_the_schema_allows_no_string() {
    let tagged = r#"{"oneOf": [{"properties": {"k": {"const": "a"}, "x": {"type": "string"}}},
        {"properties": {"k": {"enum": ["b"]}, "x": {"type": "integer"}}}, {"type": "null"}]}"#;
    let by_keys = r#"{"anyOf": [{"required": ["a"], "properties": {"x": {"type": "string"}}},
        {"required": ["b"], "properties": {"x": {"type": "integer"}}}, {"type": "array", "properties": {"x": {}}}]}"#;
    for (schema, given, expected) in [
        (r#"{"type": "integer"}"#, r#"" -5000.00""#, "-5000"),
        (r#"{"type": "integer"}"#, "5000.0", "5000"),
        (r#"{"type": "integer"}"#, "5.5", "5.5"),
        (r#"{"type": "integer"}"#, "1.0e3", "1.0e3"),
        (r#"{"type": "integer"}"#, r#""1e3""#, r#""1e3""#),
        (r#"{"type": "integer"}"#, r#""007""#, r#""007""#),
        (r#"{"type": "integer"}"#, r#""true""#, r#""true""#),
        (r#"{"type": "integer"}"#, r#""[1]""#, r#""[1]""#),
        (r#"{"type": "integer"}"#, r#""{}""#, r#""{}""#),
        (
            r#"{"type": "integer"}"#,
            "123456789012345678901234567890",
            "123456789012345678901234567890",
        ),
        (r#"{"type": "number"}"#, r#""1.10""#, "1.10"),
        (r#"{"type": "number"}"#, "5.0", "5.0"),
        (r#"{"type": "BOOLEAN"}"#, r#""False""#, "false"),
        (r#"{"type": "boolean"}"#, r#""1""#, r#""1""#),
        (r#"{"type": "string"}"#, r#""00742""#, r#""00742""#),
        (r#"{"type": "string"}"#, "5.0", "5.0"),
        (r#"{"type": ["integer", "string"]}"#, r#""5""#, r#""5""#),
        (r#"{"type": ["integer", "null"]}"#, r#""5""#, "5"),
        (r#"{"enum": [1, 2]}"#, r#""2.0""#, "2"),
        (r#"{"enum": [1.5]}"#, r#""1.5""#, "1.5"),
        (r#"{"enum": [true, [], {}]}"#, r#""true""#, "true"),
        (r#"{"enum": [1, "2"]}"#, r#""2""#, r#""2""#),
        ("{}", r#""5""#, r#""5""#),
        (r#"{"anyOf": []}"#, r#""5""#, r#""5""#),
        (
            r##"{"allOf": [{"type": ["string", "integer"]}, {"$ref": "#/$defs/n"}]}"##,
            r#""5""#,
            "5",
        ),
        (r##"{"$ref": "#/$defs/loop"}"##, r#""5""#, r#""5""#),
        (
            r##"{"$ref": "#/$defs/tree"}"##,
            r#"{"kids": [{"kids": [{"n": "1"}]}]}"#,
            r#"{"kids": [{"kids": [{"n": 1}]}]}"#,
        ),
        (
            r#"{"type": "array", "items": {"type": "integer"}}"#,
            r#""[\"1\", 2.0]""#,
            "[1, 2]",
        ),
        (
            r#"{"items": {"type": "integer"}, "prefixItems": [{}]}"#,
            r#"["1"]"#,
            r#"["1"]"#,
        ),
        (
            r#"{"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]}"#,
            r#"["1"]"#,
            "[1]",
        ),
        (
            r#"{"type": "object", "additionalProperties": {"type": "boolean"}}"#,
            r#""{'a': 'true'}""#,
            r#"{"a": true}"#,
        ),
        (
            r#"{"additionalProperties": {"type": "integer"}, "patternProperties": {"^a": {}}}"#,
            r#"{"a": "1"}"#,
            r#"{"a": "1"}"#,
        ),
        (r#"{"type": "array", "required": ["a"]}"#, "{}", "{}"),
        (tagged, r#"{"k": "a", "x": "1"}"#, r#"{"k": "a", "x": "1"}"#),
        (tagged, r#"{"k": "c", "y": 1}"#, r#"{"k": "c", "y": 1}"#),
        (
            by_keys,
            r#"{"a": 0, "b": 0, "x": "1"}"#,
            r#"{"a": 0, "b": 0, "x": "1"}"#,
        ),
        (tagged, r#"{"k": "b", "x": "1"}"#, r#"{"k": "b", "x": 1}"#),
        (by_keys, r#"{"b": 0, "x": "1"}"#, r#"{"b": 0, "x": 1}"#),
    ] {
        let outcome = native(
            &with_property(schema),
            "t",
            &format!(r#"{{ "v" : {given} }}"#),
        );
        assert_eq!(
            outcome.arguments(),
            [format!(r#"{{ "v" : {expected} }}"#)],
            "{schema}"
        );
        assert_eq!(
            outcome.calls()[0].repairs.contains(&CoercedType),
            given != expected,
            "{schema} {given}"
        );
    }
}

#[test]
fn an_object_that_fits_no_alternative_lacks_the_keys_of_the_nearest() {
    let schema = r#"{"anyOf": [{"required": ["a", "b"]}, {"required": ["c"]}]}"#;
    assert!(
        native(&with_property(schema), "t", r#"{"v": {}}"#).rejections()[0]
            .detail
            .ends_with(": c")
    );
}

#[test]
fn alternatives_are_not_multiplied_out() {
    let choice = |count| {
        format!(
            r#"{{"anyOf": [{}]}}"#,
            vec![r#"{"type": "integer"}"#; count].join(",")
        )
    };
    for schema in [
        choice(500),
        format!(r#"{{"allOf": [{}]}}"#, vec![choice(8); 20].join(",")),
    ] {
        assert_eq!(
            native(&with_property(&schema), "t", r#"{"v": "5"}"#).arguments(),
            [r#"{"v": 5}"#]
        );
    }
}

#[test]
fn a_call_that_is_valid_under_another_branch_is_left_alone() {
    let schema = r#"{"anyOf": [{"properties": {"x": {"type": ["integer", "object"], "required": ["k"]}}},
        {"properties": {"y": {}}}]}"#;
    for arguments in [
        r#"{"v": {"x": "5"}}"#,
        r#"{"v": {"x": null}}"#,
        r#"{"v": {"x": {}}}"#,
    ] {
        assert_eq!(
            native(&with_property(schema), "t", arguments).arguments(),
            [arguments]
        );
    }
}

#[test]
fn tag_values_are_typed_by_the_schema() {
    for (schema, attribute, text, expected) in [
        (r#"{"type": "string"}"#, "", "null", r#"{"v":"null"}"#),
        (
            r#"{"type": ["string", "null"]}"#,
            "",
            "null",
            r#"{"v":null}"#,
        ),
        (
            r#"{"type": ["string", "null"]}"#,
            r#" string="true""#,
            "null",
            r#"{"v":"null"}"#,
        ),
        (r#"{"enum": ["c", "null"]}"#, "", "null", r#"{"v":"null"}"#),
        (r#"{"enum": ["c", null]}"#, "", "null", r#"{"v":null}"#),
        (
            r#"{"type": "integer", "nullable": true}"#,
            "",
            "None",
            r#"{"v":null}"#,
        ),
        (r#"{"type": "integer"}"#, "", "null", "{}"),
        (
            r#"{"enum": ["none", "all"]}"#,
            "",
            "None",
            r#"{"v":"None"}"#,
        ),
        (r#"{"type": "integer"}"#, "", " 5\n", r#"{"v":5}"#),
        (r#"{"type": "integer"}"#, "", "five", r#"{"v":"five"}"#),
        (
            r#"{"type": "integer"}"#,
            r#" string="true""#,
            "5",
            r#"{"v":5}"#,
        ),
        (
            r#"{"type": "string"}"#,
            r#" string="false""#,
            "5",
            r#"{"v":"5"}"#,
        ),
        (
            r#"{"type": "string"}"#,
            r#" string="false""#,
            "null",
            r#"{"v":"null"}"#,
        ),
        (
            r#"{"type": "array"}"#,
            "",
            "['a', True]",
            r#"{"v":["a", true]}"#,
        ),
        ("{}", "", "5", r#"{"v":"5"}"#),
        ("{}", r#" string="false""#, "[5]", r#"{"v":[5]}"#),
        ("{}", r#" string="false""#, "null", r#"{"v":null}"#),
    ] {
        let answer = format!(
            r#"<invoke name="t"><parameter name="v"{attribute}>{text}</parameter></invoke>"#
        );
        assert_eq!(
            with_property(schema).read(&answer).arguments(),
            [expected],
            "{schema} {text}"
        );
    }
}

#[test]
fn a_null_is_dropped_from_an_optional_key_that_may_not_be_null() {
    for (given, expected) in [
        (
            r#"{"days": null, "zip": null, "city": "a"}"#,
            r#"{"city": "a"}"#,
        ),
        (
            r#"{"city": "a", "days": null , "zip": null, "unit": null, "x": null}"#,
            r#"{"city": "a", "unit": null, "x": null}"#,
        ),
    ] {
        let outcome = native(&setup(), "get_weather", given);
        assert_eq!(
            (outcome.arguments(), &outcome.calls()[0].repairs),
            (vec![expected], &vec![DroppedNull])
        );
    }
}

#[test]
fn the_first_failed_check_is_the_verdict() {
    for (name, arguments, verdict) in [
        ("", "{", Verdict::MissingToolName),
        ("Deploy", "{", Verdict::UnknownTool),
        ("Bash", r#"{"timeout": "#, Verdict::TruncatedNativeCall),
        ("Bash", r#"{"timeout": }"#, Verdict::InvalidArguments),
        ("Bash", "[]", Verdict::InvalidArguments),
        ("Bash", r#""{\"command\": ""#, Verdict::InvalidArguments),
        (
            "Bash",
            r#"{"command": "a "b"", "why": "c"}"#,
            Verdict::InvalidArguments,
        ),
        (
            "Bash",
            r#"{"command": "a "b"", "command": "c"}"#,
            Verdict::InvalidArguments,
        ),
        ("Bash", "", Verdict::SchemaMismatch),
        ("Bash", r#"{"command": null}"#, Verdict::SchemaMismatch),
        (
            "TodoWrite",
            r#"{"todos": [{"content": "a"}]}"#,
            Verdict::SchemaMismatch,
        ),
    ] {
        let outcome = native(&setup(), name, arguments);
        assert_eq!(
            (outcome.verdicts(), outcome.calls().len()),
            (vec![verdict], 0),
            "{arguments}"
        );
        assert!(outcome.rejections()[0].hard);
    }
    assert_eq!(
        native(&setup(), &"x".repeat(500), "{}").rejections()[0]
            .name
            .len(),
        80
    );
    assert_eq!(
        setup()
            .frames(&[fragment(0, "", "", "{"), finish("length")])
            .verdicts(),
        [Verdict::MissingToolName]
    );
}

#[test]
fn a_name_is_found_under_case_and_markup() {
    let cases: &[(&str, &str, &[Repair])] = &[
        ("BASH", LS, &[NameCase]),
        ("functions.Bash:3", LS, &[MarkupInName]),
        (
            "<tool_call>\n<function=bash>",
            LS,
            &[NameCase, MarkupInName],
        ),
        ("Bash</arg_value>", LS, &[MarkupInName]),
        (
            "Bash\n<parameter=command>\nls\n</parameter>",
            "",
            &[MarkupInName],
        ),
        (r#"Bash[ARGS]{"command": "ls"}"#, "{ }", &[MarkupInName]),
        (
            "Bash<arg_key>command</arg_key>ls</arg_value>",
            "",
            &[MarkupInName],
        ),
        ("Bash", r#""{\"command\": \"ls\"}""#, &[EncodedArguments]),
    ];
    for &(name, arguments, repairs) in cases {
        let outcome = native(
            &setup().with(|options| options.text_calls = false),
            name,
            arguments,
        );
        assert_eq!(
            outcome.values(),
            [serde_json::json!({"command": "ls"})],
            "{name}"
        );
        assert_eq!(
            (
                outcome.calls()[0].name.as_str(),
                &outcome.calls()[0].repairs[..]
            ),
            ("Bash", repairs)
        );
    }
    let twins = setup().tools(r#"{"run": {}, "Run": {}}"#);
    assert_eq!(native(&twins, "Run", "null").calls()[0].name, "Run");
    assert_eq!(native(&twins, "RUN", "").verdicts(), [Verdict::UnknownTool]);
}

#[test]
fn arguments_in_a_name_are_never_completed_or_merged() {
    let name = "Bash<arg_key>command</arg_key><arg_value>rm -r bu";
    assert_eq!(
        native(&setup(), name, "").verdicts(),
        [Verdict::InvalidArguments]
    );
    assert_eq!(
        native(&setup(), &format!("{name}</arg_value>"), LS).verdicts(),
        [Verdict::InvalidArguments]
    );
    let frames = [
        fragment(0, "", &format!("{name}</arg_value>"), ""),
        finish("length"),
    ];
    assert_eq!(
        setup().frames(&frames).verdicts(),
        [Verdict::TruncatedNativeCall]
    );
}

#[test]
fn a_tool_with_no_schema_cannot_pass_as_text_after_prose() {
    let setup = setup().tools(r#"[{"name": "run"}]"#);
    assert_eq!(
        setup
            .read(&block("run", r#"{"a": "x "y"", "b": null}"#))
            .calls()
            .len(),
        1
    );
    assert_eq!(
        setup
            .read(&format!("Lead.\n{}", block("run", "{}")))
            .verdicts(),
        [Verdict::SchemaMismatch]
    );
}

#[test]
fn a_closed_gate_admits_no_native_call_and_asks_for_no_retry() {
    for setup in [
        setup().tools("[]"),
        setup().with(|options| options.tool_choice = ToolChoice::None),
    ] {
        let outcome = setup.frames(&[
            content("Hi."),
            fragment(0, "", "Bash", LS),
            finish("tool_calls"),
        ]);
        assert_eq!(
            (outcome.verdicts(), outcome.fault()),
            (vec![Verdict::UnknownTool], None)
        );
    }
}

#[test]
fn an_enum_is_read_whatever_its_order_and_place() {
    let values = r#"["z", "9", 2, true, "5", null, "1", "a"]"#;
    for schema in [
        format!(r#"{{"enum": {values}}}"#),
        format!(r#"{{"anyOf": [{{"enum": {values}}}]}}"#),
    ] {
        let setup = setup().tools(&format!(
            r#"{{"Pick": {{"properties": {{"a": {schema}}}}}}}"#
        ));
        for (written, json) in [
            ("9", r#""9""#),
            ("5", r#""5""#),
            ("1", r#""1""#),
            ("2", "2"),
            ("true", "true"),
        ] {
            let outcome = setup.read(&format!(
                "<function=Pick><parameter=a>{written}</parameter></function>"
            ));
            assert_eq!(
                outcome.arguments(),
                [format!(r#"{{"a":{json}}}"#)],
                "{schema}"
            );
        }
    }
}

#[test]
fn a_null_in_a_map_stays() {
    let setup = with_property(r#"{"additionalProperties": {"type": "string"}}"#);
    let arguments = r#"{"v": {"OLD": null}}"#;
    assert_eq!(native(&setup, "t", arguments).arguments(), [arguments]);
}

#[test]
fn arguments_are_not_unwrapped_for_a_tool_that_takes_any_key() {
    for schema in [
        r#"{}"#,
        r#"{"type": "object"}"#,
        r#"{"type": "object", "properties": {}}"#,
        r#"{"properties": {"x": {}}, "additionalProperties": true}"#,
        r#"{"properties": {"x": {}}, "additionalProperties": {"type": "object"}}"#,
    ] {
        let setup = setup().tools(&format!(r#"{{"t": {schema}}}"#));
        for arguments in [
            r#"{"arguments": {"x": 1}}"#,
            r#"{"y": {}, "arguments": {"x": 1}}"#,
        ] {
            assert_eq!(
                native(&setup, "t", arguments).arguments(),
                [arguments],
                "{schema}"
            );
        }
    }
}

fn attempt(name: &str, arguments: &str) -> toolgate_parser::Attempt {
    let setup = setup().with(|options| options.request.keeps_attempts = true);
    let outcome = native(&setup, name, arguments);
    outcome.rejections()[0].attempt.as_deref().unwrap().clone()
}

#[test]
fn a_valid_call_that_ends_in_markup_may_run_if_repeated() {
    for arguments in [
        r#"{"command": "echo x<|im_end|>\n"}"#,
        r#"{"command": "a\n</parameter>"}"#,
    ] {
        let attempt = attempt("Bash", arguments);
        assert!(attempt.runs_if_repeated);
        assert_eq!(attempt.call.unwrap().arguments, arguments);
    }
    for arguments in [
        r#"{"cmd": "ls</parameter>"}"#,
        r#"{"command": "a", "command": "ls</parameter>"}"#,
        r#"{"command": "ls</parameter>"#,
    ] {
        let attempt = attempt("Bash", arguments);
        assert!(
            !attempt.runs_if_repeated && attempt.call.is_none(),
            "{arguments}"
        );
    }
}

#[test]
fn an_attempt_says_whether_a_required_value_is_nowhere_in_it() {
    for (name, arguments, lacks_values) in [
        ("Bash", r#"{"cmd": "ls"}"#, false),
        ("Bash", r#"{"Commands": "ls"}"#, false),
        ("Bash", r#"{"params": {"command": "ls"}}"#, false),
        ("Bash", r#"{"command": "ls" "timeout": 5}"#, false),
        ("Bash", r#"{"timeout": 5}"#, true),
        ("Bash", r#"{"note": "x"}"#, true),
        ("Bash", r#"{"command": null}"#, true),
        ("Bash", r#"{"timeout": }"#, true),
        ("TodoWrite", r#"{"todos": [{"content": "a"}]}"#, true),
    ] {
        assert_eq!(
            attempt(name, arguments).lacks_values,
            lacks_values,
            "{arguments}"
        );
    }
}
