//! What only the gateway can ask of a parser. The rest is tested from outside the crate.

use serde_json::json;

use super::*;
use crate::options::RequestFacts;
use crate::types::tool::{ToolKind, ToolSpec};
use crate::{Repair, RetryReason, Tool, Verdict};

const CALL: &str = r#"[TOOL CALL]{"name": "run", "arguments": {"n": 1}}[END TOOL CALL]"#;

fn parser(tool: Tool, options: ParserOptions) -> Parser {
    Parser::new(Dialect::OpenAi, [tool].into_iter().collect(), options)
}

fn run() -> Tool {
    Tool::new("run", "{}").unwrap()
}

fn feed_native(parser: &mut Parser, name: &str, arguments: &str) {
    let call = json!({"function": {"name": name, "arguments": arguments}});
    parser.feed(
        format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": {"tool_calls": [call]}}]})
        )
        .as_bytes(),
    );
}

/// The events so far, each as a word.
fn brief(parser: &mut Parser) -> Vec<String> {
    let mut words = Vec::new();
    while let Some(event) = parser.poll() {
        words.push(match event {
            Event::Text(text) => text.into(),
            Event::Call(call) => format!("{} {}", call.name, call.arguments),
            Event::Rejected(rejection) => rejection.verdict.to_string(),
            Event::End(end) => end
                .fault
                .map_or("end".into(), |fault| fault.reason.to_string()),
            _ => continue,
        });
    }
    words
}

fn ended(mut parser: Parser, stop: Stop) -> Vec<String> {
    parser.finish_with(stop);
    brief(&mut parser)
}

/// How many faults would still get a retry, if prose is strict.
#[derive(Clone, Copy, Debug, PartialEq)]
enum StrictProse {
    Off,
    Retry,
    RetryAll,
    LastAttempt,
}

fn strict(mode: StrictProse, text: &str) -> Parser {
    use RetryReason::*;
    let fatal_faults = match mode {
        StrictProse::RetryAll => RetryReason::ALL.to_vec(),
        StrictProse::Retry => vec![Required, ToolError, ProseWithTools],
        StrictProse::Off | StrictProse::LastAttempt => vec![Required, ToolError],
    };
    let request = RequestFacts {
        strict_prose: mode != StrictProse::Off,
        fatal_faults,
        ..RequestFacts::default()
    };
    let mut parser = parser(
        run(),
        ParserOptions {
            request,
            ..ParserOptions::default()
        },
    );
    parser.feed_text(text);
    parser
}

#[test]
fn strict_prose_refuses_text_calls_beside_prose_while_it_can_retry() {
    use StrictProse::*;
    let (mixed, call) = (format!("Lead.\n{CALL}"), r#"run {"n": 1}"#);
    for (mode, text, stop, expected) in [
        (
            Retry,
            mixed.clone(),
            Stop::EndTurn,
            &[RetryReason::ProseWithTools.as_str()][..],
        ),
        (
            RetryAll,
            mixed.clone(),
            Stop::EndTurn,
            &["prose_with_tools"],
        ),
        (LastAttempt, mixed.clone(), Stop::EndTurn, &[call, "end"]),
        (Retry, mixed.clone(), Stop::MaxTokens, &[call, "end"]),
        (
            Retry,
            format!("{mixed} and more"),
            Stop::EndTurn,
            &[call, "end"],
        ),
        (Retry, format!("\n{CALL}"), Stop::EndTurn, &[call, "end"]),
        (Retry, "Plain.".into(), Stop::EndTurn, &["Plain.", "end"]),
        (
            Retry,
            "{} [END TOOL CALL]".into(),
            Stop::EndTurn,
            &["{} ", "malformed_protocol"],
        ),
        (
            RetryAll,
            "{} [END TOOL CALL]".into(),
            Stop::EndTurn,
            &["malformed_protocol"],
        ),
        (
            Retry,
            "A [TOOL CALL]{\"".into(),
            Stop::EndTurn,
            &["truncated_call", "tool_error"],
        ),
    ] {
        assert_eq!(
            ended(strict(mode, &text), stop),
            expected,
            "{mode:?} {text}"
        );
    }
}

#[test]
fn strict_prose_streams_only_the_final_answer() {
    let text = "a <agent_final>b</agent_final> c";
    assert_eq!(brief(&mut strict(StrictProse::Retry, text)), ["a b"]);
    assert_eq!(brief(&mut strict(StrictProse::Off, text)), [text]);
    assert_eq!(
        brief(&mut strict(
            StrictProse::Retry,
            &format!("a{CALL}<agent_final>")
        )),
        [""; 0]
    );
}

#[test]
fn in_strict_prose_native_calls_supersede_text_calls() {
    let mut parser = strict(
        StrictProse::Retry,
        &format!("Lead.{CALL}{}", CALL.replace('1', "2")),
    );
    feed_native(&mut parser, "run", r#"{"n": 1}"#);
    feed_native(&mut parser, "run", r#"{"n":1}"#);
    assert_eq!(
        ended(parser, Stop::EndTurn),
        ["Lead.", r#"run {"n": 1}"#, "duplicate", "end"]
    );
}

#[test]
fn free_text_is_wrapped_but_never_repaired() {
    for (arguments, expected) in [
        ("*** Begin \"x\"\n", r#"run {"input":"*** Begin \"x\"\n"}"#),
        (r#"{"input": "a",}"#, r#"run {"input": "a"}"#),
        ("{\"input\": \"a\nb\"}", Verdict::InvalidArguments.as_str()),
        (" ", "run {}"),
    ] {
        let mut parser = parser(
            Tool(ToolSpec {
                kind: ToolKind::Freeform,
                ..run().0
            }),
            ParserOptions::default(),
        );
        feed_native(&mut parser, "run", arguments);
        assert_eq!(ended(parser, Stop::EndTurn)[0], expected);
    }
}

#[test]
fn an_anthropic_call_keeps_its_block() {
    let block = json!({"type": "tool_use", "id": "toolu_1", "name": "run", "input": {"n": 1}});
    let mut parser = Parser::new(
        Dialect::Anthropic,
        [run()].into_iter().collect(),
        ParserOptions::default(),
    );
    parser.feed(
        format!(
            "data: {}\n\n",
            json!({"type": "content_block_start", "content_block": block})
        )
        .as_bytes(),
    );
    parser.finish_with(Stop::ToolUse);
    assert!(
        matches!(parser.poll(), Some(Event::Call(call)) if call.block == Some(block.to_string().into()))
    );
}

#[test]
fn a_tool_answers_to_its_name_and_its_alias_in_any_case() {
    for name in ["run", "RUN", "run_1", "Run_1"] {
        let mut parser = parser(
            Tool(ToolSpec {
                alias: Some("run_1".into()),
                ..run().0
            }),
            ParserOptions::default(),
        );
        feed_native(&mut parser, name, "{}");
        assert_eq!(ended(parser, Stop::EndTurn), ["run {}", "end"]);
    }
}

#[test]
fn defused_markers_are_restored_only_if_results_were_defused() {
    let written = r#"{"a": "[\u2060TOOL CALL] [\u2060x]", "b": "\u00e9"}"#;
    let restored = "{\"a\": \"[TOOL CALL] [x]\", \"b\": \"\\u00e9\"}";
    for (defused, expected, repairs) in [
        (true, restored, &[Repair::RestoredMarker][..]),
        (false, written, &[]),
    ] {
        let mut parser = parser(
            run(),
            ParserOptions {
                request: RequestFacts {
                    defused,
                    tool_results: crate::quotation::QuotableTexts::lazy(|| {
                        vec!["[TOOL CALL]".into()]
                    }),
                    ..RequestFacts::default()
                },
                ..ParserOptions::default()
            },
        );
        feed_native(&mut parser, "run", written);
        parser.finish_with(Stop::EndTurn);
        assert!(
            matches!(parser.poll(), Some(Event::Call(call)) if call.arguments == expected && call.repairs == repairs)
        );
    }
}

#[test]
fn everything_that_is_kept_is_counted() {
    let arguments = r#"{"n": 1}"#.len();
    // A text call waits as its text and as a call, and is in the ledger.
    let call = CALL.len() + 2 * arguments;
    assert_eq!(
        strict(StrictProse::Off, &format!("Lead\n{CALL}\n[TOO")).held_bytes(),
        call + 5
    );
    assert_eq!(
        strict(StrictProse::Retry, &format!("Lead\n{CALL}")).held_bytes(),
        5 + call
    );

    let big = format!(r#"{{"n": "{}"#, "x".repeat(1000));
    let mut parser = parser(run(), ParserOptions::default());
    feed_native(&mut parser, "run", &big);
    // Once as the call so far, and once in the frame that later ones are compared with.
    assert_eq!(parser.held_bytes() / 1000, 2);
    feed_native(&mut parser, "", "\"}");
    feed_native(&mut parser, "other", "");
    // Once waiting for the round's end, once in the ledger, and once to know it if the server sends it again.
    assert_eq!(parser.held_bytes() / 1000, 3);

    let mut parser = Parser::new(Dialect::Qwen, Tools::default(), ParserOptions::default());
    let frame =
        json!({"choices": [{"delta": {"function_call": {"name": "run", "arguments": big}}}]});
    parser.feed(format!("data: {frame}\n\n").as_bytes());
    assert_eq!(parser.held_bytes() / 1000, 2);
}
