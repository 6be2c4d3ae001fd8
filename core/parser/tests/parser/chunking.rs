//! Neither the cuts between reads nor those between deltas change the result.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;
use toolgate_parser::Stop;

use crate::support::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "[TOOL CALL]", "[END TOOL CALL]", "[TOOL_CALLS]", "[ARGS]", "<tool_call>", "</tool_call>", "[END", "<tool",
    r#"{"name": "Bash", "arguments": {"command": "ls"}}"#, r#"{"name": "Read", "arguments": {"file_path": ""#,
    r#"{"name": "Bash", "arguments": {"command": "say "hi""}}"#, r#"{"command": "pwd"}"#, r#"{"name": "Nope"}"#, "\"}}",
    "<function=Bash>", "<parameter=command>", "<parameter=timeout>", "</parameter>", "</function>",
    "<arg_key>command</arg_key>", "<arg_value>", "</arg_value>", "<invoke name=\"Bash\">", "</invoke>",
    "<parameter name=\"command\">", "<｜DSML｜invoke name=\"ListTasks\">", "</｜DSML｜invoke>", "<｜tool▁call▁begin｜>",
    "<｜tool▁sep｜>", "<|tool_call_begin|>Bash<|tool_call_argument_begin|>", "<|tool_call_end|>",
    "<|channel|>analysis<|message|>", "<|channel|>commentary to=functions.Bash<|message|>", "<|end|>",
    "<|tool_call>call:Bash{command:", "<|\"|>", "<tool_call|>", "[Bash(command=", "'x')", "<think>", "</think>",
    "<agent_final>", "[THINK]", "[/THINK]", "    ", "Bash", "ListTasks", "word", "é😀", " ", "\n", "\n", "\r\n", "```", "`", "~~~", "\"", "\\", "{", "}", "[", "]", ",", "5",
    "So: ", ". ", " is ", "- ", "> ", "| ", "<pre>", "</pre>", "“", "'", "語", "[TOOL RESULT", "<|channel|>final<|message|>",
    r#"<tool_call>{"name": "Bash", "arguments": {"command": "ls"}}</tool_call>"#, r#"[TOOL_CALLS]Bash[ARGS]{"command": "a"}"#,
];

pub(crate) fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(select(FRAGMENTS), 0..14).prop_map(|fragments| fragments.concat())
}

pub(crate) fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(1..12usize, 1..6)
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn plain_deltas(text in text(), sizes in sizes(), stop in select(vec![Stop::EndTurn, Stop::MaxTokens])) {
        let setup = setup().stop(stop);
        prop_assert_eq!(setup.read_in(&text, &sizes), setup.read_in(&text, &[usize::MAX]));
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn reads_and_deltas_on_every_channel(
        parts in prop::collection::vec((0..3usize, text()), 1..4),
        sizes in sizes(),
        read in 1..200usize,
    ) {
        let stream = |sizes: &[usize]| {
            let mut frames: Vec<Value> = Vec::new();
            for (index, (channel, text)) in parts.iter().enumerate() {
                let arguments = format!(r#"{{"command": {}}}"#, Value::from(text.as_str()));
                match channel {
                    0 => frames.extend(pieces(text, sizes).into_iter().map(content)),
                    1 => frames.extend(pieces(text, sizes).into_iter().map(thought)),
                    _ => {
                        frames.push(fragment(index, "id", "Bash", ""));
                        frames.extend(pieces(&arguments, sizes).into_iter().map(|piece| fragment(index, "", "", piece)));
                    }
                }
            }
            body(&frames) + "data: [DONE]\n\n"
        };
        let whole = setup().bytes_in(stream(&[usize::MAX]).as_bytes(), usize::MAX);
        prop_assert_eq!(setup().bytes_in(stream(&sizes).as_bytes(), read), whole);
    }
}
