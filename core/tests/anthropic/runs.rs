//! `Run`: whatever happens, the next run on its history is accepted.

use serde_json::{Value, json};
use toolgate_core::exchange::{EntryKind, RunState};
use toolgate_core::http::Headers;
use toolgate_core::run::{Action, Dispatch, History, Outcome, Run, RunOptions};
use toolgate_core::{ErrorKind, Stop, Time};

use crate::server::{CONTAINER, ScriptedRound::*, StrictServer, list};
use crate::support::*;

struct RunHost {
    run: Run,
    server: StrictServer,
    /// Calls that have been dispatched and not answered.
    calls: Vec<Dispatch>,
    ledger: Vec<EntryKind>,
}

impl RunHost {
    fn new(server: StrictServer) -> Self {
        Self::with(json!({}), History::default(), 50, server)
    }

    fn with(
        mut request: Value,
        mut history: History,
        max_rounds: usize,
        server: StrictServer,
    ) -> Self {
        (request["model"], request["tools"]) = ("m".into(), tools());
        history.push_user("Go");
        let mut options = RunOptions::default();
        options.max_rounds = max_rounds;
        let seed = server.requests.len() as u64;
        let run = Run::new(
            &request.to_string(),
            history,
            &settings(&[]),
            options,
            seed,
            Time::default(),
        )
        .unwrap();
        Self {
            run,
            server,
            calls: Vec::new(),
            ledger: Vec::new(),
        }
    }

    /// Goes on until the run is over or waits for its calls.
    fn advance(&mut self) -> Option<Outcome> {
        let now = Time::default();
        loop {
            match self.run.poll_action()? {
                Action::Send(request) => {
                    let (status, pieces) = self.server.answer(&request);
                    self.run
                        .handle_upstream_head(status, &Headers::default(), now);
                    pieces
                        .iter()
                        .for_each(|piece| self.run.handle_upstream_bytes(piece.as_bytes(), now));
                    self.run.handle_upstream_end(now);
                }
                Action::Dispatch(call) => self.calls.push(call),
                Action::Entry(entry) => self.ledger.push(entry.kind),
                Action::Done(outcome) => return Some(outcome),
                _ => {}
            }
        }
    }

    /// Answers each reply's calls last to first, until the run is over.
    fn finish(&mut self) -> Outcome {
        loop {
            if let Some(outcome) = self.advance() {
                return outcome;
            }
            let call = self
                .calls
                .pop()
                .expect("a run that is not over waits for a call");
            self.run
                .handle_result(&call.id, Ok("ok"), Time::default())
                .unwrap();
        }
    }

    fn stored(&self) -> Vec<Value> {
        list(&self.run.history().to_json().parse::<Value>().unwrap()["messages"]).to_vec()
    }

    /// Stores the history, loads it, and has the server's next round answer another question.
    fn assert_next_run_works(self) {
        let history = History::from_json(&self.run.history().to_json()).unwrap();
        let mut next = Self::with(json!({}), history, 50, self.server);
        assert_eq!(answer(next.finish()), "Done");
        assert!(
            !next.ledger.contains(&EntryKind::Repair),
            "the stored history needed a repair"
        );
    }
}

fn answer(outcome: Outcome) -> String {
    match outcome {
        Outcome::Answered {
            text,
            stop: Stop::EndTurn,
            ..
        } => text,
        other => panic!("{other:?}"),
    }
}

fn done() -> crate::server::ScriptedRound {
    Says(vec![text("Done")], "end_turn")
}

#[test]
fn a_run_resumes_pauses_dispatches_calls_and_feeds_the_ledger() {
    let paused = vec![thinking("Plan."), search("srvtoolu_1")];
    let calls = vec![
        found("srvtoolu_1"),
        text("Two things."),
        call("toolu_1"),
        call("toolu_2"),
    ];
    let mut host = RunHost::new(StrictServer::new([
        Says(paused.clone(), "pause_turn"),
        Says(calls.clone(), "pause_turn"),
        done(),
    ]));
    assert_eq!(answer(host.finish()), "Done");
    let results = user([result("toolu_2"), result("toolu_1")]);
    assert_eq!(
        host.stored(),
        [
            user("Go"),
            assistant([paused, calls].concat()),
            results,
            assistant([text("Done")])
        ]
    );
    use EntryKind::{Call, Narration, Pause, Result, Round};
    assert_eq!(
        host.ledger,
        [
            Round, Call, Pause, Round, Narration, Call, Call, Result, Result, Round, Narration
        ]
    );
    assert_eq!(
        (
            host.run.state(),
            host.run.usage().input_tokens,
            host.run.usage().output_tokens
        ),
        (RunState::Done, 360, 30)
    );
}

#[test]
fn a_failure_in_mid_run_keeps_the_steps_before_it_and_nothing_of_its_own() {
    let broken = Breaks(vec![thinking("More."), text("Next I"), call("toolu_2")]);
    let mut host = RunHost::new(StrictServer::new([
        Says(vec![call("toolu_1")], "tool_use"),
        broken,
        done(),
    ]));
    assert!(matches!(host.finish(), Outcome::Failed(error) if error.kind == ErrorKind::Overloaded));
    assert_eq!(
        host.stored(),
        [
            user("Go"),
            assistant([call("toolu_1")]),
            user([result("toolu_1")])
        ]
    );
    assert_eq!((host.calls.len(), host.run.state()), (0, RunState::Failed));
    host.assert_next_run_works();
}

#[test]
fn a_server_call_left_waiting_by_a_failure_does_not_block_the_next_question() {
    for said in [vec![search("srvtoolu_1"), call("toolu_1")], program()] {
        let mut host = RunHost::new(StrictServer::new([
            Says(said, "tool_use"),
            Breaks(vec![]),
            done(),
        ]));
        assert!(matches!(host.finish(), Outcome::Failed(_)));
        host.assert_next_run_works();
    }
}

#[test]
fn a_pause_that_never_ends_fails_the_run_and_is_not_stored() {
    let pauses = (0..9).map(|at| Says(vec![search(&format!("srvtoolu_{at}"))], "pause_turn"));
    let mut host = RunHost::new(StrictServer::new(pauses.chain([done()])));
    assert!(
        matches!(host.finish(), Outcome::Failed(error) if error.message.contains("pause_turn"))
    );
    assert_eq!(host.stored(), [user("Go")]);
    host.assert_next_run_works();
}

#[test]
fn the_round_limit_counts_calls_and_pauses_alike() {
    // The server repeats its id, which must not reach the history twice.
    for (round, stored) in [
        (Says(vec![call("toolu_1")], "tool_use"), 7),
        (Says(vec![text("On.")], "pause_turn"), 1),
    ] {
        let server = StrictServer::new([round.clone(), round.clone(), round, done()]);
        let mut host = RunHost::with(json!({}), History::default(), 3, server);
        assert_eq!(host.finish(), Outcome::RoundLimit);
        assert_eq!(
            (host.server.requests.len(), host.stored().len()),
            (3, stored)
        );
        host.assert_next_run_works();
    }
}

#[test]
fn the_history_is_valid_while_calls_run_and_after_a_cancel() {
    let mut host = RunHost::new(StrictServer::new([
        Says(vec![call("toolu_1"), call("toolu_2")], "tool_use"),
        done(),
    ]));
    assert_eq!(
        (host.advance(), host.run.state()),
        (None, RunState::WaitingForTools)
    );
    let now = Time::default();
    host.run
        .handle_result("toolu_2", Err("denied"), now)
        .unwrap();
    assert!(host.run.handle_result("toolu_2", Ok("again"), now).is_err());
    assert!(
        host.run
            .handle_result("toolu_9", Ok("whose?"), now)
            .is_err()
    );
    let meanwhile = host.stored();
    assert_eq!(
        Vec::from_iter(
            list(&meanwhile[2]["content"])
                .iter()
                .map(|it| &it["is_error"])
        ),
        [true, true]
    );

    host.run.cancel(now);
    assert_eq!(
        (host.advance(), host.stored()),
        (Some(Outcome::Cancelled), meanwhile)
    );
    host.assert_next_run_works();
}

#[test]
fn replies_that_cannot_go_back_are_not_stored() {
    for round in [
        Says(vec![], "end_turn"),
        Says(vec![text("Sure, I")], "refusal"),
        Says(vec![thinking("Hm")], "max_tokens"),
    ] {
        let mut host = RunHost::new(StrictServer::new([round, done()]));
        assert!(matches!(host.finish(), Outcome::Answered { text, .. } if text.is_empty()));
        assert_eq!(host.stored(), [user("Go")]);
        host.assert_next_run_works();
    }
}

#[test]
fn a_damaged_history_is_repaired_as_it_loads() {
    let stored = json!([
        user("Hi"),
        assistant([text(""), call("fn.Bash:0")]),
        assistant(""),
        user([result("gone")])
    ]);
    let history = History::from_json(&format!("\u{feff}{stored}\r\n")).unwrap();
    let mut host = RunHost::with(json!({}), history, 50, StrictServer::new([done()]));
    assert_eq!(
        (answer(host.finish()).as_str(), host.ledger[0]),
        ("Done", EntryKind::Repair)
    );
    host.assert_next_run_works();
}

#[test]
fn what_is_no_history_or_no_request_is_refused_by_name() {
    for (stored, message) in [
        ("[{", "the history is not valid JSON"),
        (
            r#"{"version": 2, "messages": []}"#,
            "the history has version 2",
        ),
        (r#"[{"role": "tool"}]"#, "[0].role must be"),
    ] {
        assert!(
            History::from_json(stored)
                .unwrap_err()
                .message
                .starts_with(message),
            "{message}"
        );
    }
    let whole = request(&[user("Hi")]).to_string();
    let run = Run::new(
        &whole,
        History::default(),
        &settings(&[]),
        RunOptions::default(),
        0,
        Time::default(),
    );
    assert!(
        run.unwrap_err()
            .message
            .starts_with("messages do not belong")
    );
}

#[test]
fn the_container_is_carried_over_and_a_forced_call_is_not() {
    let forced = json!({"tool_choice": {"type": "tool", "name": "Bash"}});
    let mut host = RunHost::with(
        forced,
        History::default(),
        50,
        StrictServer::new([Says(program(), "tool_use"), done()]),
    );
    assert_eq!(answer(host.finish()), "Done");
    let second = &host.server.requests[1];
    assert_eq!(
        (&second["container"], &second["tool_choice"]),
        (&json!(CONTAINER), &json!({"type": "auto"}))
    );
}

#[test]
fn a_call_that_failed_beside_another_is_noted_behind_the_results() {
    let mut unknown = call("toolu_2");
    unknown["name"] = "Deploy".into();
    // While the search waits, the API takes no text beside the results.
    let table = [
        (vec![], vec![], "/content/1/text"),
        (
            vec![search("srvtoolu_1")],
            vec![found("srvtoolu_1")],
            "/content/0/content/1/text",
        ),
    ];
    for (waiting, answered, place) in table {
        let first = [waiting, vec![call("toolu_1"), unknown.clone()]].concat();
        let last = [answered, vec![text("Done")]].concat();
        let mut host = RunHost::new(StrictServer::new([
            Says(first, "tool_use"),
            Says(last, "end_turn"),
        ]));
        assert_eq!(answer(host.finish()), "Done");
        let results = &host.server.requests[1]["messages"][2];
        assert!(
            results
                .pointer(place)
                .unwrap()
                .as_str()
                .unwrap()
                .contains(r#""Deploy" did not run"#)
        );
        assert_eq!(&host.stored()[2], results);
        assert!(host.ledger.contains(&EntryKind::Repair));
    }
}

#[test]
fn usage_keeps_reasoning_failed_turns_and_whether_it_is_an_estimate() {
    let counts = json!({"prompt_tokens": 9, "completion_tokens": 7, "completion_tokens_details": {"reasoning_tokens": 5}});
    let unknown = r#"<tool_call>{"name": "Deploy", "arguments": {}}"#;
    let table = [
        ("Done", &counts, (7, 5, false)),
        ("Done", &Value::Null, (1, 0, true)),
        (unknown, &counts, (21, 15, false)),
    ];
    for (said, usage, expected) in table {
        let (mut history, now) = (History::default(), Time::default());
        history.push_user("Go");
        let (request, settings) = (
            json!({"model": "m", "tools": tools()}),
            settings(&[("UPSTREAM_DIALECT", "openai")]),
        );
        let mut run = Run::new(
            &request.to_string(),
            history,
            &settings,
            RunOptions::default(),
            1,
            now,
        )
        .unwrap();
        let frame = json!({"choices": [{"delta": {"content": said}, "finish_reason": "stop"}], "usage": usage});
        while let Some(action) = run.poll_action() {
            if let Action::Send(_) = action {
                run.handle_upstream_head(200, &Headers::default(), now);
                run.handle_upstream_bytes(
                    format!("data: {frame}\n\ndata: [DONE]\n\n").as_bytes(),
                    now,
                );
                run.handle_upstream_end(now);
            }
        }
        let usage = run.usage();
        assert_eq!(
            (usage.output_tokens, usage.reasoning_tokens, usage.estimated),
            expected,
            "{said}"
        );
    }
}
