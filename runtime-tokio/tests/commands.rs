//! `demo` and `replay`, as a user runs them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const TOOLS: &str =
    r#"{"Bash": {"type": "object", "properties": {"command": {"type": "string"}}}}"#;
const CALL: &str = "[TOOL CALL]\n{\"name\":\"Bash\",\"arguments\":{\"command\":\"echo \"hi\" now\"}}\n[END TOOL CALL]";

fn toolgate(folder: &Path, arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_toolgate"))
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap()
}

fn stdout(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A folder with `tools.json`, and `turn.sse` in which the model says `deltas`.
fn stream_of(deltas: &[&str], line_end: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let frames = deltas.iter().map(|text| {
        format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": {"content": text}}]})
        )
    });
    let stream = frames.collect::<String>() + "data: [DONE]\n";
    fs::write(
        folder.path().join("turn.sse"),
        stream.replace('\n', line_end),
    )
    .unwrap();
    fs::write(folder.path().join("tools.json"), TOOLS).unwrap();
    folder
}

#[test]
fn the_demo_delivers_each_call_once_and_no_excuse() {
    let shown = stdout(toolgate(Path::new("."), &["demo"]));
    let client_side: Vec<&str> = shown
        .lines()
        .filter_map(|line| Some(line.split_once(" | ")?.1))
        .collect();
    let client_side = client_side.join(" ");
    assert_eq!(client_side.matches("call Read").count(), 7, "{shown}");
    for command in [
        "cargo test",
        r#"grep -n \"fn main\" src/*.rs"#,
        "git push",
        "rm -rf ./build/tmp",
    ] {
        assert_eq!(
            client_side
                .matches(&format!(r#"{{"command":"{command}"}}"#))
                .count(),
            1,
            "{shown}"
        );
    }
    assert_eq!(client_side.matches("call Bash").count(), 4, "{shown}");
    assert!(
        !client_side.contains("Sorry") && !client_side.contains("TOOL CALL"),
        "{shown}"
    );
    assert!(shown.contains("of 531)"), "{shown}");
}

#[test]
fn replay_joins_prose_and_names_repairs() {
    let folder = stream_of(&["One ", "moment.\n", CALL], "\n");
    let shown = stdout(toolgate(
        folder.path(),
        &["replay", "turn.sse", "--tools", "tools.json"],
    ));
    assert!(shown.contains("text       One moment."), "{shown}");
    assert!(
        shown.contains(r#"call       Bash {"command":"echo \"hi\" now"}"#),
        "{shown}"
    );
    assert!(shown.contains("repairs: inner_quotes"), "{shown}");
}

#[test]
fn replay_prints_json_lines_whatever_the_line_ends() {
    let [plain, windows] = ["\n", "\r\n"].map(|line_end| {
        let folder = stream_of(&[CALL], line_end);
        stdout(toolgate(
            folder.path(),
            &["replay", "turn.sse", "--tools", "tools.json", "--json"],
        ))
    });
    assert_eq!(plain, windows);
    let events: Vec<Value> = plain
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        events
            .iter()
            .map(|event| &event["event"])
            .collect::<Vec<_>>(),
        ["call", "end"]
    );
    assert_eq!(
        (&events[0]["round"], &events[0]["data"]["name"]),
        (&json!(1), &json!("Bash"))
    );
}

#[test]
fn replay_reads_a_family_from_a_file() {
    let folder = stream_of(&[r#"<|act|>Bash<|with|>{"command": "ls"}<|done|>"#], "\n");
    let row =
        json!({"name": "acme", "grammar": "json", "call": ["<|act|>{name}<|with|>", "<|done|>"]});
    fs::write(
        folder.path().join("acme.json"),
        json!({"version": 1, "families": [row]}).to_string(),
    )
    .unwrap();
    let arguments = [
        "replay",
        "turn.sse",
        "--tools",
        "tools.json",
        "--families",
        "acme.json",
    ];
    let [without, with] =
        [&arguments[..4], &arguments].map(|arguments| stdout(toolgate(folder.path(), arguments)));
    assert!(
        without.contains("unknown call format") && without.contains("<|act|>"),
        "{without}"
    );
    assert!(with.contains(r#"call       Bash {"command":"#), "{with}");
}

#[test]
fn replay_takes_what_an_engine_knows() {
    let unknown = CALL.replace("Bash", "Deploy");
    let reply = format!("Hm.</think>{CALL}\nAgain:\n{CALL}\n[TOOL_CALLS]Bash[ARGS]{{}}\n{unknown}");
    let folder = stream_of(&[&reply], "\n");
    let flags = "replay --starts-in-reasoning turn.sse --tools tools.json --family bracket \
                 --cut-repeats false --cut-prose false --check-schema --provisional --spans";
    let arguments: Vec<&str> = flags.split_whitespace().collect();
    let shown = stdout(toolgate(folder.path(), &arguments));
    for line in [
        "reasoning  Hm.\n  span       text 0..3",
        "started    #0 Bash",
        "[TOOL_CALLS]Bash[ARGS]{}",
        "raw        [TOOL CALL]",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    assert_eq!(shown.matches("  call       Bash").count(), 2, "{shown}");
}

#[test]
fn replay_spells_out_what_a_terminal_would_obey() {
    let folder = stream_of(&["\u{1b}[2Jgone"], "\n");
    let shown = stdout(toolgate(folder.path(), &["replay", "turn.sse"]));
    assert!(
        shown.contains(r"\u{1b}[2Jgone") && !shown.contains('\u{1b}'),
        "{shown}"
    );

    let folder = stream_of(&["\u{9b}2Jgone"], "\n");
    let shown = stdout(toolgate(folder.path(), &["replay", "turn.sse", "--json"]));
    assert!(shown.contains(r"\u009b2Jgone"), "{shown}");
    let error = toolgate(folder.path(), &["replay", "\u{1b}[2J.sse"]).stderr;
    assert!(!error.is_empty() && !error.contains(&0x1b), "{error:?}");
}

#[test]
fn replay_names_the_file_at_fault() {
    let folder = stream_of(&[], "\n");
    let faults: [(&[&str], &str); 3] = [
        (&["replay", "absent.sse"], "cannot read absent.sse"),
        (&["replay", "tools.json"], "tools.json: the file is neither"),
        (
            &["replay", "turn.sse", "--tools", "turn.sse"],
            "turn.sse: the tools are not",
        ),
    ];
    for (arguments, expected) in faults {
        let output = toolgate(folder.path(), arguments);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && message.contains(expected),
            "{message}"
        );
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let output = Command::new(env!("CARGO_BIN_EXE_toolgate"))
            .args(["completions", shell])
            .output()
            .unwrap();
        let script = String::from_utf8(output.stdout).unwrap();
        assert!(
            script.contains("doctor") && script.contains("log-format"),
            "{shell}"
        );
    }
}
