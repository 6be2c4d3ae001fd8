//! Refusals that are cured for one turn: of the tools as a whole, of the number of images, and of a prefill.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, APIS, Answer, Host, MODEL, bash, path, request};
use crate::upstreams::quirks::{fine, refusal};

fn image(kind: &str, number: usize) -> Value {
    let url = format!("data:image/{kind};base64,AAA{number}");
    json!({ "type": "image_url", "image_url": { "url": url } })
}

/// A history in which each user message has so many images.
fn pictures(counts: &[usize]) -> Value {
    let mut numbers = 0..;
    let mut messages = Vec::new();
    for &count in counts {
        let images = Vec::from_iter(numbers.by_ref().take(count).map(|it| image("png", it)));
        messages.push(json!({ "role": "assistant", "content": "Show me." }));
        messages.push(json!({ "role": "user", "content": images }));
    }
    messages.into()
}

/// The client's status, and the messages of the last request upstream.
fn ask(host: &mut Host, messages: &Value, rounds: Value) -> (u16, Value) {
    host.upstream.script(rounds);
    let request = json!({ "model": MODEL, "messages": messages });
    let status = host.send(path(Api::Chat), &[ADMIN], &request).status;
    let mut last = host.upstream.body(host.upstream.requests.len() - 1);
    (status.unwrap(), last["messages"].take())
}

#[test]
fn tools_that_are_refused_for_any_reason_are_taught_by_prompt_for_that_turn() {
    for (status, words) in [
        (400, "'tools': array too long"),
        (500, "could not build the grammar"),
        (422, "a schema of this flavour cannot be used"),
        (400, "Maximum tools limit reached."),
        (400, "tool parameters array type must have items"),
        (400, "Request contains an invalid argument."),
        (400, "invalid parameter value"),
    ] {
        for api in APIS {
            let mut host;
            let mut rounds = Vec::new();
            // The refusal stands for as long as the request has tools, whatever else is tried first.
            let answer = loop {
                rounds.push(refusal(status, words));
                host = Host::new(&[]);
                host.upstream.script(
                    [&rounds[..], &[json!([{ "text": bash("ls") }])]]
                        .concat()
                        .into(),
                );
                let answer = host.turn(api, true);
                if host.upstream.body(rounds.len()).get("tools").is_none() {
                    break answer;
                }
            };
            assert_eq!(answer.commands(), ["ls"], "{words}");
            host.upstream.script(json!([fine()]));
            host.turn(api, true);
            assert!(host.upstream.body(0).get("tools").is_some(), "{words}");
        }
    }
}

#[test]
fn the_newest_images_are_kept_where_there_are_too_many() {
    let history = pictures(&[2, 3, 1]);
    for (words, kept) in [
        ("The request has 6 images, and the limit is 4.", 4),
        ("At most 1 image(s) may be provided in one prompt.", 1),
        ("messages.5.content: too many images", 3),
        ("Too much media: 0 document pages + 6 images > 5", 5),
        ("too many images and documents: 6 + 0 > 2", 2),
        ("Too many images in request. Max is 4.", 4),
        ("Image count 6 exceeds limit 4 per request.", 4),
    ] {
        let mut host = Host::new(&[]);
        let (status, sent) = ask(&mut host, &history, json!([refusal(400, words), fine()]));
        let is_sent = |number: &usize| sent.to_string().contains(&format!("AAA{number}"));
        assert_eq!(
            (status, Vec::from_iter((0..6).filter(is_sent))),
            (200, Vec::from_iter(6 - kept..6))
        );
        assert_eq!(ask(&mut host, &history, json!([fine()])).1, history);
    }
}

#[test]
fn an_error_about_the_users_own_images_goes_to_the_client() {
    for (counts, words) in [
        (&[1, 5], "Too many images: the limit is 4"),
        (&[5, 1], "Images must not exceed 5 MB"),
    ] {
        let rounds = json!([refusal(400, words), fine()]);
        assert_eq!(
            ask(&mut Host::new(&[]), &pictures(counts), rounds).0,
            400,
            "{words}"
        );
    }
}

#[test]
fn a_refused_prefill_stays_and_is_followed_by_a_note() {
    let history = json!([{ "role": "user", "content": "Go." }, { "role": "assistant", "content": "Sum up." }]);
    for words in [
        "Assistant response prefill is incompatible with enable_thinking.",
        "When using output format, pre-filling the `assistant` response is not supported.",
        "Requests ending with a model turn are not supported.",
        "Cannot have 2 or more assistant messages at the end of the list.",
    ] {
        let mut host = Host::new(&[]);
        let (status, sent) = ask(&mut host, &history, json!([refusal(400, words), fine()]));
        assert_eq!(
            (status, &sent[1], &sent[2]["role"]),
            (200, &history[1], &json!("user")),
            "{words}"
        );
        assert_eq!(ask(&mut host, &history, json!([fine()])).1, history);
    }
}

#[test]
fn a_model_that_takes_no_tools_beside_reasoning_keeps_its_effort() {
    let words = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. \
        To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    let mut host = Host::new(&[]);
    let refused = refusal(400, words);
    host.upstream
        .script(json!([refused, refused, [{ "text": bash("ls") }]]));
    let mut request = request(Api::Chat, true, None);
    request["reasoning_effort"] = "high".into();
    let session = host.send(path(Api::Chat), &[ADMIN], &request);
    assert_eq!(Answer::read(Api::Chat, &session).commands(), ["ls"]);
    let last = host.upstream.body(2);
    assert_eq!(
        (last.get("tools"), &last["reasoning_effort"]),
        (None, &json!("high"))
    );
}

#[test]
fn thinking_off_loses_its_template_argument_for_a_mistral_tokenizer() {
    let mut host = Host::new(&[]);
    let refused = refusal(
        400,
        "chat_template is not supported for Mistral tokenizers.",
    );
    host.upstream.script(json!([refused, fine()]));
    let mut request = request(Api::Messages, true, None);
    request["thinking"] = json!({ "type": "disabled" });
    let session = host.send(path(Api::Messages), &[ADMIN], &request);
    assert_eq!(
        (session.status, host.learnt()),
        (Some(200), vec!["no_template_kwargs"])
    );
}

#[test]
fn a_refused_stop_sequence_is_enforced_by_the_gateway() {
    let mut host = Host::new(&[]);
    let refused = refusal(400, "Unsupported parameter: 'stop'");
    host.upstream
        .script(json!([refused, [{ "text": "One. END Two." }]]));
    let request = json!({ "model": MODEL, "stop": " END", "messages": [{ "role": "user", "content": "Go." }] });
    let reply = host.send(path(Api::Chat), &[ADMIN], &request).json();
    assert_eq!(reply["choices"][0]["message"]["content"], "One.");
    assert_eq!(
        (host.upstream.body(1).get("stop"), host.learnt()),
        (None, vec!["no_stop"])
    );
}

#[test]
fn empty_content_beside_calls_becomes_null_where_it_is_refused() {
    let call =
        json!({ "id": "a", "type": "function", "function": { "name": "f", "arguments": "{}" } });
    let history = json!([
        { "role": "user", "content": "Go." },
        { "role": "assistant", "content": "", "tool_calls": [call] },
        { "role": "tool", "tool_call_id": "a", "content": "done" },
    ]);
    let mut host = Host::new(&[]);
    let rounds = json!([
        refusal(400, "The text field at messages.1.content.0 is blank."),
        fine()
    ]);
    let (_, sent) = ask(&mut host, &history, rounds);
    assert_eq!(
        (sent[1].get("content"), host.learnt()),
        (Some(&Value::Null), vec!["null_content"])
    );
}

#[test]
fn ollama_gets_a_note_for_an_image_type_that_it_cannot_read() {
    let mut host = Host::new(&[]);
    let list = json!({ "data": [{ "id": MODEL, "owned_by": "library" }] });
    host.upstream
        .pages
        .insert("http://upstream.test/v1/models", list);
    let history = json!([{ "role": "user", "content": [image("gif", 0), image("png", 1)] }]);
    let (_, sent) = ask(&mut host, &history, json!([fine()]));
    let content = &sent[0]["content"];
    assert_eq!(
        (&content[0]["type"], &content[1]),
        (&json!("text"), &image("png", 1))
    );
}
