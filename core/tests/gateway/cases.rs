//! Every case in `fixtures/cases`, for every client, dialect and size of delta, streaming and not.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Answer, Host, fixture, path, request};

#[test]
fn turns() {
    check_file("turns");
}

#[test]
fn wire() {
    check_file("wire");
}

#[test]
fn formats() {
    check_file("formats");
}

#[test]
fn exact() {
    check_file("exact");
}

#[test]
fn recovery() {
    check_file("recovery");
}

#[test]
fn reports() {
    check_file("reports");
}

fn check_file(name: &str) {
    let file = fixture(&format!("cases/{name}.jsonl"));
    let cases: Vec<Value> = file
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(!cases.is_empty());
    let failures: Vec<String> = cases
        .iter()
        .filter_map(|case| check_case(case).err())
        .collect();
    assert!(
        failures.is_empty(),
        "{} of {} failed:\n{}",
        failures.len(),
        cases.len(),
        failures.join("\n")
    );
}

fn check_case(case: &Value) -> Result<(), String> {
    let has_text = has_step(&case["rounds"], "text") || has_step(&case["rounds"], "think");
    for dialect in ["openai", "qwen", "ollama"]
        .into_iter()
        .filter(|name| suits_upstream(case, name))
    {
        let env = case["env"].as_object().into_iter().flatten();
        let env = env.map(|(name, value)| (name.as_str(), value.as_str().unwrap()));
        let mut host = Host::new(
            &env.chain([("UPSTREAM_DIALECT", dialect)])
                .collect::<Vec<_>>(),
        );
        for &api in Api::ALL {
            if !suits_client(case, api) {
                continue;
            }
            // The other pairs show that no size of delta changes the parser's events.
            let has_ollama = dialect == "ollama" || api == Api::Ollama;
            let splits: &[usize] = match (has_text, has_ollama) {
                (false, _) => &[0],
                (true, true) => &[7],
                (true, false) => &[1, 7, 40, 0],
            };
            for (stream, &split) in splits
                .iter()
                .flat_map(|split| [(true, split), (false, split)])
            {
                host.upstream.split = split;
                check_turn(case, api, stream, &mut host).map_err(|fault| {
                    format!(
                        "{} ({dialect}, {api}, stream {stream}, split {split}): {fault:.400}",
                        case["name"]
                    )
                })?;
            }
        }
    }
    Ok(())
}

/// Ollama parses a call before it sends it, so it can play every case for a chat server that has no frames of its own.
fn suits_upstream(case: &Value, dialect: &str) -> bool {
    if dialect == "ollama" {
        let has_frames = |kind| has_step(&case["rounds"], kind);
        return suits_upstream(case, "openai")
            && !["delta", "data", "raw"].into_iter().any(has_frames);
    }
    case["upstream"] == dialect || case["upstream"] == "any"
}

/// The cases give their own request members only for the three APIs that have a tool choice.
fn suits_client(case: &Value, api: Api) -> bool {
    if api == Api::Ollama && case.get("request").is_some() {
        return false;
    }
    let names = case["clients"].as_array();
    names.is_none_or(|names| names.contains(&json!(client(api))))
}

fn check_turn(case: &Value, api: Api, stream: bool, host: &mut Host) -> Result<(), String> {
    let mut body = request(api, stream, case["tools"].as_array());
    for (field, value) in case["request"][client(api)]
        .as_object()
        .into_iter()
        .flatten()
    {
        body[field] = value.clone();
    }
    host.upstream.script(case["rounds"].clone());
    let started = host.now;
    let session = host.send(path(api), &[ADMIN], &body);
    let answer = Answer::read(api, &session);
    check_answer(&case["expect"], &answer).map_err(|part| format!("{part} of {answer:?}"))?;
    need(is_as_written(case, &answer), "the whitespace of the text")?;

    let asked: Vec<Value> = (0..host.upstream.requests.len())
        .map(|round| host.upstream.body(round))
        .collect();
    need(
        is_met(&case["expect"]["requests"], asked.len()),
        &format!("{} requests", asked.len()),
    )?;
    need(
        asked.iter().all(|request| request["stream"] == true),
        "no stream was asked for",
    )?;
    need(
        case["env"]["TOOL_MODE"] != "prompt" || asked[0]["tools"].is_null(),
        "prompt mode sent tools",
    )?;
    let prompt = |round: usize| -> Vec<_> {
        asked[round]["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|m| &m["content"])
            .collect()
    };
    let retried = asked.len() > 1 && !has_step(&case["rounds"], "drop");
    need(
        !retried || prompt(0) != prompt(1),
        "the retry carried no hint",
    )?;
    need(
        !has_step(&case["rounds"], "hang") || session.closes > 0 && host.now == started,
        "the upstream was not cut",
    )
}

fn check_answer(expect: &Value, answer: &Answer) -> Result<(), String> {
    let parts = |key: &str| {
        expect[key]
            .as_array()
            .into_iter()
            .flatten()
            .map(|part| part.as_str().unwrap())
    };
    let text = answer.text.trim();
    let usual_stop = if answer.calls.is_empty() {
        "end"
    } else {
        "calls"
    };
    need(
        answer.error.is_some() == (expect["error"] == true),
        "the error",
    )?;
    need(is_met(&expect["status"], answer.status), "the status")?;
    need(
        answer.calls == expect["calls"].as_array().cloned().unwrap_or_default(),
        "the calls",
    )?;
    need(
        answer.error.is_some() || answer.stop == expect["stop"].as_str().unwrap_or(usual_stop),
        "the stop",
    )?;
    need(
        expect["text"]
            .as_str()
            .is_none_or(|expected| expected.trim() == text),
        "the text",
    )?;
    need(
        parts("text_has").all(|part| text.contains(part)),
        "a missing part of the text",
    )?;
    need(
        parts("text_lacks").all(|part| !squeeze(text).contains(&squeeze(part))),
        "a leaked part of the text",
    )?;
    need(
        parts("thinking_has").all(|part| answer.thinking.contains(part)),
        "the thinking",
    )
}

/// A case gives its text without the whitespace around it. So where the answer has all the words of
/// the first round, this compares it with that round byte for byte.
fn is_as_written(case: &Value, answer: &Answer) -> bool {
    let steps = case["rounds"][0].as_array().unwrap();
    let written: String = steps
        .iter()
        .filter_map(|step| step["text"].as_str())
        .collect();
    let has_same_words = !written.trim().is_empty() && squeeze(&written) == squeeze(&answer.text);
    !has_same_words || written == answer.text
}

fn client(api: Api) -> &'static str {
    if api == Api::Messages {
        "anthropic"
    } else {
        api.as_str()
    }
}

fn has_step(rounds: &Value, kind: &str) -> bool {
    rounds
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|steps| steps.as_array().unwrap())
        .any(|step| step.get(kind).is_some())
}

fn is_met(expected: &Value, actual: impl Into<Value>) -> bool {
    expected.is_null() || *expected == actual.into()
}

fn need(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
