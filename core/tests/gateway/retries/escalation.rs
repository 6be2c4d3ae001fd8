//! The rung that takes one turn to a stronger model.

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::exchange::Rung;

use crate::support::{ADMIN, APIS, Answer, Host, config, native, path, refusal, request};

const AGENT: (&str, &str) = ("user-agent", "claude-cli/2.1.358 (external, cli)");

fn host(local: &Value, strong: &Value) -> Host {
    let route =
        r#"{ match = "*", use = ["box/small", "cloud/spare"], escalate_to = "claude/big" }"#;
    let mut host = Host::with_config(&config(route), &[]);
    host.peer("box").script(json!([local]));
    host.peer("claude").script(json!([strong]));
    host
}

fn ask(host: &mut Host, api: Api, fields: &[(&str, &str)]) -> Answer {
    let fields = [&[ADMIN, ("x-session-id", "s")], fields].concat();
    Answer::read(
        api,
        &host.send(path(api), &fields, &request(api, true, None)),
    )
}

fn good() -> Value {
    json!([{ "text": "Listing." }, native(0, "Bash", r#"{"command":"ls"}"#)])
}

fn wrong_key() -> Value {
    json!([native(0, "Read", r#"{"filename": "a"}"#)])
}

#[test]
fn one_turn_goes_up_once_the_attempts_are_spent_and_the_next_is_local() {
    let misfit = json!([native(0, "get_weather", r#"{"city": "Cork", "unit": "k"}"#)]);
    for (api, failure) in APIS
        .into_iter()
        .flat_map(|api| [wrong_key(), misfit.clone(), json!([])].map(|it| (api, it)))
    {
        let mut host = host(&failure, &good());
        let answer = ask(&mut host, api, &[AGENT]);
        // A model that stays silent after a note is not asked a third time.
        let attempts = if failure == json!([]) { 2 } else { 3 };
        assert_eq!(
            (answer.commands(), host.asked()),
            (vec!["ls"], [attempts, 0, 1]),
            "{failure}"
        );
        assert_eq!(
            host.peer("claude").body(0)["messages"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
        assert_eq!(host.rungs().last(), Some(&Rung::Escalate));
        assert!(
            host.get("/metrics", ADMIN)
                .text()
                .contains(r#"rungs_total{rung="escalate"} 1"#)
        );

        host.peer("box").script(json!([good()]));
        assert_eq!(
            (ask(&mut host, api, &[AGENT]).commands(), host.asked()),
            (vec!["ls"], [1, 0, 1])
        );
    }
}

#[test]
fn an_answer_in_words_or_a_mended_call_stays_local() {
    for local in [
        json!([{ "text": "Done." }]),
        json!([{ "text": "Let me look:" }]),
        good(),
    ] {
        let mut host = host(&local, &good());
        assert!(ask(&mut host, Api::Chat, &[]).error.is_none());
        assert_eq!(host.asked()[1..], [0, 0]);
    }
}

#[test]
fn prose_that_has_gone_out_is_not_said_again() {
    let local = json!([{ "text": "Reading." }, native(0, "Bash", r#"{"cmd": "ls"}"#)]);
    let mut host = host(&local, &good());
    let answer = ask(&mut host, Api::Messages, &[]);
    assert_eq!((&*answer.text, answer.commands()), ("Reading.", vec!["ls"]));
}

#[test]
fn if_the_stronger_model_fails_too_the_turn_ends_as_it_would_have() {
    for strong in [
        refusal(529, "busy"),
        refusal(401, "no"),
        json!([{ "refuse": true }]),
        wrong_key(),
    ] {
        let mut host = host(&wrong_key(), &strong);
        assert_eq!(
            ask(&mut host, Api::Chat, &[AGENT]).calls,
            [json!({ "name": "Read", "arguments": { "filename": "a" } })]
        );
        // A failed connection may have been a stale one.
        assert_eq!(
            host.asked(),
            [3, 0, if strong[0]["refuse"] == true { 2 } else { 1 }]
        );
        assert_eq!(ask(&mut host, Api::Chat, &[]).calls[0]["name"], "Read");
    }
}
