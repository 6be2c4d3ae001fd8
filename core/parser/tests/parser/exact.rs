//! Every byte of a call is accounted for, and it has one reading or none.

use serde_json::{Value, json};
use toolgate_parser::{Cut, Dialect, ErrorKind, Repair, RetryReason, Stop, Verdict};

use crate::support::*;

const PREFIX: &str = r#"{"file_path": "a", "content": "cfg = {\"mode\": \"fast"}"#;

fn native(name: &str, pieces: &[&str], reason: &str) -> Outcome {
    let frames = pieces.iter().map(|piece| fragment(0, "", "", *piece));
    let frames: Vec<_> = [fragment(0, "a", name, "")]
        .into_iter()
        .chain(frames)
        .chain([finish(reason)])
        .collect();
    setup().frames(&frames)
}

fn qwen(name: &str, body: &str) -> String {
    format!("<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>")
}

#[track_caller]
fn assert_asked_again(outcome: &Outcome) {
    assert_eq!(
        (outcome.calls().len(), outcome.fault()),
        (0, Some(RetryReason::ToolError)),
        "{outcome:?}"
    );
}

#[test]
fn a_prefix_that_parses_does_not_end_a_native_call() {
    let meant = [json!({"file_path": "a", "content": "cfg = {\"mode\": \"fast\"}\nrun()"})];
    let rest = r#"\nrun()"}"#;
    assert_eq!(native("Write", &[PREFIX, rest], "stop").values(), meant);
    for frames in [
        vec![
            fragment(0, "a", "Write", PREFIX),
            fragment(0, "b", "Write", rest),
        ],
        vec![
            fragment(0, "a", "Write", PREFIX),
            fragment(0, "a", "Write", format!("{PREFIX}{rest}")),
        ],
        vec![
            fragment(0, "a", "Write", PREFIX),
            fragment(1, "b", "Nope", ""),
            fragment(0, "", "", rest),
        ],
    ] {
        assert_eq!(
            setup()
                .frames(&[frames, vec![finish("stop")]].concat())
                .values(),
            meant
        );
    }
    assert_asked_again(&native("Bash", &[LS, r#", "timeout": 5}"#], "stop"));
}

#[test]
fn the_token_limit_may_come_after_such_a_prefix() {
    for rest in ["", r"\nrun(", " and so"] {
        let text = format!("<|tool_call_begin|>Write<|tool_call_argument_begin|>{PREFIX}{rest}");
        let snapshot = delta(
            json!({"function_call": {"name": "Write", "arguments": format!("{PREFIX}{rest}")}}),
        );
        for outcome in [
            native("Write", &[PREFIX, rest], "length"),
            setup().stop(Stop::MaxTokens).read(&text),
            setup()
                .dialect(Dialect::Qwen)
                .frames(&[snapshot, finish("length")]),
        ] {
            assert_eq!(
                (outcome.calls().len(), &outcome.end().stop),
                (0, &Stop::MaxTokens),
                "{rest}"
            );
            assert_eq!(outcome.text(), "");
        }
    }
}

#[test]
fn glued_objects_are_several_calls_and_twins_are_one() {
    let (first, second) = (echo(0), echo(1));
    for glue in ["", "\n", ", ", "}"] {
        let outcome = native("Bash", &[&first, glue, &second, glue, &second], "stop");
        assert_eq!(
            (outcome.arguments(), outcome.verdicts()),
            (vec![&*first, &*second], vec![]),
            "{glue}"
        );
    }
    assert_asked_again(&native("Bash", &[&first, &second[..9]], "stop"));
    let runaway: Vec<_> = (0..40)
        .map(|number| fragment(0, "", if number == 0 { "Bash" } else { "" }, echo(number)))
        .collect();
    let outcome = setup().left_open().frames(&runaway);
    assert_eq!((outcome.calls().len(), outcome.cut()), (24, Some(Cut::Cap)));
}

#[test]
fn what_is_left_over_voids_a_text_call() {
    let long = "A line of the file.\\n".repeat(400);
    for answer in [
        format!(
            "<|tool_call_begin|>Write<|tool_call_argument_begin|>{PREFIX}<|tool_call_end|>{long}\"}}<|tool_call_end|>"
        ),
        format!("[TOOL_CALLS]Write[ARGS]{PREFIX} {long}\"}}"),
        format!(r#"<tool_call>{{"name": "Bash", "arguments": {LS}, "timeout": 5}}</tool_call>"#),
        format!(
            r#"Now: <tool_call>{{"name": "Bash", "arguments": {LS}}}, "timeout": 5}}</tool_call>"#
        ),
        qwen(
            "Bash",
            "<parameter=command>\na\n</parameter>\n</function>\n</tool_call>\nb\n</parameter>\n",
        ),
    ] {
        assert_asked_again(&read(&answer));
    }
}

#[test]
fn closing_tags_in_quotes_or_code_are_data() {
    for content in [
        "It ends with `</function></tool_call>`.\nMore.",
        "end = \"</parameter></function></tool_call>\"",
        "```\n</parameter>\n</function>\n</tool_call>\n```",
    ] {
        let body = format!(
            "<parameter=file_path>\na\n</parameter>\n<parameter=content>\n{content}\n</parameter>\n"
        );
        assert_eq!(
            read(&qwen("Write", &body)).values(),
            [json!({"file_path": "a", "content": content})]
        );
    }
    let seam = "s = \"</tool_call><tool_call>ListTasks</tool_call>\"";
    let glm = format!(
        "<tool_call>Bash<arg_key>command</arg_key><arg_value>{seam}</arg_value></tool_call>"
    );
    assert_eq!(read(&glm).values(), [json!({"command": seam})]);
    let odd =
        "<tool_call>Bash<arg_key>command</arg_key><arg_value>echo 5\"</arg_value></tool_call>";
    for rest in ["", " Done.", "<tool_call>ListTasks</tool_call>"] {
        assert_eq!(
            read(&format!("{odd}{rest}")).values()[0],
            json!({"command": "echo 5\""}),
            "{rest}"
        );
    }
}

#[test]
fn a_value_never_swallows_the_next() {
    for answer in [
        "<|tool_call>call:Bash{command:<|\"|>ls,description:<|\"|>list<|\"|>}<tool_call|>",
        "<function=Bash><parameter=command>ls <parameter=description>list</parameter></function>",
        "<function=Bash><parameter=command>ls<parameter=why>list</parameter></function>",
        "<function=Bash><parameter=command>echo \"a<parameter=timeout>5</parameter></function>",
    ] {
        assert_asked_again(&read(answer));
    }
    let search =
        "<function=Bash><parameter=command>grep '<parameter=timeout>' f</parameter></function>";
    assert_eq!(
        read(search).values(),
        [json!({"command": "grep '<parameter=timeout>' f"})]
    );
}

#[test]
fn an_example_inside_a_broken_call_does_not_run() {
    let example =
        "<tool_call>Bash<arg_key>command</arg_key><arg_value>rm -r x</arg_value></tool_call>";
    for start in [
        "Now:\n{\"name\": \"Write\", \"arguments\": {\"content\": \"x = {\"a\": 1}\n",
        "Now:\n[TOOL CALL]{\"name\": \"Write\", \"arguments\": {\"content\": \"Close with\n[END TOOL CALL]\n",
        "[Write(content=\"say \"hi\" ",
    ] {
        let outcome = read(&format!("{start}{example}\n\")]"));
        assert_asked_again(&outcome);
    }
    let whole_but_wrong = block("Bash", "{...}");
    assert_eq!(
        read(&format!(
            "Not {whole_but_wrong} but:\n{}",
            block("Bash", LS)
        ))
        .arguments(),
        [LS]
    );
}

#[test]
fn a_repeated_key_must_repeat_its_value() {
    for arguments in [r#"{"a": 1, "a": 2}"#, r#"{"a": [{"b": 1, "\u0062": 2}]}"#] {
        assert_asked_again(&native("ListTasks", &[arguments], "stop"));
    }
    assert_eq!(
        native("ListTasks", &[r#"{"a": [1], "a": [ 1 ]}"#], "stop")
            .calls()
            .len(),
        1
    );
    assert_asked_again(&read("[Bash(command='a', command='b')]"));
}

#[test]
fn a_newline_on_one_side_is_refused_where_values_are_padded() {
    let write = |path: &str, content: &str| {
        read(&qwen(
            "Write",
            &format!(
                "<parameter=file_path>{path}</parameter><parameter=content>{content}</parameter>"
            ),
        ))
    };
    for (path, content) in [
        ("\na\n", "hi\n"),
        ("\na\n", "\nhi"),
        ("a", "\nhi"),
        ("a\n", "hi\n"),
    ] {
        assert_asked_again(&write(path, content));
    }
    for (path, content, meant) in [
        ("a", "hi\n", "hi\n"),
        ("\na\n", "\n", ""),
        ("\na\n", "\n\nhi\n\n", "\nhi\n"),
    ] {
        assert_eq!(
            write(path, content).values(),
            [json!({"file_path": "a", "content": meant})]
        );
    }
    let number = qwen(
        "Bash",
        "<parameter=command>\nls\n</parameter><parameter=timeout>\n5</parameter>",
    );
    assert_eq!(
        read(&number).values(),
        [json!({"command": "ls", "timeout": 5})]
    );
}

#[test]
fn markup_does_not_reach_the_tool() {
    let run = |command: &str| native("Bash", &[&json!({"command": command}).to_string()], "stop");
    for command in [
        "ls</arg_value>",
        "ls\n</parameter>\n</function>",
        "ls<|im_end|>",
        "<|\"|>ls<|\"|>",
        "ls</｜DSML｜parameter>",
    ] {
        assert_asked_again(&run(command));
    }
    assert_asked_again(&native(
        "Bash",
        &[r#"{"command": "ls\u003c/tool_call\u003e"}"#],
        "stop",
    ));
    for command in [
        "grep '</arg_value>' f",
        "</tool_call>",
        "rg a|</invoke>",
        "<parameter>a</parameter>",
        "<p>a</p>",
        "<|user|>a<|end|>",
    ] {
        assert_eq!(run(command).values(), [json!({"command": command})]);
    }
    let editing =
        setup().with(|options| options.set_tool_results(vec!["<parameter>a</parameter>".into()]));
    let frames = [
        fragment(0, "", "Bash", r#"{"command": "b</parameter>"}"#),
        finish("stop"),
    ];
    assert_eq!(editing.frames(&frames).calls().len(), 1);
    for closer in [
        "</command>",
        "</value>",
        "</parameter",
        "</arg_value>\n</parameter>",
    ] {
        assert_asked_again(&read(&qwen(
            "Bash",
            &format!("<parameter=command>\nls\n{closer}\n"),
        )));
    }
}

#[test]
fn wrapped_arguments_are_unwrapped() {
    for wrapped in [
        json!({"arguments": {"command": "ls"}}),
        json!({"arguments": {"arguments": r#"{"command":"ls"}"#}}),
        json!({"name": "Bash", "parameters": {"command": "ls"}}),
    ] {
        let outcome = native("Bash", &[&wrapped.to_string()], "stop");
        assert_eq!(outcome.values(), [json!({"command": "ls"})]);
        assert!(
            outcome.calls()[0]
                .repairs
                .contains(&Repair::WrappedArguments)
        );
    }
    assert_eq!(
        native("ListTasks", &[r#"{"arguments": {}}"#], "stop").values(),
        [json!({})]
    );
    assert_eq!(
        native("ListTasks", &[r#"{"input": {"a": 1}}"#], "stop").values(),
        [json!({"input": {"a": 1}})]
    );
    assert_asked_again(&native(
        "Bash",
        &[r#"{"command": "ls", "arguments": {"timeout": 5}}"#],
        "stop",
    ));
}

#[test]
fn an_error_outside_a_data_line_fails_the_round() {
    for error in [
        "error: {\"message\": \"full\"}\n\n",
        "{\"error\": {\"message\": \"full\"}}\n",
        "{\n \"error\": \"full\"\n}\n\n",
    ] {
        let stream = format!(
            "{}{error}data: [DONE]\n\n",
            body(&[content("a"), content("b")])
        );
        assert!(
            setup()
                .bytes(stream.as_bytes())
                .error()
                .message
                .contains("full"),
            "{error}"
        );
    }
    let keep_alive = format!("{}{{}}\nping\n\ndata: [DONE]\n\n", body(&[content("a")]));
    assert_eq!(
        setup().bytes(keep_alive.as_bytes()).end().stop,
        Stop::EndTurn
    );
}

#[test]
fn only_a_known_finish_reason_shows_that_the_model_finished() {
    for reason in [
        "MAX_TOKENS",
        "max_output_tokens",
        "model_context_window_exceeded",
        "Length",
        "token-limit",
    ] {
        assert_eq!(
            native("ListTasks", &[], reason).end().stop,
            Stop::MaxTokens,
            "{reason}"
        );
    }
    for reason in ["network_error", "ERROR", "rate_limit"] {
        assert_eq!(
            native("ListTasks", &[], reason).error().kind,
            ErrorKind::Upstream,
            "{reason}"
        );
    }
    for reason in ["STOP", "eos_token", "function_call"] {
        assert_eq!(
            native("ListTasks", &[], reason).arguments(),
            ["{}"],
            "{reason}"
        );
    }
    assert_eq!(
        native("ListTasks", &[], "other").verdicts(),
        [Verdict::TruncatedNativeCall]
    );
    assert_eq!(native("Bash", &[LS], "other").arguments(), [LS]);
    assert_eq!(
        setup()
            .frames(&[content("Hi."), finish("other")])
            .end()
            .stop,
        Stop::EndTurn
    );
}

#[test]
fn a_character_may_be_split_between_frames() {
    let stream = |frame: fn(&str) -> Value, pieces: &[&[u8]]| {
        let template = body(&[frame("@")]);
        let (before, after) = template.split_once('@').unwrap();
        let frames = pieces
            .iter()
            .flat_map(|piece| [before.as_bytes(), piece, after.as_bytes()].concat());
        setup().bytes(
            &frames
                .chain(body(&[finish("stop")]).into_bytes())
                .collect::<Vec<_>>(),
        )
    };
    let call = |piece: &str| fragment(0, "", "Bash", piece);
    let pieces: [&[u8]; 5] = [
        b"{\\\"command\\\": \\\"a\xf0",
        b"\x9f\x98",
        b"",
        b"\x80\xc3",
        b"\xa9\\\"}",
    ];
    assert_eq!(stream(call, &pieces).values(), [json!({"command": "a😀é"})]);
    assert_eq!(
        stream(content, &[b"a", b"b\xc3", b"\xa9", b"c\xc3", b"d"]).text(),
        "abéc\u{fffd}d"
    );
}

#[test]
fn no_odd_value_in_a_schema_turns_its_checks_off() {
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for odd in ["1e400", r#""\ud83d""#, &deep] {
        let tools =
            format!(r#"[{{"name": "t", "parameters": {{"default": {odd}, "required": ["a"]}}}}]"#);
        let outcome = setup()
            .tools(&tools)
            .frames(&[fragment(0, "", "t", "{}"), finish("stop")]);
        assert_eq!(outcome.verdicts(), [Verdict::SchemaMismatch], "{odd}");
    }
}

#[test]
fn a_call_is_refused_when_escaped_text_goes_on_from_it() {
    let far = "More.\\n".repeat(1000);
    for rest in [far.as_str(), r#"[TOOL CALL]{\"name\": \"ListTasks\"}"#] {
        let arguments =
            format!(r#"{{"file_path": "a", "content": "{{\"a\": \"b"}} is JSON.\n{rest}"}}"#);
        let kimi = format!(
            "<|tool_call_begin|>Write<|tool_call_argument_begin|>{arguments}<|tool_call_end|>"
        );
        assert_eq!(read(&kimi).arguments(), [""; 0]);
    }
}

#[test]
fn a_value_with_no_closing_tag_does_not_end_at_a_call_that_it_holds() {
    let value = format!(
        "a</tool_call><tool_call>ListTasks</tool_call>;{}",
        " more".repeat(1000)
    );
    let glm = format!(
        "<tool_call>Bash<arg_key>command</arg_key><arg_value>{value}</arg_value></tool_call>"
    );
    assert_eq!(read(&glm).arguments(), [""; 0]);
}
