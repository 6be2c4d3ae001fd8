//! How each dialect's stream begins, counts and ends.

use std::io::{self, Read};

use serde_json::{Value, json};
use toolgate_parser::{Dialect, ErrorKind, Event, Events, Part, Stop, Verdict};

use crate::support::*;

#[test]
fn llama_cpp_captures_give_what_the_model_wrote() {
    for (name, expected) in [
        ("04-native-simple", Ok(r#"{"command": "ls -la"}"#)),
        ("07-native-cut-by-length", Err(Verdict::TruncatedNativeCall)),
        ("10-bracket-simple", Ok(r#"{"command": "ls -la"}"#)),
        ("12-bracket-regex", Err(Verdict::InvalidArguments)),
        ("13-bracket-write", Err(Verdict::UnknownTool)),
        ("15-hermes-quotes", Ok(r#"{"command": "git commit"}"#)),
        ("16-hermes-regex", Err(Verdict::InvalidArguments)),
    ] {
        let capture = std::fs::read(format!(
            "{}/../../fixtures/captures/{name}.sse",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        let outcome = setup().bytes(&capture);
        assert_eq!(
            outcome
                .arguments()
                .first()
                .copied()
                .ok_or_else(|| outcome.verdicts()[0]),
            expected,
            "{name}"
        );
        assert_eq!(outcome.text(), "");
    }
}

#[test]
fn a_stream_ends_well_only_with_its_dialects_ending() {
    let text = body(&[content("Hi")]);
    for ending in [
        "data: [DONE]",
        &body(&[finish("stop")]),
        &format!("{}data: {{\"usa", body(&[finish("eos")])),
    ] {
        assert_eq!(
            setup()
                .bytes(format!("{text}{ending}").as_bytes())
                .end()
                .stop,
            Stop::EndTurn,
            "{ending}"
        );
    }
    for (dialect, ending) in [
        (Dialect::OpenAi, ""),
        (Dialect::OpenAi, &body(&[finish("")])),
        (Dialect::Qwen, "data: {\"cho"),
    ] {
        let outcome = setup()
            .dialect(dialect)
            .bytes(format!("{text}{ending}").as_bytes());
        assert_eq!(
            (outcome.text().as_str(), outcome.error().kind),
            ("Hi", ErrorKind::Disconnected)
        );
    }
    for ending in [
        "data: nonsense\n\n",
        "event: error\ndata: boom\n\n",
        &body(&[finish("abort")]),
        r#"{"error": "boom"}"#,
    ] {
        assert_eq!(
            setup()
                .bytes(format!("{text}{ending}").as_bytes())
                .error()
                .kind,
            ErrorKind::Upstream,
            "{ending}"
        );
    }
}

#[test]
fn a_reply_that_was_not_streamed_is_read_too() {
    let reply = json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "length"}]});
    let outcome = setup().bytes(format!("{reply:#}").as_bytes());
    assert_eq!(
        (outcome.text().as_str(), &outcome.end().stop),
        ("Hi", &Stop::MaxTokens)
    );
}

#[test]
fn odd_content_is_read_and_other_choices_are_not() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "b"}]}, {"type": "text", "text": "1"}]);
    let frames = body(&[
        delta(json!({"reasoning": "a", "reasoning_content": "a", "content": null})),
        delta(json!({"content": parts})),
        json!({"choices": [{"index": 1, "delta": {"content": "x"}}]}),
        content("@high"),
        content("@low"),
        delta(json!({"refusal": "No."})),
        finish("stop"),
    ]);
    let frames = format!("event: ping\ndata: x\n\ndata:\n\n{frames}")
        .replace("@high", r"\ud83d")
        .replace("@low", r"\ude00");
    let outcome = setup().bytes(frames.as_bytes());
    assert_eq!(
        (outcome.reasoning().as_str(), outcome.text().as_str()),
        ("ab", "1😀No.")
    );
    assert_eq!(outcome.end().stop, Stop::Refusal);
}

#[test]
fn running_usage_ends_at_its_last_value() {
    let frame = |count: u64| {
        let usage = json!({"prompt_tokens": 7, "completion_tokens": count, "prompt_tokens_details": {"cached_tokens": count / 50}});
        json!({"choices": [{"delta": {"content": "x"}}], "created": count * 3, "usage": usage})
    };
    let frames: Vec<_> = (1..=120).map(frame).chain([finish("stop")]).collect();
    let outcome = setup().frames(&frames);
    let usage = outcome.end().usage;
    assert_eq!(
        (
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.estimated
        ),
        (7, 120, 2, false)
    );
    assert_eq!(outcome.text().len(), 120);
}

#[test]
fn a_frame_like_the_last_but_for_its_meaning_is_not_taken_for_it() {
    let frame = |index: u64, extra: &str| json!({"choices": [{"index": index, "delta": {"content": "x"}}], extra: "a"});
    assert_eq!(
        setup()
            .frames(&[
                frame(0, "aaaaa"),
                frame(0, "aaaaa"),
                frame(1, "aaaaa"),
                finish("stop")
            ])
            .text(),
        "xx"
    );
    assert_eq!(
        setup()
            .frames(&[frame(0, "extra"), frame(0, "error")])
            .error()
            .kind,
        ErrorKind::Upstream
    );
}

fn anthropic(blocks: &[(Value, &[Value])], stop: &str) -> Outcome {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 1});
    let mut frames = vec![json!({"type": "message_start", "message": {"usage": usage}})];
    for (index, (block, deltas)) in blocks.iter().enumerate() {
        frames.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        frames.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        frames.push(json!({"type": "content_block_stop", "index": index}));
    }
    frames.push(
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 9}}),
    );
    setup().dialect(Dialect::Anthropic).frames(&frames)
}

#[test]
fn anthropic_blocks_keep_their_order_and_a_tool_block_is_one_call() {
    let thinking = [
        json!({"type": "thinking_delta", "thinking": "[TOOL CALL]"}),
        json!({"type": "signature_delta", "signature": "s"}),
    ];
    let input = [json!({"type": "input_json_delta", "partial_json": LS})];
    let outcome = anthropic(
        &[
            (json!({"type": "thinking"}), &thinking),
            (json!({"type": "text", "text": "a ["}), &[]),
            (
                json!({"type": "tool_use", "name": "ListTasks", "input": {}}),
                &[],
            ),
            (json!({"type": "server_tool_use", "name": "Bash"}), &input),
            (json!({"type": "tool_use", "name": "Bash"}), &input),
            (
                json!({"type": "tool_use", "name": "Read", "input": {"file_path": "a"}}),
                &[],
            ),
        ],
        "pause_turn",
    );
    let brief = |event: &Event| match event {
        Event::Opaque {
            part: Part::BlockStart,
            ..
        } => "(".into(),
        Event::Opaque {
            part: Part::BlockStop,
            ..
        } => ")".into(),
        Event::Opaque { part, .. } => part.to_string(),
        Event::Text(text) | Event::Reasoning(text) | Event::Signature(text) => text.to_string(),
        Event::Call(call) => call.name.clone(),
        _ => ".".into(),
    };
    let expected = "message_start ( [TOOL CALL] s ) ( a [ ) ListTasks ( block_delta ) Bash Read message_delta .";
    assert_eq!(
        outcome
            .events
            .iter()
            .map(brief)
            .collect::<Vec<_>>()
            .join(" "),
        expected
    );
    assert_eq!(outcome.arguments(), ["{}", LS, r#"{"file_path":"a"}"#]);
    let end = outcome.end();
    assert_eq!(
        (&end.stop, end.usage.input_tokens, end.usage.output_tokens),
        (&Stop::ToolUse, 25, 9)
    );
}

#[test]
fn a_closed_anthropic_block_is_no_proof_of_a_whole_call() {
    let outcome = anthropic(
        &[(
            json!({"type": "tool_use", "name": "ListTasks", "input": {}}),
            &[],
        )],
        "max_tokens",
    );
    assert_eq!(
        (outcome.verdicts(), &outcome.end().stop),
        (vec![Verdict::TruncatedNativeCall], &Stop::MaxTokens)
    );
}

#[test]
fn anthropic_input_after_its_block_has_stopped_reads_the_same_in_alike_and_unlike_frames() {
    let outcome = |second_key: &str| {
        let input = |json: &str, key: &str| {
            let delta = json!({"type": "input_json_delta", "partial_json": json});
            json!({"type": "content_block_delta", "index": 0, "delta": delta, key: 1})
        };
        let start = json!({"type": "tool_use", "name": "Bash"});
        setup().dialect(Dialect::Anthropic).frames(&[
            json!({"type": "content_block_start", "index": 0, "content_block": start}),
            json!({"type": "content_block_stop", "index": 0}),
            input(LS, "pad"),
            input(&echo(1), second_key),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        ])
    };
    assert_eq!(outcome("pad").arguments(), [LS, &echo(1)]);
    assert_eq!(outcome("pad"), outcome("other"));
}

#[test]
fn calls_made_by_server_code_may_repeat_and_pass_the_cap() {
    let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": "ls"}, "caller": {"type": "code_execution_20260120"}});
    assert_eq!(
        anthropic(&vec![(call.clone(), &[][..]); 600], "tool_use")
            .calls()
            .len(),
        600
    );
    let blank = json!({"type": "tool_use", "name": "ListTasks", "caller": call["caller"]});
    assert_eq!(
        anthropic(&vec![(blank, &[][..]); 600], "tool_use").arguments(),
        ["{}"; 600]
    );
}

#[test]
fn the_iterator_stops_reading_at_a_cut_and_reports_a_failed_read() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("cable pulled"))
        }
    }
    let events = |text: &str| {
        let body = body(&[content(text)]);
        Outcome {
            events: Events::new(setup().parser(), body.as_bytes().chain(Broken)).collect(),
        }
    };
    assert_eq!(
        events(&block("Bash", LS).repeat(2)).end().stop,
        Stop::ToolUse
    );
    assert!(events("Hi").error().message.contains("cable pulled"));
}
