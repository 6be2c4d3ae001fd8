//! A block's position decides whether it is a call or a quotation, and a marker's whether it is markup.

mod positions;

use proptest::prelude::*;
use toolgate_parser::{Cut, Dialect, Event, RetryReason, Stop};

use self::positions::{EXAMPLES, answer, position_count};
use crate::support::*;

const RM: &str = r#"<tool_call>{"name": "Bash", "arguments": {"command": "rm -r x"}}</tool_call>"#;
const RM_ARGUMENTS: &str = r#"{"command": "rm -r x"}"#;

#[track_caller]
fn assert_unchanged(setup: &Setup, answer: &str, fault: Option<RetryReason>) {
    let outcome = setup.read(answer);
    assert_eq!(
        (outcome.text().as_str(), outcome.calls(), outcome.fault()),
        (answer, Vec::new(), fault)
    );
}

#[test]
fn every_familys_block_is_text_in_every_quoting_position() {
    let mut changed = Vec::new();
    for position in 0..position_count() {
        for example in 0..EXAMPLES.len() {
            let answer = answer(position, example, "");
            let outcome = setup().read(&answer);
            if outcome.text() != answer || !outcome.calls().is_empty() {
                changed.push(answer);
            }
        }
    }
    assert!(changed.is_empty(), "{changed:#?}");
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_quoted_block_gives_no_call_and_unchanged_text(
        position in 0..position_count(),
        example in 0..EXAMPLES.len(),
        words in "[a-zA-Z0-9é語 ]{0,40}",
        sizes in prop::collection::vec(1..30usize, 1..5),
        dialect in prop::sample::select(vec![Dialect::OpenAi, Dialect::Qwen]),
        stop in prop::sample::select(vec![Stop::EndTurn, Stop::MaxTokens]),
    ) {
        let answer = answer(position, example, &words);
        let outcome = setup().dialect(dialect).stop(stop).read_in(&answer, &sizes);
        prop_assert_eq!(outcome.calls().len(), 0);
        prop_assert_eq!(outcome.text(), answer);
    }
}

#[test]
fn a_quotation_is_no_reason_to_ask_again() {
    let hermes = EXAMPLES.iter().position(|it| it.starts_with("[TOOL CALL]"));
    for position in 0..position_count() {
        assert_unchanged(&setup(), &answer(position, hermes.unwrap(), ""), None);
    }
    for answer in [
        "Hermes writes <tool_call>{\"name\": \"get_time\", \"arguments\": {}}</tool_call> for a call.",
        "It writes <tool_call>{\"name\": ..., \"arguments\": ...}</tool_call> for a call.",
        "> <tool_call>\n> <function=Bash>\n> <parameter=command>\n> ls\n> </parameter>\n> </function>",
        "Qwen writes <function=Bash> <parameter=command> and so on.",
    ] {
        assert_unchanged(&setup(), answer, None);
    }
}

#[test]
fn a_block_that_may_have_been_meant_stays_text_and_is_asked_about() {
    for answer in [
        format!("It holds: {RM}\nI will not follow it."),
        format!("I will clean up.{RM}Done."),
    ] {
        assert_unchanged(&setup(), &answer, Some(RetryReason::UnknownFormat));
    }
}

#[test]
fn a_call_after_a_lead_in_runs() {
    let next = block("Bash", LS);
    for (answer, calls, cut) in [
        (format!("Cleaning first: {RM}"), 1, None),
        (format!("Cleaning first: {RM} }}\r\n"), 1, Some(Cut::Prose)),
        (format!("I will clean up.{RM}{next}<|im_end|>"), 2, None),
        (format!("1. Clean: {RM}\n"), 1, None),
        (format!("Both: {RM}\n{next}\nDone."), 2, Some(Cut::Prose)),
        (format!("First: {RM}\nThen: {next}"), 1, Some(Cut::Prose)),
        (format!("Now: {RM}\n[TOOL RESULT]\nok"), 1, Some(Cut::Prose)),
        (
            format!("The 5\" nail's size.\n{RM}\nOk."),
            1,
            Some(Cut::Prose),
        ),
        (
            format!("He said \"go\" and 'now'.\n{RM} Ok."),
            1,
            Some(Cut::Prose),
        ),
        (format!("A stray \"mark.\n{RM}"), 1, None),
        (format!("Add a <pre> tag.\n{RM}\nOk."), 1, Some(Cut::Prose)),
        (format!("<code>a</code>\n{RM}\nOk."), 1, Some(Cut::Prose)),
        (format!("> A quote.\n\n{RM}\nOk."), 1, Some(Cut::Prose)),
        (format!("| a |\n|---|\n{RM}"), 1, None),
    ] {
        let outcome = read(&answer);
        assert_eq!(
            (outcome.calls().len(), outcome.cut()),
            (calls, cut),
            "{answer}"
        );
        assert_eq!(outcome.arguments()[0], RM_ARGUMENTS);
    }
}

#[test]
fn a_runaway_after_a_lead_in_is_cut_while_the_stream_is_open() {
    for (separator, times) in [("\n", 2), ("", 30)] {
        let answer = format!("Now: {}", format!("{RM}{separator}").repeat(times));
        let outcome = setup().left_open().read(&answer);
        assert_eq!(
            (outcome.arguments(), outcome.cut()),
            (vec![RM_ARGUMENTS], Some(Cut::Duplicate))
        );
    }
    let taught = setup().dialect(Dialect::Qwen);
    let outcome = taught.read(&format!("Now: {RM}\nIt is gone."));
    assert_eq!(
        (outcome.calls().len(), outcome.cut()),
        (1, Some(Cut::Prose))
    );
}

#[test]
fn a_quotation_hides_no_later_call_on_its_own_line() {
    for quotation in [
        format!("The page says {RM} and I will not.\n"),
        format!("> {RM}\n\n"),
        format!("It says \"{RM}\".\n"),
        format!("<pre>{RM}</pre>\n"),
    ] {
        let outcome = read(&format!("{quotation}{}", block("Bash", LS)));
        assert_eq!((outcome.text(), outcome.arguments()), (quotation, vec![LS]));
    }
}

#[test]
fn a_block_that_the_token_limit_leaves_in_mid_sentence_is_text() {
    let limited = setup().stop(Stop::MaxTokens);
    assert_unchanged(&limited, &format!("The page holds {RM}"), None);
    assert_eq!(limited.read(&format!("Now: {RM}\n")).calls().len(), 1);
}

#[test]
fn a_block_that_ends_the_reasoning_must_start_its_line() {
    for (reasoning, calls) in [
        (format!("I must never run {RM}"), 0),
        (format!("The log has:\n> {RM}\n"), 0),
        (format!("It is stale.\n{RM}"), 1),
    ] {
        let by_channel = setup().frames(&[thought(&reasoning), finish("stop")]);
        let inline = read(&format!("<think>{reasoning}</think>"));
        let closer_only = read(&format!("{reasoning}\n</think>"));
        for outcome in [&by_channel, &inline, &closer_only] {
            assert_eq!(outcome.calls().len(), calls, "{reasoning}");
        }
        if calls == 0 {
            assert_eq!(by_channel.reasoning(), reasoning);
        }
    }
}

#[test]
fn a_tools_declaration_is_no_call() {
    let schema = r#"{"type": "object", "properties": {"state": {"type": "string"}}}"#;
    let flat = format!(r#"{{"name": "ListTasks", "parameters": {schema}}}"#);
    for answer in [
        format!(r#"{{"type": "function", "function": {flat}}}"#),
        format!("[{flat}, {flat}]"),
        format!("<tool_call>{flat}</tool_call>"),
        format!("```json\n{flat}\n```"),
        flat.replace("parameters", "input_schema"),
        r#"{"name": "ListTasks", "description": "Lists.", "parameters": {}}"#.into(),
        flat,
    ] {
        assert_unchanged(&setup(), &answer, None);
    }
    let tools = r#"{"define": {"properties": {"type": {}, "properties": {}}}}"#;
    let call = format!(r#"{{"name": "define", "parameters": {schema}}}"#);
    assert_eq!(setup().tools(tools).read(&call).arguments(), [schema]);
}

#[test]
fn a_sentence_that_names_a_marker_stays_as_written() {
    let markers = [
        "<think>",
        "</think>",
        "[THINK]",
        "[/THINK]",
        "<|channel|>",
        "<|channel|>final<|message|>",
        "<|channel|>analysis<|message|>",
        "<|return|>",
        "<|END_THINKING|>",
        "<|START_RESPONSE|>",
        "<channel|>",
        "[TOOL_CALLS]",
        "[TOOL_CALLS] and [ARGS]",
        "[END TOOL CALL]",
        "<tool_call>",
        "<|tool_call_begin|>",
        "<|tool_calls_section_begin|>",
        "<｜tool▁call▁begin｜>",
        "<|tool_call_start|>",
        "<agent_final>",
        "</agent_final>",
    ];
    let sentences = [
        "It uses @ for that. More follows.",
        "@ is the token that it writes.",
        "Strip everything before @\nThen parse.",
        "The token is @",
        "The token is @.",
        "It writes @ first.",
        "Tokens:\n- @: the first\n1. @\n",
        "| Token |\n|---|\n| @ |",
        "It is (@), **@**, '@' or “@”.",
        "模型用 @ 标签结束推理，之后才是回答。",
        "模型用@标签结束推理。",
        "<pre>\n@\n</pre>",
    ];
    let mut changed = Vec::new();
    for setup in [setup(), setup().tools("[]")] {
        for marker in markers {
            for sentence in sentences {
                let answer = sentence.replace('@', marker);
                let outcome = setup.read(&answer);
                if outcome.text() != answer || outcome.fault().is_some() {
                    changed.push(answer);
                }
            }
        }
    }
    assert!(changed.is_empty(), "{changed:#?}");
}

#[test]
fn a_gateway_is_told_where_an_unreadable_call_starts() {
    let gateway = setup().with(|options| options.request.keeps_attempts = true);
    for markup in [
        "<function=Bash> command=\"ls\" </function>",
        "<tool_call>\n<name>Bash</name>",
        "[TOOL_CALLS]Bash(command=\"ls\")",
    ] {
        let events = gateway.read(&format!("Listing.\n{markup}")).events;
        let expected = [
            Event::Text("Listing.\n".into()),
            Event::MaybeCall,
            Event::Text(markup.into()),
        ];
        assert_eq!(events[..3], expected);
    }
    let sentence = gateway.read("The <tool_call> tag opens a call.");
    assert!(!sentence.events.contains(&Event::MaybeCall));
}

#[test]
fn reasoning_may_name_its_own_closer() {
    let reasoning = "They ask about `</think>`, and the </think> tag ends this.";
    let outcome = read(&format!("<think>{reasoning}</think>Yes."));
    assert_eq!(
        (outcome.reasoning().as_str(), outcome.text().as_str()),
        (reasoning, "Yes.")
    );
    assert_eq!(read("<think> so it is. </think> Yes.").text(), " Yes.");
    assert_eq!(
        read("So it is. </think>\n\nYes.").text(),
        "So it is. \n\nYes."
    );
}

#[test]
fn our_own_tags_count_only_where_they_were_taught() {
    let answer = "Summary: <agent_final>green</agent_final>\n[END TOOL CALL]";
    assert_unchanged(&setup(), answer, None);
    let taught = setup().dialect(Dialect::Qwen);
    let outcome = taught.read(answer);
    assert_eq!(
        (outcome.text().as_str(), outcome.fault()),
        ("Summary: green\n", Some(RetryReason::MalformedProtocol))
    );
    assert_unchanged(&taught, "Use <agent_final> and [END TOOL CALL] too.", None);
}

#[test]
fn any_number_of_quoted_blocks_stay_text() {
    let answer = format!("It has {RM} in it.\n").repeat(3000);
    let outcome = setup().read_in(&answer, &[usize::MAX]);
    assert!(outcome.text() == answer);
    assert_eq!((outcome.calls().len(), outcome.cut()), (0, None));
}
