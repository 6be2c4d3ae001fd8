//! The admin token of a gateway that has no keys.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::support::{GatewayProcess, start};

/// The token in the link that the gateway has printed.
fn printed_token(gateway: &GatewayProcess) -> String {
    let link = format!("http://{}/#token=", gateway.address);
    let line = gateway.logged(&link);
    line.split_once(&link).unwrap().1.trim().to_owned()
}

#[test]
fn only_the_token_opens_the_admins_routes_and_a_runs_results() {
    let (gateway, model) = start(&[]);
    let call = json!({"type": "tool_use", "id": "a", "name": "Read", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": "swordfish"});
    let body = json!({"model": "small", "max_tokens": 9, "messages": [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]});
    let mut client = gateway.request("POST /v1/messages", &body.to_string());
    let mut round = model.stream();
    round.say("Done.");
    round.finish();
    let (head, _) = client.message();
    assert!(head.starts_with("http/1.1 200"), "{head}");

    for route in [
        "GET /api/runs",
        "GET /api/settings",
        "POST /api/setModelMap",
    ] {
        let (head, _) = gateway.request(route, r#"{"reset": true}"#).message();
        assert!(head.starts_with("http/1.1 401"), "{route}: {head}");
    }
    let runs = gateway.admin_request("GET /api/runs", "").message().1;
    let runs: serde_json::Value = serde_json::from_str(&runs).unwrap();
    let progress = format!(
        "GET /api/run-progress/{}",
        runs["runs"][0]["id"].as_str().unwrap()
    );
    let open = gateway.request(&progress, "").message().1;
    assert!(
        open.contains("Done.") && !open.contains("swordfish"),
        "{open}"
    );
    assert!(
        gateway
            .admin_request(&progress, "")
            .message()
            .1
            .contains("swordfish")
    );
}

#[test]
fn the_token_is_in_a_private_file_and_outlasts_a_restart() {
    let data = TempDir::new().unwrap();
    let file = data.path().join("admin-token");
    let token_at_start = || printed_token(&start(&["--data-dir", data.path().to_str().unwrap()]).0);
    let token = token_at_start();
    assert_eq!(fs::read_to_string(&file).unwrap().trim(), token);
    assert_eq!(token_at_start(), token);

    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;

        let mode = || fs::metadata(&file).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(), 0o600);
        // A token that others may have read is replaced.
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        assert_ne!(token_at_start(), token);
        assert_eq!(mode(), 0o600);
    }
}

#[test]
fn a_data_folder_that_cannot_be_made_does_not_open_the_gateway() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let folder = file.path().to_str().unwrap();
    let (gateway, _model) = start(&["--data-dir", folder, "--data-save-mode", "none"]);
    assert!(printed_token(&gateway).len() >= 32);
    let (head, _) = gateway.request("GET /api/runs", "").message();
    assert!(head.starts_with("http/1.1 401"), "{head}");
}
