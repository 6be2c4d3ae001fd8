//! `core/python/tests/check_grammar.py` checks the tags with XGrammar's own matcher. These tests need only Rust.

use serde_json::{Value, json};

use super::*;
use crate::Families;

const TOOLS: &str =
    r#"{"Bash": {"properties": {"command": {"type": "string"}}}, "mcp.list-all": {}}"#;
const ARGUMENTS: &str = r#"{"command": "echo \"</tool_call>\""}"#;

fn options(families: &Families, name: &str) -> ParserOptions {
    ParserOptions {
        families: families.only(name).unwrap(),
        tool_choice: ToolChoice::Named("Bash".into()),
        max_calls: 1,
        ..ParserOptions::default()
    }
}

fn grammar(tools: &str, options: &ParserOptions) -> Result<CallGrammar, Error> {
    Parser::for_text(Tools::from_json(tools).unwrap(), options.clone()).grammar()
}

fn joined(left: Vec<String>, right: Vec<String>) -> Vec<String> {
    let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
    pairs.map(|(a, b)| format!("{a}{b}")).collect()
}

/// Every way through a tag, with one fixed text for each part that is not a choice.
fn texts(tag: &Value) -> Vec<String> {
    let text = |field: &str| vec![tag[field].as_str().unwrap().to_owned()];
    let each = |field: &str| tag[field].as_array().unwrap().iter().map(texts);
    match tag["type"].as_str().unwrap() {
        "const_string" => text("value"),
        "any_text" => vec!["Look.".into()],
        "json_schema" => vec![ARGUMENTS.into()],
        "regex" if tag["pattern"] == GAP => vec!["\n\n".into()],
        "regex" => vec!["7".into()],
        "sequence" => each("elements").reduce(joined).unwrap(),
        "or" => each("elements").flatten().collect(),
        "tag" => joined(joined(text("begin"), texts(&tag["content"])), text("end")),
        _ => each("tags").flatten().collect(),
    }
}

fn assert_read_back(options: &ParserOptions) -> Vec<String> {
    let tag = grammar(TOOLS, options).unwrap().structural_tag;
    let texts = texts(&serde_json::from_str::<Value>(&tag).unwrap()["format"]);
    let tools = Tools::from_json(TOOLS).unwrap();
    for text in &texts {
        assert_eq!(read_back(text, &tools, options), [ARGUMENTS], "{text}");
    }
    texts
}

#[test]
fn every_way_through_a_json_familys_grammar_is_read_back() {
    let families = Families::default();
    for family in families.0.iter() {
        let mut options = options(&families, &family.name);
        if family
            .grammar
            .is_some_and(|it| it != crate::family::Grammar::Json)
        {
            let error = grammar(TOOLS, &options).unwrap_err();
            assert!(error.message.contains("no grammar"), "{error}");
            continue;
        }
        assert!(family.writes.is_some(), "{}", family.name);
        assert_read_back(&options);
        options.starts_in_reasoning = true;
        assert_read_back(&options);
    }
}

#[test]
fn an_added_row_has_the_grammar_of_its_markers_or_of_its_form() {
    let call = ["<|act|> {name} <|with|>", "<|done|>"];
    for (row, trigger, text) in [
        (
            json!({"call": call}),
            "<|act|>",
            "<|act|>Bash<|with|>@<|done|>",
        ),
        (
            json!({"call": call, "section": ["<all>", "</all>"]}),
            "<all>",
            "<all><|act|> Bash <|with|>@<|done|>\n</all>",
        ),
        (
            json!({"call": ["<do>", "</do>"], "list": true}),
            "<do>",
            r#"<do>[{"name": "Bash", "arguments": @}]</do>"#,
        ),
        (
            json!({"call": call, "writes": {"start": "<|ACT|>", "call": "{name}<|WITH|>{arguments}"}}),
            "<|ACT|>",
            "<|ACT|>Bash<|WITH|>@",
        ),
    ] {
        let options = options(&added(row).unwrap(), "acme");
        assert_eq!(grammar(TOOLS, &options).unwrap().triggers, [trigger]);
        let text = text.replace('@', ARGUMENTS);
        assert!(assert_read_back(&options).contains(&text), "{text}");
    }
}

fn added(mut row: Value) -> Result<Families, Error> {
    row["name"] = "acme".into();
    row["grammar"] = "json".into();
    Families::from_json(&json!({"version": 1, "families": [row]}).to_string())
}

#[test]
fn what_cannot_have_a_grammar_is_an_error_that_says_why() {
    let call = ["<do>", "</do>"];
    let with_form = |form| added(json!({"call": call, "writes": form}));
    let other_markers = with_form(json!({"start": "<go>", "call": "{call}!"})).unwrap();
    let mistral = options(&Families::default(), "mistral");
    let any_tool = ParserOptions {
        tool_choice: ToolChoice::Auto,
        ..mistral
    };
    for (error, words) in [
        (grammar(TOOLS, &ParserOptions::default()).err(), "family"),
        (
            grammar(r#"{"my tool": {}}"#, &any_tool).err(),
            "\"my tool\"",
        ),
        (
            grammar(TOOLS, &options(&other_markers, "acme")).err(),
            "<go>",
        ),
        (with_form(json!({"call": "{call}"})).err(), "writes.start"),
        (
            with_form(json!({"start": "<do>", "call": "{name}"})).err(),
            "{arguments}",
        ),
        (
            with_form(json!({"start": "<do>", "call": "{key}"})).err(),
            "{number}",
        ),
    ] {
        let message = error.unwrap().message;
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn with_no_tool_to_call_the_trigger_is_forbidden() {
    let mut options = options(&Families::default(), "hermes");
    options.tool_choice = ToolChoice::None;
    let grammar = grammar(TOOLS, &options).unwrap();
    let tag: Value = serde_json::from_str(&grammar.structural_tag).unwrap();
    let format = json!({"type": "any_text", "excludes": ["<tool_call>"]});
    assert_eq!((&tag["format"], grammar.triggers.len()), (&format, 0));
}

#[test]
fn a_schema_is_rewritten_where_xgrammar_would_ignore_it() {
    let rewrite = |schema: &str| schema::for_xgrammar(&ToolSpec::new("t", schema).unwrap());
    for (schema, expected) in [
        ("true", r#"{"type":"object"}"#),
        (
            r#"{"required": ["a"]}"#,
            r#"{"required":["a"],"additionalProperties":true,"properties":{"a":{}},"type":"object"}"#,
        ),
        (
            r#"{"allOf": [{"properties": {"z": {"minLength": 1}}}, {"properties": {"title": true}}]}"#,
            r#"{"properties":{"z":{},"title":true},"type":"object"}"#,
        ),
        (
            r#"{"properties": {"a": {}}, "oneOf": [{"required": ["a"]}]}"#,
            r#"{"anyOf":[{"required":["a"],"properties":{"a":{}},"type":"object"}]}"#,
        ),
    ] {
        assert_eq!(rewrite(schema).unwrap().get(), expected);
    }
    let union = r#"{"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}"#;
    let unions = format!(r#"{{"allOf": [{}]}}"#, [union; 30].join(","));
    assert!(rewrite(&unions).unwrap_err().message.contains("unions"));
}
