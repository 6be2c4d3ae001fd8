//! A gateway under a supervisor: its log, its environment and its kept-alive connections.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::support::{GatewayProcess, ModelRequest, ModelServer, start};

#[test]
fn a_log_that_nobody_reads_blocks_nothing_and_its_lost_lines_are_counted() {
    let model = ModelServer::start();
    let (gateway, mut log) = GatewayProcess::unread(&model.url(), &["--log-level", "debug"]);
    // Each is refused, which takes three lines. A pipe and the queue together hold fewer than 6,000.
    let mut client = gateway.connect();
    for _ in 0..2000 {
        client.send(&gateway.head("POST /v1/nothing", 0));
        assert!(client.message().0.contains("404"));
    }
    let metrics = gateway.request("GET /metrics", "").message().1;
    let lost = metrics
        .lines()
        .find_map(|line| line.strip_prefix("toolgate_lost_log_lines_total "))
        .unwrap();
    assert!(lost.parse::<u64>().unwrap() > 0);
    assert!(log.any(|line| line.unwrap().contains("log lines were lost")));
}

#[cfg(unix)]
#[test]
fn a_log_that_nobody_reads_does_not_keep_the_gateway_from_stopping() {
    let model = ModelServer::start();
    let (mut gateway, _log) = GatewayProcess::unread(&model.url(), &[]);
    let mut client = gateway.connect();
    for _ in 0..1000 {
        client.send(&gateway.head("POST /v1/nothing", 0));
        client.message();
    }
    gateway.signal("TERM");
    assert!(gateway.process.wait().unwrap().success());
}

#[test]
fn a_projects_own_variables_are_warned_of_in_a_log_of_json() {
    let model = ModelServer::start();
    let data = tempfile::TempDir::new().unwrap();
    let mut command = Command::new(crate::BINARY);
    command
        .env_clear()
        .env("DATA_DIR", data.path())
        .arg("serve")
        .stderr(Stdio::piped())
        .envs([
            ("LOG_LEVEL", "verbose"),
            ("REDIS_URL", "localhost:6379"),
            ("LISTEN_ADDRESS", "8080 or so"),
            ("TOOLGATE_LISTEN_ADDRESS", "127.0.0.1:0"),
            ("TOOLGATE_UPSTREAM_URL", &model.url()),
            ("TOOLGATE_DATA_SAVE_MODE", "none"),
            ("TOOLGATE_LOG_FORMAT", "json"),
        ]);
    let mut process = command.spawn().unwrap();
    let lines: Vec<_> = BufReader::new(process.stderr.take().unwrap())
        .lines()
        .take(3)
        .collect();
    process.kill().and_then(|()| process.wait()).unwrap();
    let lines: Vec<Value> = lines
        .iter()
        .map(|line| serde_json::from_str(line.as_ref().unwrap()).unwrap())
        .collect();
    for (line, (level, start)) in lines.iter().zip([
        ("INFO", "listening"),
        ("WARN", "REDIS_URL"),
        ("WARN", "LOG_LEVEL"),
    ]) {
        assert!(
            line["level"] == level && line["message"].as_str().unwrap().starts_with(start),
            "{line}"
        );
    }
    assert_eq!(lines.len(), 3);
}

#[test]
fn kept_alive_connections_that_the_server_closes_cost_no_attempt() {
    let (gateway, model) = start(&["--agent-turn-max-attempts", "1"]);
    let frames = ModelRequest::text_frame("Hello.") + &ModelRequest::last_frames();
    let kept_alive = ModelRequest::whole("200 OK", &frames).replace("connection: close\r\n", "");
    let mut clients = [gateway.turn(), gateway.turn()];
    let mut pool = [model.request(), model.request()];
    pool.iter_mut()
        .for_each(|round| round.wire.send(&kept_alive));
    clients.iter_mut().for_each(|client| drop(client.message()));
    // Each is closed just as it is used again.
    for round in pool {
        std::thread::spawn(move || drop(round.wire.socket().peek(&mut [0])));
    }
    let mut client = gateway.turn();
    model.request().wire.send(&kept_alive);
    assert!(client.message().1.contains("Hello."));
}

#[test]
fn a_large_request_is_answered_like_any_other() {
    let (gateway, model) = start(&[]);
    let words = "word ".repeat(500_000);
    let mut client = gateway.request(
        "POST /v1/messages",
        &GatewayProcess::turn_body(true).replace("Go on.", &words),
    );
    let mut round = model.stream();
    assert!(round.body.contains(&words));
    round.say("Read it all.");
    round.finish();
    assert!(client.message().1.contains("Read it all."));
}
