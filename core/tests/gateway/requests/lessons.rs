//! Neither an estimate nor one error may degrade a request.

use std::time::Duration;

use super::*;
use crate::support::request;
use crate::upstreams::quirks::{fine, refusal};

fn image() -> Value {
    json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } })
}

pub(super) fn ask_with_image(host: &mut Host, rounds: Value) -> (Session, Vec<Value>) {
    ask(
        host,
        Api::Chat,
        &json!({ "messages": [user(json!([image()]))] }),
        rounds,
    )
}

pub(super) fn sends_image(host: &mut Host) -> bool {
    ask_with_image(host, json!([fine()])).1[0]
        .to_string()
        .contains("image_url")
}

#[test]
fn an_error_about_content_or_a_passing_one_goes_to_the_client() {
    for (status, words) in [
        (
            400,
            "Your input image may contain content that is not allowed by our safety system.",
        ),
        (400, "This image is not supported by our usage policy"),
        (
            400,
            "Image URLs are only allowed for messages with role 'user', but this message with role 'assistant' has one.",
        ),
        (400, "The image is upside down"),
        (400, "image/gif is not supported"),
        (400, "Provided image is not valid."),
        (400, "image has no data"),
        (400, "The image requires at least 28 px"),
        (400, "Image with alpha channel is not supported"),
        (400, "Images of people are not supported"),
        (500, "failed to encode image: out of memory"),
        (500, "the vision encoder is unavailable, try again"),
    ] {
        let mut host = Host::new(&[]);
        let (reply, sent) = ask_with_image(&mut host, json!([refusal(status, words), fine()]));
        assert_eq!((reply.status, sent.len()), (Some(status), 1), "{words}");
        assert!(sends_image(&mut host));
    }
}

#[test]
fn a_doubtful_error_changes_only_its_own_turn() {
    let mut host = Host::new(&[]);
    let (_, sent) = ask_with_image(&mut host, json!([refusal(500, "unexpected image"), fine()]));
    assert_eq!((sent.len(), sends_image(&mut host)), (2, true));

    let format =
        json!({ "response_format": { "type": "json_schema", "json_schema": { "schema": {} } } });
    let words = "The provided JSON schema contains features not supported by xgrammar.";
    let (_, refused) = ask(
        &mut host,
        Api::Chat,
        &format,
        json!([refusal(400, words), fine()]),
    );
    let (_, next) = ask(&mut host, Api::Chat, &format, json!([fine()]));
    assert_eq!(
        (refused[1].get("response_format"), &next[0]),
        (None, &refused[0])
    );
}

#[test]
fn a_lossy_quirk_is_tried_again_after_some_time_or_some_turns() {
    let blinded = || {
        let mut host = Host::new(&[]);
        ask_with_image(
            &mut host,
            json!([refusal(500, "image input is not supported"), fine()]),
        );
        host
    };
    let mut host = blinded();
    assert!(!sends_image(&mut host));
    host.now = host.now + Duration::from_secs(300);
    assert!(sends_image(&mut host));

    let mut host = blinded();
    assert_eq!((0..40).position(|_| sends_image(&mut host)), Some(16));
}

#[test]
fn one_small_count_does_not_end_native_tools() {
    let tools = json!({ "tools": request(Api::Chat, false, None)["tools"] });
    let offers_tools = |host: &mut Host| {
        ask(host, Api::Chat, &tools, json!([fine()])).1[0]
            .get("tools")
            .is_some()
    };
    // The count stays small though the tools are then in the prompt, so it says nothing, and is not asked about again.
    let mut host = Host::new(&[]);
    for rounds in [2, 1] {
        assert_eq!(
            ask(&mut host, Api::Chat, &tools, json!([counted("Hi.", 12)]))
                .1
                .len(),
            rounds
        );
        assert!(offers_tools(&mut host));
    }
    let mut host = Host::new(&[]);
    for is_native in [true, false] {
        ask(
            &mut host,
            Api::Chat,
            &tools,
            json!([counted("Hi.", 12), counted("Hi.", 900)]),
        );
        assert_eq!(offers_tools(&mut host), is_native);
    }
}

#[test]
fn the_limit_is_lowered_only_by_a_refusals_own_counts() {
    let limits = |prompt: u64| {
        let words = format!(
            "This model's maximum context length is 32768 tokens. However, you requested {} tokens \
             ({prompt} in the messages, 16000 in the completion).",
            prompt + 16000
        );
        let mut host = Host::new(&[("CONTEXT_WINDOW", "32768")]);
        let request = json!({ "max_tokens": 16000, "messages": [user("word ".repeat(20_000))] });
        let (reply, mut sent) = ask(
            &mut host,
            Api::Messages,
            &request,
            json!([refusal(400, &words), fine()]),
        );
        sent.extend(ask(&mut host, Api::Messages, &request, json!([fine()])).1);
        (
            reply.status.unwrap(),
            sent.iter()
                .map(|it| it["max_tokens"].clone())
                .collect::<Value>(),
        )
    };
    assert_eq!(limits(20_000), (200, json!([16000, 12768, 16000])));
    // A count that is exactly one too many is only where the server stopped counting.
    assert_eq!(limits(16_769), (200, json!([16000, null, 16000])));
    assert_eq!(limits(32_700), (400, json!([16000, 16000])));
}

#[test]
fn a_server_that_cuts_in_silence_is_judged_by_its_count_and_not_by_an_estimate() {
    let status = |messages: Value, count| {
        let mut host = Host::new(&[
            ("CONTEXT_WINDOW", "4096"),
            ("UPSTREAM_QUIRKS", "silent_overflow"),
        ]);
        ask(
            &mut host,
            Api::Chat,
            &json!({ "messages": messages }),
            json!([counted("Fine.", count)]),
        )
        .0
        .status
        .unwrap()
    };
    let thought =
        json!({ "role": "assistant", "content": "b", "reasoning": "Let me think. ".repeat(2000) });
    assert_eq!(
        status(
            json!([user("Internationalization matters. ".repeat(900))]),
            3600
        ),
        200
    );
    assert_eq!(
        status(json!([user(json!([image(), image(), image()]))]), 800),
        200
    );
    assert_eq!(status(json!([user("a"), thought, user("c")]), 30), 200);
    assert_eq!(status(json!([user("1234567,".repeat(1500))]), 4096), 400);
}

#[test]
fn only_a_refusal_that_is_about_the_server_changes_later_turns() {
    let file =
        json!({ "type": "file", "file": { "file_data": "data:application/pdf;base64,JVBERAAA" } });
    let pdf = json!({ "messages": [user(json!([file]))] });
    let picture = json!({ "messages": [user(json!([image()]))] });
    let tools = json!({ "tools": [function("find", json!({}))] });
    for (request, words, status, is_kept) in [
        (&pdf, "The PDF specified was not valid.", 400, false),
        (&pdf, "This PDF uses an unsupported version", 400, false),
        (&pdf, "Content Exists Risk", 400, false),
        (&pdf, "Unsupported file: a.pdf", 200, false),
        (&pdf, "Invalid value: file", 200, true),
        (&pdf, "This model does not support file input", 200, true),
        (&picture, "Unsupported image", 200, false),
        (
            &picture,
            "Image input is temporarily not available",
            200,
            false,
        ),
        (&picture, "Images are not supported", 200, true),
        (
            &tools,
            "function call arguments are not valid JSON",
            200,
            false,
        ),
        (
            &tools,
            "An assistant message with tool calls cannot be last",
            200,
            false,
        ),
        (
            &tools,
            "Unrecognized request argument supplied: tools",
            200,
            true,
        ),
    ] {
        let mut host = Host::new(&[]);
        let (reply, first) = ask(
            &mut host,
            Api::Chat,
            request,
            json!([refusal(400, words), fine()]),
        );
        let (_, later) = ask(&mut host, Api::Chat, request, json!([fine()]));
        assert_eq!(
            (reply.status, later[0] != first[0]),
            (Some(status), is_kept),
            "{words}"
        );
    }
}
