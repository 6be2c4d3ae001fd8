//! Counts allocations and their bytes, which takes an allocator and so the one `unsafe` in these tests.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serde_json::{Map, Value, json};
use toolgate_core::exchange::Exchange;
use toolgate_core::gateway::Settings;
use toolgate_core::http::Headers;
use toolgate_core::{Api, Dialect, Event, Parser, ParserOptions, Time, Tools};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    static PEAK_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it forwards to the system's allocator. The default `realloc` goes through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size().cast_signed());
        PEAK_BYTES.set(PEAK_BYTES.get().max(LIVE_BYTES.get()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size().cast_signed());
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_prose_frame_allocates_nothing() {
    let words = [
        "The ", "línea", "\n", "\"q\" ", "a[0] ", "<b>", "`x`", "😀", "\n\n", "- ",
    ];
    for &dialect in Dialect::ALL {
        let frame = |number: usize| {
            let word = words[number % words.len()];
            let json = match dialect {
                Dialect::Ollama => {
                    let line = json!({"created_at": format!("{number:04}Z"), "message": {"content": word}, "done": false});
                    return format!("{line}\n");
                }
                Dialect::Anthropic => {
                    json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": word}})
                }
                _ => {
                    json!({"choices": [{"delta": {"content": word}}], "usage": {"output_tokens": 1000 + number}, "pad": "x".repeat(number % 7)})
                }
            };
            format!("data: {json}\n\n")
        };
        let frames: Vec<String> = (0..2000).map(frame).collect();
        let tools = Tools::from_json(include_str!("../../fixtures/tools.json")).unwrap();
        let mut parser = Parser::new(dialect, tools, ParserOptions::default());
        let mut feed = |frames: &[String]| {
            let (before, mut delivered) = (ALLOCATIONS.get(), 0);
            for (number, frame) in frames.iter().enumerate() {
                let (start, end) = frame
                    .as_bytes()
                    .split_at(if number % 3 == 0 { 20 } else { 0 });
                parser.feed(start);
                parser.feed(end);
                while let Some(Event::Text(text)) = parser.poll() {
                    delivered += text.len();
                }
            }
            (ALLOCATIONS.get() - before, delivered)
        };
        assert!(feed(&frames[..1000]).0 > 0);
        assert_eq!(
            feed(&frames[1000..]),
            (0, words.concat().len() * 100),
            "{dialect}"
        );
    }
}

struct TurnSize {
    kept: isize,
    peak: isize,
    failure: String,
}

fn turn_size(api: Api, request: &Value, limit: isize) -> TurnSize {
    let pairs = [
        ("UPSTREAM_URL", "http://127.0.0.1:1/v1"),
        ("MAX_HELD_BYTES", &limit.to_string()),
    ];
    let (settings, none, now) = (
        Settings::from_pairs(&pairs).unwrap(),
        Headers::default(),
        Time::default(),
    );
    let (body, before) = (request.to_string(), LIVE_BYTES.get());
    PEAK_BYTES.set(before);
    let mut exchange = Exchange::new(api, &none, body.as_bytes().to_vec(), &settings, 7, now);
    while exchange.poll_action().is_some() {}
    exchange.handle_upstream_head(200, &none, now);
    let failure = exchange
        .failure()
        .map(|error| error.message.clone())
        .unwrap_or_default();
    TurnSize {
        kept: LIVE_BYTES.get() - before,
        peak: PEAK_BYTES.get() - before,
        failure,
    }
}

#[test]
fn the_memory_limit_counts_what_a_request_of_any_shape_takes() {
    let many = |make: &dyn Fn(usize) -> Value| (0..2000).map(make).collect::<Value>();
    let members: Map<_, _> = (0..2000)
        .map(|number| (number.to_string(), json!(0)))
        .collect();
    let with_members = |mut object: Value| {
        object.as_object_mut().unwrap().extend(members.clone());
        object
    };
    let said = |content: Value| json!({"messages": [{"role": "user", "content": content}]});
    let text = json!({"type": "text", "text": "a"});
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "a", "input": {}}]});
    let result =
        json!({"type": "tool_result", "tool_use_id": "t", "content": many(&|_| text.clone())});
    let turns =
        many(&|number| json!({"role": (["user", "assistant"][number % 2]), "content": "a"}));
    let shapes = [
        (Api::Messages, said("a".repeat(100_000).into())),
        (Api::Messages, said(many(&|_| text.clone()))),
        (Api::Messages, json!({"messages": turns})),
        (
            Api::Messages,
            json!({"messages": [call, {"role": "user", "content": [result]}]}),
        ),
        (
            Api::Messages,
            json!({"tools": many(&|number| json!({"name": format!("t{number}"), "input_schema": {}}))}),
        ),
        (
            Api::Messages,
            json!({"tools": [{"name": "a", "input_schema": {"enum": many(&|number| number.into())}}]}),
        ),
        (
            Api::Messages,
            json!({"stop_sequences": many(&|_| "a".into())}),
        ),
        (
            Api::Messages,
            json!({"stop_sequences": ["a", "b", "c", "d", "e".repeat(10_000)]}),
        ),
        (Api::Messages, said(many(&|_| json!({"type": "x"})))),
        (Api::Responses, json!({"input": turns})),
        (Api::Chat, with_members(json!({}))),
        (
            Api::Chat,
            json!({"messages": [with_members(json!({"role": "user", "content": "a"}))]}),
        ),
        (Api::Chat, said(json!([with_members(text.clone())]))),
        (
            Api::Chat,
            json!({"tools": [{"type": "function", "function": with_members(json!({"name": "a"}))}]}),
        ),
        (
            Api::Chat,
            json!({"messages": [{"role": "assistant", "tool_calls": many(&|_| json!({"function": {"name": "a"}}))}]}),
        ),
    ];
    for (number, (api, shape)) in shapes.into_iter().enumerate() {
        let mut request =
            json!({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "a"}]});
        request
            .as_object_mut()
            .unwrap()
            .extend(shape.as_object().unwrap().clone());
        let TurnSize { kept, peak, .. } = turn_size(api, &request, 1 << 30);
        assert!(
            turn_size(api, &request, kept * 2 / 3)
                .failure
                .contains("MAX_HELD_BYTES"),
            "shape {number}"
        );
        assert_eq!(
            turn_size(api, &request, peak * 3).failure,
            "",
            "shape {number}"
        );
        // Far past the limit, it is refused before it takes the memory.
        assert!(
            turn_size(api, &request, peak / 3).peak < peak / 2,
            "shape {number}"
        );
    }
}
