//! Prose is not altered, and is not held longer than it must be.

use std::fs;
use std::path::{Path, PathBuf};

use toolgate_parser::{Cut, Dialect, RetryReason, Stop};

use crate::support::*;

fn files(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("md" | "rs" | "js" | "jsonl") => found.push(path),
            None if path.is_dir() => files(&path, found),
            _ => {}
        }
    }
}

#[test]
fn this_projects_docs_and_source_come_out_unchanged() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut paths = vec![root.join("README.md"), root.join("core/README.md")];
    for folder in [
        "docs",
        "core/src",
        "core/tests",
        "core/parser",
        "runtime-tokio/src",
        "fixtures/cases",
    ] {
        files(&root.join(folder), &mut paths);
    }
    assert!(paths.len() > 100);
    for path in paths {
        let file = fs::read_to_string(&path).unwrap();
        let is_markdown = path.extension().unwrap() == "md";
        let answer = if is_markdown {
            file
        } else {
            format!("The file:\n\n`````text\n{file}`````\n")
        };
        let outcome = setup().read_in(&answer, &[5, 64]);
        assert!(outcome.text() == answer, "{} was altered", path.display());
        assert_eq!(
            (outcome.events.len(), outcome.fault()),
            (2, None),
            "{}",
            path.display()
        );
    }
}

#[test]
fn lookalikes_stay_text() {
    for answer in [
        "  \n Leading and trailing space stay. \n",
        "A [link](x), a[0] < b, [TOOL CALL] {name}, <tool_call> and <tool_call_id>{\"a\": 1}",
        "The marker is [TOOL CALL]",
        "Use <tool_call>name</tool_call> or <function=Bash> here, then </function></tool_call>.",
        "It ends in <function=Bash>",
        "It ends in half a marker: [END TOOL",
        "Tokens such as <|end|> and <|call|> frame messages; <think> is a tag.",
        "to=do: today",
        "[Point(x=1)]",
        "[Bash(ls)]",
        "{\"name\": \"Bash\", \"arguments\": {}}",
        "See:\n{\"name\": \"Bash\", \"arguments\": {...}}\nDone.",
        "~~~\n[TOOL CALL]\n{\"name\": \"ListTasks\"}\n[END TOOL CALL]\n~~~",
    ] {
        let outcome = read(answer);
        assert_eq!(
            (
                outcome.text().as_str(),
                outcome.calls().len(),
                outcome.fault()
            ),
            (answer, 0, None)
        );
    }
}

#[test]
fn only_a_possible_marker_is_held_back() {
    for (answer, shown) in [
        ("Plain a[0] <b> text", "Plain a[0] <b> text"),
        ("Then [TOOL CA", "Then "),
        ("Code:\n```\n[TOOL CA", "Code:\n```\n[TOOL CA"),
        ("{\"rows\": [1, 2", "{\"rows\": [1, 2"),
        (
            "{\"name\": \"demo\", \"version\": \"1",
            "{\"name\": \"demo\", \"version\": \"1",
        ),
        ("A:\n{\"name\": \"demo\"}\nB", "A:\n{\"name\": \"demo\"}\nB"),
        (
            "A:\n{\"name\": \"Bash\", \"arguments\": {...}}\nB",
            "A:\n{\"name\": \"Bash\", \"arguments\": {...}}\nB",
        ),
    ] {
        assert_eq!(setup().left_open().read(answer).text(), shown);
    }
}

#[test]
fn a_closer_with_no_block_is_removed_and_is_a_fault() {
    let taught = setup().dialect(Dialect::Qwen);
    let outcome = taught.read("Done. [END TOOL CALL] Bye, `[END TOOL CALL]`.");
    assert_eq!(outcome.text(), "Done.  Bye, `[END TOOL CALL]`.");
    assert_eq!(outcome.fault(), Some(RetryReason::MalformedProtocol));
}

#[test]
fn whitespace_alone_is_an_empty_round() {
    let outcome = read(" \n");
    assert_eq!(
        (outcome.text().as_str(), outcome.fault()),
        ("", Some(RetryReason::Empty))
    );
    assert_eq!(setup().stop(Stop::MaxTokens).read("").fault(), None);
}

#[test]
fn the_earliest_stop_sequence_ends_the_prose() {
    let setup = setup().with(|options| {
        options.stop_sequences = ["", "two three", "wo", "é!"].map(Into::into).into()
    });
    let outcome = setup.read("one é two three");
    assert_eq!(
        (outcome.text().as_str(), outcome.cut()),
        ("one é t", Some(Cut::StopSequence))
    );
    assert_eq!(
        (&outcome.end().stop, outcome.fault()),
        (&Stop::Sequence("wo".into()), None)
    );
    assert_eq!(setup.read("wo").fault(), None);
    assert_eq!(setup.read("one tw").text(), "one tw");
    assert_eq!(
        setup
            .read(&format!(
                "w{}",
                block("Write", r#"{"file_path": "two", "content": ""}"#)
            ))
            .calls()
            .len(),
        1
    );
}

#[test]
fn what_may_have_been_meant_as_a_call_stays_text_and_is_reported() {
    for answer in [
        "[Bash(command=\"ls\")] is how one writes it.",
        "See:\n{\"name\": \"x\", \"args\": \"<function=ListTasks></function>\"}\nDone.",
        "Like this:\n[Bash(command=\"ls\")]",
        "{\"name\": \"Bash\", \"arguments\": {\"command\": \"ls\"}} is a call.",
        "{\"name\": \"Bash\", \"arguments\": {\"command\": \"l",
        "{\"name\": \"Write\", \"arguments\": {\"content\": \"<function=ListTasks></function> and ",
    ] {
        let outcome = read(answer);
        assert_eq!(
            (outcome.text().as_str(), outcome.calls().len()),
            (answer, 0)
        );
        assert_eq!(
            outcome.fault(),
            Some(RetryReason::UnknownFormat),
            "{answer}"
        );
    }
}
