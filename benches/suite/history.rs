//! A client's request to the upstream's: decoding, history repair and encoding.

use criterion::{BatchSize, Throughput};
use serde_json::{Value, json};
use toolgate_benches::{SCHEMA, TOOL, source_code};
use toolgate_core::exchange::{Action, Exchange};
use toolgate_core::gateway::Settings;
use toolgate_core::http::Headers;
use toolgate_core::{Api, Time};

use crate::Criterion;

/// With its escapes and the call before it, a result of this size makes a step of 5 KiB.
const RESULT_BYTES: usize = 4580;

pub(crate) fn bench(criterion: &mut Criterion) {
    let routes = [
        (Api::Messages, "openai", "native"),
        (Api::Messages, "openai", "prompt"),
        (Api::Messages, "anthropic", "native"),
        (Api::Chat, "openai", "native"),
        (Api::Responses, "openai", "native"),
    ];
    let mut group = criterion.benchmark_group("history");
    for (size, steps) in [("250KiB", 50), ("2.5MB", 490)] {
        for (api, dialect, mode) in routes {
            let upstream = ("UPSTREAM_URL", "http://127.0.0.1:8080");
            let settings = Settings::from_pairs(&[
                upstream,
                ("UPSTREAM_DIALECT", dialect),
                ("TOOL_MODE", mode),
            ])
            .expect("the settings are valid");
            let body = request(api, steps).to_string().into_bytes();
            group.throughput(Throughput::Bytes(body.len() as u64));
            group.bench_function(format!("{size}/{api}-to-{dialect}-{mode}"), |bencher| {
                check(&translate(api, body.clone(), &settings), steps, mode);
                bencher.iter_batched(
                    || body.clone(),
                    |body| translate(api, body, &settings),
                    BatchSize::PerIteration,
                );
            });
        }
    }
}

fn translate(api: Api, body: Vec<u8>, settings: &Settings) -> Vec<u8> {
    let mut exchange = Exchange::new(api, &Headers::default(), body, settings, 1, Time::default());
    while let Some(action) = exchange.poll_action() {
        if let Action::Send(request) = action {
            return request.body;
        }
    }
    panic!("the request was refused");
}

/// Every result is there whole, and the call that had none has been answered.
fn check(body: &[u8], steps: usize, mode: &str) {
    let sent = serde_json::from_slice::<Value>(body)
        .expect("the upstream gets JSON")
        .to_string();
    let mut result = Value::from(source_code(RESULT_BYTES)).to_string();
    let mut unanswered = "\"call_0\"";
    if mode == "prompt" {
        // The result is a JSON string inside the message's text.
        result = Value::from(result.trim_matches('"')).to_string();
        unanswered = r#"<tool_response>\n{\"name\": \"Write\""#;
    }
    assert_eq!(sent.matches(result.trim_matches('"')).count(), steps - 1);
    assert!(sent.matches(unanswered).count() >= if mode == "prompt" { steps } else { 2 });
}

/// An agent's history of `steps` calls. The first has no result, which repair must add.
fn request(api: Api, steps: usize) -> Value {
    let schema: Value = serde_json::from_str(SCHEMA).expect("the schema is JSON");
    let mut items = vec![json!({"role": "user", "content": "Rewrite every file."})];
    for number in 0..steps {
        let [call, result] = step(api, number);
        items.extend([
            call,
            if number == 0 {
                json!({"role": "user", "content": "Go on."})
            } else {
                result
            },
        ]);
    }
    let (history, tool) = match api {
        Api::Messages => ("messages", json!({"name": TOOL, "input_schema": schema})),
        Api::Chat => (
            "messages",
            json!({"type": "function", "function": {"name": TOOL, "parameters": schema}}),
        ),
        _ => (
            "input",
            json!({"type": "function", "name": TOOL, "parameters": schema}),
        ),
    };
    json!({"model": "m", "max_tokens": 4096, "stream": true, "tools": [tool], history: items})
}

fn step(api: Api, number: usize) -> [Value; 2] {
    let id = format!("call_{number}");
    let input = json!({"file_path": format!("src/{number}.rs"), "content": "fn main() {}"});
    let arguments = input.to_string();
    let output = source_code(RESULT_BYTES);
    match api {
        Api::Messages => [
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": TOOL, "input": input}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}),
        ],
        Api::Chat => [
            json!({"role": "assistant", "tool_calls": [
                {"id": id, "type": "function", "function": {"name": TOOL, "arguments": arguments}}]}),
            json!({"role": "tool", "tool_call_id": id, "content": output}),
        ],
        _ => [
            json!({"type": "function_call", "call_id": id, "name": TOOL, "arguments": arguments}),
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ],
    }
}
