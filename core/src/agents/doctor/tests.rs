use serde_json::{Value, json};

use super::*;
use crate::gateway::Gateway;

const CALL: &str = r#"{"name": "Bash", "arguments": {"command": "ls"}}"#;

fn stream(delta: &Value, prompt_tokens: u64) -> (u16, String) {
    let choice = json!({"delta": delta, "finish_reason": "stop"});
    let chunk = json!({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 9}});
    (200, format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}

fn says(text: &str) -> (u16, String) {
    stream(&json!({ "content": text }), 500)
}

fn taught_call() -> (u16, String) {
    says(&format!("[TOOL CALL]\n{CALL}\n[END TOOL CALL]"))
}

struct Visit {
    report: String,
    usable: bool,
    requests: Vec<Value>,
}

/// Runs a doctor whose requests get `answers`, all of which it must use.
fn visit(extra: &[(&str, &str)], listed: Result<(), Error>, answers: &[(u16, String)]) -> Visit {
    let settings =
        Settings::from_pairs(&[&[("UPSTREAM_URL", "http://127.0.0.1:8080")], extra].concat())
            .unwrap();
    let gateway = Gateway::new(settings, 1, Time::default());
    let mut doctor =
        crate::cli::start_doctor(&gateway, Some("coder"), listed, Time::default()).unwrap();
    let (mut report, mut requests) = (String::new(), Vec::new());
    loop {
        match doctor.poll() {
            Step::Say(line) => report += &format!("{line}\n"),
            Step::Send(request) => {
                let (status, body) = &answers[requests.len()];
                requests.push(serde_json::from_slice(&request.body).unwrap());
                doctor.handle_head(*status, &Headers::default());
                doctor.handle_bytes(body.as_bytes());
                if doctor.is_waiting() {
                    doctor.handle_end();
                }
            }
            Step::Done { usable } => {
                assert_eq!(requests.len(), answers.len(), "{report}");
                return Visit {
                    report,
                    usable,
                    requests,
                };
            }
        }
    }
}

impl Visit {
    #[track_caller]
    fn assert(&self, usable: bool, phrases: &[&str]) {
        assert_eq!(self.usable, usable, "{}", self.report);
        for phrase in phrases {
            assert!(
                self.report.contains(phrase),
                "{phrase:?} is not in:\n{}",
                self.report
            );
        }
    }
}

#[test]
fn a_native_call_gives_the_command_to_run() {
    let function = json!({"name": "Bash", "arguments": r#"{"command":"ls"}"#});
    let answer = stream(
        &json!({"tool_calls": [{"index": 0, "function": function}]}),
        500,
    );
    let command = "launch claude --upstream http://127.0.0.1:8080/v1 --tools native --context-window 65536 --model coder";
    visit(
        &[("CONTEXT_WINDOW", "65536")],
        Ok(()),
        &[answer, says("Done.")],
    )
    .assert(
        true,
        &[
            "reachable",
            "65536 tokens",
            "window: 65536 (setting)",
            command,
        ],
    );
}

#[test]
fn a_call_left_in_the_text_is_named_by_its_format() {
    let answer = says(&format!("<tool_call>{CALL}</tool_call>"));
    visit(&[], Ok(()), &[answer, says("Done.")]).assert(
        true,
        &["hermes format", "--tools native", "pass --context-window"],
    );
}

#[test]
fn a_server_that_refuses_tools_is_tried_by_prompt() {
    let refusal = (
        500,
        r#"{"error":{"message":"tools param requires --jinja flag"}}"#.to_owned(),
    );
    let visit = visit(&[], Ok(()), &[refusal, taught_call(), says("Done.")]);
    visit.assert(
        true,
        &["--jinja", "learnt        no_tools", "--tools prompt"],
    );
    assert_eq!(
        visit
            .requests
            .iter()
            .map(|body| body.get("tools").is_some())
            .collect::<Vec<_>>(),
        [true, false, false]
    );
}

#[test]
fn a_short_prompt_shows_that_the_template_dropped_the_tools() {
    let answer = stream(&json!({"content": "Done."}), 90);
    let answers = [answer, taught_call(), says("Done.")];
    visit(&[], Ok(()), &answers).assert(
        true,
        &[
            "cannot have held the tools",
            "learnt        no_tools",
            "--tools prompt",
        ],
    );
    visit(&[("TOOL_MODE", "native")], Ok(()), &answers)
        .assert(true, &["leave the tools out", "--tools prompt"]);
}

#[test]
fn a_model_that_only_talks_is_not_usable() {
    let visit = visit(&[], Ok(()), &[says("Sure\u{1b}[2J!"), says("No.")]);
    visit.assert(false, &["answered \"No.\"", "No test call got through"]);
    assert!(!visit.report.contains('\u{1b}'));
}

#[test]
fn a_refused_key_is_tried_once_and_never_shown() {
    let refusal = (401, r#"{"error":"bad key sk-0123456789abcdef"}"#.to_owned());
    let visit = visit(
        &[("UPSTREAM_API_KEY", "sk-0123456789abcdef")],
        Ok(()),
        &[refusal],
    );
    visit.assert(false, &["UPSTREAM_API_KEY"]);
    assert!(!visit.report.contains("sk-0123"));
}

#[test]
fn an_unreachable_server_is_not_probed_but_one_with_no_list_is() {
    visit(
        &[],
        Err(Error::new(ErrorKind::Disconnected, "refused")),
        &[],
    )
    .assert(false, &["FAIL", "refused"]);
    visit(
        &[],
        Err(Error::new(ErrorKind::NotFound, "no list")),
        &[taught_call(), says("Done.")],
    )
    .assert(true, &["no list"]);
}

#[test]
fn qwen_opens_a_chat_first() {
    let chat = (200, r#"{"success":true,"data":{"id":"chat-1"}}"#.to_owned());
    let visit = visit(
        &[("UPSTREAM_DIALECT", "qwen")],
        Ok(()),
        &[chat.clone(), taught_call(), chat, says("Done.")],
    );
    visit.assert(true, &["--dialect qwen --tools prompt"]);
    assert_eq!(visit.requests[1]["chat_id"], "chat-1");
}

#[test]
fn a_rambling_model_is_not_waited_for() {
    let endless = format!(
        "data: {}\n\n",
        json!({"choices": [{"delta": {"content": "and so on ".repeat(100)}}]})
    );
    visit(&[], Ok(()), &[(200, endless), taught_call(), says("Done.")])
        .assert(true, &["answered \"and so on", "--tools prompt"]);
}

#[test]
fn the_second_turn_brings_the_models_own_call_and_reasoning() {
    let function = json!({"name": "Bash", "arguments": r#"{"command":"ls -a"}"#});
    let first = stream(
        &json!({"reasoning_content": "Hidden too.", "tool_calls": [{"function": function}]}),
        500,
    );
    let refusal = |words: &str| (400, json!({ "error": words }).to_string());
    let cured = visit(
        &[],
        Ok(()),
        &[
            first.clone(),
            refusal("Roles must alternate"),
            says("Done."),
        ],
    );
    cured.assert(true, &["ok    second turn", "learnt        strict_roles"]);
    let said = &cured.requests[2]["messages"][13];
    assert_eq!(
        (
            &said["reasoning_content"],
            &said["tool_calls"][0]["function"]
        ),
        (&json!("Hidden too."), &function)
    );
    visit(&[], Ok(()), &[first, (429, "slow down".into())]).assert(false, &["FAIL  second turn"]);
}
