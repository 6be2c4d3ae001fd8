mod chat;
mod messages;
mod responses;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{ErrorKind, Part};
use toolgate_parser::ToolKind;
use toolgate_parser::ToolSpec;
use toolgate_parser::internal::hooks;

static NOW: std::sync::LazyLock<Time> = std::sync::LazyLock::new(|| Time::from_unix_millis(5000));
static USAGE: std::sync::LazyLock<Usage> = std::sync::LazyLock::new(|| {
    let mut usage = Usage::default();
    (
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
    ) = (100, 60, 10);
    (usage.output_tokens, usage.reasoning_tokens) = (7, 2);
    usage
});
const ENVELOPE: RunNotice<'static> = RunNotice {
    run: "run_1",
    narration: "Listing \"files\".",
};

fn reply(api: Api, stream: bool) -> Reply {
    let tool = |name: &str, kind| ToolSpec {
        name: name.into(),
        kind,
        ..ToolSpec::default()
    };
    let tools = [
        tool("Bash", ToolKind::Function),
        tool("apply_patch", ToolKind::Freeform),
        tool("tool_search", ToolKind::Search),
        ToolSpec {
            namespace: Some(("goals".into(), "get".into())),
            ..tool("goals__get", ToolKind::Function)
        },
    ];
    Reply::new(ReplySpec {
        api,
        stream,
        model: "asked-for".into(),
        stores_items: false,
        include_usage: true,
        tools: tools.into_iter().map(crate::Tool::from).collect(),
        legacy_functions: false,
        forces_call: false,
        request: Default::default(),
        input_estimate: 42,
        seed: 1,
        now: *NOW,
    })
}

fn call(name: &str, arguments: &str) -> Call {
    hooks::call(name, arguments, None)
}

impl Reply {
    fn call_anew(&mut self, call: &Call) {
        self.call(call, call.id.as_deref().unwrap_or("toolu_minted"));
    }
}

fn text(text: &str) -> Event<'_> {
    Event::Text(text.into())
}

fn opaque(part: Part, json: &Value) -> Event<'static> {
    // Spread over lines, as a frame with several `data:` lines is.
    hooks::opaque(part, &format!("{json:#}"))
}

/// One block of an Anthropic stream.
fn block(reply: &mut Reply, start: &Value, inner: &[Event<'_>]) {
    reply.event(&opaque(Part::BlockStart, start));
    inner.iter().for_each(|event| reply.event(event));
    reply.event(&hooks::opaque(Part::BlockStop, ""));
}

/// A sentence whose second half cites a page.
fn cited_answer(reply: &mut Reply) {
    let citation = json!({"type": "citations_delta", "citation": {"url": "https://example.com", "title": "T"}});
    block(
        reply,
        &json!({"type": "text", "text": ""}),
        &[text("Voilà: ")],
    );
    let cited = [opaque(Part::BlockDelta, &citation), text("a fact")];
    block(
        reply,
        &json!({"type": "text", "text": "", "citations": []}),
        &cited,
    );
}

fn body(reply: &mut Reply) -> Value {
    serde_json::from_slice(&reply.take()).unwrap()
}

/// Each event's data, once its framing is checked.
fn events(reply: &mut Reply) -> Vec<Value> {
    let stream = String::from_utf8(reply.take()).unwrap();
    assert!(!stream.contains('\r'));
    let read = |event: &str| match event.split('\n').collect::<Vec<_>>()[..] {
        ["data: [DONE]"] => json!("[DONE]"),
        [data] => serde_json::from_str(data.strip_prefix("data: ").unwrap()).unwrap(),
        [name, data] => {
            let data: Value = serde_json::from_str(data.strip_prefix("data: ").unwrap()).unwrap();
            assert_eq!(name.strip_prefix("event: "), data["type"].as_str());
            data
        }
        _ => panic!("not one event: {event:?}"),
    };
    stream.split_terminator("\n\n").map(read).collect()
}

fn types(events: &[Value]) -> Vec<&str> {
    events
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect()
}

fn append(target: &mut Value, more: &Value) {
    *target = json!(format!(
        "{}{}",
        target.as_str().unwrap_or_default(),
        more.as_str().unwrap()
    ));
}

/// The reply that `write` makes, after checking that a client would build the same from the stream.
fn both_ways(api: Api, write: impl Fn(&mut Reply)) -> Value {
    let (mut streamed, mut whole) = (reply(api, true), reply(api, false));
    write(&mut streamed);
    write(&mut whole);
    let (events, whole) = (events(&mut streamed), body(&mut whole));
    let folded = match api {
        Api::Messages => messages::fold(&events),
        Api::Chat => chat::fold(&events),
        Api::Responses => responses::fold(&events),
        Api::Ollama => unreachable!("it has no events"),
    };
    assert_eq!(folded, whole);
    whole
}

proptest! {
    #[test]
    fn a_whole_reply_is_the_fold_of_its_stream(
        steps in proptest::collection::vec((0..7u8, "[a\"\\\\\n\r é😀\u{0}]{0,4}"), 0..24),
    ) {
        for api in [Api::Messages, Api::Chat, Api::Responses] {
            both_ways(api, |reply| {
                for (kind, piece) in &steps {
                    match kind {
                        0 | 1 => reply.event(&text(piece)),
                        2 => reply.event(&Event::Reasoning(piece.into())),
                        3 => reply.call_anew(&call("Bash", &format!("{:#}", json!({"command": piece})))),
                        4 => cited_answer(reply),
                        5 => reply.next_round(),
                        _ => reply.keep_alive(),
                    }
                }
                reply.finish(&Stop::ToolUse, &USAGE, Some(ENVELOPE), *NOW);
            });
        }
    }
}

#[test]
fn nothing_is_written_before_there_is_content_or_after_the_end() {
    for &api in Api::ALL {
        let mut reply = reply(api, true);
        reply.event(&opaque(Part::MessageStart, &json!({"id": "msg_1"})));
        reply.event(&text(""));
        reply.next_round();
        assert!(!reply.has_output(), "{api}");
        reply.finish(&Stop::EndTurn, &USAGE, None, *NOW);
        reply.take();
        reply.event(&text("late"));
        reply.keep_alive();
        reply.fail(&Error::invalid_request("late"));
        assert!(!reply.has_output(), "{api}");
    }
}

#[test]
fn held_bytes_count_what_must_be_kept() {
    for (api, stream, keeps) in [
        (Api::Messages, true, false),
        (Api::Chat, true, false),
        (Api::Responses, true, true),
        (Api::Messages, false, true),
        (Api::Chat, false, true),
    ] {
        let mut reply = reply(api, stream);
        reply.event(&text(&"x".repeat(1000)));
        reply.take();
        assert_eq!(
            reply.held_bytes() >= 1000,
            keeps,
            "{api}, streaming: {stream}"
        );
    }
}

#[test]
fn an_overflow_has_the_words_and_the_code_on_every_api_that_has_codes() {
    let error = Error::new(
        ErrorKind::ContextOverflow,
        "prompt is too long: 3 tokens > 2 maximum",
    );
    for api in [Api::Messages, Api::Chat, Api::Responses] {
        let (status, _, body) = error_response(api, &error);
        let body: Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(status, 400);
        assert_eq!(body["error"]["message"], error.message);
        assert_eq!(body["error"]["type"], "invalid_request_error");
        assert_eq!(body["error"]["code"], "context_length_exceeded");
    }
}

#[test]
fn an_error_says_whether_and_when_to_try_again() {
    let headers = |error| error_response(Api::Chat, &error).1;
    let limited = Error::new(ErrorKind::RateLimited, "slow down");
    assert_eq!(headers(limited.clone()).get("retry-after"), Some("5"));
    assert_eq!(
        headers(limited.clone().with_retry_after(9)).get("retry-after"),
        Some("9")
    );
    assert_eq!(headers(limited).get("x-should-retry"), None);
    assert_eq!(
        headers(Error::new(ErrorKind::AttemptsExhausted, "no")).get("x-should-retry"),
        Some("false")
    );
}
