//! What is particular to each family's format.

use serde_json::json;
use toolgate_parser::{Cut, RetryReason, Stop, Verdict};

use crate::support::*;

fn qwen(name: &str, body: &str) -> String {
    format!("<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>")
}

fn write(content: &str) -> String {
    qwen(
        "Write",
        &format!(
            "<parameter=content>\n{content}\n</parameter>\n<parameter=file_path>\na\n</parameter>\n"
        ),
    )
}

#[test]
fn a_tool_may_have_no_arguments() {
    for answer in [
        &qwen("ListTasks", ""),
        "<tool_call>ListTasks</tool_call>",
        "<invoke name='ListTasks'></invoke>",
        "<｜DSML｜invoke name=\"ListTasks\">\n</｜DSML｜invoke>",
        "<|tool_call_begin|> functions.ListTasks:12 <|tool_call_argument_begin|> <|tool_call_end|>",
        "<｜tool▁call▁begin｜>ListTasks<｜tool▁call▁end｜>",
        "[TOOL_CALLS]ListTasks[CALL_ID]a1[ARGS]{}</s>",
        " to=functions.ListTasks<|channel|>commentary json<|message|>{}<|call|><|start|>assistant",
        "<|tool_call>call:ListTasks{}<tool_call|><|tool_response>",
        "<|tool_call>call:ListTasks<tool_call|>",
        "[ ListTasks( ), ]\n",
    ] {
        let outcome = read(answer);
        assert_eq!(
            (outcome.arguments(), outcome.events.len()),
            (vec!["{}"], 2),
            "{answer}: {outcome:?}"
        );
    }
}

#[test]
fn a_values_tag_or_the_outer_tag_may_be_missing() {
    for answer in [
        &qwen("Bash", "<parameter=command>\nls\n<parameter=timeout>\n5\n"),
        "<function=Bash><parameter=command>ls<parameter=timeout>5</function>",
        "<tool_call>\r\n<function=Bash>\r\n<parameter=command>\r\nls\r\n</parameter>\r\n<parameter=timeout>\r\n5\r\n</parameter>\r\n</function>",
        "<tool_call>Bash\n<arg_key>command</arg_key>\nls\n<arg_key>timeout</arg_key><arg_value>5</tool_call>",
        "<function_calls><invoke name=\"Bash\">\n  <parameter name=\"command\">ls\n  <parameter name=timeout>5\n</invoke></function_calls>",
        "<tool_call><function=Bash><parameter=command>ls</parameter><parameter=timeout>5</parameter></function> Done.",
    ] {
        assert_eq!(
            read(answer).arguments(),
            [r#"{"command":"ls","timeout":5}"#],
            "{answer}"
        );
    }
}

#[test]
fn the_calls_own_closing_tag_may_not() {
    let open = "<tool_call>\n<function=Bash>\n<parameter=command>\nls\n";
    for rest in [
        "",
        "</parameter>\n",
        "</parameter>\n</tool_call>",
        "</function>",
        "</function> a",
    ] {
        assert_eq!(
            read(&format!("{open}{rest}")).verdicts(),
            [Verdict::TruncatedCall],
            "{rest}"
        );
    }
    for answer in [
        format!("{open}</parameter>\n</tool_call>\n").repeat(2),
        open.repeat(11),
    ] {
        let outcome = setup().left_open().read(&answer);
        assert_eq!(
            (outcome.calls().len(), outcome.cut()),
            (0, Some(Cut::Rejected))
        );
    }
}

#[test]
fn a_value_may_hold_the_formats_own_tags() {
    for content in [
        "a</parameter>b</function>c</tool_call>d",
        "</parameter>",
        "<parameter=a> opens a value",
        "</parameter>\n</function>\nmore",
        "grep \"<parameter=file_path>\" and <function=Bash> alone",
        "<parameter=a>\n1\n</parameter>\n<parameter=b>\n2\n</parameter>",
        &format!(
            "Example:\n{}\nEnd.",
            qwen("Write", "<parameter=file_path>\nb\n</parameter>\n")
        ),
        &qwen("ListTasks", ""),
    ] {
        assert_eq!(
            read(&write(content)).values(),
            [json!({"content": content, "file_path": "a"})]
        );
    }
}

#[test]
fn a_garbled_or_cut_off_call_is_no_part_of_the_one_before_it() {
    let first = "<minimax:tool_call><invoke name=\"Bash\"><parameter name=\"command\">ls</parameter></invoke>";
    let garbled = "<invoke name=\"Bash\"><paramXter name=\"command\">pwd</parameter></invoke></minimax:tool_call>";
    let limited = setup().stop(Stop::MaxTokens);
    assert_eq!(
        limited
            .read(&format!("{first}\n{}", &garbled[..8]))
            .values(),
        [json!({"command": "ls"})]
    );
    // Its closing tags could also be the first call's, so the model is asked for both again.
    let outcome = read(&format!("{first}{garbled}"));
    assert_eq!(
        (outcome.calls().len(), outcome.fault()),
        (0, Some(RetryReason::ToolError))
    );
    assert_eq!(limited.read(first).verdicts(), [Verdict::TruncatedCall]);
}

#[test]
fn tags_with_two_readings_are_refused() {
    for body in [
        "<parameter=command>\nls\n</parameter>\n<parameter=command>\npwd\n</parameter>\n",
        "<parameter=command>\nls\n<parameter=reason>\nwhy\n</parameter>\n",
    ] {
        assert_eq!(
            read(&qwen("Bash", body)).verdicts(),
            [Verdict::InvalidArguments],
            "{body}"
        );
    }
}

#[test]
fn only_qwens_format_pads_its_values() {
    let glm = "<tool_call>Bash<arg_key>command</arg_key><arg_value>\nls\n</arg_value></tool_call>";
    assert_eq!(read(glm).values(), [json!({"command": "\nls\n"})]);
    assert_eq!(read(&write("\r\na\r")).values()[0]["content"], "\r\na\r");
}

#[test]
fn several_calls_share_a_section() {
    let kimi = |n| {
        format!(
            "<|tool_call_begin|>functions.Bash:{n}<|tool_call_argument_begin|>{}<|tool_call_end|>",
            echo(n)
        )
    };
    let item = |n| format!(r#"{{"name": "Bash", "arguments": {}}}"#, echo(n));
    for answer in [
        format!(
            "<|tool_calls_section_begin|>\n{}\n{}\n<|tool_calls_section_end|>",
            kimi(0),
            kimi(1)
        ),
        format!(
            "[TOOL_CALLS]Bash[ARGS]{}[TOOL_CALLS]Bash[ARGS]{}",
            echo(0),
            echo(1)
        ),
        format!("[TOOL_CALLS] [\n  {} ,\n  {}\n]", item(0), item(1)),
        "[Bash(command='echo 0'), Bash(command = \"\"\"echo 1\"\"\",)]".into(),
    ] {
        let outcome = read(&answer);
        assert_eq!(
            outcome.values(),
            [json!({"command": "echo 0"}), json!({"command": "echo 1"})],
            "{answer}"
        );
        assert_eq!(outcome.events.len(), 3);
    }
}

#[test]
fn python_literals_are_read_as_python_reads_them() {
    let answer = r#"[ListTasks(a='\x41\u00e9\ud83d\ude00\'\d\1', b=r'\n\'', c=(None, {'k': [-1.5, False]}), d='''x'y
z''')]"#;
    let expected = json!({"a": "Aé😀'\\d\\1", "b": "\\n\\'", "c": [null, {"k": [-1.5, false]}], "d": "x'y\nz"});
    assert_eq!(read(answer).values(), [expected]);
    assert_eq!(
        read("[Bash(command=\"rm -r bu").fault(),
        Some(RetryReason::ToolError)
    );
    assert_eq!(
        read("[Bash(timeout=1)]").verdicts(),
        [Verdict::SchemaMismatch]
    );
}

#[test]
fn a_whole_answer_is_no_call_when_the_client_wants_json_or_the_model_was_stopped() {
    let call = r#"{"name": "Bash", "arguments": {"command": "ls"}}"#;
    for setup in [
        setup().with(|options| options.json_output = true),
        setup().stop(Stop::MaxTokens),
    ] {
        for answer in [call, "[Bash(command='ls')]"] {
            assert_eq!(setup.read(answer).text(), answer);
        }
    }
}

#[test]
fn gemma_needs_its_closer_unless_the_model_stopped_by_itself() {
    let call = "<|tool_call>call:Bash{command:<|\"|>ls<|\"|>}";
    assert_eq!(read(call).values(), [json!({"command": "ls"})]);
    assert_eq!(
        setup().stop(Stop::MaxTokens).read(call).verdicts(),
        [Verdict::TruncatedCall]
    );
    assert_eq!(
        read("<|tool_call>call:Bash{command:}<tool_call|>").verdicts(),
        [Verdict::InvalidArguments]
    );
}
