//! Fragments of native calls, as servers really send them.

use serde_json::{Value, json};
use toolgate_parser::{Cut, Verdict};

use crate::support::*;

const NO_INDEX: Option<u64> = None;

fn finished(mut frames: Vec<Value>) -> Outcome {
    frames.push(finish("tool_calls"));
    setup().frames(&frames)
}

fn one_call(name: &str, pieces: &[&str]) -> Outcome {
    let rest = pieces.iter().map(|piece| fragment(0, "", "", *piece));
    finished(
        [fragment(0, "a", name, "")]
            .into_iter()
            .chain(rest)
            .collect(),
    )
}

#[test]
fn fragments_are_appended_unless_they_cannot_follow() {
    for (pieces, expected) in [
        (&["{", r#"{"a"#, r#"{"a": 1}"#][..], r#"{"a": 1}"#),
        (&[r#"{"a":"#, r#"{"a":1}}"#], r#"{"a":{"a":1}}"#),
        (&[r#"{"a":"#, r#"{"a":1"#, "}}"], r#"{"a":{"a":1}}"#),
        (&[r#"{"a":"#, r#"{"a":1}"#], r#"{"a":1}"#),
        (&[r#"{"a":"#, r#"{"a":1"#, r#"{"a":12}"#], r#"{"a":12}"#),
        (&["{'a': 'x", "{'a': 'xy'}"], r#"{"a": "xy"}"#),
        (&["{", "}", " ", r#"{"a""#, ": 1}"], r#"{"a": 1}"#),
        (&["{}", "{}", "\n"], "{}"),
        (&[r#"{"a": 1}"#, r#"{"a": 1}"#, "}"], r#"{"a": 1}"#),
        (&[r#"{"a": 1}}"#, "<|call|>"], r#"{"a": 1}"#),
        (
            &[r#"{"a": "print("}"#, r#"")"}"#],
            r#"{"a": "print(\"}\")"}"#,
        ),
        (&[r#"{"a": "b "}"#, r#"{"a": "b "}"#], r#"{"a": "b "}"#),
    ] {
        let outcome = one_call("ListTasks", pieces);
        assert_eq!(
            (outcome.arguments(), outcome.verdicts()),
            (vec![expected], vec![]),
            "{pieces:?}"
        );
    }
}

#[test]
fn two_calls_are_told_apart_by_whatever_differs() {
    let (first, second) = (echo(0), echo(1));
    let (head, tail) = second.split_at(5);
    for frames in [
        vec![
            fragment(0, "", "Bash", &*first),
            fragment(0, "", "Bash", head),
            fragment(0, "", "Bash", tail),
        ],
        vec![
            fragment(0, "a", "Bash", &*first),
            fragment(0, "b", "Bash", ""),
            fragment(0, "", "", &*second),
        ],
        vec![
            fragment(0, "a", "Bash", &*first),
            fragment(0, "a", "Bash", ""),
            fragment(0, "", "", &*second),
        ],
        vec![
            fragment(0, "", "Bash", &*first),
            fragment(0, "", "Bash", ""),
            fragment(0, "", "Bash", &*second),
            fragment(0, "", "Bash", ""),
        ],
        vec![
            fragment(NO_INDEX, "", "Bash", &*first),
            fragment(NO_INDEX, "", "Bash", head),
            fragment(NO_INDEX, "", "", tail),
        ],
        vec![
            fragment(0, "a", "Bash", "{'command': 'echo 0'}"),
            fragment(0, "b", "Bash", head),
            fragment(0, "", "", tail),
        ],
        vec![
            fragment(0, "", "Bash", "{'command': 'echo 0'}"),
            fragment(0, "", "Bash", "{'command': 'echo 1'}"),
        ],
        vec![
            fragment(0, "a", "Bash", ""),
            fragment(1, "b", "Bash", head),
            fragment(1, "", "", tail),
            fragment(0, "", "", &*first),
        ],
        vec![
            fragment(0, "a", "Bash", &*first),
            fragment(1, "b", "Bash", head),
            fragment(NO_INDEX, "", "", tail),
        ],
        vec![
            fragment(0, "a", "Bash", &*first),
            fragment(0, "a", "Bash", &*first),
            fragment(1, "", "Bash", &*second),
        ],
        vec![
            fragment(0, "a", "Bash", &*first),
            finish("tool_calls"),
            fragment("1", "", "", &*second),
            fragment(1, "", "Bash", ""),
        ],
    ] {
        let outcome = finished(frames.clone());
        assert_eq!(
            outcome.values(),
            [json!({"command": "echo 0"}), json!({"command": "echo 1"})],
            "{frames:?}"
        );
        assert_eq!(outcome.verdicts(), [], "{frames:?}");
    }
}

#[test]
fn a_call_with_no_arguments_ends_where_the_next_begins() {
    for (index, id, name, arguments) in [
        (0, "b", "Bash", ""),
        (0, "", "Bash", "{}"),
        (0, "", "Bash", ""),
        (1, "", "Bash", ""),
    ] {
        let outcome = finished(vec![
            fragment(0, "a", "ListTasks", arguments),
            fragment(index, id, name, LS),
        ]);
        assert_eq!(outcome.arguments(), ["{}", LS], "{index} {id} {arguments}");
    }
    let outcome = finished(vec![
        fragment(0, "a", "ListTasks", "{}"),
        fragment(0, "b", "ListTasks", LS),
    ]);
    assert_eq!(outcome.arguments(), ["{}", LS]);
}

#[test]
fn after_a_whole_call_a_new_name_or_id_begins_another_with_no_arguments() {
    for (first, id) in [("Bash", ""), ("ListTasks", "b")] {
        let outcome = finished(vec![
            fragment(0, "a", first, LS),
            fragment(0, id, "ListTasks", ""),
        ]);
        assert_eq!(outcome.arguments(), [LS, "{}"]);
    }
}

#[test]
fn one_call_survives_odd_heads() {
    let (head, tail) = LS.split_at(5);
    for frames in [
        vec![fragment(0, "a", "Ba", ""), fragment(0, "", "sh", LS)],
        vec![fragment(0, "a", "Ba", ""), fragment(0, "a", "Bash", LS)],
        vec![
            fragment(0, "a", "Bash", ""),
            fragment(0, "b", "Bash", head),
            fragment(0, "c", "Bash", tail),
        ],
        vec![
            fragment(NO_INDEX, "a", "Bash", head),
            fragment(0, "", "", tail),
        ],
        vec![
            fragment(0, "", "", ""),
            fragment(1, "", "Bash", LS),
            delta(json!({"tool_calls": [null, {"function": null}]})),
        ],
        vec![
            delta(json!({"function_call": {"name": "Bash", "arguments": head}})),
            delta(json!({"function_call": {"arguments": tail}})),
        ],
        vec![
            content("<tool_call>\n<function=Bash>"),
            fragment(0, "", "Bash", LS),
            content("\n</function>\n</tool_call>"),
        ],
    ] {
        let outcome = finished(frames.clone());
        assert_eq!(
            (outcome.arguments(), outcome.events.len()),
            (vec![LS], 2),
            "{frames:?}: {outcome:?}"
        );
    }
}

#[test]
fn a_lost_connection_releases_a_call_that_is_whole_and_followed() {
    let open = |frames: &[Value]| setup().frames(frames).calls().len();
    let (whole, doubtful) = (
        fragment(0, "a", "Bash", LS),
        fragment(0, "a", "Bash", r#"{"command": "a {"}"#),
    );
    assert_eq!(open(std::slice::from_ref(&whole)), 0);
    assert_eq!(open(&[whole.clone(), fragment(1, "b", "Bash", "")]), 1);
    assert_eq!(open(&[whole, content("Next")]), 1);
    assert_eq!(open(&[doubtful, fragment(1, "b", "Bash", "")]), 0);
}

#[test]
fn an_abandoned_call_is_refused_and_its_sibling_delivered() {
    let outcome = finished(vec![
        fragment(0, "a", "Bash", r#"{"command": "rm"#),
        fragment(0, "b", "Bash", LS),
    ]);
    assert_eq!(
        (outcome.verdicts(), outcome.arguments()),
        (vec![Verdict::InvalidArguments], vec![LS])
    );
}

#[test]
fn the_token_limit_cuts_off_only_the_last_call() {
    for arguments in ["", "{}", "{'a': 1}", r#"{"a": 1"#] {
        let frames = [
            fragment(0, "", "ListTasks", ""),
            fragment(1, "", "ListTasks", arguments),
            finish("length"),
        ];
        let outcome = setup().frames(&frames);
        assert_eq!(
            (outcome.arguments(), outcome.verdicts()),
            (vec!["{}"], vec![Verdict::TruncatedNativeCall])
        );
    }
    assert_eq!(
        setup()
            .frames(&[fragment(0, "", "Bash", LS), finish("length")])
            .calls()
            .len(),
        1
    );
}

#[test]
fn the_cap_ends_a_native_runaway() {
    let capped = |cap| setup().left_open().with(|options| options.max_calls = cap);
    for (index, name, arguments) in [
        (false, "Bash", LS),
        (true, "Bash", LS),
        (true, "ListTasks", ""),
        (true, "Bash", "{command: 'ls'}"),
    ] {
        let frames: Vec<_> = (0..5)
            .map(|n| fragment(if index { n } else { 0 }, "", name, arguments))
            .collect();
        let outcome = capped(4).frames(&frames);
        assert_eq!(
            (outcome.cut(), outcome.calls().len(), outcome.verdicts()),
            (Some(Cut::Cap), 1, vec![Verdict::Duplicate; 3])
        );
    }
    let interleaved = [
        fragment(0, "", "Bash", ""),
        fragment(1, "", "Bash", ""),
        fragment(1, "", "", &*echo(1)),
        fragment(0, "", "", LS),
    ];
    let outcome = capped(1).frames(&interleaved);
    assert_eq!(
        (outcome.cut(), outcome.arguments()),
        (Some(Cut::Cap), vec![LS])
    );
    let never_finished: Vec<_> = (0..6)
        .map(|index| fragment(index, "", "Bash", "{"))
        .collect();
    assert_eq!(capped(1).frames(&never_finished[..5]).cut(), None);
    assert_eq!(capped(1).frames(&never_finished).cut(), Some(Cut::Cap));
}

#[test]
fn a_native_call_is_the_only_one_beside_its_text_twin() {
    let (native, text) = (fragment(0, "", "Bash", LS), block("Bash", LS));
    for frames in [[content(&text), native.clone()], [native, content(&text)]] {
        let outcome = finished(frames.to_vec());
        assert_eq!(
            (outcome.arguments(), outcome.text()),
            (vec![LS], text.clone())
        );
    }
    let same_arguments = vec![
        fragment(0, "", "Bash", LS),
        fragment(0, "", "ListTasks", LS),
    ];
    assert_eq!(finished(same_arguments).calls().len(), 2);
}

#[test]
fn a_call_that_is_sent_again_and_again_reaches_the_cap() {
    let whole = |count| vec![fragment(0, "a", "Bash", LS); count];
    assert_eq!(
        (
            finished(whole(9)).verdicts(),
            finished(whole(10)).verdicts()
        ),
        (vec![], vec![Verdict::Duplicate])
    );
    assert_eq!(
        finished([whole(9), vec![fragment(0, "a", "Bash", echo(1)); 9]].concat()).verdicts(),
        []
    );
    let in_two_parts = (0..40)
        .flat_map(|_| [fragment(0, "a", "Bash", ""), fragment(0, "", "", LS)])
        .collect();
    for outcome in [finished(whole(40)), finished(in_two_parts)] {
        assert_eq!(
            (outcome.cut(), outcome.arguments()),
            (Some(Cut::Cap), vec![LS])
        );
    }
}

#[test]
fn a_brace_in_a_fragment_that_repeats_the_name_is_data() {
    let named = |pieces: &[&str], id: fn(usize) -> String| {
        finished(
            pieces
                .iter()
                .enumerate()
                .map(|(at, piece)| fragment(0, &id(at), "ListTasks", *piece))
                .collect(),
        )
    };
    let (same, changing) = (|_| String::new(), |at: usize| at.to_string());
    for (outcome, expected) in [
        (named(&["{}", r#"{"a": 1}"#], same), json!({"a": 1})),
        (
            named(&[r#"{"a": "#, r#"{"b": 1}}"#], same),
            json!({"a": {"b": 1}}),
        ),
        (named(&["{'a': '}", "{x", "'}"], same), json!({"a": "}{x"})),
        (named(&["{'a': '", "{x}", "'}"], same), json!({"a": "{x}"})),
        (
            named(&[r#"{"a": "}"#, r#""}"#], changing),
            json!({"a": "}"}),
        ),
    ] {
        assert_eq!(outcome.values(), [expected]);
    }
}

#[test]
fn the_latest_id_is_the_calls() {
    let frames = vec![
        fragment(0, "", "Bash", ""),
        fragment(0, "a", "", "{"),
        fragment(0, "", "", &LS[1..]),
        fragment(0, "b", "Bash", ""),
    ];
    assert_eq!(finished(frames).verdicts(), [Verdict::SchemaMismatch]);
}

#[test]
fn a_call_past_the_cap_shows_that_the_one_before_it_was_not_cut_off() {
    let frames = [
        fragment(0, "", "opt", ""),
        fragment(1, "", "opt", ""),
        finish("length"),
    ];
    let setup = setup()
        .tools(r#"{"opt": {"properties": {"a": {}}}}"#)
        .with(|options| options.max_calls = 1);
    assert_eq!(setup.frames(&frames).arguments(), ["{}"]);
}

#[test]
fn unfinished_arguments_are_not_traded_for_a_last_fragment_that_needs_repair() {
    let fragments =
        [r#"{"a": {"b": "#, r#"{"a": {"b": 1}}}"#].map(|text| fragment(0, "a", "ListTasks", text));
    let outcome = setup().frames(&[&fragments[..], &[finish("stop")]].concat());
    assert_eq!(outcome.verdicts(), [Verdict::TruncatedNativeCall]);
}
