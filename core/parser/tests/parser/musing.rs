//! Calls that a model only weighs or shows do not run, and markers that it speaks of stay.

use toolgate_parser::{Cut, RetryReason};

use crate::support::*;

const RM: &str = r#"<tool_call>{"name": "Bash", "arguments": {"command": "rm -r x"}}</tool_call>"#;

#[test]
fn a_call_before_a_lone_closer_is_reasoning() {
    let real = block("Bash", LS);
    for closer in [
        "</think>",
        "[/THINK]",
        "</mm:think>",
        "</think:v2>",
        "<|END_THINKING|>",
        "[BEGIN FINAL RESPONSE]",
    ] {
        for musing in [
            format!("{RM} is unsafe.\n"),
            format!("{RM}\n{real} or {RM} or {} would do.", block("Nope", "{}")),
            format!("{RM} but the ` is odd."),
            r#"[TOOL_CALLS]Bash[ARGS]{"command": "rm -r x"}, no."#.into(),
            format!("{RM}\n"),
        ] {
            let outcome = read(&format!("Hm.\n{musing}{closer}\n{real}"));
            assert_eq!(
                (outcome.arguments(), outcome.cut()),
                (vec![LS], None),
                "{musing}{closer}"
            );
            assert_eq!(
                (outcome.reasoning(), outcome.text().as_str()),
                (musing, "Hm.\n")
            );
        }
    }
}

#[test]
fn a_call_that_ends_such_reasoning_runs_only_with_no_answer() {
    assert_eq!(read(&format!("Hm.\n{RM}\n</think>\n")).calls().len(), 1);
    let outcome = read(&format!("{RM} No.</think>Shall I?"));
    assert_eq!(
        (
            outcome.calls().len(),
            outcome.text().as_str(),
            outcome.fault()
        ),
        (0, "Shall I?", None)
    );
    assert_eq!(
        read(&format!("{RM}</think>Done.")).fault(),
        Some(RetryReason::ThoughtToolCall)
    );
}

#[test]
fn prose_after_a_call_is_read_for_4_kib() {
    let after = |bytes: usize| {
        setup()
            .left_open()
            .read(&format!("{RM}{}</think>No.", "x".repeat(bytes)))
    };
    assert_eq!(
        (after(4080).calls().len(), after(4080).text().as_str()),
        (0, "No.")
    );
    assert_eq!(
        (after(4100).calls().len(), after(4100).cut()),
        (1, Some(Cut::Prose))
    );
    for end in [thought("Hm"), finish("length")] {
        let outcome = setup().frames(&[content(RM), content(" Next."), end, finish("stop")]);
        assert_eq!(
            (
                outcome.calls().len(),
                outcome.cut(),
                outcome.text().as_str()
            ),
            (1, Some(Cut::Prose), "")
        );
    }
}

#[test]
fn a_closer_inside_a_later_call_or_a_span_is_no_closer() {
    for rest in [
        &block("Bash", r#"{"command": "echo </think>"}"#),
        "`</think>` ends it",
    ] {
        assert_eq!(
            read(&format!("{RM} Then {rest}")).calls().len(),
            1,
            "{rest}"
        );
    }
}

#[test]
fn each_familys_markers_hold_reasoning() {
    for (opener, closer) in [
        ("[THINK]", "[/THINK]"),
        ("<seed:think>", "</seed:think>"),
        ("<ifm|think>", "</ifm|think>"),
        ("<think:6124c78e>", "</think:6124c78e>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),
        ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
        ("<|message_model|><|content_thinking|>", "<|end_message|>"),
        (" to=self<|message|>", "<|eom|>"),
    ] {
        let outcome = read(&format!("{opener}Maybe {RM} No.{closer}Shall I?"));
        assert_eq!(
            (outcome.calls().len(), outcome.text().as_str()),
            (0, "Shall I?"),
            "{opener}"
        );
        assert_eq!(outcome.reasoning(), format!("Maybe {RM} No."));
    }
}

#[test]
fn examples_and_mentions_come_out_unchanged() {
    for answer in [
        &format!("Like this:\n\n    {RM}\n\nDo not."),
        &format!("Like this:\r\n\t{RM}"),
        &format!("Write `a call,\n{RM}` to run it."),
        r#"{"open": "<think>", "close": "</think>"}"#,
        r#"["<agent_final>", "a \" [END TOOL CALL] b", "<function=ListTasks></function>"]"#,
        "It ends with \"</think>\" or `[/THINK]`.",
        "The </think> tag ends it.",
        "Wrap it in <think> and </think>\nlike that.",
        "[think] is no marker",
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
    assert_eq!(
        read("<think>a</think>End with </think> Then go.").text(),
        "End with </think> Then go."
    );
}

#[test]
fn what_only_looks_like_code_hides_no_call() {
    for lead in [
        "    ",
        "<think>a</think>\n    ",
        "Hm.\n</think>\n    ",
        "See:\n    a[i]\n    ~~~~^^^\n",
        "See:\n~~~~^^^\n",
        "Press ` now.\n",
        "Press ` now.</think>",
        "A 5\" nail.</think>",
    ] {
        let call = block("Bash", r#"{"command": "echo `date`"}"#);
        assert_eq!(read(&format!("{lead}{call}")).calls().len(), 1, "{lead}");
    }
}
