//! Shell commands and source snippets whose quotes were left unescaped.

use serde_json::{Value, json};
use toolgate_parser::Stop;

use crate::support::*;

fn corpus() -> Vec<String> {
    include_str!("../../../../fixtures/quotes.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// `text` escaped as JSON but for its quotes.
fn unescaped(text: &str) -> String {
    let escape = |part| Value::from(part).to_string();
    let parts: Vec<String> = text
        .split('"')
        .map(escape)
        .map(|json| json[1..json.len() - 1].to_owned())
        .collect();
    parts.join("\"")
}

#[test]
fn nearly_all_come_back_intact_and_none_altered() {
    type Shape = fn(&str, &str) -> (Outcome, Value);
    let shapes: [Shape; 4] = [
        |written, meant| {
            let frames = [
                fragment(0, "", "Bash", format!(r#"{{"command": "{written}"}}"#)),
                finish("stop"),
            ];
            (
                setup().bytes_in(body(&frames).as_bytes(), 64),
                json!({"command": meant}),
            )
        },
        |written, meant| {
            (
                setup().read_in(
                    &block("Bash", &format!(r#"{{"command": "{written}"}}"#)),
                    &[4],
                ),
                json!({"command": meant}),
            )
        },
        |written, meant| {
            let arguments =
                format!(r#"{{"command": "{written}", "description": "Run it", "timeout": 5}}"#);
            (
                setup().read_in(&block("Bash", &arguments), &[4]),
                json!({"command": meant, "description": "Run it", "timeout": 5}),
            )
        },
        |written, meant| {
            let arguments = format!(
                r#"{{"file_path": "a", "old_string": "{written}", "new_string": "{written}"}}"#
            );
            let answer =
                format!(r#"<tool_call>{{"name": "Edit", "arguments": {arguments}}}</tool_call>"#);
            (
                setup().read_in(&answer, &[4]),
                json!({"file_path": "a", "old_string": meant, "new_string": meant}),
            )
        },
    ];
    let corpus = corpus();
    assert!(corpus.len() >= 500);
    for (shape, least_percent) in shapes.into_iter().zip([97, 97, 95, 95]) {
        let mut refused = Vec::new();
        for text in &corpus {
            match shape(&unescaped(text), text) {
                (outcome, _) if outcome.calls().is_empty() => refused.push(text),
                (outcome, meant) => assert_eq!(outcome.values(), [meant]),
            }
        }
        assert!(
            refused.len() * 100 <= corpus.len() * (100 - least_percent),
            "{refused:#?}"
        );
    }
}

#[test]
fn one_that_lost_its_last_quote_is_refused() {
    let mut delivered = Vec::new();
    for text in corpus()
        .iter()
        .filter(|text| text.matches('"').count() % 2 == 0)
    {
        let Some(shortened) = text.strip_suffix('"') else {
            continue;
        };
        let outcome = setup().read_in(
            &block(
                "Bash",
                &format!(r#"{{"command": "{}"}}"#, unescaped(shortened)),
            ),
            &[64],
        );
        delivered.extend(outcome.values());
    }
    assert_eq!(delivered, [] as [Value; 0]);
}

#[test]
fn none_is_completed_when_cut_off() {
    for text in corpus().iter().step_by(5) {
        let answer = format!(
            r#"[TOOL CALL]{{"name": "Bash", "arguments": {{"command": "{}"}}}}"#,
            unescaped(text)
        );
        for (end, _) in answer.char_indices().skip(55) {
            let outcome = setup()
                .stop(Stop::EndTurn)
                .read_in(&answer[..end], &[usize::MAX]);
            assert_eq!(outcome.values(), [] as [Value; 0], "{}", &answer[..end]);
        }
    }
}
