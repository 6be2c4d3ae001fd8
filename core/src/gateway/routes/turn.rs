//! Serves a turn on any client API: takes a slot, chooses the targets, runs the turn,
//! and records it in the ledger.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::relay::{self, Relayed};
use crate::base::write::ToJson;
use crate::config::SaveMode;
use crate::gateway::access::Caller;
use crate::gateway::ledger::{RunKey, TurnWriter};
use crate::gateway::memory::responses::{Referenced, find_referenced};
use crate::gateway::memory::turn::{Recalled, TurnMemory, Writing, recall};
use crate::gateway::models::refresh::{stale_upstreams, with_lists};
use crate::gateway::state::Shared;
use crate::gateway::task::capacity::Share;
use crate::gateway::task::job::{Input, Job, JobResult, JobStep, TaskScope, read_body};
use crate::http::Headers;
use crate::io::{Wait, excerpt, limits};
use crate::protocol::decode::{KeptItems, decode};
use crate::report::{Report, RunState};
use crate::turn::{Responder, Turn, TurnEvent, TurnRequest};
use crate::upstreams::model_map::MAX_NAME_CHARS;
use crate::upstreams::{Match, ModelServer, TURN_ENDPOINT, Target};
use crate::{Api, Error, Time};

/// How long a reply's end waits for the store, so that a client who then asks another replica finds
/// the turn there.
const STORE_WAIT: Duration = Duration::from_millis(100);
/// The same for a stored response, without which the client's next request would fail.
const RESPONSE_STORE_WAIT: Duration = Duration::from_secs(2);

/// One of the `MAX_CONCURRENT_TURNS` slots. It is freed when it is dropped.
pub(super) fn take_slot(cx: &TaskScope) -> Result<Share, Error> {
    let mut slot = cx.state.capacity.turns.share();
    let limit = cx.state.settings.max_turns;
    if slot.set(1) > Some(limit) {
        return Err(limits::busy(format!(
            "MAX_CONCURRENT_TURNS ({limit}) turns are already under way"
        )));
    }
    Ok(slot)
}

/// Sets memory aside before it is taken, so that large requests which come together cannot pass the limit.
fn reserve(held: &mut Share, bytes: usize, cx: &TaskScope) -> Result<(), Error> {
    held.set(bytes).map_or(Ok(()), |total| {
        limits::check_held(total, &cx.state.settings)
    })
}

pub(super) fn start(api: Api, headers: Headers, caller: Caller, cx: &mut TaskScope) -> JobResult {
    let slot = take_slot(cx)?;
    read_body(&headers.clone(), cx, move |body, cx| {
        begin(api, &headers, body, caller, slot, cx)
    })
}

/// Starts the turn of a request whose `body` has been read.
pub(super) fn begin(
    api: Api,
    headers: &Headers,
    body: Vec<u8>,
    caller: Caller,
    slot: Share,
    cx: &mut TaskScope,
) -> JobResult {
    let headers = headers.clone();
    let owner = caller.owner.clone();
    find_referenced(api, body, &owner, cx, move |(body, referenced), cx| {
        let (request, held) = read_request(api, &headers, body, &referenced, cx)?;
        let refresh = Vec::from_iter(needed_list(&request.conversation.model, cx));
        with_lists(refresh, cx, move |(), cx| {
            let targets = super::models::choose(&request.conversation.model, &caller, cx)?;
            if request.conversation.choices > 1
                && targets.first.server.profile.has_relayed_endpoints
                && !targets.first.speaks_ollama()
            {
                let body = request.conversation.options.members.to_json();
                return relay::forward(Relayed::Choices, body, caller, slot, cx);
            }
            let owner = caller.owner.clone();
            recall(request, targets, referenced, &owner, cx, |recalled, cx| {
                let _held = held;
                run(recalled, caller, slot, cx)
            })
        })
    })
}

/// Decodes a request. The share counts its memory while it waits for a model list or for Redis.
fn read_request(
    api: Api,
    headers: &Headers,
    body: Vec<u8>,
    referenced: &Referenced,
    cx: &TaskScope,
) -> Result<(TurnRequest, Share), Error> {
    let settings = &cx.state.settings;
    let history = referenced.history();
    // The task already counts the body itself, until the job that has read it is over.
    let counted = body.len();
    let mut held = cx.state.capacity.held_bytes.share();
    let decoding = limits::decoding_bytes(&body, settings)?
        + limits::decoding_bytes(history.as_bytes(), settings)?;
    reserve(&mut held, decoding.saturating_sub(counted), cx)?;
    let seed = cx.state.ids.lock().draw();
    let kept = KeptItems {
        find: &|id| referenced.find(id, &history),
        max_body_bytes: settings.max_body_bytes,
    };
    let request = TurnRequest::read(api, headers, body, settings, &kept, seed, true)?;
    let footprint = request.conversation.footprint().max(decoding);
    reserve(&mut held, footprint.saturating_sub(counted), cx)?;
    held.set(footprint);
    Ok((request, held))
}

fn run(recalled: Recalled, caller: Caller, slot: Share, cx: &mut TaskScope) -> JobResult {
    let Recalled {
        request,
        targets,
        note,
        memory,
    } = recalled;
    let (state, now) = (cx.state.clone(), cx.now);
    let settings = state.settings.clone();
    cx.out.set_topic(format_args!("run={}", request.run));
    let api = request.conversation.api;
    let overridden =
        super::models::override_note(&request.conversation.model, &targets.first, &state);
    let key = RunKey {
        id: request.run.clone(),
        owner: caller.owner,
    };
    let requested = excerpt(&request.conversation.model, MAX_NAME_CHARS, &settings);
    let mut turn = Turn::new(request, targets, settings.clone(), now)?;
    let label = excerpt(turn.target().1, MAX_NAME_CHARS, &settings);
    if let Some(note) = note {
        turn.events
            .push(TurnEvent::MissedCallsPointedOut(note.to_string()));
    }
    if let Some(line) = overridden {
        turn.events.push(TurnEvent::RequestChanged(line));
    }
    let ledger = TurnWriter::begin(key, &label, &requested, &state, now);
    let running = Running {
        api,
        turn: Some((turn, slot)),
        memory: Some(memory),
        writing: Writing::default(),
        report: Report::new(settings),
        key_name: caller.name,
        ledger,
        state,
        ended_at: now,
    };
    Ok(JobStep::Next(Box::new(running)))
}

/// Anthropic's own count is an estimate too. This one needs no upstream, and agents ask in bursts.
pub(super) fn count_tokens(headers: Headers, cx: &mut TaskScope) -> JobResult {
    read_body(&headers.clone(), cx, move |body, cx| {
        let mut held = cx.state.capacity.held_bytes.share();
        reserve(
            &mut held,
            limits::decoding_bytes(&body, &cx.state.settings)?.saturating_sub(body.len()),
            cx,
        )?;
        let conversation = decode(Api::Messages, &headers, body, cx.state.settings.max_depth)?;
        cx.respond_json(
            200,
            &json!({ "input_tokens": conversation.estimate_input_tokens(), "estimated": true }),
        )
    })
}

/// The upstream whose model list the turn must wait for, if any. A turn does not wait if the cached
/// list settles its model's name, and never waits for the lists of its later targets.
pub(super) fn needed_list(requested: &str, cx: &TaskScope) -> Option<ModelServer> {
    let stale = stale_upstreams(cx);
    if stale.is_empty() {
        return None;
    }
    let targets = cx.state.targets(requested).ok()?;
    let awake = targets
        .iter()
        .find(|target| !target.health(TURN_ENDPOINT).is_resting(cx.now));
    let Target { server, model, how } = awake.unwrap_or(&targets.first);
    let is_incomplete = {
        let cache = server.list_cache.lock();
        cache.lacks_window(model) || cache.awaits_facts(cx.now)
    };
    let is_settled = matches!(how, Match::Routed | Match::Alias | Match::Listed)
        && !server.catalog.is_empty()
        && !is_incomplete;
    if is_settled {
        return None;
    }
    stale.into_iter().find(|stale| stale.name == server.name)
}

struct Running {
    api: Api,
    /// The turn and its `MAX_CONCURRENT_TURNS` slot. `None` once it is over.
    turn: Option<(Turn<Responder>, Share)>,
    /// `None` once it has been written.
    memory: Option<TurnMemory>,
    writing: Writing,
    report: Report,
    key_name: Arc<str>,
    ledger: TurnWriter,
    state: Arc<Shared>,
    ended_at: Time,
}

impl Running {
    /// Enters the turn's new entries in the ledger. If the turn is over, also counts it and frees its slot.
    fn publish(&mut self, cx: &mut TaskScope) {
        let now = cx.now;
        let Some((turn, _)) = &mut self.turn else {
            return;
        };
        self.ledger.add(self.report.timeline.entries.drain(..), now);
        self.ledger.show_call(&self.report.tally.writing, now);
        let outcome = RunState::of(turn.result.as_ref());
        if outcome == RunState::Running {
            return;
        }
        let state = &self.state;
        let tally = &self.report.tally;
        if let Some(memory) = self.memory.take() {
            self.writing = memory.write(turn, &mut self.ledger, cx);
        }
        if tally.first_output.is_some() {
            let (upstream, model) = turn.target();
            upstream.list_cache.lock().note_loaded(model);
        }
        state
            .metrics
            .lock()
            .add_turn(self.api, outcome, &self.key_name, tally, now);
        if tally.state.is_failure()
            && state.settings.keeps_details
            && let Some(recording) = turn.take_recording()
        {
            let mut failures = state.failures.lock();
            failures.insert(&self.ledger.run, &self.ledger.turn_id, recording);
        }
        self.ledger.end(tally, now);
        self.turn = None;
        self.ended_at = now;
    }

    /// Until when the reply's end is kept back, while the finished turn is being stored.
    fn held_until(&self, now: Time) -> Option<Time> {
        if self.turn.is_some() || self.store_deadline().is_none() {
            return None;
        }
        let wait = if self.writing.is_worth_waiting_for {
            RESPONSE_STORE_WAIT
        } else {
            STORE_WAIT
        };
        Some(self.ended_at + wait).filter(|&until| now < until)
    }

    /// `None` if nothing is left to write to the store. A gateway has only one of the two.
    fn store_deadline(&self) -> Option<Time> {
        self.ledger.deadline().or(self.writing.deadline())
    }
}

impl Job for Running {
    fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) -> JobResult {
        if let Some((turn, _)) = &mut self.turn {
            // An optional recording is dropped early, so that it never causes a turn to be refused.
            if cx.state.capacity.held_bytes.get().max(turn.held_bytes())
                > cx.state.settings.max_held_bytes / 4
            {
                turn.drop_optional_recording();
            }
            turn.advance(input.upstream(), &mut cx.out);
            self.report
                .update(&mut turn.events, &mut cx.out, cx.turn_events.as_mut());
        }
        self.publish(cx);
        if cx.state.settings.save_mode == SaveMode::Redis {
            self.ledger.advance(input, cx);
        } else {
            self.writing.advance(input, cx);
        }
        cx.out.hold_writes(self.held_until(cx.now).is_some());
        let busy = self.turn.is_some() || self.store_deadline().is_some();
        Ok(if busy {
            JobStep::Pending
        } else {
            JobStep::Done
        })
    }

    fn wait(&self, cx: &TaskScope) -> Wait {
        Wait::default()
            .or_until(
                self.turn
                    .as_ref()
                    .and_then(|(turn, _)| turn.deadline(&cx.out)),
            )
            .or_until(self.store_deadline())
            .or_until(self.held_until(cx.now))
    }

    fn abort(&mut self, error: Error, cx: &mut TaskScope) -> JobResult {
        if let Some((turn, _)) = &mut self.turn {
            turn.abort(error, &mut cx.out);
        }
        self.advance(Input::Tick, cx)
    }

    fn may_take_long(&self, answer_bytes: usize) -> bool {
        let turn = self.turn.as_ref();
        turn.is_some_and(|(turn, _)| turn.may_check_for_long(answer_bytes))
    }

    fn held_bytes(&self) -> usize {
        self.turn.as_ref().map_or(0, |(turn, _)| turn.held_bytes())
    }
}
