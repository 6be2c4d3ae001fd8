//! Writes a file into a call as a model does, slips included. The `slips` fuzz target shares this.

use std::sync::LazyLock;

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Slip {
    None,
    RawNewlines,
    OneBareQuote,
    AllQuotesBare,
    NothingEscaped,
}

pub(crate) const SLIPS: [Slip; 5] = [
    Slip::None,
    Slip::RawNewlines,
    Slip::OneBareQuote,
    Slip::AllQuotesBare,
    Slip::NothingEscaped,
];

const TABLE: &str = include_str!("../../../src/family/table.json");

/// A native call and each family's example. `$JSON` stands for the arguments of `Write`. `$RAW` stands for a
/// command in a format with no escapes, and `$STRING` for one in Python.
pub(crate) static FORMS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let table: Value = serde_json::from_str(TABLE).expect("the table is JSON");
    let examples = table["families"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|row| row["example"].as_str());
    examples
        .map(form_of)
        .chain(WITH_MORE.iter().map(|&form| form.to_owned()))
        .collect()
});

/// Forms with prose, or with a second raw value.
const WITH_MORE: &[&str] = &[
    NATIVE,
    "Writing it.\n<tool_call>\n{\"name\": \"Write\", \"arguments\": $JSON}\n</tool_call>",
    "<|channel|>commentary to=functions.Write<|message|>$JSON",
    "{\"name\": \"Write\", \"parameters\": $JSON}",
    "<tool_call>\n<function=Write>\n<parameter=file_path>\na\n</parameter>\n<parameter=content>\n$RAW\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>Write<arg_key>file_path</arg_key><arg_value>a</arg_value><arg_key>content</arg_key><arg_value>$RAW</arg_value></tool_call>",
    "<minimax:tool_call><invoke name=\"Write\"><parameter name=\"content\">$RAW</parameter><parameter name=\"file_path\">a</parameter></invoke></minimax:tool_call>",
    "<｜DSML｜invoke name=\"Write\"><｜DSML｜parameter name=\"file_path\">a</｜DSML｜parameter><｜DSML｜parameter name=\"content\">$RAW</｜DSML｜parameter></｜DSML｜invoke>",
    "<|tool_call>call:Write{file_path:<|\"|>a<|\"|>,content:<|\"|>$RAW<|\"|>}<tool_call|>",
];
const NATIVE: &str = "$JSON";

fn form_of(example: &str) -> String {
    let ls = r#"{"command": "ls"}"#;
    if example.contains(ls) {
        return example.replace(ls, "$JSON").replace("Bash", "Write");
    }
    let raw = [">", "\n", "["]
        .iter()
        .fold(example.to_owned(), |form, mark| {
            form.replace(&format!("{mark}ls"), &format!("{mark}$RAW"))
        });
    raw.replace(r#"="ls")"#, "=$STRING)")
}

/// The response's body, or `None` if `slip` does not apply or leaves a reply that reads as well-formed.
/// `dice` picks the quote and the order of the keys.
pub(crate) fn reply(file: &str, slip: Slip, form: &str, dice: usize) -> Option<String> {
    let hole = ["$JSON", "$RAW", "$STRING"]
        .into_iter()
        .find(|hole| form.contains(hole));
    let hole = hole.unwrap_or_else(|| panic!("{form} has no place for a file"));
    let (before, after) = form.split_once(hole)?;
    let written = match (hole, slip) {
        ("$JSON", _) => arguments(file, slip, dice)?,
        ("$RAW", Slip::None) => file.to_owned(),
        ("$STRING", Slip::None) => Value::from(file).to_string(),
        _ => return None,
    };
    let is_json =
        serde_json::from_str::<Value>(&written).is_ok_and(|json| json == meant(file, form));
    if !is_json && form != NATIVE && has_seam(file) {
        return None;
    }
    let delta = match form {
        NATIVE => json!({"tool_calls": [{"function": {"name": "Write", "arguments": written}}]}),
        _ => json!({"content": format!("{before}{written}{after}")}),
    };
    Some(format!(
        "data: {}\n\n",
        json!({"choices": [{"delta": delta, "finish_reason": "stop"}]})
    ))
}

pub(crate) fn meant(file: &str, form: &str) -> Value {
    if form.contains("Bash") {
        json!({"command": file})
    } else {
        json!({"file_path": "a", "content": file})
    }
}

fn arguments(file: &str, slip: Slip, dice: usize) -> Option<String> {
    let quotes = file.matches('"').count();
    let applies = match slip {
        Slip::None | Slip::RawNewlines => true,
        Slip::OneBareQuote | Slip::AllQuotesBare => quotes > 0,
        // Only the two together show that a backslash may not have been escaped either.
        Slip::NothingEscaped => {
            file.contains('\n') && file.replace("\\\\", "").replace("\\\"", "").contains('"')
        }
    };
    let mut quote = 0;
    let write = |character: char| {
        quote += usize::from(character == '"');
        match (slip, character) {
            (Slip::NothingEscaped, _) | (Slip::RawNewlines, '\n') | (Slip::AllQuotesBare, '"') => {
                character.into()
            }
            (Slip::OneBareQuote, '"') if quote - 1 == dice / 2 % quotes => character.into(),
            _ => {
                let json = Value::from(character.to_string()).to_string();
                json[1..json.len() - 1].to_owned()
            }
        }
    };
    let inside: String = file.chars().map(write).collect();
    let written = match dice % 2 {
        0 => format!(r#"{{"file_path": "a", "content": "{inside}"}}"#),
        _ => format!(r#"{{"content": "{inside}", "file_path": "a"}}"#),
    };
    let mut objects = serde_json::Deserializer::from_str(&written).into_iter::<Value>();
    let is_other_json = objects.all(|json| json.is_ok_and(|json| json != meant(file, NATIVE)));
    (applies && !is_other_json).then_some(written)
}

/// Whether an end runs straight into an opener. That is how two values or two calls are written, so no
/// reader could tell it from those.
fn has_seam(file: &str) -> bool {
    let tight: String = file
        .split_whitespace()
        .collect::<String>()
        .to_ascii_lowercase();
    let openers = [
        "<tool", "[tool", "<func", "<invoke", "<param", "<arg_", "<|", "<｜", "<minimax", "{\"",
        "{'",
    ];
    let follows = |end: &str| {
        openers
            .iter()
            .any(|opener| tight.contains(&format!("{end}{opener}")))
    };
    [">", "]", "}", "},"].into_iter().any(follows) || tight.contains("<|\"|>,")
}
