//! Across protocols, nothing is lost in silence.

use super::*;
use crate::support::{Answer, native};
use crate::upstreams::quirks::{fine, refusal};

#[test]
fn a_servers_own_members_go_up_and_what_stays_behind_is_named() {
    let more = json!({ "provider": { "zdr": true }, "cache_salt": "t7", "metadata": { "user_id": "u" }, "service_tier": null });
    for (api, dialect) in [
        (Api::Messages, "openai"),
        (Api::Responses, "openai"),
        (Api::Chat, "anthropic"),
        (Api::Chat, "qwen"),
    ] {
        let mut host = Host::new(&[("UPSTREAM_DIALECT", dialect)]);
        let (reply, sent) = ask(&mut host, api, &more, json!([fine()]));
        assert_eq!(
            (
                &sent[0]["provider"],
                &sent[0]["cache_salt"],
                sent[0].get("metadata")
            ),
            (&more["provider"], &more["cache_salt"], None)
        );
        assert_eq!(host.logged("changed=-metadata "), 1, "{:?}", host.log);
        let run = reply.headers.get("x-toolgate-run").unwrap();
        assert!(
            host.get(&format!("/api/run-progress/{run}"), ADMIN)
                .text()
                .contains("request: -metadata")
        );
    }
}

#[test]
fn a_refused_member_is_left_out_alone_unless_it_demands_privacy() {
    let more = json!({ "novel": 1, "min_p": 0.1, "cache_salt": "t7" });
    let refused = |name| {
        json!([
            refusal(
                400,
                &format!("Unrecognized request argument supplied: {name}")
            ),
            fine()
        ])
    };
    let mut host = Host::new(&[]);
    let (_, sent) = ask(&mut host, Api::Messages, &more, refused("novel"));
    assert_eq!(
        (sent[1].get("novel"), &sent[1]["min_p"]),
        (None, &more["min_p"])
    );
    assert_eq!(
        ask(&mut host, Api::Messages, &more, json!([fine()])).1,
        sent[1..]
    );

    let (reply, _) = ask(&mut host, Api::Messages, &more, refused("cache_salt"));
    reply.assert_refused(400, "cache_salt");
    // On its own protocol, the client would have had this error with no gateway too.
    ask(&mut host, Api::Chat, &more, refused("novel"))
        .0
        .assert_refused(400, "novel");
}

fn with_file(data: &str) -> Value {
    json!({ "input": [user(json!([{ "type": "input_file", "filename": "a", "file_data": data }]))] })
}

#[test]
fn a_text_file_arrives_as_text() {
    for data in [
        "data:text/plain;base64,aMOpIQ==",
        "data:application/x-python;charset=utf-8;base64,aMOp\r\nIQ",
        "aMOpIQ==",
        "data:text/plain,h%C3%A9!",
    ] {
        for dialect in ["openai", "anthropic", "qwen"] {
            let (_, sent) = ask(
                &mut Host::new(&[("UPSTREAM_DIALECT", dialect)]),
                Api::Responses,
                &with_file(data),
                json!([fine()]),
            );
            assert_eq!(
                sent[0]["messages"][0]["content"], "[Attached file: a]\nhé!",
                "{data}"
            );
        }
    }
}

#[test]
fn a_pdf_is_a_file_part_until_the_server_refuses_files() {
    let data = "data:application/pdf;base64,JVBERi0=";
    let part = json!([{ "type": "file", "file": { "filename": "a", "file_data": data } }]);
    for words in [
        "invalid message format",
        "unsupported content[].type",
        "'content' objects must have a 'type' field that is either 'text' or 'image_url'.",
    ] {
        let mut host = Host::new(&[]);
        let (_, sent) = ask(
            &mut host,
            Api::Responses,
            &with_file(data),
            json!([refusal(400, words), fine()]),
        );
        assert_eq!(sent[0]["messages"][0]["content"], part);
        assert!(sent[1].to_string().contains("cannot be shown"), "{words}");
        assert_eq!(
            ask(&mut host, Api::Responses, &with_file(data), json!([fine()])).1,
            sent[1..]
        );
        assert_eq!(host.logged("changed=no_files"), 2);
    }
    let rounds = json!([refusal(400, "Invalid file: the PDF is corrupted"), fine()]);
    ask(
        &mut Host::new(&[]),
        Api::Responses,
        &with_file(data),
        rounds,
    )
    .0
    .assert_refused(400, "corrupted");
}

fn with_format(stream: bool) -> Value {
    let schema = json!({ "type": "object", "properties": { "a": { "type": "integer" } }, "required": ["a"] });
    json!({ "stream": stream, "tools": [{ "type": "function", "name": "find" }], "text": { "format": { "type": "json_schema", "schema": schema } } })
}

#[test]
fn an_answer_that_breaks_an_unsent_schema_is_asked_for_again_with_it() {
    const GOOD: &str = r#"{"a": 1}"#;
    for stream in [false, true] {
        for (first, rounds) in [
            (GOOD, 1),
            ("Sure! a is 1", 2),
            (r#"{"a": "1"}"#, 2),
            ("{}", 2),
            ("```json\n{\"a\": 1}\n```", 2),
        ] {
            let script = json!([[{ "text": first }], [{ "text": GOOD }]]);
            let (reply, sent) = ask(
                &mut Host::new(&[]),
                Api::Responses,
                &with_format(stream),
                script,
            );
            assert_eq!(
                (
                    Answer::read(Api::Responses, &reply).text.as_str(),
                    sent.len()
                ),
                (GOOD, rounds),
                "{first}"
            );
            for (round, request) in sent.iter().enumerate() {
                assert_eq!(
                    (
                        request.get("tools").is_some(),
                        request.get("response_format").is_some()
                    ),
                    (round == 0, round == 1)
                );
            }
        }
    }
}

#[test]
fn the_words_before_a_call_are_not_held_to_the_schema() {
    let script =
        json!([[{ "text": "Looking." }, native(0, "find", "{}"), { "finish": "tool_calls" }]]);
    let (reply, sent) = ask(
        &mut Host::new(&[]),
        Api::Responses,
        &with_format(true),
        script,
    );
    let answer = Answer::read(Api::Responses, &reply);
    assert_eq!(
        (answer.text.as_str(), answer.calls.len(), sent.len()),
        ("Looking.", 1, 1)
    );
}

#[test]
fn a_breach_is_no_success_where_the_server_takes_no_schema() {
    let mut host = Host::new(&[("UPSTREAM_QUIRKS", "no_json_schema")]);
    let (reply, _) = ask(
        &mut host,
        Api::Responses,
        &with_format(false),
        json!([fine()]),
    );
    reply.assert_refused(400, "does not follow the output format");
}
