//! When a turn asks again in another form, and what it then remembers.

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::gateway::Settings;

use crate::support::{ADMIN, APIS, Answer, Host, MODEL, bash, path, request};
use crate::upstreams::quirks::{chat, fine, refusal};

const NO_VISION: &str = "this model does not support images";

/// The client's status, and the requests that its turn took.
fn ask(host: &mut Host, request: &Value, rounds: Value) -> (u16, Vec<String>) {
    host.upstream.script(rounds);
    let status = host
        .send(path(Api::Chat), &[ADMIN], request)
        .status
        .unwrap();
    (
        status,
        (0..host.upstream.requests.len())
            .map(|round| host.upstream.body(round).to_string())
            .collect(),
    )
}

fn sends_image(host: &mut Host, model: &str) -> bool {
    ask(host, &chat(json!({ "model": model })), json!([fine()])).1[0].contains("image_url")
}

#[test]
fn nothing_is_sent_again_unless_the_error_names_something_that_the_request_holds() {
    let request =
        chat(json!({ "max_tokens": 900_000, "temperature": 9, "reasoning_effort": "banana" }));
    for (status, words) in [
        (400, "Bad request"),
        (500, "the tool runner stopped: unexpected end of JSON input"),
        (400, "top_k is not supported"),
        (429, "too many images, and tools are not available now"),
        (400, "failed to decode image"),
        (400, "Unsupported image format"),
        (400, "'max_tokens' or 'max_completion_tokens' is too large"),
        (400, "temperature: only values between 0 and 2"),
        (400, "unknown reasoning_effort"),
        (400, "the tools were blocked by our content policy"),
    ] {
        let (answered, sent) = ask(
            &mut Host::new(&[]),
            &request,
            json!([refusal(status, words), fine()]),
        );
        assert_eq!((answered, sent.len()), (status, 1), "{words}");
    }
}

#[test]
fn a_models_name_is_no_sign_but_the_errors_param_is() {
    let mut host = Host::new(&[]);
    host.upstream.list(&[]);
    let request = chat(json!({ "model": "big-vision", "top_k": 3 }));
    assert_eq!(
        ask(
            &mut host,
            &request,
            json!([refusal(404, "big-vision is unknown"), fine()])
        )
        .0,
        404
    );
    let body = json!({ "error": { "message": "Unsupported parameter.", "param": "top_k" } });
    let (status, sent) = ask(
        &mut host,
        &request,
        json!([[{ "http": { "status": 400, "body": body } }], fine()]),
    );
    assert_eq!((status, sent[1].contains("top_k")), (200, false));
}

#[test]
fn a_lesson_is_for_one_model_and_only_from_a_request_that_succeeds() {
    let mut host = Host::new(&[]);
    host.upstream.list(&[MODEL, "other"]);
    assert_eq!(
        ask(
            &mut host,
            &chat(json!({})),
            json!([refusal(400, NO_VISION), refusal(503, "busy")])
        )
        .0,
        503
    );
    let (status, sent) = ask(
        &mut host,
        &chat(json!({})),
        json!([refusal(400, NO_VISION), fine()]),
    );
    assert_eq!((status, sent[0].contains("image_url")), (200, true));
    assert_eq!(
        (
            sends_image(&mut host, MODEL),
            sends_image(&mut host, "other")
        ),
        (false, true)
    );
}

#[test]
fn what_a_server_has_taken_is_left_out_only_of_the_request_that_it_refuses() {
    let mut host = Host::new(&[]);
    assert!(sends_image(&mut host, MODEL));
    assert_eq!(
        ask(
            &mut host,
            &chat(json!({})),
            json!([refusal(400, NO_VISION), fine()])
        )
        .0,
        200
    );
    assert!(sends_image(&mut host, MODEL));
    assert!(host.learnt().is_empty());
}

#[test]
fn a_change_that_does_not_help_is_taken_back() {
    let (mut host, vague) = (
        Host::new(&[]),
        refusal(400, "unsupported: stream_options or top_k"),
    );
    let (_, sent) = ask(
        &mut host,
        &chat(json!({ "top_k": 3 })),
        json!([vague, vague, fine()]),
    );
    assert_eq!(
        (
            sent[2].contains("stream_options"),
            sent[2].contains("top_k")
        ),
        (true, false)
    );
    assert_eq!(host.learnt(), ["no_top_k"]);
}

#[test]
fn several_refusals_are_cured_in_one_turn_and_shown_in_the_run() {
    let mut host = Host::new(&[("AGENT_TURN_MAX_ATTEMPTS", "1")]);
    let in_stream = json!([{ "data": { "error": { "message": "no stream_options, please" } } }]);
    host.upstream
        .script(json!([refusal(400, NO_VISION), in_stream, fine()]));
    assert_eq!(
        host.send(
            path(Api::Chat),
            &[ADMIN, ("x-session-id", "r")],
            &chat(json!({}))
        )
        .status,
        Some(200)
    );
    let run = host.get("/api/run-progress/r", ADMIN);
    assert!(
        run.text().contains("quirk: no_images")
            && run.text().contains("no_images,no_stream_options"),
        "{}",
        run.text()
    );
}

#[test]
fn learning_is_bounded_and_stops_once_content_has_come() {
    let all = "unsupported: stream_options, call id, image, role, pattern, properties, $ref, strict, top_k, top_p, tools";
    let (status, sent) = ask(
        &mut Host::new(&[]),
        &chat(json!({ "top_k": 3, "top_p": 0.5 })),
        json!([refusal(400, all)]),
    );
    assert_eq!((status, sent.len()), (400, 9));
    let late = json!([{ "text": "So" }, { "data": { "error": { "message": NO_VISION } } }]);
    assert_eq!(
        ask(&mut Host::new(&[]), &chat(json!({})), json!([late, fine()]))
            .1
            .len(),
        1
    );
}

#[test]
fn the_users_choice_is_not_unlearnt() {
    for setting in [
        ("TOOL_MODE", "native"),
        ("TEXT_CALLS", "false"),
        ("UPSTREAM_QUIRKS", "-no_tools"),
    ] {
        let rounds = json!([refusal(400, "m does not support tools"), fine()]);
        assert_eq!(
            ask(&mut Host::new(&[setting]), &chat(json!({})), rounds).0,
            400,
            "{setting:?}"
        );
    }
    let error = Settings::from_pairs(&[("UPSTREAM_QUIRKS", "no_such")]).unwrap_err();
    assert!(
        error.message.contains("use one of nine_char_ids"),
        "{error}"
    );
}

fn counted(text: &str, prompt_tokens: u64) -> Value {
    let usage = json!({ "prompt_tokens": prompt_tokens, "completion_tokens": 3 });
    json!([{ "text": text }, { "data": { "choices": [], "usage": usage } }])
}

#[test]
fn a_count_too_low_for_the_tools_turns_to_the_prompt() {
    for api in APIS {
        let mut host = Host::new(&[("AGENT_TURN_MAX_ATTEMPTS", "1")]);
        host.upstream
            .script(json!([counted("I cannot.", 20), [{ "text": bash("ls") }]]));
        assert_eq!(
            (
                host.turn(api, true).calls.len(),
                host.upstream.requests.len()
            ),
            (1, 2)
        );
        host.upstream.script(json!([fine()]));
        host.turn(api, true);
        assert_eq!(host.upstream.body(0).get("tools"), None);
    }
    let mut host = Host::new(&[]);
    host.upstream.script(json!([counted("Hello.", 20), fine()]));
    assert_eq!(host.turn(Api::Chat, true).text, "Hello.");
    // Enough for the tools, and too few even for the messages.
    for count in [900, 2] {
        let mut host = Host::new(&[]);
        host.upstream.script(json!([counted("Hello.", count)]));
        let answer = Answer::read(
            Api::Chat,
            &host.send(path(Api::Chat), &[ADMIN], &request(Api::Chat, false, None)),
        );
        assert_eq!((answer.status, host.upstream.requests.len()), (200, 1));
    }
}

#[test]
fn one_odd_tool_does_not_turn_other_clients_to_the_prompt() {
    let mut host = Host::new(&[]);
    for words in [
        "tools: 'rest' is not allowed",
        "these tools are not allowed",
    ] {
        assert_eq!(
            ask(
                &mut host,
                &chat(json!({})),
                json!([refusal(400, words), fine()])
            )
            .0,
            200
        );
        assert!(
            ask(&mut host, &chat(json!({})), json!([fine()])).1[0].contains(r#""tools":"#),
            "{words}"
        );
    }
    host.upstream
        .script(json!([counted("I cannot.", 20), [{ "text": bash("ls") }]]));
    host.turn(Api::Chat, false);
    assert_eq!(host.learnt(), ["no_tools"]);
}
