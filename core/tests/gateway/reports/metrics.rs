//! What the gateway counts.

use std::time::Duration;

use serde_json::json;
use toolgate_core::Api;

use crate::support::{ADMIN, Host, bash, written};

fn after_one_eventful_turn() -> Host {
    let mut host = Host::new(&[]);
    let repaired = written("bash", &json!({ "command": "ls" }));
    let second =
        json!([{ "sleep": 2 }, { "text": format!("{repaired}{}\nAnd then", bash("pwd")) }]);
    host.upstream
        .script(json!([[{ "text": written("Deploy", &json!({})) }], second]));
    host.turn(Api::Responses, true);
    host
}

#[test]
fn prometheus_gets_turns_calls_repairs_cuts_retries_and_latency() {
    let mut host = after_one_eventful_turn();
    host.get("/metrics", ("x-api-key", "wrong"));
    let page = host.get("/metrics", ADMIN);
    for sample in [
        r#"toolgate_turns_total{api="responses",outcome="waiting_for_tools"} 1"#,
        r#"toolgate_rounds_total 2"#,
        r#"toolgate_calls_total{channel="text",verdict="admitted"} 2"#,
        r#"toolgate_calls_total{channel="text",verdict="unknown_tool"} 1"#,
        r#"toolgate_repairs_total{repair="name_case"} 1"#,
        r#"toolgate_cuts_total{reason="prose"} 1"#,
        r#"toolgate_retries_total{reason="tool_error"} 1"#,
        r#"toolgate_refused_requests_total{reason="authentication"} 1"#,
        r#"toolgate_turn_duration_seconds_bucket{le="1"} 0"#,
        r#"toolgate_turn_duration_seconds_bucket{le="2.5"} 1"#,
        r#"toolgate_turn_duration_seconds_bucket{le="+Inf"} 1"#,
        r#"toolgate_first_output_seconds_sum 2"#,
    ] {
        assert!(
            page.text().lines().any(|line| line == sample),
            "{sample} is not in\n{}",
            page.text()
        );
    }
}

#[test]
fn the_overview_charts_the_last_hour_and_totals_everything() {
    let mut host = after_one_eventful_turn();
    let overview = host.get("/api/overview", ADMIN).json();
    let counts = ["delivered", "recovered", "repaired", "cut"]
        .map(|name| overview["series"][0][name].clone());
    assert_eq!(counts, [2, 2, 1, 2]);
    assert!(
        overview["agents"][0]["snippet"]
            .as_str()
            .unwrap()
            .contains("http://127.0.0.1:3000")
    );

    host.now = host.now + Duration::from_secs(3600);
    let later = host.get("/api/overview", ADMIN).json();
    assert_eq!(
        [
            &later["series"][0]["delivered"],
            &later["totals"]["delivered"]
        ],
        [0, 2]
    );
}
