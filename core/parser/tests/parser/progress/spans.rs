//! Each event's span is the input that it came from.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use toolgate_parser::*;

use crate::chunking::{sizes, text};
use crate::support::*;

type Located = Vec<(Event<'static>, Option<Span>)>;

fn with_spans() -> Setup {
    setup().with(|options| options.spans = true)
}

/// Joins text that goes on where the last piece ended.
fn drain(parser: &mut Parser, events: &mut Located) {
    while let Some((event, span)) = parser.poll_with_span() {
        match (events.last_mut(), event, span) {
            (Some((Event::Text(all), Some(last))), Event::Text(more), Some(span))
            | (Some((Event::Reasoning(all), Some(last))), Event::Reasoning(more), Some(span))
                if last.input == span.input && last.end == span.start =>
            {
                all.to_mut().push_str(&more);
                last.end = span.end;
            }
            (_, event, _) => events.push((event.into_owned(), span)),
        }
    }
}

fn locate(setup: &Setup, parts: &[(Input, String)], sizes: &[usize]) -> Located {
    let (mut parser, mut events) = (setup.parser(), Vec::new());
    for (input, text) in parts {
        for piece in pieces(text, sizes) {
            match input {
                Input::Text => parser.feed_text(piece),
                _ => parser.feed_reasoning(piece),
            }
            drain(&mut parser, &mut events);
        }
    }
    parser.finish_with(Stop::EndTurn);
    drain(&mut parser, &mut events);
    events
}

/// The part of `answer` that each event with a span came from.
fn sources<'a>(setup: &Setup, answer: &'a str) -> Vec<&'a str> {
    let events = locate(setup, &[(Input::Text, answer.into())], &[2]);
    let spans = events.into_iter().filter_map(|(_, span)| span);
    spans.map(|span| &answer[span.range()]).collect()
}

#[test]
fn markup_has_no_span_and_a_call_has_its_block() {
    let (valid, invalid) = (block("Bash", LS), block("Bash", "{}"));
    let answer = format!("<think>\nWhich é?</think>\n\nThis one.\n{valid}\n{invalid}");
    assert_eq!(
        sources(&with_spans(), &answer),
        ["\nWhich é?", "This one.\n", &invalid, &valid]
    );
    assert_eq!(sources(&setup(), &answer), [""; 0]);
}

#[test]
fn prose_between_calls_keeps_its_place() {
    let setup = with_spans().with(|options| options.cut_prose = false);
    let (one, two) = (block("Bash", LS), block("Bash", &echo(1)));
    let answer = format!("{one}\nThen é.\n{two}\nDone.");
    assert_eq!(
        sources(&setup, &answer),
        [&one, "\nThen é.\n", &two, "\nDone."]
    );
}

#[test]
fn a_call_that_ends_the_reasoning_has_its_block() {
    let call = block("Bash", LS);
    let answer = format!("<think>I will list.\n{call}</think>");
    assert_eq!(sources(&with_spans(), &answer), ["I will list.\n", &call]);
}

#[test]
fn a_provisional_event_has_the_block_so_far() {
    let setup = with_spans().with(|options| options.provisional = Provisional::Arguments);
    let call = block("Bash", LS);
    let answer = format!("Listing.\n{call}");
    let sources = sources(&setup, &answer);
    let of_call = &sources[1..];
    assert!(of_call.len() > 4 && of_call[0].len() < call.len());
    assert!(of_call.iter().all(|source| call.starts_with(source)));
    assert!(of_call.is_sorted_by_key(|source| source.len()));
}

#[test]
fn a_streams_spans_count_in_its_deltas_and_a_native_call_has_none() {
    let chat = body(&[
        thought("Hm"),
        content("é\n"),
        thought("so"),
        content("b"),
        fragment(0, "a", "Bash", LS),
        finish("tool_calls"),
    ]);
    let delta = |kind: &str, text: &str| json!({"type": "content_block_delta", "delta": {"type": format!("{kind}_delta"), kind: text}});
    let anthropic = body(&[
        delta("thinking", "Hm"),
        delta("text", "é\n"),
        delta("thinking", "so"),
        delta("text", "b"),
    ]);
    for (dialect, stream) in [(Dialect::OpenAi, chat), (Dialect::Anthropic, anthropic)] {
        let (mut parser, mut events) = (with_spans().dialect(dialect).parser(), Vec::new());
        parser.feed(stream.as_bytes());
        parser.finish();
        drain(&mut parser, &mut events);
        let spans = events.iter().filter_map(|(_, span)| *span);
        assert_eq!(
            Vec::from_iter(spans.map(|span| (span.input, span.range()))),
            [
                (Input::Reasoning, 0..2),
                (Input::Text, 0..3),
                (Input::Reasoning, 2..4),
                (Input::Text, 3..4)
            ]
        );
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn text_is_the_bytes_of_its_span_under_any_chunking(
        parts in prop::collection::vec((select(&[Input::Text, Input::Text, Input::Reasoning][..]), text()), 1..4),
        sizes in sizes(),
        has_stop_sequence: bool,
        calls_natively: bool,
        cuts: bool,
        starts_in_reasoning: bool,
    ) {
        let setup = with_spans().with(|options| {
            options.request.calls_natively = calls_natively;
            options.cut_prose = cuts;
            options.cut_repeats = cuts;
            options.starts_in_reasoning = starts_in_reasoning;
            if has_stop_sequence {
                options.stop_sequences = vec!["\nword ".into()];
            }
        });
        let events = locate(&setup, &parts, &sizes);
        prop_assert_eq!(&events, &locate(&setup, &parts, &[usize::MAX]));
        for (event, span) in &events {
            match event {
                Event::Text(text) | Event::Reasoning(text) => {
                    let span = span.unwrap();
                    let of_input = parts.iter().filter(|(input, _)| *input == span.input);
                    let input: String = of_input.map(|(_, text)| text.as_str()).collect();
                    prop_assert_eq!(&input[span.range()], text);
                }
                Event::Call(_) | Event::Rejected(_) => prop_assert!(span.is_some()),
                _ => prop_assert!(span.is_none()),
            }
        }
    }
}
