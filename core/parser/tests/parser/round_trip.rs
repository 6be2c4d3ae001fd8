//! Random arguments, written in each format, come back exactly; cut off anywhere, they never come back shorter.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Map, Value, json};
use toolgate_parser::{Format, Stop};

use crate::support::*;

pub(crate) const TOOL: &str = r#"{"put": {"type": "object", "required": ["text"], "properties": {
    "text": {"type": "string"}, "note": {"type": "string"}, "count": {"type": "integer"}, "flag": {"type": "boolean"},
    "list": {"type": "array", "items": {"type": "string"}}, "map": {"type": "object"}}}}"#;

#[rustfmt::skip]
pub(crate) const WORDS: &[&str] = &[
    "word", " ", "    ", "\n", "\t", "\"", "'", "\\", "\\n", "{", "}", "[", "]", "(", ")", ",", ":", "&amp;", "<", "<b>", "é😀",
    "```", "null", "true", "007", "1.10", r#"{"a": "b"}"#, "<think>", "</think>", "[TOOL CALL]", "[END TOOL CALL]",
];
/// A word follows each of these, since a format could go on from a closing tag that ends a value.
#[rustfmt::skip]
pub(crate) const TAGS: &[&str] = &[
    "</parameter> a", "</function> a", "</tool_call> a", "</arg_value> a", "</invoke> a", "</｜DSML｜parameter> a",
    "<|tool_call_end|> a", "<|call|> a", "a <|\"|> a", "<tool_call|> a", "<tool_call> a ", "a <parameter=other> a",
];

pub(crate) type Writer = fn(&Map<String, Value>) -> String;

pub(crate) const WRITERS: &[(Format, Writer)] = &[
    (Format::Bracket, |args| {
        format!("[TOOL CALL]\n{}\n[END TOOL CALL]", envelope(args))
    }),
    (Format::Hermes, |args| {
        format!("<tool_call>{}</tool_call>", envelope(args))
    }),
    (Format::QwenCoder, |args| {
        let body = tags(args, |key, text, _| {
            format!("<parameter={key}>\n{text}\n</parameter>\n")
        });
        format!("<tool_call>\n<function=put>\n{body}</function>\n</tool_call>")
    }),
    (Format::Glm, |args| {
        let body = tags(args, |key, text, _| {
            format!("<arg_key>{key}</arg_key>\n<arg_value>{text}</arg_value>\n")
        });
        format!("<tool_call>put\n{body}</tool_call>")
    }),
    (Format::Kimi, |args| {
        let call = format!(
            "<|tool_call_begin|>functions.put:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
            json!(args)
        );
        format!("<|tool_calls_section_begin|>{call}<|tool_calls_section_end|>")
    }),
    (Format::DeepSeek, |args| {
        format!(
            "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>put<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
            json!(args)
        )
    }),
    (Format::DeepSeek, |args| {
        format!(
            "<｜tool▁call▁begin｜>function<｜tool▁sep｜>put\n```json\n{:#}\n```<｜tool▁call▁end｜>",
            json!(args)
        )
    }),
    (Format::Dsml, |args| {
        let body = tags(args, |key, text, is_string| {
            format!(
                "<｜DSML｜parameter name=\"{key}\" string=\"{is_string}\">{text}</｜DSML｜parameter>\n"
            )
        });
        format!(
            "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"put\">\n{body}</｜DSML｜invoke>\n</｜DSML｜function_calls>"
        )
    }),
    (Format::MiniMax, |args| {
        let body = tags(args, |key, text, _| {
            format!("  <parameter name=\"{key}\">{text}</parameter>\n")
        });
        format!("<minimax:tool_call>\n<invoke name=\"put\">\n{body}</invoke>\n</minimax:tool_call>")
    }),
    (Format::Mistral, |args| {
        format!("[TOOL_CALLS] [{}]", envelope(args))
    }),
    (Format::Mistral, |args| {
        format!("[TOOL_CALLS]put[ARGS]{}", json!(args))
    }),
    (Format::Harmony, |args| {
        format!(
            "<|channel|>commentary to=functions.put <|constrain|>json<|message|>{}<|call|>",
            json!(args)
        )
    }),
    (Format::Gemma, |args| {
        format!("<|tool_call>call:put{}<tool_call|>", gemma(&json!(args)))
    }),
    (Format::BareJson, |args| {
        format!("<|python_tag|>{}", envelope(args))
    }),
    (Format::Pythonic, |args| {
        let python = |value: &Value| match value {
            Value::Bool(flag) => (if *flag { "True" } else { "False" }).into(),
            other => other.to_string(),
        };
        format!(
            "[put({})]",
            join(
                args.iter()
                    .map(|(key, value)| format!("{key}={}", python(value)))
            )
        )
    }),
];

fn envelope(arguments: &Map<String, Value>) -> String {
    format!(r#"{{"name": "put", "arguments": {}}}"#, json!(arguments))
}

fn tags(arguments: &Map<String, Value>, write: fn(&str, &str, bool) -> String) -> String {
    let tag = |(key, value): (&String, &Value)| match value {
        Value::String(text) => write(key, text, true),
        other => write(key, &other.to_string(), false),
    };
    arguments.iter().map(tag).collect()
}

fn gemma(value: &Value) -> String {
    match value {
        Value::String(text) => format!("<|\"|>{text}<|\"|>"),
        Value::Array(items) => format!("[{}]", join(items.iter().map(gemma))),
        Value::Object(map) => {
            format!(
                "{{{}}}",
                join(
                    map.iter()
                        .map(|(key, value)| format!("{key}:{}", gemma(value)))
                )
            )
        }
        other => other.to_string(),
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}

pub(crate) fn arguments(
    vocabulary: Vec<&'static str>,
) -> impl Strategy<Value = Map<String, Value>> {
    let text = prop::collection::vec(select(vocabulary), 0..8).prop_map(|words| words.concat());
    let optional = (
        text.clone(),
        any::<i32>(),
        any::<bool>(),
        prop::collection::vec(text.clone(), 0..3),
        text.clone(),
    );
    (text, optional, any::<[bool; 5]>()).prop_map(
        |(text, (note, count, flag, list, inner), present)| {
            let optional = [
                ("note", json!(note)),
                ("count", json!(count)),
                ("flag", json!(flag)),
                ("list", json!(list)),
                ("map", json!({"k": [inner, 1.5]})),
            ];
            let optional = optional
                .into_iter()
                .zip(present)
                .filter_map(|(member, present)| present.then_some(member));
            optional
                .chain([("text", json!(text))])
                .map(|(key, value)| (key.to_owned(), value))
                .collect()
        },
    )
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn arguments_come_back_exactly(
        arguments in arguments([WORDS, TAGS].concat()),
        sizes in prop::collection::vec(1..20usize, 1..5),
    ) {
        for (format, write) in WRITERS {
            let text = write(&arguments);
            let outcome = setup().tools(TOOL).read_in(&text, &sizes);
            prop_assert_eq!(outcome.values(), [json!(arguments)], "{}\n{:?}", text, outcome);
            prop_assert_eq!(outcome.calls()[0].channel, toolgate_parser::Channel::Text(*format));
            prop_assert_eq!((outcome.events.len(), &outcome.calls()[0].repairs), (2, &vec![]), "{:?}", outcome);
        }
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_cut_off_call_is_whole_or_absent(plain in arguments(WORDS.to_vec()), tagged in arguments([WORDS, TAGS].concat())) {
        // A value that ends in the call's own closing tag, at a stop that the server calls clean, is a whole call.
        for (arguments, stop) in [(plain, Stop::EndTurn), (tagged, Stop::MaxTokens)] {
            let setup = setup().tools(TOOL).stop(stop);
            for (_, write) in WRITERS {
                let text = write(&arguments);
                for (end, _) in text.char_indices() {
                    let values = setup.read_in(&text[..end], &[usize::MAX]).values();
                    prop_assert!(values.is_empty() || values == [json!(arguments)], "{}\n{:?}", &text[..end], values);
                }
            }
        }
    }
}
