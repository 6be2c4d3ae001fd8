//! A clone goes on from the same point, and neither parser affects the other.

use proptest::prelude::*;
use toolgate_parser::*;

use crate::chunking::text;
use crate::support::*;

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn each_fork_reads_as_if_it_had_been_alone(start in text(), ends in [text(), text()]) {
        let setup = setup().with(|options| options.spans = true);
        let mut trunk = setup.parser();
        trunk.feed_text(&start);
        for end in ends {
            let (mut fork, mut outcome) = (trunk.clone(), Outcome::default());
            fork.feed_text(&end);
            fork.finish_with(Stop::EndTurn);
            outcome.drain(&mut fork);
            prop_assert_eq!(outcome, setup.read_in(&format!("{start}{end}"), &[usize::MAX]));
        }
    }
}

#[test]
fn a_clone_at_any_byte_of_a_stream_gives_the_same_events() {
    let stream = body(&[
        thought("Hm."),
        content("Listing é."),
        fragment(0, "a", "Bash", r#"{"command"#),
        fragment(0, "", "", r#"": "ls"}"#),
        finish("tool_calls"),
    ]);
    let expected = setup().bytes(stream.as_bytes());
    assert_eq!(expected.arguments(), [LS]);
    for at in 0..stream.len() {
        let (start, rest) = stream.as_bytes().split_at(at);
        let mut parser = setup().parser();
        parser.feed(start);
        let (mut saved, mut outcome) = (parser.clone(), Outcome::default());
        parser.abort("rolled back");
        saved.feed(rest);
        saved.finish();
        outcome.drain(&mut saved);
        assert_eq!(outcome, expected, "at {at}");
    }
}
