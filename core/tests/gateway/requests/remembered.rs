//! What a turn takes over from earlier ones, also those of another process: its run, the notes on
//! calls that did not run, and the quirks that were learnt.

use std::time::Duration;

use super::lessons::{ask_with_image, sends_image};
use super::stored::{REDIS, beside};
use super::*;
use crate::support::{APIS, USER, bash, refusal, request, written};

const FILE: [(&str, &str); 2] = [("DATA_SAVE_MODE", "file"), ("DATA_DIR", "data")];
/// How a note names the tool that does not exist, inside a JSON string.
const NOTE: &str = r#"call to \"Deploy"#;
const HOUR: Duration = Duration::from_secs(3600);

/// A client that sends its whole history, and no session header.
#[derive(Clone)]
struct Agent {
    api: Api,
    request: Value,
}

impl Agent {
    fn new(api: Api, task: &str) -> Self {
        let request = request(api, false, Some(&vec![json!("Bash")]));
        let mut agent = Self { api, request };
        *agent.history() = vec![user(task)];
        agent
    }

    fn history(&mut self) -> &mut Vec<Value> {
        let key = match self.api {
            Api::Responses => "input",
            _ => "messages",
        };
        self.request[key].as_array_mut().unwrap()
    }

    /// Takes a turn, answers its call if it has one, and gives its run.
    fn turn(&mut self, host: &mut Host, fields: &[(&str, &str)], round: &Value) -> String {
        host.upstream.script(json!([round]));
        let session = host.send(path(self.api), fields, &self.request);
        let reply = session.json();
        let (said, result) = match self.api {
            Api::Messages => {
                let id = &reply["content"][0]["id"];
                let result = json!({ "type": "tool_result", "tool_use_id": id, "content": "ok" });
                let said = json!({ "role": "assistant", "content": reply["content"] });
                (said, user(json!([result])))
            }
            Api::Responses => {
                let said = reply["output"][0].clone();
                let result = json!({ "type": "function_call_output", "call_id": said["call_id"], "output": "ok" });
                (said, result)
            }
            _ => {
                let said = reply["choices"][0]["message"].clone();
                let result = json!({ "role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "ok" });
                (said, result)
            }
        };
        self.history().push(said);
        if reply.get("toolgate").is_some() {
            self.history().push(result);
        }
        session.headers.get("x-toolgate-run").unwrap().into()
    }
}

fn calls(command: &str) -> Value {
    json!([{ "text": bash(command) }])
}

/// A call under an id that every conversation gets.
fn counted_call(more: &[Value]) -> Value {
    let function = json!({ "name": "Bash", "arguments": r#"{"command":"ls"}"# });
    let mut calls = vec![json!({ "index": 0, "id": "call_0", "function": function })];
    calls.extend_from_slice(more);
    json!([{ "delta": { "tool_calls": calls } }])
}

fn done() -> Value {
    json!([{ "text": "Done." }])
}

fn notes_sent(host: &Host) -> usize {
    host.upstream.body(0).to_string().matches(NOTE).count()
}

#[test]
fn the_turns_of_one_task_are_one_run_and_the_next_task_is_another() {
    for api in APIS {
        let mut host = Host::new(&[]);
        let mut agent = Agent::new(api, "First task.");
        let runs = [calls("ls"), calls("pwd"), done()];
        let runs = runs.map(|round| agent.turn(&mut host, &[ADMIN], &round));
        assert_eq!([&runs[1], &runs[2]], [&runs[0]; 2]);
        agent.history().push(user("Second task."));
        assert_ne!(agent.turn(&mut host, &[ADMIN], &calls("ls")), runs[0]);
        agent.turn(&mut host, &[ADMIN], &done());
        let listed = host.get("/api/runs", ADMIN).json();
        let turns = listed["runs"].as_array().unwrap().iter();
        assert_eq!(turns.map(|run| &run["turns"]).collect::<Vec<_>>(), [2, 3]);
    }
}

#[test]
fn a_turn_joins_no_run_of_another_key_and_a_session_header_decides() {
    let mut host = Host::new(&[]);
    let mut agent = Agent::new(Api::Chat, "Task.");
    let run = agent.turn(&mut host, &[ADMIN], &calls("ls"));
    assert_ne!(agent.clone().turn(&mut host, &[USER], &done()), run);
    let named = [ADMIN, ("x-session-id", "mine")];
    assert_eq!(agent.clone().turn(&mut host, &named, &done()), "mine");
    let prefill = json!({ "role": "assistant", "content": "So" });
    agent.history().extend([user("Be brief."), prefill]);
    assert_eq!(agent.turn(&mut host, &[ADMIN], &done()), run);
}

#[test]
fn tasks_whose_calls_are_alike_even_in_their_ids_keep_their_own_runs_and_notes() {
    let mut first = Host::new(&REDIS);
    let mut second = beside(&first, &REDIS, 2);
    let unknown =
        json!({ "index": 1, "id": "call_1", "function": { "name": "Deploy", "arguments": "{}" } });
    // The second time, each replica has the records of the first.
    for _ in 0..2 {
        let [mut one, mut two] = ["One.", "Two."].map(|task| Agent::new(Api::Chat, task));
        let faulty = counted_call(std::slice::from_ref(&unknown));
        let run_one = one.turn(&mut first, &[ADMIN], &faulty);
        let run_two = two.turn(&mut first, &[ADMIN], &counted_call(&[]));
        assert_eq!(one.turn(&mut second, &[ADMIN], &done()), run_one);
        assert_eq!(notes_sent(&second), 1);
        assert_eq!(two.turn(&mut second, &[ADMIN], &done()), run_two);
        assert_eq!(notes_sent(&second), 0);
    }
}

#[test]
fn a_note_outlasts_its_process_in_either_store_and_keeps_its_place() {
    let faulty = json!([{ "text": bash("ls") + "\n" + &written("Deploy", &json!({})) }]);
    for (store, api) in [FILE, REDIS]
        .into_iter()
        .flat_map(|it| APIS.map(|api| (it, api)))
    {
        let mut first = Host::new(&store);
        let mut agent = Agent::new(api, "Task.");
        let run = agent.turn(&mut first, &[ADMIN], &faulty);
        let mut second = beside(&first, &store, 2);
        agent.clone().turn(&mut second, &[USER], &done());
        assert_eq!(notes_sent(&second), 0);
        assert_eq!(agent.turn(&mut second, &[ADMIN], &faulty), run);
        assert_eq!(notes_sent(&second), 1);

        let mut third = beside(&first, &store, 3);
        for host in [&mut second, &mut third] {
            agent.clone().turn(host, &[ADMIN], &done());
            assert_eq!(notes_sent(host), 2);
        }
        assert_eq!(second.upstream.body(0), third.upstream.body(0));
    }
}

#[test]
fn a_healthy_turn_writes_no_file_and_takes_an_outdated_note_out_of_it() {
    let mut host = Host::new(&FILE);
    let unknown =
        json!({ "index": 1, "id": "call_1", "function": { "name": "Deploy", "arguments": "{}" } });
    Agent::new(Api::Chat, "Task.").turn(&mut host, &[ADMIN], &counted_call(&[]));
    assert_eq!(host.store.borrow().memory_file, None);
    Agent::new(Api::Chat, "Task.").turn(&mut host, &[ADMIN], &counted_call(&[unknown]));
    let mut agent = Agent::new(Api::Chat, "Task.");
    agent.turn(&mut host, &[ADMIN], &counted_call(&[]));
    let mut restarted = beside(&host, &FILE, 2);
    agent.turn(&mut restarted, &[ADMIN], &done());
    assert_eq!(notes_sent(&restarted), 0);
}

#[test]
fn another_replica_puts_back_a_signature_that_the_client_has_dropped() {
    let mut first = Host::new(&REDIS);
    let signature = json!({ "google": { "thought_signature": "c2ln" } });
    let mut round = counted_call(&[]);
    round[0]["delta"]["tool_calls"][0]["extra_content"] = signature.clone();
    let mut agent = Agent::new(Api::Chat, "Task.");
    agent.turn(&mut first, &[ADMIN], &round);
    agent.history()[1] = counted_call(&[])[0]["delta"].take();
    agent.history()[1]["role"] = "assistant".into();
    let mut second = beside(&first, &REDIS, 2);
    agent.turn(&mut second, &[ADMIN], &done());
    let sent = &second.upstream.body(0)["messages"][1];
    assert_eq!(sent["tool_calls"][0]["extra_content"], signature);
}

#[test]
fn an_ollama_client_that_sends_no_ids_back_has_one_run_for_each_task_on_any_replica() {
    let mut first = Host::new(&REDIS);
    let mut second = beside(&first, &REDIS, 2);
    let turn = |host: &mut Host, messages: Value, round: Value| {
        let tools = [function("Bash", json!({ "type": "object" }))];
        let more = json!({ "stream": false, "tools": tools, "messages": messages });
        let (reply, _) = ask(host, Api::Ollama, &more, json!([round]));
        reply.headers.get("x-toolgate-run").unwrap().to_owned()
    };
    let tasks = ["One.", "Two."];
    let runs = tasks.map(|task| turn(&mut first, json!([user(task)]), calls("ls")));
    let call = json!({ "function": { "name": "Bash", "arguments": { "command": "ls" } } });
    let joined = tasks.map(|task| {
        let said = json!({ "role": "assistant", "tool_calls": [call] });
        let result = json!({ "role": "tool", "content": "ok" });
        turn(&mut second, json!([user(task), said, result]), done())
    });
    assert_ne!(runs[0], runs[1]);
    assert_eq!(joined, runs);
}

fn sends_stream_options(host: &mut Host) -> bool {
    let (_, sent) = ask(host, Api::Responses, &json!({}), json!([done()]));
    sent[0].get("stream_options").is_some()
}

#[test]
fn a_learnt_quirk_is_known_to_the_next_process_and_a_lossy_one_still_expires() {
    for store in [FILE, REDIS] {
        let mut first = Host::new(&store);
        let refused = refusal(
            400,
            "Unrecognized request argument supplied: stream_options",
        );
        ask(
            &mut first,
            Api::Responses,
            &json!({}),
            json!([refused, done()]),
        );
        let refused = refusal(400, "This model does not support image input");
        ask_with_image(&mut first, json!([refused, done()]));
        assert_eq!(first.learnt(), ["no_stream_options", "no_images"]);

        let mut second = beside(&first, &store, 2);
        assert!(!sends_stream_options(&mut second) && !sends_image(&mut second));
        let image_sent = (0..20).position(|_| sends_image(&mut second));
        assert_eq!(image_sent, Some(14));

        first.now = first.now + HOUR;
        let mut third = beside(&first, &store, 3);
        assert!(!sends_stream_options(&mut third) && sends_image(&mut third));
        let elsewhere = [&store[..], &[("UPSTREAM_URL", "http://other.test")]].concat();
        assert!(sends_stream_options(&mut beside(&first, &elsewhere, 4)));
        let ruled_out = [&store[..], &[("UPSTREAM_QUIRKS", "-no_stream_options")]].concat();
        assert!(sends_stream_options(&mut beside(&first, &ruled_out, 5)));

        // The test's Redis has no clock.
        first.now = first.now + 24 * HOUR;
        let is_kept =
            |key: &String, (_, seconds): &mut _| !key.contains(":lesson:") || *seconds > 86_400;
        first.store.borrow_mut().strings.retain(is_kept);
        assert!(sends_stream_options(&mut beside(&first, &store, 6)));
    }
}

#[test]
fn a_damaged_or_newer_file_is_reported_and_left_alone() {
    let faulty = json!([{ "text": bash("ls") + "\n" + &written("Deploy", &json!({})) }]);
    for file in ["{", r#"{"version": 2}"#, r#"{"version": 1, "records": 7}"#] {
        let stopped = Host::new(&FILE);
        stopped.store.borrow_mut().memory_file = Some(file.into());
        let mut host = beside(&stopped, &FILE, 2);
        let mut agent = Agent::new(Api::Chat, "Task.");
        for _ in 0..2 {
            agent.turn(&mut host, &[ADMIN], &faulty);
        }
        assert_eq!(notes_sent(&host), 1);
        assert_eq!(
            (host.logged("cannot read"), host.logged("cannot save")),
            (1, 1)
        );
        assert_eq!(host.store.borrow().memory_file, Some(file.into()));
    }
}

#[test]
fn a_redis_that_hangs_delays_one_turn_briefly_and_costs_no_note_of_this_process() {
    let faulty = json!([{ "text": bash("ls") + "\n" + &written("Deploy", &json!({})) }]);
    let mut host = Host::new(&REDIS);
    let mut agent = Agent::new(Api::Chat, "Task.");
    agent.turn(&mut host, &[ADMIN], &faulty);
    host.store.borrow_mut().mute = true;
    for most in [350, 0] {
        host.upstream.script(json!([done()]));
        let started = host.now;
        let turn = host.send(path(Api::Chat), &[ADMIN], &agent.request);
        assert!(turn.ended_at.unwrap().since(started) <= Duration::from_millis(most));
        assert_eq!(notes_sent(&host), 1);
    }
}
