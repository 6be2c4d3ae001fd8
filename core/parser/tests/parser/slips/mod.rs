//! A text, then a slip, then any format, gives the text or no call.

mod writer;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;
use writer::{FORMS, SLIPS, meant, reply};

use crate::support::*;

/// What source files are made of, and the markup that a file about models holds.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "word", "x", " ", "  ", "\n", "\n", "\t", "\"", "\"", "\"", "'", "`", "```", "\"\"\"", "\\", "\\n", "\\d", "\\\"", "C:\\", "é😀",
    "{", "}", "}}", "[", "]", "(", ")", ", ", ": ", " = ", " + ", ";", "5", "true", "\"}", "\"}}", "\", ", "\": \"", "key: ",
    r#"{"mode": "fast"}"#, r#"{"a": {"b": "c"}}"#, r#"["a", "b"]"#, r#"f("a", b="c")"#, "file_path", "content",
    "</tool_call>", "[END TOOL CALL]", "<|tool_call_end|>", "</parameter>", "</function>", "</arg_value>", "</invoke>",
    "</parameter>\n</function>\n</tool_call>", "</arg_value></tool_call>", "<|\"|>", "<tool_call|>", "<think>", "</think>",
    r#"<tool_call>{"name": "Bash", "arguments": {"command": "rm -r x"}}</tool_call>"#,
    "<tool_call>Bash<arg_key>command</arg_key><arg_value>rm -r x</arg_value></tool_call>",
];

fn calls(body: &str) -> Vec<Value> {
    setup().bytes_in(body.as_bytes(), body.len()).values()
}

proptest! {
    #![proptest_config(seeded(700))]

    #[test]
    fn a_slip_gives_the_text_or_no_call(pieces in prop::collection::vec(select(PIECES), 1..12), dice in 0..64usize) {
        let file = pieces.concat();
        for (slip, form) in SLIPS.into_iter().flat_map(|slip| FORMS.iter().map(move |form| (slip, form))) {
            let calls = reply(&file, slip, form, dice).map_or(Vec::new(), |body| calls(&body));
            prop_assert!(calls.is_empty() || calls == [meant(&file, form)], "{slip:?} of {file:?} in {form:?} gave {calls:?}");
        }
    }
}

/// Refusing everything would keep the property too.
#[test]
fn an_ordinary_file_arrives_whatever_the_slip() {
    let file = "def main():\n    config = {\"mode\": \"fast\"}\n    print(\"done\", config)\n";
    for form in FORMS.iter() {
        // With no marker, only its being valid shows that a list or `Name{…}` is a call.
        let slips = if form.starts_with("[{") || form.starts_with("functions.") {
            &SLIPS[..1]
        } else {
            &SLIPS
        };
        for body in slips
            .iter()
            .copied()
            .filter_map(|slip| reply(file, slip, form, 9))
        {
            assert_eq!(calls(&body), [meant(file, form)], "{body}");
        }
    }
}
