//! Two gateways that share one Redis.

use std::time::Duration;

use serde_json::json;
use toolgate_core::Api;
use toolgate_core::gateway::Gateway;

use crate::reports::ledger::{PROGRESS, RUN, column};
use crate::support::{
    ADMIN, Host, MODEL, Store, USER, bash, native, path, refusal, request, written,
};
use crate::upstreams::model_map::{one_row, save};

const REDIS: [(&str, &str); 2] = [
    ("DATA_SAVE_MODE", "redis"),
    ("REDIS_URL", "redis://store.test"),
];
const SECOND: Duration = Duration::from_secs(1);

fn replicas() -> (Host, Host) {
    let first = Host::new(&REDIS);
    let second = Host::with_store(&REDIS, &first.store, 2);
    (first, second)
}

fn model_map(host: &mut Host) -> String {
    host.get("/api/settings", ADMIN).json()["modelMap"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn a_map_saved_on_one_applies_on_the_other_within_a_second() {
    let (mut first, mut second) = replicas();
    let mut background = second.start(Gateway::background);
    for (change, expected) in [
        (one_row("opus", MODEL), "opus=mock-model"),
        (json!({ "reset": true }), ""),
    ] {
        assert_eq!(save(&mut first, change).json()["persisted"], true);
        second.run_for(&mut background, SECOND);
        assert_eq!(model_map(&mut second), expected);
    }
}

#[test]
fn any_replica_answers_for_any_run_in_one_sequence() {
    let (mut first, mut second) = replicas();
    first
        .upstream
        .script(json!([[{ "sleep": 60 }, { "text": bash("ls") }]]));
    let mut turn = first.open_turn(Api::Chat, true, &[USER, RUN]);
    first.run_for(&mut turn, 50 * SECOND);
    second.now = first.now;
    assert_eq!(second.get(PROGRESS, USER).json()["state"], "running");
    first.finish(&mut turn);
    assert_eq!(
        second.get(PROGRESS, ADMIN).json(),
        first.get(PROGRESS, USER).json()
    );

    second.now = first.now;
    second.open_turn(Api::Chat, true, &[USER, RUN]);
    for host in [&mut first, &mut second] {
        let run = host.get(&format!("{PROGRESS}?after=3"), USER).json();
        assert_eq!(
            (column(&run, "seq"), &run["state"]),
            (json!([4, 5]), &json!("done"))
        );
        assert_eq!(host.get("/api/runs", USER).json()["runs"][0]["turns"], 2);
    }
}

#[test]
fn a_replica_that_dies_leaves_its_run_failed() {
    let (mut first, mut second) = replicas();
    first.upstream.script(json!([[{ "hang": true }]]));
    first.open_turn(Api::Chat, true, &[USER, RUN]);
    second.now = first.now + 15 * SECOND;
    assert_eq!(second.get(PROGRESS, USER).json()["state"], "failed");
}

#[test]
fn without_redis_turns_go_on_and_a_save_says_that_it_did_not_persist() {
    for mute in [false, true] {
        let (mut host, _) = replicas();
        host.store.replace(Store {
            away: true,
            mute,
            ..Default::default()
        });
        let mut load = host.start(Gateway::load);
        host.finish(&mut load);
        assert_eq!(load.task.failure(), None);

        let started = host.now;
        let turn = host.send(
            path(Api::Chat),
            &[USER, RUN],
            &request(Api::Chat, true, None),
        );
        assert!(turn.ended_at.unwrap().since(started) <= SECOND / 10);
        assert_eq!(host.get(PROGRESS, USER).json()["state"], "done");
        assert_eq!(
            save(&mut host, one_row("opus", MODEL)).json()["persisted"],
            false
        );

        let mut background = host.start(Gateway::background);
        host.run_for(&mut background, 10 * SECOND);
        host.store.take();
        host.run_for(&mut background, 10 * SECOND);
        assert_eq!(
            (host.logged("Redis is away"), host.logged("Redis is back")),
            (1, 1)
        );
        assert_eq!(model_map(&mut host), "opus=mock-model");
    }
}

#[test]
fn a_reset_elsewhere_ends_a_map_that_was_never_stored() {
    let (mut first, mut second) = replicas();
    let mut background = first.start(Gateway::background);
    first.store.borrow_mut().away = true;
    save(&mut first, one_row("opus", MODEL));
    first.store.borrow_mut().away = false;
    save(&mut second, json!({ "reset": true }));
    first.run_for(&mut background, SECOND);
    assert_eq!(model_map(&mut first), "");
}

#[test]
fn a_redis_that_comes_back_empty_gets_the_map_again() {
    let (mut first, mut second) = replicas();
    let mut background = first.start(Gateway::background);
    save(&mut first, one_row("opus", MODEL));
    first.store.take();
    first.run_for(&mut background, SECOND);
    second.start(Gateway::load);
    assert_eq!(
        [model_map(&mut first), model_map(&mut second)],
        ["opus=mock-model"; 2]
    );
}

#[test]
fn redis_keeps_a_thousand_runs() {
    let (mut host, _) = replicas();
    let body = request(Api::Chat, false, Some(&vec![]));
    for _ in 0..1010 {
        host.now = host.now + SECOND;
        host.send(path(Api::Chat), &[USER], &body);
    }
    let store = host.store.borrow();
    assert_eq!(
        (
            store.lists.len(),
            store.hashes.len(),
            store.hashes["toolgate:v1:runs"].len()
        ),
        (1000, 1003, 1000)
    );
}

#[test]
fn of_two_saves_from_one_revision_on_two_replicas_the_second_changes_nothing_and_can_be_made_again()
{
    // By its second try, the replica knows of the other's save.
    for tries in [1, 2] {
        let (mut first, mut second) = replicas();
        let revision = second.get("/api/settings", ADMIN).json()["revision"].clone();
        let based = |alias| json!({ "entries": [{ "alias": alias, "target": MODEL }], "revision": revision });
        assert_eq!(save(&mut first, based("opus")).status, Some(200));
        let refused = (0..tries)
            .map(|_| save(&mut second, based("haiku")))
            .last()
            .unwrap();
        assert_eq!(
            (refused.status, &refused.json()["modelMap"]),
            (Some(409), &json!("opus=mock-model"))
        );
        let again = json!({ "reset": true, "revision": refused.json()["revision"] });
        assert_eq!(
            save(&mut second, again).json()["persisted"],
            true,
            "{tries}"
        );
    }
}

#[test]
fn a_replica_takes_a_save_from_a_revision_that_it_has_not_seen_yet() {
    let (mut first, mut second) = replicas();
    let revision = first.get("/api/settings", ADMIN).json()["revision"].clone();
    let saved = save(
        &mut first,
        json!({ "entries": [], "fallback": MODEL, "revision": revision }),
    );
    let next = json!({ "reset": true, "revision": saved.json()["revision"] });
    assert_eq!(save(&mut second, next).json()["persisted"], true);
}

#[test]
fn a_failure_on_one_replica_is_found_and_read_on_the_other() {
    let (mut first, mut second) = replicas();
    first
        .upstream
        .script(json!([[{ "text": written("Deploy", &json!({ "to": "prod" })) }]]));
    first.open_turn(Api::Chat, true, &[USER, RUN]);
    second.open_turn(Api::Chat, true, &[USER]);
    for query in [
        "outcome=failures",
        "q=deploy",
        "mark=handed_over:mock-model",
    ] {
        let found = second.get(&format!("/api/runs?{query}"), USER).json();
        assert_eq!(
            (&found["total"], &found["runs"][0]["id"]),
            (&json!(1), &json!(RUN.1)),
            "{query}"
        );
    }
    assert_eq!(
        second.get(PROGRESS, USER).json()["entries"],
        first.get(PROGRESS, USER).json()["entries"]
    );
}

#[test]
fn what_was_written_while_redis_was_away_is_copied_once_and_in_order() {
    for (away, mute, forgetful) in [
        (true, false, false),
        (false, true, false),
        (false, false, true),
    ] {
        let (mut first, mut second) = replicas();
        let mut background = first.start(Gateway::background);
        let turn = |host: &mut Host, words: &str| {
            host.upstream
                .script(json!([[{ "text": words }, { "sleep": 1 }, { "text": bash(words) }]]));
            host.send(
                path(Api::Chat),
                &[USER, RUN],
                &request(Api::Chat, true, None),
            );
        };
        turn(&mut first, "before");
        first.store.replace_with(|store| Store {
            away,
            mute,
            forgetful,
            ..std::mem::take(store)
        });
        turn(&mut first, "during");
        first.run_for(&mut background, 5 * SECOND);
        first.store.replace_with(|store| Store {
            away: false,
            mute: false,
            forgetful: false,
            ..std::mem::take(store)
        });
        turn(&mut first, "after");
        first.run_for(&mut background, 5 * SECOND);
        second.now = first.now;
        let run = second.get(PROGRESS, USER).json();
        assert_eq!((&run["turns"], &run["calls"]), (&json!(3), &json!(3)));
        assert_eq!(run["entries"], first.get(PROGRESS, USER).json()["entries"]);
    }
}

#[test]
fn a_long_outage_is_copied_within_the_ledgers_bound() {
    let (mut first, mut second) = replicas();
    first.store.borrow_mut().away = true;
    let body = request(Api::Chat, false, Some(&vec![json!("Bash")]));
    first
        .upstream
        .script(json!([[{ "text": bash(&"x".repeat(9000)) }]]));
    for number in 0..1500 {
        first.now = first.now + SECOND;
        first.send(
            path(Api::Chat),
            &[USER, ("session-id", &number.to_string())],
            &body,
        );
    }
    first.store.borrow_mut().away = false;
    let mut background = first.start(Gateway::background);
    first.run_for(&mut background, SECOND);
    let listed = second.get("/api/runs", USER).json();
    assert_eq!(
        (&listed["total"], &listed["runs"][0]["id"]),
        (&json!(1000), &json!("1499"))
    );
    assert_eq!(first.logged("writes to the ledger are lost"), 1);
}

/// Makes the model answer with four calls that each need a repair, which leaves details of 100 KB.
fn script_large_repairs(host: &mut Host) {
    let call = |number| {
        native(
            number,
            "bash",
            &json!({ "command": format!("{number} {}", "y".repeat(9000)) }).to_string(),
        )
    };
    host.upstream
        .script(json!([(0..4).map(call).collect::<Vec<_>>()]));
}

fn turns(host: &mut Host, run: &str, count: usize) {
    let body = request(Api::Chat, false, Some(&vec![json!("Bash")]));
    for _ in 0..count {
        host.now = host.now + SECOND;
        host.send(path(Api::Chat), &[USER, ("session-id", run)], &body);
    }
}

#[test]
fn the_entries_in_redis_are_bounded_in_bytes_and_the_idle_runs_lose_theirs() {
    let (mut first, mut second) = replicas();
    script_large_repairs(&mut first);
    for run in ["a", "b", "c", "d", "e"] {
        turns(&mut first, run, 60);
    }
    let store = first.store.borrow();
    let bytes = |list: &Vec<String>| list.iter().map(String::len).sum::<usize>();
    let total: usize = store.lists.values().map(bytes).sum();
    assert!((8 << 20..17 << 20).contains(&total), "{total}");
    // The sizes stay exact although entries have been pushed out of each list.
    for (member, size) in &store.hashes["toolgate:v1:sizes"] {
        assert_eq!(
            bytes(&store.lists[&format!("toolgate:v1:entries:{member}")]).to_string(),
            *size
        );
    }
    drop(store);
    second.now = first.now;
    for (run, entries) in [("a", 0), ("e", 500)] {
        let run = second.get(&format!("/api/run-progress/{run}"), USER).json();
        assert_eq!(
            (run["entries"].as_array().unwrap().len(), &run["calls"]),
            (entries, &json!(240))
        );
    }
}

#[test]
fn a_poll_reads_only_the_new_entries_from_redis() {
    let (mut first, mut second) = replicas();
    script_large_repairs(&mut first);
    turns(&mut first, "a", 10);
    let all = first.get("/api/run-progress/a", USER).json()["entries"].take();
    let all = all.as_array().unwrap();
    for (new, most_bytes) in [(0, 2000), (1, 30_000)] {
        for host in [&mut first, &mut second] {
            host.store.borrow_mut().sent_bytes = 0;
            let after = all.len() - new;
            let run = host
                .get(&format!("/api/run-progress/a?after={after}"), USER)
                .json();
            assert_eq!(run["entries"], json!(all[after..]));
            assert!(host.store.borrow().sent_bytes < most_bytes);
        }
    }
}

#[test]
fn a_full_redis_is_logged_once_and_caught_up_when_it_has_room() {
    let (mut first, mut second) = replicas();
    let mut background = first.start(Gateway::background);
    first.store.borrow_mut().full = true;
    turns(&mut first, "a", 3);
    first.run_for(&mut background, 5 * SECOND);
    assert_eq!(
        (
            first.logged("Redis refuses writes"),
            first.logged("maxmemory")
        ),
        (1, 1)
    );
    first.store.borrow_mut().full = false;
    first.run_for(&mut background, 2 * SECOND);
    assert_eq!(first.logged("Redis takes writes again"), 1);
    assert_eq!(second.get("/api/run-progress/a", USER).json()["turns"], 3);
}

#[test]
fn a_runs_tags_are_bounded_in_redis_as_in_memory() {
    let (mut first, mut second) = replicas();
    for number in 0..100 {
        first
            .upstream
            .script(json!([[native(0, &format!("tool_{number}x"), "{}")]]));
        turns(&mut first, "a", 1);
    }
    for (text, total) in [("tool_3x", 1), ("tool_99x", 0)] {
        for host in [&mut first, &mut second] {
            assert_eq!(
                host.get(&format!("/api/runs?mark=tool:{text}"), USER)
                    .json()["total"],
                total
            );
        }
    }
}

#[test]
fn two_gateways_on_one_data_folder_do_not_overwrite_each_others_map() {
    let folder = [("DATA_SAVE_MODE", "file"), ("DATA_DIR", "data")];
    let mut first = Host::new(&folder);
    let mut second = Host::with_store(&folder, &first.store, 2);
    let change = |host: &mut Host, mut change: serde_json::Value| {
        change["revision"] = host.get("/api/settings", ADMIN).json()["revision"].take();
        save(host, change).status
    };
    assert_eq!(change(&mut first, one_row("opus", MODEL)), Some(200));
    assert_eq!(change(&mut second, one_row("haiku", MODEL)), Some(409));
    assert_eq!(model_map(&mut second), "opus=mock-model");
    assert_eq!(change(&mut second, json!({ "reset": true })), Some(200));
    assert_eq!(change(&mut first, one_row("sonnet", MODEL)), Some(409));
    assert_eq!(model_map(&mut first), "");

    // The other gateway saves between this one's read and its write.
    let other = br#"{"version": 1, "modelMap": "haiku=mock-model"}"#;
    first.store.borrow_mut().file_after_read = Some(other.into());
    assert_eq!(change(&mut first, one_row("sonnet", MODEL)), Some(409));
    assert_eq!(model_map(&mut first), "haiku=mock-model");
    assert_eq!(first.store.borrow().file.as_deref(), Some(&other[..]));
}

#[test]
fn a_run_keeps_its_latest_failures_with_their_numbers_over_all_replicas() {
    let (mut first, mut second) = replicas();
    first.upstream.script(json!([[{ "text": "Fine." }]]));
    second
        .upstream
        .script(json!([refusal(400, "out of memory")]));
    for _ in 0..22 {
        first.open_turn(Api::Chat, true, &[USER, RUN]);
        second.open_turn(Api::Chat, true, &[USER, RUN]);
    }
    let run = first.get(PROGRESS, USER).json();
    let failures = run["failures"].as_array().unwrap();
    let numbers = Vec::from_iter(failures.iter().map(|it| it["number"].as_u64().unwrap()));
    assert_eq!(numbers, Vec::from_iter((6..=44).step_by(2)));
    let store = first.store.borrow();
    let fields = store.hashes.values().flat_map(|hash| hash.keys());
    assert_eq!(fields.filter(|it| it.starts_with("failure:")).count(), 20);
}
