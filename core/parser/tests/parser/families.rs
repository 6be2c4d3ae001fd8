//! The table of families, the rows that a user adds, and markup that no row has.

use serde_json::{Value, json};
use toolgate_parser::*;

use crate::support::*;

const TABLE: &str = include_str!("../../src/family/table.json");
const MANUAL: &str = include_str!("../../../../docs/families.md");

pub(crate) fn rows() -> Vec<Value> {
    serde_json::from_str::<Value>(TABLE).unwrap()["families"]
        .as_array()
        .unwrap()
        .clone()
}

fn added(row: &Value) -> Result<Families, Error> {
    Families::from_json(&json!({"version": 1, "families": [row]}).to_string())
}

#[test]
fn each_rows_example_is_one_call_of_its_format_and_shows_no_markup() {
    for row in rows() {
        let example = row["example"].as_str().unwrap();
        let outcome = read(example);
        assert_eq!(outcome.values(), [json!({"command": "ls"})], "{example}");
        assert_eq!(
            (outcome.text().trim(), outcome.fault()),
            ("", None),
            "{example}"
        );
        let format = row.get("format").unwrap_or(&row["name"]).as_str();
        let channel = outcome.calls()[0].channel;
        assert!(
            matches!(channel, Channel::Text(found) if Some(found.as_str()) == format),
            "{example}: {channel:?}"
        );
    }
}

#[test]
fn each_rows_example_is_prose_inside_a_fence() {
    for row in rows() {
        let answer = format!(
            "Like this:\n````\n{}\n````\n",
            row["example"].as_str().unwrap()
        );
        let outcome = read(&answer);
        assert_eq!(
            (outcome.text(), outcome.calls().len(), outcome.fault()),
            (answer, 0, None)
        );
    }
}

#[test]
fn the_manual_has_a_line_for_each_row() {
    for row in rows() {
        let text = |field: &str| row[field].as_str().unwrap();
        let example = text("example")
            .replace('\n', "⏎")
            .replace('|', "\\|")
            .replace('`', "ˋ");
        let source = if row["seen"] == true {
            "model"
        } else {
            "template"
        };
        let line = format!(
            "| `{}` | {} | {source} | `{}` |",
            text("name"),
            text("models"),
            example.trim()
        );
        assert!(MANUAL.contains(&line), "docs/families.md lacks:\n{line}");
    }
}

#[test]
fn an_added_row_is_read_beside_the_built_in_ones() {
    let row = json!({"name": "acme", "like": "qwen_coder", "section": ["", ""], "pads": false,
        "call": ["<do {name}>", "</do>"], "value": ["<with {key}>", "</with>"], "reasoning": ["<hm>", "</hm>"]});
    let mut options = ParserOptions::default();
    options.families = added(&row).unwrap();
    let mut parser = Parser::for_text(Tools::from_json(TOOLS).unwrap(), options);
    let mut outcome = Outcome::default();
    for piece in "<hm>Look.</hm><do Bash><with command>ls</with></do>[TOOL_CALLS]ListTasks[ARGS]{}"
        .split_inclusive('o')
    {
        parser.feed_text(piece);
        outcome.drain(&mut parser);
    }
    parser.finish();
    outcome.drain(&mut parser);
    assert_eq!(
        (outcome.reasoning().as_str(), outcome.values()),
        ("Look.", vec![json!({"command": "ls"}), json!({})])
    );
    assert_eq!(
        outcome
            .calls()
            .iter()
            .map(|call| call.channel)
            .collect::<Vec<_>>(),
        [Format::Custom, Format::Mistral].map(Channel::Text)
    );
}

#[test]
fn a_bad_row_names_its_field() {
    for (field, value, start) in [
        ("name", json!(""), "name:"),
        ("grammar", json!("yaml"), "grammar:"),
        ("grammar", json!("tags"), "call[0]:"),
        ("call", json!(["<a(", "</a>"]), "call[0]:"),
        ("call", json!(["{name}", "</a>"]), "call[0]:"),
        ("call", json!("<a>"), "call:"),
        ("reasoning", json!(["<a>", ""]), "reasoning[1]:"),
        ("like", json!("nothing"), "like:"),
        ("example", json!("<b>{}</b>"), "example:"),
        ("opener", json!("<a>"), "opener:"),
    ] {
        let mut row = json!({"name": "acme", "grammar": "json", "call": ["<a>", "</a>"]});
        row[field] = value;
        let message = added(&row).unwrap_err().message;
        assert!(
            message.starts_with(&format!("families[0].{start}")),
            "{message}"
        );
    }
    assert!(
        Families::from_json(r#"{"version": 2, "families": []}"#)
            .unwrap_err()
            .message
            .starts_with("version:")
    );
    assert!(Families::from_json("\u{feff}\r\n{\"version\": 1,\r\n\"families\": []}\r\n").is_ok());
}

#[test]
fn a_call_in_unknown_markup_is_a_fault_that_shows_it() {
    for answer in [
        r#"<|act|>Bash<|with|>{"command": "ls"}<|done|>"#,
        "I will look.\n<use_tool><tool>Bash</tool><command>ls</command></use_tool>",
        "<Bash>\n<command>ls</command>\n</Bash>",
        "Action: Bash\nAction Input: {\"command\": \"ls\"}",
        "✿FUNCTION✿: Bash\n✿ARGS✿: {\"command\": \"ls\"}",
        "<|act|>ListTasks<|done|>",
        "```tool_code\nBash(command=\"ls\")\n```",
    ] {
        let outcome = read(answer);
        assert_eq!(
            (outcome.calls().len(), outcome.fault()),
            (0, Some(RetryReason::UnknownFormat)),
            "{answer}"
        );
        let Some(Event::End(End {
            fault: Some(fault), ..
        })) = outcome.events.last()
        else {
            panic!("{answer}")
        };
        assert!(
            fault.detail.starts_with("unknown call format") && fault.detail.len() > 30,
            "{}",
            fault.detail
        );
    }
    for answer in [
        "I ran Bash with the command you gave.",
        "fn f() -> ListTasks {}",
        "<|act|>Other<|with|>{\"command\": \"ls\"}",
        "Use `Bash(command=\"ls\")`.",
    ] {
        assert_eq!(read(answer).fault(), None, "{answer}");
    }
}
