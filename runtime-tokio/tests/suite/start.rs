//! Flags, and the files that a gateway reads and writes.

use std::fs;
use std::net::TcpListener;
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolgate_core::Event;
use toolgate_core::exchange::replay;

use super::support::{CALL, refusal, start};

const SAVE: &str = r#"{"entries":[{"alias":"opus","target":"large"}],"fallback":""}"#;

#[test]
fn help_shows_every_setting_and_no_value() {
    let output = Command::new(crate::BINARY)
        .args(["serve", "--help"])
        .env("API_KEY", "hush")
        .output()
        .unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    for setting in toolgate_core::cli::OPTIONS {
        assert!(help.contains(setting.variable) && help.contains(&format!("--{} ", setting.flag)));
    }
    assert!(!help.contains("hush"));
}

#[test]
fn a_bad_value_names_itself() {
    assert!(refusal(&["--dialect", "gopher"]).contains("--dialect"));
    assert!(refusal(&["--max-json-depth", "-1"]).contains("MAX_JSON_DEPTH"));
}

#[test]
fn a_file_of_families_is_read_at_the_start() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = ["--families", file.path().to_str().unwrap()];
    let save = |call| {
        fs::write(
            &file,
            json!({"version": 1, "families": [{"name": "a", "grammar": "JSON", "call": call}]})
                .to_string(),
        )
    };
    save(["<a>", "(</a>"]).unwrap();
    let message = refusal(&flags);
    assert!(
        message.contains("--families") && message.contains("families[0].call[1]"),
        "{message}"
    );
    save(["<a>", "</a>"]).unwrap();
    let (gateway, _model) = start(&flags);
    assert!(
        gateway
            .admin_request("GET /api/settings", "")
            .message()
            .1
            .starts_with('{')
    );
}

#[test]
fn a_port_in_use_says_what_to_do() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let message = refusal(&["--listen", &address]);
    assert!(
        message.contains(&address) && message.contains("--listen"),
        "{message}"
    );
}

#[test]
fn a_folder_that_cannot_take_recordings_stops_the_start() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(refusal(&["--record", file.path().to_str().unwrap()]).contains("--record"));
}

#[test]
fn a_saved_map_survives_a_restart() {
    let data = TempDir::new().unwrap();
    let folder = data.path().join("not").join("yet");
    let flags = ["--data-dir", folder.to_str().unwrap()];
    let (first, _model) = start(&flags);
    assert!(
        first
            .admin_request("POST /api/setModelMap", SAVE)
            .message()
            .1
            .contains(r#""persisted":true"#)
    );
    drop(first);
    let (second, _model) = start(&flags);
    assert!(
        second
            .admin_request("GET /api/settings", "")
            .message()
            .1
            .contains("opus=large")
    );
}

#[test]
fn a_typed_map_beats_a_saved_one_until_the_next_save() {
    let data = TempDir::new().unwrap();
    let saved = json!({"version": 1, "modelMap": "small=large"});
    fs::write(data.path().join("settings.json"), saved.to_string()).unwrap();
    let folder = data.path().to_str().unwrap();
    let (gateway, model) = start(&["--data-dir", folder, "--model-map", "*=small"]);
    gateway.logged("--model-map overrides it");
    let asked_for = |name: &str| {
        let _client = gateway.turn();
        let mut round = model.stream();
        let is_asked = round.body.contains(&format!(r#""model":"{name}""#));
        // The gateway would send a dropped request again, and the next check would get that one.
        round.say("Done.");
        round.finish();
        is_asked
    };
    assert!(asked_for("small"));
    let save = SAVE.replace("opus", "small");
    gateway
        .admin_request("POST /api/setModelMap", &save)
        .message();
    assert!(asked_for("large"));
}

#[test]
fn saves_at_the_same_time_leave_a_whole_file_with_its_other_settings() {
    let data = TempDir::new().unwrap();
    let file = data.path().join("settings.json");
    fs::write(&file, r#"{"version":1,"fromANewerRelease":[1]}"#).unwrap();
    let gateways = [(); 2].map(|()| start(&["--data-dir", data.path().to_str().unwrap()]));
    let saves = gateways
        .iter()
        .cycle()
        .take(16)
        .map(|(gateway, _)| gateway.admin_request("POST /api/setModelMap", SAVE));
    for mut save in saves.collect::<Vec<_>>() {
        assert!(save.message().1.contains(r#""persisted":true"#));
    }
    let saved: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert_eq!(
        saved,
        json!({"version": 1, "fromANewerRelease": [1], "modelMap": "opus=large"})
    );
}

#[test]
fn a_damaged_settings_file_stops_the_start_and_is_left_alone() {
    let data = TempDir::new().unwrap();
    let file = data.path().join("settings.json");
    fs::write(&file, "{\"version\":1,").unwrap();
    assert!(refusal(&["--data-dir", data.path().to_str().unwrap()]).contains("settings.json"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "{\"version\":1,");
}

#[test]
fn a_recorded_turn_replays_and_holds_no_key() {
    let folder = TempDir::new().unwrap();
    let (gateway, model) = start(&[
        "--record",
        folder.path().to_str().unwrap(),
        "--upstream-api-key",
        "server-key",
    ]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    round.say(CALL);
    round.finish();
    client.message();
    let mut files = (0..600).flat_map(|_| {
        thread::sleep(Duration::from_millis(100));
        fs::read_dir(folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().path())
    });
    let recording =
        fs::read_to_string(files.find(|path| path.extension().is_some()).unwrap()).unwrap();
    assert!(!recording.contains("server-key"));
    let replayed = replay(recording.as_bytes(), None, None).unwrap();
    assert!(matches!(&replayed.rounds[0].events[0], Event::Call(call) if call.name == "Bash"));
}
