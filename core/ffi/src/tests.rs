#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "every pointer here is a live local or null"
)]

use std::ffi::CString;
use std::path::Path;
use std::ptr::{null, null_mut};

use super::*;

const TOOLS: &CStr =
    cr#"{"Bash": {"properties": {"command": {"type": "string"}}, "required": ["command"]}}"#;
const CALL: &str =
    r#"<tool_call>{"name": "Bash", "arguments": {"command": "échο 完"}}</tool_call>"#;

/// An event's kind, then its `text`, `name`, `arguments` and `reason`.
type Seen = (Kind, [String; 4]);

struct Handle(*mut Parser);

impl Handle {
    fn new(options: &str) -> Result<Self, String> {
        let (options, mut parser) = (CString::new(options).unwrap(), ptr::dangling_mut());
        match unsafe { toolgate_parser_new(TOOLS.as_ptr(), options.as_ptr(), &mut parser) } {
            Status::Ok => Ok(Self(parser)),
            status => {
                assert_eq!((status, parser), (Status::InvalidArgument, null_mut()));
                Err(last_error())
            }
        }
    }

    fn feed(&self, bytes: &[u8]) -> Status {
        unsafe { toolgate_parser_feed(self.0, bytes.as_ptr(), bytes.len()) }
    }

    fn feed_text(&self, text: &[u8]) -> Status {
        unsafe { toolgate_parser_feed_text(self.0, text.as_ptr().cast(), text.len()) }
    }

    fn finish(&self, stop: Option<&CStr>) -> Status {
        unsafe { toolgate_parser_finish(self.0, stop.map_or(null(), CStr::as_ptr)) }
    }

    fn events(&self) -> Vec<Seen> {
        self.each(|event| {
            let strings = [event.text, event.name, event.arguments, event.reason];
            (event.kind, strings.map(read))
        })
    }

    fn each<T>(&self, take: impl Fn(&Event) -> T) -> Vec<T> {
        let next = || {
            let mut event = ptr::dangling();
            assert_eq!(
                unsafe { toolgate_parser_poll(self.0, &mut event) },
                Status::Ok
            );
            unsafe { event.as_ref() }.map(&take)
        };
        std::iter::from_fn(next).collect()
    }

    fn read_all(self, text: &str, stop: Option<&CStr>) -> Vec<Seen> {
        assert_eq!(
            (self.feed_text(text.as_bytes()), self.finish(stop)),
            (Status::Ok, Status::Ok)
        );
        self.events()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { toolgate_parser_free(self.0) };
    }
}

fn read(text: Text) -> String {
    let with_nul = unsafe { slice::from_raw_parts(text.data.cast::<u8>(), text.length + 1) };
    str::from_utf8(with_nul)
        .unwrap()
        .strip_suffix('\0')
        .unwrap()
        .to_owned()
}

fn last_error() -> String {
    unsafe { CStr::from_ptr(toolgate_last_error()) }
        .to_str()
        .unwrap()
        .to_owned()
}

fn seen(kind: Kind, fields: [&str; 4]) -> Seen {
    (kind, fields.map(String::from))
}

fn joined(events: &[Seen], kind: Kind) -> String {
    events
        .iter()
        .filter(|event| event.0 == kind)
        .map(|(_, [text, ..])| text.as_str())
        .collect()
}

#[test]
fn the_header_is_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    let path = folder.join("include/toolgate.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap();
    let current = committed
        .lines()
        .eq(str::from_utf8(&generated).unwrap().lines());
    assert!(current, "run UPDATE_HEADER=1 cargo test -p toolgate-ffi");
}

#[test]
fn tokens_may_end_inside_a_character() {
    let parser = Handle::new("").unwrap();
    for byte in CALL.bytes() {
        assert_eq!(parser.feed_text(&[byte]), Status::Ok);
    }
    assert_eq!(parser.finish(None), Status::Ok);
    let call = seen(Kind::Call, ["", "Bash", r#"{"command": "échο 完"}"#, ""]);
    assert_eq!(
        parser.events(),
        [call, seen(Kind::End, ["", "", "", "tool_use"])]
    );
}

#[test]
fn nuls_are_kept_and_bad_bytes_replaced() {
    let parser = Handle::new("").unwrap();
    assert_eq!(
        unsafe { toolgate_parser_feed_reasoning(parser.0, c"hm".as_ptr(), 2) },
        Status::Ok
    );
    parser.feed_text(b"a\0b\xffc\xe5\xae");
    parser.finish(None);
    let events = parser.events();
    assert_eq!(joined(&events, Kind::Reasoning), "hm");
    assert_eq!(joined(&events, Kind::Text), "a\0b\u{fffd}c\u{fffd}");
}

#[test]
fn a_call_cut_by_the_token_limit_is_rejected() {
    let events = Handle::new("")
        .unwrap()
        .read_all(&CALL[..58], Some(c"max_tokens"));
    let reasons: Vec<_> = events
        .iter()
        .map(|(kind, [.., reason])| (*kind, reason.as_str()))
        .collect();
    assert_eq!(
        reasons,
        [
            (Kind::Rejected, "truncated_call"),
            (Kind::End, "max_tokens")
        ]
    );
}

#[test]
fn a_round_worth_asking_again_ends_with_the_hint() {
    let events = Handle::new("")
        .unwrap()
        .read_all(&CALL.replace("Bash", "Shell"), None);
    assert_eq!(
        (events[0].0, &*events[0].1[1], &*events[0].1[3]),
        (Kind::Rejected, "Shell", "unknown_tool")
    );
    assert!(joined(&events, Kind::End).contains("Bash"), "{events:?}");
}

#[test]
fn an_aborted_stream_fails_with_its_cause() {
    let parser = Handle::new("").unwrap();
    parser.feed(b"data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n");
    assert_eq!(
        unsafe { toolgate_parser_abort(parser.0, c"reset by peer".as_ptr()) },
        Status::Ok
    );
    let events = parser.events();
    assert_eq!(joined(&events, Kind::Text), "Hi");
    assert!(
        joined(&events, Kind::Failed).contains("reset by peer"),
        "{events:?}"
    );
}

#[test]
fn options_reach_the_parser() {
    let quoted = serde_json::json!({"tool_results": [CALL]}).to_string();
    for options in [
        r#"{"text_calls": false}"#,
        r#"{"tool_choice": {"type": "none"}}"#,
        &quoted,
    ] {
        let events = Handle::new(options).unwrap().read_all(CALL, None);
        assert!(
            events.iter().all(|event| event.0 != Kind::Call),
            "{options}"
        );
    }
    let events = Handle::new("\u{feff}{\"stop_sequences\": [\"END\"]}\r\n")
        .unwrap()
        .read_all("aENDb", None);
    assert_eq!(joined(&events, Kind::Text), "a");
    assert_eq!(
        events.last(),
        Some(&seen(Kind::End, ["", "", "", "sequence"]))
    );
}

#[test]
fn an_engine_says_what_it_knows() {
    let row = r#"{"name": "acme", "grammar": "json", "call": ["<do {name}>", "</do>"]}"#;
    let options = format!(
        r#"{{"families": {{"version": 1, "families": [{row}]}}, "family": "acme",
            "starts_in_reasoning": true, "cut_repeats": false, "cut_prose": false, "check_schema": true}}"#
    );
    let call = r#"<do Bash>{"command": "ls"}</do>"#;
    let reply = format!("Look.</think>{call}\n{CALL}\n{call}\n<do Bash>{{\"command\": [1]}}</do>");
    let events = Handle::new(&options).unwrap().read_all(&reply, None);
    let count = |kind| events.iter().filter(|event| event.0 == kind).count();
    assert_eq!(
        [Kind::Call, Kind::Rejected].map(count),
        [2, 1],
        "{events:?}"
    );
    assert_eq!(joined(&events, Kind::Reasoning), "Look.");
    assert_eq!(joined(&events, Kind::Text).trim(), CALL);
}

#[test]
fn provisional_pieces_join_to_the_call_whose_span_is_its_block() {
    let parser = Handle::new(r#"{"provisional": true, "spans": true}"#).unwrap();
    for byte in format!("Hi.\n{CALL}").bytes() {
        parser.feed_text(&[byte]);
    }
    parser.finish(None);
    let mut events = parser.each(|it| (it.kind, it.provisional, read(it.arguments), it.span));
    events.retain(|event| event.1 == 0);
    let [started, pieces @ .., call] = &events[..] else {
        panic!("{events:?}");
    };
    assert_eq!((started.0, call.0), (Kind::CallStarted, Kind::Call));
    assert!(pieces.len() > 1 && pieces.iter().all(|it| it.0 == Kind::CallArguments));
    assert_eq!(pieces.iter().map(|it| &*it.2).collect::<String>(), call.2);
    let span = call.3;
    assert_eq!(
        (span.input, span.start, span.end),
        (Input::Text, 4, 4 + CALL.len())
    );
}

#[test]
fn a_clone_goes_its_own_way_even_inside_a_character() {
    let (parser, mut copy) = (Handle::new("").unwrap(), null_mut());
    let (start, rest) = CALL.as_bytes().split_at(CALL.find('完').unwrap() + 1);
    parser.feed_text(start);
    assert_eq!(
        unsafe { toolgate_parser_clone(parser.0, &mut copy) },
        Status::Ok
    );
    parser.finish(Some(c"max_tokens"));
    let raw = parser.each(|event| read(event.raw)).concat();
    assert_eq!(raw, String::from_utf8_lossy(start));
    drop(parser);

    let copy = Handle(copy);
    copy.feed_text(rest);
    copy.finish(None);
    assert_eq!(copy.events(), Handle::new("").unwrap().read_all(CALL, None));
}

#[test]
fn the_grammar_needs_a_family() {
    let grammar = |options| {
        let (parser, mut tag, mut triggers) = (Handle::new(options).unwrap(), null(), null());
        match unsafe { toolgate_parser_grammar(parser.0, &mut tag, &mut triggers) } {
            Status::Ok => Ok([tag, triggers].map(|it| unsafe { CStr::from_ptr(it) }.to_owned())),
            _ => Err(last_error()),
        }
    };
    let [tag, triggers] = grammar(r#"{"family": "hermes"}"#).unwrap();
    assert_eq!(&*triggers, cr#"["<tool_call>"]"#);
    let tag: serde_json::Value = serde_json::from_slice(tag.as_bytes()).unwrap();
    assert_eq!(tag["type"], "structural_tag");
    assert!(grammar("").unwrap_err().contains("family"));
}

#[test]
fn bad_options_are_named() {
    for (options, cause) in [
        ("{", "options_json: EOF"),
        (r#"{"max_call": 3}"#, "unknown field `max_call`"),
        (r#"{"max_calls": 0}"#, "max_calls must be at least 1"),
        (r#"{"dialect": "gemini"}"#, "openai, qwen, anthropic"),
        (r#"{"family": "qwen"}"#, "family: no family is named"),
        (
            r#"{"families": {"version": 1, "families": [{}]}}"#,
            "families[0].name",
        ),
        (r#"{"tool_choice": "always"}"#, "tool_choice \"always\""),
        (
            r#"{"tool_choice": {"function": {"name": "Read"}}}"#,
            "\"Read\", which is not among the tools",
        ),
    ] {
        let error = Handle::new(options).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn every_pointer_is_checked() {
    let (parser, mut created, mut event) = (Handle::new("").unwrap(), null_mut(), ptr::dangling());
    let statuses = unsafe {
        toolgate_parser_free(null_mut());
        [
            toolgate_parser_new(null(), null(), &mut created),
            toolgate_parser_new(TOOLS.as_ptr(), null(), null_mut()),
            toolgate_parser_feed(null_mut(), b"x".as_ptr(), 1),
            toolgate_parser_feed(parser.0, null(), 1),
            toolgate_parser_feed_text(parser.0, null(), 1),
            toolgate_parser_feed_reasoning(parser.0, null(), 1),
            toolgate_parser_finish(null_mut(), null()),
            toolgate_parser_abort(null_mut(), null()),
            toolgate_parser_poll(parser.0, null_mut()),
            toolgate_parser_poll(null_mut(), &mut event),
        ]
    };
    assert_eq!(statuses, [Status::NullPointer; 10]);
    assert_eq!((last_error().as_str(), event), ("parser is null", null()));
    assert_eq!(
        unsafe { toolgate_parser_feed(parser.0, null(), 0) },
        Status::Ok
    );
    assert_eq!(
        unsafe { toolgate_parser_feed(parser.0, b"x".as_ptr(), usize::MAX) },
        Status::InvalidArgument
    );
}

#[test]
fn calls_out_of_order_change_nothing() {
    let parser = Handle::new("").unwrap();
    assert_eq!(parser.feed_text(b"Hi"), Status::Ok);
    assert_eq!(parser.feed(b"data: [DONE]\n\n"), Status::InvalidState);
    assert_eq!(parser.finish(Some(c"length")), Status::InvalidArgument);
    assert_eq!(parser.finish(None), Status::Ok);
    assert_eq!(
        [parser.feed_text(b"!"), parser.finish(None)],
        [Status::InvalidState; 2]
    );
    assert_eq!(joined(&parser.events(), Kind::Text), "Hi");
}

#[test]
fn a_panic_is_caught_and_ends_the_parser() {
    let parser = Handle::new("").unwrap();
    assert_eq!(guard(|| unsafe { live(parser.0) }?.fail()), Status::Panic);
    assert_eq!(last_error(), "a bug in toolgate: broken invariant");
    assert_eq!(
        [parser.feed_text(b"x"), parser.finish(None)],
        [Status::Panic; 2]
    );
}
