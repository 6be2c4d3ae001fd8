//! Qwen's snapshots of native calls, and its result frames.

use serde_json::{Value, json};
use toolgate_parser::{Cut, Dialect, RetryReason, Verdict};

use crate::support::*;

fn qwen(frames: &[Value]) -> Outcome {
    setup().dialect(Dialect::Qwen).frames(frames)
}

fn snapshot(name: &str, arguments: &str) -> Value {
    delta(json!({"phase": "answer", "function_call": {"name": name, "arguments": arguments}}))
}

fn platform(id: &str, arguments: &str) -> Value {
    delta(
        json!({"phase": "answer", "function_id": id, "function_call": {"name": "Bash", "arguments": arguments}}),
    )
}

fn result(name: &str) -> Value {
    delta(json!({"role": "function", "name": name, "content": "Tool does not exists."}))
}

#[test]
fn a_snapshot_replaces_the_last_unless_it_is_shorter_and_unfinished() {
    for frames in [
        [
            snapshot("", ""),
            snapshot("Bash", r#"{"command": "a very long"#),
            snapshot("", LS),
        ],
        [
            snapshot("Bash", r#"{"command": "l"#),
            snapshot("", LS),
            snapshot("Bash", LS),
        ],
        [
            snapshot("Bash", "{'command': 'xx'}"),
            snapshot("", "{'command': 'ls'}"),
            snapshot("Bash", "{'comm"),
        ],
    ] {
        let outcome = qwen(&frames);
        assert_eq!(
            (outcome.arguments(), outcome.verdicts()),
            (vec![LS], vec![])
        );
    }
}

#[test]
fn a_snapshot_starts_a_call_if_it_is_empty_or_does_not_extend_a_whole_one() {
    assert_eq!(
        qwen(&[snapshot("Bash", LS), snapshot("Bash", &echo(1))])
            .calls()
            .len(),
        2
    );
    let restarted = qwen(&[
        snapshot("Bash", r#"{"command": "a longer"#),
        snapshot("Bash", ""),
        snapshot("Bash", LS),
    ]);
    assert_eq!(
        (restarted.verdicts(), restarted.arguments()),
        (vec![Verdict::InvalidArguments], vec![LS])
    );
}

#[test]
fn an_id_makes_a_call_the_platforms() {
    assert_eq!(
        qwen(&[platform("a", "{"), platform("a", "{}"), platform("b", "{}")]).verdicts(),
        [Verdict::UnknownTool; 2]
    );
    let outcome = qwen(&[snapshot("Bash", "{"), platform("a", LS)]);
    assert_eq!(
        (outcome.verdicts(), outcome.fault()),
        (vec![Verdict::UnknownTool], Some(RetryReason::ToolError))
    );
    assert_eq!(
        qwen(&[platform("a", "{"), snapshot("Bash", LS)])
            .calls()
            .len(),
        0
    );
    assert_eq!(
        qwen(&[
            platform("a", LS),
            snapshot("Bash", ""),
            snapshot("Bash", LS)
        ])
        .arguments(),
        [LS]
    );
    let no_tools = setup().dialect(Dialect::Qwen).tools("[]").frames(&[
        platform("a", LS),
        result("Bash"),
        content("Hi."),
    ]);
    assert_eq!(
        (
            no_tools.text().as_str(),
            no_tools.verdicts(),
            no_tools.fault()
        ),
        ("Hi.", vec![], None)
    );
}

#[test]
fn excuses_are_withheld_only_for_the_clients_tools() {
    let outcome = qwen(&[result("Bash"), thought("Odd."), content("Sorry.")]);
    assert_eq!(
        (outcome.events.len(), outcome.fault()),
        (1, Some(RetryReason::Intercepted))
    );
    assert_eq!(qwen(&[result("Deploy"), content("Hi.")]).text(), "Hi.");
    assert_eq!(
        qwen(&[snapshot("Deploy", "{}"), content("Hi.")]).text(),
        "Hi."
    );
}

#[test]
fn the_early_stop_needs_an_admitted_call_and_every_result() {
    let cut = |frames: &[Value]| qwen(frames).cut();
    let (call, other) = (snapshot("Bash", LS), snapshot("ListTasks", "{}"));
    assert_eq!(
        cut(&[call.clone(), result(""), content("x")]),
        Some(Cut::EarlyStop)
    );
    assert_eq!(
        cut(&[
            call.clone(),
            result("Bash"),
            platform("a", "{"),
            thought("x")
        ]),
        Some(Cut::EarlyStop)
    );
    assert_eq!(cut(&[call.clone(), content("x"), content("y")]), None);
    assert_eq!(cut(&[call.clone(), result("Read"), content("x")]), None);
    assert_eq!(
        cut(&[call.clone(), result("Bash"), other.clone(), thought("x")]),
        None
    );
    assert_eq!(cut(&[call, other, result("ListTasks"), content("x")]), None);
    assert_eq!(
        cut(&[snapshot("Bash", "{}"), result("Bash"), content("x")]),
        None
    );
}

#[test]
fn a_call_that_is_sent_again_and_again_reaches_the_cap() {
    let repeats = |count| {
        qwen(
            &(0..count)
                .flat_map(|_| [snapshot("Bash", LS), result("Bash")])
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(
        (repeats(9).verdicts(), repeats(10).verdicts()),
        (vec![], vec![Verdict::Duplicate])
    );
    assert_eq!(
        (repeats(40).cut(), repeats(40).arguments()),
        (Some(Cut::Cap), vec![LS])
    );
}

#[test]
fn an_empty_snapshot_is_a_call_unless_the_round_was_cut_off() {
    assert_eq!(qwen(&[snapshot("ListTasks", "")]).arguments(), ["{}"]);
    assert_eq!(
        qwen(&[snapshot("ListTasks", ""), finish("length")]).verdicts(),
        [Verdict::TruncatedNativeCall]
    );
    assert_eq!(
        qwen(&[snapshot("Bash", LS), finish("length")]).arguments(),
        [LS]
    );
    assert_eq!(
        qwen(&[snapshot("Bash", "{")]).verdicts(),
        [Verdict::TruncatedNativeCall]
    );
    assert_eq!(
        qwen(&[snapshot("Bash", "{"), result("Bash")]).verdicts(),
        [Verdict::InvalidArguments]
    );
}

#[test]
fn reasoning_does_not_close_a_call() {
    assert_eq!(
        qwen(&[snapshot("Bash", "{"), thought("x"), snapshot("Bash", LS)]).verdicts(),
        []
    );
}

#[test]
fn a_call_begun_in_reasoning_is_the_clients_only_once_the_answer_has_it() {
    let mused =
        delta(json!({"phase": "think", "function_call": {"name": "Bash", "arguments": LS}}));
    assert_eq!(
        qwen(&[mused.clone(), mused.clone()]).fault(),
        Some(RetryReason::ThoughtToolCall)
    );
    assert_eq!(qwen(&[mused, snapshot("Bash", LS)]).arguments(), [LS]);
}

#[test]
fn a_late_copy_has_the_same_owner_and_the_same_name_or_none() {
    let after_call = |frame: Value| {
        let outcome = qwen(&[snapshot("Bash", LS), result("Bash"), frame]);
        (outcome.calls().len(), outcome.verdicts())
    };
    assert_eq!(after_call(snapshot("", LS)), (1, vec![]));
    assert_eq!(after_call(snapshot("ListTasks", LS)), (2, vec![]));
    assert_eq!(
        after_call(platform("a", LS)),
        (1, vec![Verdict::UnknownTool])
    );
    assert_eq!(
        qwen(&[snapshot("Bash", ""), result("Bash"), snapshot("Bash", "")])
            .verdicts()
            .len(),
        2
    );
}

#[test]
fn a_snapshot_that_never_changes_reaches_the_cap_if_it_is_a_whole_call_of_the_clients() {
    assert_eq!(qwen(&vec![snapshot("Bash", LS); 10]).verdicts(), []);
    assert_eq!(
        qwen(&vec![snapshot("Bash", LS); 11]).verdicts(),
        [Verdict::Duplicate]
    );
    assert_eq!(qwen(&vec![snapshot("Bash", LS); 300]).cut(), Some(Cut::Cap));
    for frame in [snapshot("Bash", "{"), platform("a", LS)] {
        assert_eq!(qwen(&vec![frame; 300]).verdicts().len(), 1);
    }
}
