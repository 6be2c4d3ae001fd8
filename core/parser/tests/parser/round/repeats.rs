//! Native calls that repeat, calls before a refusal, and the record of what was left out.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use toolgate_parser::{Cut, Dialect, Event, LeftOutReason, Stop, Verdict};

use crate::support::*;

/// How a server tells its calls apart.
#[derive(Clone, Copy, Debug)]
enum Server {
    ByIndex,
    ById,
    Anthropic,
}

impl Server {
    fn read(self, calls: &[String], reason: &str) -> Outcome {
        let mut frames = Vec::new();
        for (at, arguments) in calls.iter().enumerate() {
            let (id, arguments) = (format!("call_{at}"), arguments.as_str());
            match self {
                Self::ByIndex => frames.push(fragment(at, "", "Bash", arguments)),
                Self::ById => frames.push(fragment(0, &id, "Bash", arguments)),
                Self::Anthropic => frames.extend([
                    json!({"type": "content_block_start", "index": at, "content_block":
                        {"type": "tool_use", "id": id, "name": "Bash", "input": {}}}),
                    json!({"type": "content_block_delta", "index": at, "delta":
                        {"type": "input_json_delta", "partial_json": arguments}}),
                    json!({"type": "content_block_stop", "index": at}),
                ]),
            }
        }
        let dialect = match self {
            Self::Anthropic => {
                frames.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}}));
                Dialect::Anthropic
            }
            Self::ByIndex | Self::ById => {
                frames.push(finish(reason));
                Dialect::OpenAi
            }
        };
        setup()
            .dialect(dialect)
            .bytes_in(body(&frames).as_bytes(), 64)
    }
}

const SERVERS: &[Server] = &[Server::ByIndex, Server::ById, Server::Anthropic];

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn all_calls_go_out_unless_they_run_away(
        numbers in prop::collection::vec(0..4usize, 1..30),
        server in select(SERVERS),
        reason in select(vec!["tool_use", "tool_use", "max_tokens", "refusal"]),
    ) {
        let calls: Vec<String> = numbers.iter().map(|number| echo(*number)).collect();
        let times = |call: &String| calls.iter().filter(|other| *other == call).count();
        let runs_away = calls.len() > 24 || calls.iter().any(|call| times(call) > 8);
        prop_assume!(!(runs_away && reason == "refusal"));
        let first_repeat = (0..calls.len()).find(|&at| calls[..at].contains(&calls[at]));
        let delivered = match reason {
            "refusal" => 0,
            "tool_use" if !runs_away => calls.len(),
            _ => first_repeat.unwrap_or(calls.len()),
        };
        let outcome = server.read(&calls, reason);
        prop_assert_eq!(outcome.arguments(), &calls[..delivered]);
        let left_out = outcome.left_out();
        prop_assert_eq!(left_out.first().map(|call| call.0), calls.get(delivered).map(|call| &**call));
        if !outcome.end().summary.more_left_out {
            prop_assert_eq!(delivered + left_out.len(), calls.len());
        }
    }
}

#[test]
fn the_ninth_copy_cuts_the_round() {
    let copies =
        |count| -> Vec<Value> { (0..count).map(|at| fragment(at, "", "Bash", LS)).collect() };
    assert_eq!(setup().left_open().frames(&copies(9)).cut(), None);
    let outcome = setup().left_open().frames(&copies(10));
    assert_eq!(
        (outcome.arguments(), outcome.cut()),
        (vec![LS], Some(Cut::Duplicate))
    );
    assert_eq!(outcome.left_out(), [(LS, LeftOutReason::Runaway); 9]);
    assert!(outcome.end().summary.more_left_out);
}

#[test]
fn a_call_with_no_index_or_id_of_its_own_is_a_twin() {
    let respelled = r#"{"command":"ls"}"#;
    for frames in [
        vec![
            fragment(0, "a", "Bash", LS),
            fragment(0, "a", "Bash", respelled),
        ],
        vec![
            fragment(0, "a", "Bash", LS),
            fragment(0, "", "Bash", respelled),
        ],
        vec![fragment(0, "a", "Bash", format!("{LS}{respelled}"))],
    ] {
        let outcome = setup().frames(&[frames, vec![finish("stop")]].concat());
        assert_eq!(
            (outcome.arguments(), outcome.left_out()),
            (vec![LS], vec![])
        );
    }
}

#[test]
fn in_a_reply_that_was_not_streamed_each_item_is_a_call() {
    let call = json!({"id": "", "function": {"name": "Bash", "arguments": LS}});
    let reply =
        json!({"choices": [{"message": {"tool_calls": [call, call]}, "finish_reason": "stop"}]});
    assert_eq!(
        setup().bytes(reply.to_string().as_bytes()).arguments(),
        [LS, LS]
    );
}

#[test]
fn a_lost_connection_releases_the_whole_calls_before_the_first_repeat() {
    let calls = [echo(0), echo(1), echo(0), echo(2), echo(3)];
    let frames: Vec<Value> = (0..5)
        .map(|at| fragment(at, "", "Bash", &*calls[at]))
        .collect();
    let outcome = setup().frames(&frames);
    assert_eq!(outcome.arguments(), calls[..2]);
    assert!(matches!(outcome.events.last(), Some(Event::Failed(_))));
}

#[test]
fn no_call_is_released_before_a_refusal() {
    let blocks = block("Bash", LS) + "\n" + &block("Bash", &echo(1));
    let native = [
        fragment(0, "a", "Bash", LS),
        fragment(1, "b", "Bash", echo(1)),
    ];
    let with_words = format!("{blocks}\nI cannot go on.");
    for (frames, text) in [
        (native.to_vec(), ""),
        ([&native[..], &[content("No.")]].concat(), "No."),
        (vec![content(&blocks)], ""),
        (vec![content(&with_words)], &with_words),
    ] {
        for end in [finish("content_filter"), delta(json!({"refusal": " "}))] {
            let stream = body(&[&frames[..], &[end]].concat()) + "data: [DONE]\n\n";
            let outcome = setup().bytes(stream.as_bytes());
            assert_eq!(
                (outcome.arguments(), &outcome.end().stop),
                (vec![], &Stop::Refusal)
            );
            assert_eq!(outcome.text().trim(), text);
            assert_eq!(outcome.left_out()[0], (LS, LeftOutReason::Refusal));
        }
    }
}

#[test]
fn a_call_waits_for_the_finish_reason_but_not_behind_much_text() {
    let released = |bytes| {
        let frames = [fragment(0, "a", "Bash", LS), content(&"x".repeat(bytes))];
        let outcome = setup().left_open().frames(&frames);
        (outcome.calls().len(), outcome.text().len())
    };
    assert_eq!((released(8192), released(8193)), ((0, 0), (1, 8193)));
}

#[test]
fn the_summary_lists_the_text_calls_that_a_cut_leaves_out() {
    use LeftOutReason::{Cap, Cut, Runaway};
    let [one, two, three] = [LS, &echo(2), &echo(3)].map(|arguments| block("Bash", arguments));
    let invalid = block("Deploy", "{}");
    for (answer, cap, left_out, more) in [
        (
            format!("{one}{two}{one}{three}"),
            24,
            vec![(LS, Runaway)],
            true,
        ),
        (
            format!("{one}\nDone.\n{two}"),
            24,
            vec![(&*echo(2), Cut)],
            false,
        ),
        (format!("{one}{two}"), 1, vec![("", Cap)], true),
        (format!("{one}{invalid}{two}"), 24, vec![], true),
        (format!("{one}\nDone."), 24, vec![], false),
    ] {
        let outcome = setup()
            .with(|options| options.max_calls = cap)
            .read(&answer);
        assert_eq!(outcome.left_out(), left_out, "{answer}");
        assert_eq!(outcome.end().summary.more_left_out, more, "{answer}");
    }
}

#[test]
fn a_name_may_come_in_pieces_beside_the_arguments() {
    let (head, tail) = LS.split_at(5);
    for [first, second] in [
        [("Ba", head), ("sh", tail)],
        [("Ba", head), ("Bash", tail)],
        [("Ba", LS), ("sh", "")],
    ] {
        let frames = [
            fragment(0, "a", first.0, first.1),
            fragment(0, "", second.0, second.1),
            finish("stop"),
        ];
        let outcome = setup().frames(&frames);
        assert_eq!(
            (outcome.arguments(), outcome.verdicts()),
            (vec![LS], vec![])
        );
    }
    let frames = [
        fragment(0, "", "Ba", echo(1)),
        fragment(0, "", "Bash", LS),
        finish("stop"),
    ];
    let outcome = setup().frames(&frames);
    assert_eq!(
        (outcome.arguments(), outcome.verdicts()),
        (vec![LS], vec![Verdict::UnknownTool])
    );
}

#[test]
fn reasoning_that_comes_on_two_channels_is_passed_on_once() {
    for reasoning in ["Seven crates.".to_owned(), "Twelve é jars, and ".repeat(40)] {
        for (size, in_one_frame) in [(1, true), (7, false), (300, true), (usize::MAX, false)] {
            let mut frames = vec![content("<think>")];
            for piece in pieces(&reasoning, &[size]) {
                if in_one_frame {
                    frames.push(delta(json!({"content": piece, "reasoning_content": piece})));
                } else {
                    frames.extend([content(piece), thought(piece)]);
                }
            }
            frames.extend([content("</think>84"), finish("stop")]);
            let outcome = setup().frames(&frames);
            assert_eq!(
                (outcome.reasoning(), outcome.text()),
                (reasoning.clone(), "84".into())
            );
        }
    }
    let frames = [
        thought("One jar. "),
        content("<think>One crate.</think>84"),
        finish("stop"),
    ];
    assert_eq!(setup().frames(&frames).reasoning(), "One jar. One crate.");
}
