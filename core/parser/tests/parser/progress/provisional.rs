//! Provisional events come early, join to the call's arguments, and change nothing else.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use toolgate_parser::*;

use crate::chunking::{sizes, text};
use crate::families::rows;
use crate::round_trip::{TAGS, TOOL, WORDS, WRITERS, arguments};
use crate::support::*;

fn provisional() -> Setup {
    setup().with(|options| options.provisional = Provisional::Arguments)
}

/// The name and the joined pieces of each started call, by its number.
fn drafts(outcome: &Outcome) -> Vec<(&str, String)> {
    let mut drafts = Vec::new();
    for event in &outcome.events {
        match event {
            Event::CallStarted { number, name, .. } => {
                assert_eq!(*number, drafts.len());
                drafts.push((name.as_str(), String::new()));
            }
            Event::CallArguments { number, piece, .. } => {
                assert!(!piece.is_empty());
                drafts[*number].1.push_str(piece);
            }
            Event::Call(call) => {
                let expected = (call.name.as_str(), call.arguments.clone());
                assert_eq!(drafts[call.provisional.unwrap()], expected);
            }
            _ => {}
        }
    }
    drafts
}

/// The events that a parser with no provisional events would give.
fn settled(outcome: Outcome) -> Outcome {
    let mut settled = Outcome::default();
    for mut event in outcome.events {
        match (settled.events.last_mut(), &mut event) {
            (_, Event::CallStarted { .. } | Event::CallArguments { .. }) => continue,
            (Some(Event::Text(all)), Event::Text(more))
            | (Some(Event::Reasoning(all)), Event::Reasoning(more)) => {
                all.to_mut().push_str(more);
                continue;
            }
            (_, Event::Call(call)) => call.provisional = None,
            (_, Event::Rejected(rejection)) => rejection.provisional = None,
            _ => {}
        }
        settled.events.push(event);
    }
    settled
}

fn long_value() -> String {
    "echo \"line\" é;\n".repeat(40)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_pieces_of_a_valid_text_call_join_to_its_arguments(
        arguments in arguments([WORDS, TAGS].concat()),
        sizes in sizes(),
    ) {
        for (_, write) in WRITERS {
            let text = write(&arguments);
            let outcome = provisional().tools(TOOL).read_in(&text, &sizes);
            prop_assert_eq!(outcome.values(), [json!(arguments)]);
            prop_assert_eq!(drafts(&outcome), [("put", outcome.arguments()[0].to_owned())], "{}", text);
        }
    }

    #[test]
    fn the_pieces_of_valid_native_calls_join_to_their_arguments(
        calls in prop::collection::vec(arguments([WORDS, TAGS].concat()), 1..4),
        sizes in sizes(),
        read in 1..200usize,
    ) {
        let calls: Vec<String> = calls.iter().map(|call| format!("{:#}", json!(call))).collect();
        let mut frames = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            frames.push(fragment(index, &format!("id{index}"), "put", ""));
            frames.extend(pieces(call, &sizes).into_iter().map(|piece| fragment(index, "", "", piece)));
        }
        frames.push(finish("tool_calls"));
        let outcome = provisional().tools(TOOL).bytes_in(body(&frames).as_bytes(), read);
        prop_assert_eq!(outcome.calls().len(), calls.len());
        prop_assert_eq!(drafts(&outcome), Vec::from_iter(calls.into_iter().map(|call| ("put", call))));
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_calls_pieces_join_and_no_other_event_changes(
        text in text(),
        sizes in sizes(),
        stop in select(vec![Stop::EndTurn, Stop::MaxTokens]),
        cuts: bool,
    ) {
        let plain = setup().stop(stop).with(|options| {
            options.cut_prose = cuts;
            options.cut_repeats = cuts;
        });
        let watched = plain.clone().with(|options| options.provisional = Provisional::Arguments);
        let outcome = watched.read_in(&text, &sizes);
        prop_assert!(drafts(&outcome).len() >= outcome.calls().len());
        prop_assert_eq!(settled(outcome), plain.read_in(&text, &sizes));
    }
}

#[test]
fn every_family_gives_the_name_and_most_of_a_long_value_before_its_end() {
    let value = "echo a word; ".repeat(40) + "done";
    for row in rows() {
        let example = row["example"].as_str().unwrap();
        let is_value = |&(at, _): &(usize, &str)| {
            !example[..at].ends_with(char::is_alphabetic)
                && !example[at + 2..].starts_with(char::is_alphabetic)
        };
        let (at, _) = example.match_indices("ls").find(is_value).unwrap();
        let start = format!("{}{value}", &example[..at]);
        let open = provisional().left_open().read_in(&start, &[4]);
        let [("Bash", so_far)] = &drafts(&open)[..] else {
            panic!("{example}: {open:?}");
        };
        assert!(so_far.len() > value.len() - 10, "{example}: {so_far}");
        assert!(open.calls().is_empty());

        let whole = provisional().read_in(&(start + &example[at + 2..]), &[4]);
        assert_eq!(whole.values(), [json!({"command": value})], "{example}");
        assert_eq!(drafts(&whole).len(), 1, "{example}");
    }
}

#[test]
fn every_dialect_gives_a_native_call_before_its_end() {
    let start = r#"{"command": "ec"#;
    let snapshot =
        |arguments| delta(json!({"function_call": {"name": "Bash", "arguments": arguments}}));
    let anthropic = [
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "Bash", "input": {}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": start}}),
    ];
    for (dialect, frames) in [
        (
            Dialect::OpenAi,
            [fragment(0, "a", "Ba", ""), fragment(0, "", "sh", start)],
        ),
        (
            Dialect::OpenAi,
            [fragment(0, "a", "bash", "{}"), fragment(0, "", "", start)],
        ),
        (
            Dialect::OpenAi,
            [
                fragment(0, "a", "Bash", r#"{"com"#),
                fragment(0, "", "", start),
            ],
        ),
        (Dialect::Qwen, [snapshot("{"), snapshot(start)]),
        (Dialect::Anthropic, anthropic),
    ] {
        let (mut parser, mut outcome) =
            (provisional().dialect(dialect).parser(), Outcome::default());
        parser.feed(body(&frames).as_bytes());
        outcome.drain(&mut parser);
        assert_eq!(drafts(&outcome), [("Bash", start.into())], "{frames:?}");
        assert_eq!(parser.call_bytes(), Some(start.len()));
    }
}

#[test]
fn a_free_text_call_grows_as_its_one_key() {
    let tools = r#"[{"type": "custom", "name": "patch"}]"#;
    let piece = |custom: Value| delta(json!({"tool_calls": [{"index": 0, "custom": custom}]}));
    let frames = [
        piece(json!({"name": "patch", "input": "one\n"})),
        piece(json!({"input": "two"})),
        finish("tool_calls"),
    ];
    let open = provisional().tools(tools).left_open().frames(&frames[..2]);
    assert_eq!(drafts(&open), [("patch", r#"{"input":"one\ntwo"#.into())]);
    let whole = provisional().tools(tools).frames(&frames);
    assert_eq!((drafts(&whole).len(), whole.calls().len()), (1, 1));
}

#[test]
fn the_sentence_comes_first_and_a_later_call_does_not_wait_for_an_earlier_one() {
    let second = block("Bash", &json!({"command": long_value()}).to_string());
    for lead_in in ["Two steps.\n", "Two steps.", "Two steps: ", "Steps:\n- "] {
        let answer = format!(
            "{lead_in}{}\n{second}",
            block("Read", r#"{"file_path": "a"}"#)
        );
        let start = &answer[..answer.len() - 30];
        for size in [1, 7, usize::MAX] {
            let open = provisional().left_open().read_in(start, &[size]);
            assert_eq!(open.events[0], Event::Text(lead_in.into()));
            let names = Vec::from_iter(drafts(&open).into_iter().map(|(name, _)| name));
            assert_eq!(names, ["Read", "Bash"], "{lead_in}");
            let whole = provisional().read_in(&answer, &[size]);
            assert_eq!((drafts(&whole).len(), whole.calls().len()), (2, 2));
        }
    }
}

#[test]
fn a_repair_of_bytes_that_went_out_starts_the_call_again() {
    let coerced = block("Bash", r#"{"timeout": "5", "command": "ls"}"#);
    let outcome = provisional().read_in(&coerced, &[1]);
    assert_eq!(outcome.calls()[0].provisional, Some(1));
    assert_eq!(drafts(&outcome)[1].1, r#"{"timeout": 5, "command": "ls"}"#);

    // The pieces stop before broken JSON, so its repair needs no new start.
    for broken in [
        "{\"command\": \"a\nb\"}",
        r#"{"command": "say "hi" now"}"#,
        r#"{"command": "a",}"#,
    ] {
        let outcome = provisional().read_in(&block("Bash", broken), &[1]);
        assert_eq!(
            (drafts(&outcome).len(), outcome.calls().len()),
            (1, 1),
            "{broken}"
        );
    }
}

#[test]
fn a_refused_call_has_its_number_and_is_no_call() {
    let outcome = provisional().read_in(&block("Write", r#"{"content": "a"}"#), &[1]);
    assert_eq!(drafts(&outcome)[0].0, "Write");
    assert_eq!(outcome.rejections()[0].provisional, Some(0));
    assert!(outcome.calls().is_empty());
}

#[test]
fn what_cannot_run_does_not_start() {
    let call = block("Bash", LS);
    let inline = format!(r#"<tool_call>{{"name": "Bash", "arguments": {LS}}}</tool_call>"#);
    for answer in [
        block("Nope", LS),
        format!("```\n{call}\n```"),
        format!("Write {inline} to list them."),
        format!("> {inline}"),
        format!("It is:\n{{\"name\": \"Bash\", \"arguments\": {LS}}}\nThat is all."),
        format!("<think>\n{call}\nNo.</think>No."),
    ] {
        assert_eq!(
            drafts(&provisional().read_in(&answer, &[1])),
            [],
            "{answer}"
        );
    }
    let only_read = provisional().with(|it| it.tool_choice = ToolChoice::Named("Read".into()));
    assert_eq!(drafts(&only_read.read_in(&call, &[1])), []);
}

#[test]
fn starts_alone_give_the_name_and_the_size_even_of_broken_json() {
    let mut parser = setup()
        .with(|it| it.provisional = Provisional::Starts)
        .parser();
    let mut outcome = Outcome::default();
    parser.feed_text("Writing.\n");
    assert_eq!(parser.call_bytes(), None);
    let start = format!(
        "<tool_call>{{\"name\": \"Bash\", \"arguments\": {{\"command\": \"{}",
        "a\n".repeat(500)
    );
    for piece in pieces(&start, &[3]) {
        parser.feed_text(piece);
    }
    outcome.drain(&mut parser);
    assert_eq!(drafts(&outcome), [("Bash", String::new())]);
    assert_eq!(parser.call_bytes(), Some(start.len()));
    parser.feed_text("\"}}</tool_call>");
    parser.finish();
    assert_eq!(parser.call_bytes(), None);
}
