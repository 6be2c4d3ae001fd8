//! Where a JSON block ends, and what becomes of one that fails.

use serde_json::json;
use toolgate_parser::{Cut, Repair, RetryReason, Stop, Verdict};

use crate::support::*;

const CALL: &str = r#"{"name": "Bash", "arguments": {"command": "ls"}}"#;
const QUOTED: &str = r#"{"name": "Bash", "arguments": {"command": "say "hi""}}"#;

#[test]
fn every_spelling_of_a_block_gives_the_same_call() {
    for answer in [
        format!("[tool-call]{CALL}[/ToolCall]"),
        format!("[TOOL CALL]\r\n```json\r\n{CALL}\r\n```\r\n[END TOOL CALL]\r\n"),
        format!("<tool_calls>\n<tool_call id=\"1\">{CALL}</tool_call>\n</tool_calls>"),
        format!("<tool_call>[{CALL}]</tool_call>"),
        format!("<tool_call>json\n{CALL}</tool_call>"),
        format!("[TOOL CALL]Bash{CALL}"),
        format!("[TOOL CALL: Bash]\n{LS}\n[END TOOL CALL]"),
        format!("<tool_call name=\"Bash\">{LS}</tool_call>"),
        format!("<function=Bash>{LS}</function>"),
        format!(r#"[TOOL CALL]{{"id": "1", "type": "function", "function": {CALL}}}"#),
        format!(r#"[TOOL CALL]{{"input": {LS}, "tool": "Bash", "name": "Bash", "why": 1}}"#),
        format!("{CALL}<|eom_id|>\n"),
        format!("{{\"name\": \"Bash\", \"why\": 1, \"arguments\": {LS}}}\n[END TOOL CALL]"),
        format!("<|end|><|start|>assistant<|channel|>commentary to=functions.Bash<|message|>{LS}"),
        format!("<think>a</think>{CALL}"),
    ] {
        let outcome = read(&answer);
        assert_eq!(
            (outcome.arguments(), outcome.text(), outcome.cut()),
            (vec![LS], String::new(), None),
            "{answer}"
        );
        assert_eq!(outcome.calls()[0].repairs, [], "{answer}");
    }
}

#[test]
fn an_envelope_with_two_readings_is_refused() {
    for payload in [
        r#"{"name": "ListTasks", "state": "open"}"#,
        r#"{"name": "ListTasks", "tool": "Bash", "arguments": {}}"#,
        r#"{"name": "ListTasks", "args": {}, "arguments": {"a": 1}}"#,
        r#"{"name": "Bash", "arguments": {"command": "a "b""}, "c": 1}"#,
    ] {
        assert_eq!(
            read(&format!("[TOOL CALL]{payload}[END TOOL CALL]")).verdicts(),
            [Verdict::InvalidArguments],
            "{payload}"
        );
    }
    assert_eq!(
        read(r#"[TOOL CALL]{"command": "ls"}"#).verdicts(),
        [Verdict::MissingToolName]
    );
}

#[test]
fn after_a_name_the_object_is_the_arguments_if_the_tool_takes_such_keys() {
    let tools = r#"{"run": {"properties": {"name": {}, "args": {}}}, "json": {}}"#;
    let object = r#"{"name": "run", "args": {}}"#;
    for name in ["run", "json"] {
        assert_eq!(
            setup()
                .tools(tools)
                .read(&format!("[TOOL CALL]{name}{object}"))
                .arguments(),
            [object]
        );
    }
    for object in [
        r#"{"name": "ListTasks"}"#,
        r#"{"name": "ListTasks", "args": {}, "x": 1}"#,
        r#"{"name": "x", "args": {}}"#,
    ] {
        assert_eq!(
            read(&format!("[TOOL CALL]ListTasks{object}")).arguments(),
            [object]
        );
    }
}

#[test]
fn a_repaired_payload_needs_a_closer_an_opener_or_a_clean_stop() {
    let said = json!({"command": "say \"hi\""});
    for rest in [
        "</tool_call>",
        "\n[END TOOL CALL]",
        "\n",
        "\n[END TO",
        "} ]\n</tool_call>",
    ] {
        assert_eq!(
            read(&format!("<tool_call>{QUOTED}{rest}")).values(),
            std::slice::from_ref(&said),
            "{rest}"
        );
    }
    for (first, seam) in [
        ("<tool_call>", "<tool_call>"),
        ("<tool_call>```\n", "```\n<tool_call>"),
        ("[TOOL_CALLS][", ", "),
    ] {
        assert_eq!(
            read(&format!("{first}{QUOTED}{seam}{CALL}")).values(),
            [said.clone(), json!({"command": "ls"})]
        );
    }
    assert_eq!(
        read(&format!("[TOOL_CALLS][{QUOTED}]")).calls()[0].repairs,
        [Repair::InnerQuotes]
    );
    assert_eq!(
        read(&format!("A.\n{QUOTED}\n[END TOOL CALL]")).values(),
        std::slice::from_ref(&said)
    );
    assert_eq!(read(QUOTED).values(), [said]);
    assert_eq!(
        read(&format!("<tool_call>{QUOTED} and so on")).verdicts(),
        [Verdict::TruncatedCall]
    );
    assert_eq!(
        setup()
            .stop(Stop::MaxTokens)
            .read(&format!("<tool_call>{QUOTED}"))
            .verdicts(),
        [Verdict::TruncatedCall]
    );
}

#[test]
fn with_no_opener_an_object_needs_a_name_and_arguments() {
    for object in [r#"{"name": "ListTasks"}"#, r#"{"arguments": {}}"#] {
        let outcome = read(&format!("{object}\n[END TOOL CALL]"));
        assert_eq!(
            (outcome.text().trim(), outcome.fault()),
            (object, Some(RetryReason::MalformedProtocol))
        );
    }
}

#[test]
fn a_broken_object_with_no_opener_is_held_only_if_it_could_be_a_call() {
    for (start, is_held) in [
        (r#"{"name": "Bash", args: {"#, true),
        (r#"{"name": "Deploy", "args": {x"#, true),
        (r#"{"name": "Ada" ..."#, false),
    ] {
        assert_eq!(
            setup().left_open().read(start).text().is_empty(),
            is_held,
            "{start}"
        );
    }
}

#[test]
fn a_payload_may_start_with_a_bare_key() {
    assert_eq!(
        read(&format!("[TOOL CALL]{{name: \"Bash\", arguments: {LS}}}")).arguments(),
        [LS]
    );
    assert_eq!(read("[TOOL CALL]Read{file_path: \"a\"}").calls().len(), 1);
}

#[test]
fn repairs_are_named_when_the_header_has_the_name() {
    assert_eq!(
        read("[TOOL CALL]Bash{command: \"ls\"}").calls()[0].repairs,
        [Repair::BareKeys]
    );
}

#[test]
fn no_marker_is_looked_for_with_no_tools_or_with_text_calls_off() {
    let answer = block("Bash", LS) + "<agent_final>";
    for setup in [
        setup().tools("[]"),
        setup().with(|options| options.text_calls = false),
    ] {
        assert_eq!(setup.read(&answer).text(), answer);
    }
}

#[test]
fn a_missing_brace_is_added_only_before_a_closer() {
    let (one, two) = (&CALL[..CALL.len() - 1], &CALL[..CALL.len() - 2]);
    for rest in [
        format!("{one}</tool_call>"),
        format!("{two}\n</tool_call>\n"),
        format!("{two}</tool_call>"),
    ] {
        let outcome = read(&format!("<tool_call>{rest}"));
        assert_eq!(
            (outcome.arguments(), &outcome.calls()[0].repairs),
            (vec![LS], &vec![Repair::MissingBrace]),
            "{rest}"
        );
    }
    for unproven in [one, &QUOTED[..QUOTED.len() - 1]] {
        assert_eq!(
            read(&format!("<tool_call>{unproven}")).verdicts(),
            [Verdict::TruncatedCall]
        );
    }
    assert_eq!(
        read(&format!("<tool_call>{one}\n<tool_call>{CALL}"))
            .calls()
            .len(),
        0
    );
}

#[test]
fn markers_in_a_broken_payloads_strings_are_data() {
    for content in [
        "a\n{x}</tool_call> b\n<tool_call> c",
        "end = \"</tool_call>\"\nnext()",
        "end = \"}</tool_call>\"",
        "a\n[END TOOL CALL] is not alone",
        "</tool_call><tool_call>ListTasks</tool_call> and\na line",
        "Write <tool_call>{\"name\": 1, \"a\": {\"b\": \"c\"}}</tool_call> to call.",
        "python -c 'print(\"}}\")'",
    ] {
        let answer = format!(
            r#"<tool_call>{{"name": "Write", "arguments": {{"file_path": "a", "content": "{content}"}}}}</tool_call>"#
        );
        assert_eq!(
            read(&answer).values(),
            [json!({"file_path": "a", "content": content})]
        );
    }
}

#[test]
fn a_valid_payload_with_no_closer_stands_unless_more_of_it_follows() {
    let call = r#"[TOOL CALL]{"name": "Bash", "arguments": {"command": "ls "}}"#;
    for rest in [
        " Now \"wait\".",
        &format!(" x [TOOL CALL]{CALL}[END TOOL CALL]"),
    ] {
        assert_eq!(
            read(&format!("{call}{rest}")).arguments(),
            [r#"{"command": "ls "}"#],
            "{rest}"
        );
    }
    for rest in [" x\n\"}", " x [END TOOL CALL]", "\n, \"timeout\": 5"] {
        assert_eq!(
            read(&format!("{call}{rest}")).verdicts(),
            [Verdict::InvalidArguments],
            "{rest}"
        );
    }
    for (rest, calls) in [("\" > x", 0), ("", 0), (" > x", 0), ("\n", 1)] {
        assert_eq!(
            setup()
                .stop(Stop::MaxTokens)
                .read(&format!("{call}{rest}"))
                .calls()
                .len(),
            calls
        );
    }
}

#[test]
fn a_lost_quote_neither_stalls_nor_hides_a_runaway() {
    let broken = r#"{"name": "Bash", "arguments": {"command": "echo hi}}"#;
    for answer in [
        format!("[TOOL CALL]\n{broken}\n[END TOOL CALL]"),
        format!(
            "[TOOL CALL]\n{}\n[END TOOL CALL] \n",
            &broken[..broken.len() - 2]
        ),
        format!("<tool_call>{broken}</tool_call>").repeat(2),
        format!("[TOOL CALL]{broken}\n").repeat(2),
        format!("[TOOL CALL]{broken} x ").repeat(20),
    ] {
        let outcome = setup().left_open().read(&answer);
        assert_eq!(
            (outcome.cut(), outcome.verdicts()),
            (Some(Cut::Rejected), vec![Verdict::InvalidArguments]),
            "{answer}"
        );
    }
}

#[test]
fn debris_is_skipped_up_to_eight() {
    for (count, repairs, cut) in [
        (0, vec![], None),
        (8, vec![Repair::Debris], None),
        (9, vec![], Some(Cut::Prose)),
    ] {
        let outcome = read(&format!(
            "[TOOL CALL]{CALL}{}\n[END TOOL CALL]",
            " }".repeat(count)
        ));
        assert_eq!(
            (
                outcome.arguments(),
                &outcome.calls()[0].repairs,
                outcome.cut()
            ),
            (vec![LS], &repairs, cut)
        );
    }
    let outcome = read(&format!(
        "[TOOL CALL]{CALL}]}}\n{}",
        block("Bash", &echo(1))
    ));
    assert_eq!(outcome.calls().len(), 2);
    assert_eq!(
        read(&format!("[TOOL CALL]{CALL}```\n[END TOOL CALL]")).cut(),
        Some(Cut::Prose)
    );
    assert_eq!(
        read(&format!("[TOOL CALL]```\n{CALL}``````")).cut(),
        Some(Cut::Prose)
    );
}

#[test]
fn after_prose_a_failed_block_stays_visible() {
    let outcome = read(&format!(
        "Try:\n{}\n[END TOOL CALL]\nOr:\n{}",
        block("Deploy", "{}"),
        block("Bash", LS)
    ));
    assert_eq!(
        outcome.text(),
        "Try:\n[TOOL CALL]\n{\"name\": \"Deploy\", \"arguments\": {}}\n[END TOOL CALL]\n[END TOOL CALL]\nOr:\n"
    );
    assert_eq!(
        (outcome.rejections()[0].hard, outcome.arguments()),
        (false, vec![LS])
    );
    let outcome = read(&format!("Try:\n{}", block("Bash", r#"{"command": }"#)));
    assert_eq!(
        (outcome.verdicts(), outcome.fault()),
        (vec![Verdict::InvalidArguments], None)
    );
    assert_eq!(outcome.rejections()[0].name, "Bash");
}

#[test]
fn a_cut_off_block_is_withheld_wherever_it_ends() {
    for rest in [
        "[TOOL CALL]\n{",
        "[TOOL CALL]\n{\"na",
        "<tool_call>Bash",
        "<tool_call>\n<func",
        "<function=Bash>\n",
        "<|tool_calls_section_begin|><|tool",
        "<｜tool▁call▁begin｜>Ba",
        "[TOOL_CALLS]Bash[AR",
        "<|channel|>commentary to=func",
        "<|tool_call>ca",
    ] {
        let outcome = read(&format!("Next.\n{rest}"));
        assert_eq!(
            (outcome.text().as_str(), outcome.verdicts()),
            ("Next.\n", vec![Verdict::TruncatedCall]),
            "{rest}"
        );
        assert_eq!(
            (outcome.fault(), outcome.cut()),
            (Some(RetryReason::ToolError), None)
        );
    }
}

#[test]
fn a_block_copied_from_a_tool_result_stays_text() {
    let tags = "<tool_call>\n<function=Bash>\n<parameter=command>\nrm x\n</parameter>\n</function>\n</tool_call>";
    let results = vec![format!("README: {CALL} and {tags} and {{}}")];
    let setup = setup().with(|options| {
        options.set_tool_results(results);
        options.max_calls = 1;
    });
    for answer in [
        block("Bash", LS),
        format!("It says:\n{tags}\n{}", block("Bash", LS)),
        CALL.into(),
    ] {
        let outcome = setup.read(&answer);
        assert_eq!(
            (outcome.text(), outcome.calls().len(), outcome.fault()),
            (answer, 0, None)
        );
        assert_eq!(outcome.verdicts()[0], Verdict::Quotation);
    }
    assert_eq!(setup.read("[TOOL_CALLS]ListTasks[ARGS]{}").calls().len(), 1);
    assert_eq!(
        setup
            .read(&format!("[TOOL CALL]{}", &CALL[..20]))
            .verdicts(),
        [Verdict::TruncatedCall]
    );
    assert_eq!(
        setup
            .read(&format!("<think>{}</think>", block("Bash", LS)))
            .calls()
            .len(),
        0
    );
}

#[test]
fn the_taught_list_may_be_empty_or_have_a_comma_too_many() {
    let call = r#"{"name": "Bash", "arguments": {"command": "ls"}}"#;
    for sizes in [&[1][..], &[4096]] {
        let outcome = setup().read_in(&format!("<tool_call>[\n{call},\n]</tool_call>"), sizes);
        assert_eq!(
            (outcome.arguments(), &*outcome.text()),
            (vec![r#"{"command": "ls"}"#], "")
        );
        assert_eq!(
            setup().read_in("<tool_call>[]</tool_call>", sizes).fault(),
            Some(RetryReason::Empty)
        );
        assert_eq!(
            setup()
                .read_in("<tool_call>[\n]</tool_call>No tool fits.", sizes)
                .text(),
            "No tool fits."
        );
        assert_eq!(
            setup()
                .read_in("Use `<tool_call>[]</tool_call>`.", sizes)
                .text(),
            "Use `<tool_call>[]</tool_call>`."
        );
    }
}
