//! Reasoning, however it is marked, and calls inside it.

use toolgate_parser::{Channel, Format, RetryReason, Stop};

use crate::support::*;

#[test]
fn inline_reasoning_is_split_from_the_answer_with_or_without_tools() {
    for answer in [
        "\n<think>a < b</think>\n\n Yes.",
        "<|channel|>analysis<|message|>a < b<|end|><|start|>assistant<|channel|>final<|message|> Yes.<|return|>",
        "<|channel|>analysis<|message|>a < b<|channel|>final<|message|> Yes.",
        "<|channel>thoughta < b<channel|> Yes.",
    ] {
        for setup in [setup(), setup().tools("[]")] {
            let outcome = setup.read(answer);
            assert_eq!(
                (outcome.reasoning().as_str(), outcome.text().as_str()),
                ("a < b", " Yes."),
                "{answer}"
            );
        }
    }
}

#[test]
fn calls_that_end_the_reasoning_run_and_their_markup_is_not_shown() {
    let calls = format!(
        "{}\n{}\n[END TOOL CALL]\n",
        block("Bash", &echo(0)),
        block("Bash", &echo(1))
    );
    for answer in [
        format!("<think>First.\n{calls}</think>\n"),
        format!("<think>First.\n{calls}"),
    ] {
        let outcome = read(&answer);
        assert_eq!(
            (outcome.arguments(), outcome.reasoning().as_str()),
            (vec![&*echo(0), &*echo(1)], "First.\n")
        );
        assert_eq!(
            outcome.calls()[0].channel,
            Channel::Reasoning(Format::Bracket)
        );
        assert_eq!(outcome.end().stop, Stop::ToolUse);
    }
    assert_eq!(
        setup()
            .with(|options| options.max_calls = 1)
            .read(&format!("<think>{calls}"))
            .calls()
            .len(),
        1
    );
}

#[test]
fn any_other_call_in_reasoning_is_shown_as_reasoning() {
    let call = block("Bash", LS);
    for (thought, answer, stop, fault) in [
        (
            format!("{call} or not"),
            "",
            Stop::EndTurn,
            Some(RetryReason::ThoughtToolCall),
        ),
        (
            format!("Maybe {call} or not"),
            "",
            Stop::EndTurn,
            Some(RetryReason::Empty),
        ),
        (format!("Maybe {call}\n"), "No.", Stop::EndTurn, None),
        (
            format!(" {call}\n"),
            "Done.",
            Stop::EndTurn,
            Some(RetryReason::ThoughtToolCall),
        ),
        (block("Deploy", "{}"), "Done.", Stop::EndTurn, None),
        (format!("Maybe {call}"), "", Stop::MaxTokens, None),
        (
            format!("{}{call}", block("Bash", "{}")),
            "",
            Stop::EndTurn,
            Some(RetryReason::ToolError),
        ),
    ] {
        let outcome = setup()
            .stop(stop)
            .read(&format!("<think>{thought}</think>{answer}"));
        assert_eq!(
            (outcome.calls().len(), outcome.fault()),
            (0, fault),
            "{thought}"
        );
        assert_eq!(
            (outcome.reasoning(), outcome.text().as_str()),
            (thought, answer)
        );
    }
}

#[test]
fn calls_in_reasoning_that_follows_an_answer_do_not_run() {
    let mused = thought(&block("Bash", LS));
    for answer in [content("Hi."), fragment(0, "", "Bash", "{\"a\": 1}")] {
        assert_eq!(
            setup()
                .frames(&[answer, mused.clone(), finish("stop")])
                .calls()
                .len(),
            0
        );
    }
}

#[test]
fn held_reasoning_leaves_at_the_same_place_for_any_deltas() {
    let after_held = |pieces: &[&str]| {
        let answer = pieces.iter().copied().map(content);
        setup().frames(
            &[content("Hi."), thought("{")]
                .into_iter()
                .chain(answer)
                .chain([finish("stop")])
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(after_held(&["\n x"]), after_held(&["\n", " ", "x"]));
}

#[test]
fn a_call_in_the_answer_wins_over_one_in_the_reasoning() {
    let frames = [
        thought(&block("Bash", &echo(0))),
        content(&block("Bash", &echo(1))),
        finish("stop"),
    ];
    let outcome = setup()
        .with(|options| options.max_calls = 1)
        .frames(&frames);
    assert_eq!(
        (outcome.arguments(), outcome.reasoning()),
        (vec![&*echo(1)], block("Bash", &echo(0)))
    );
}
