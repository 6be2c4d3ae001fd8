//! Runs a turn with no gateway around it, for an [`Exchange`](super::Exchange), an agent loop and
//! the doctor. It owns the turn's report and its queue of actions.

use std::sync::Arc;

use crate::config::Settings;
use crate::http::Headers;
use crate::io::{Outbox, UpstreamInput, Wait, limits};
use crate::protocol::decode::KeptItems;
use crate::report::Report;
use crate::turn::{Recipient, Turn, TurnRequest};
use crate::upstreams::Targets;
use crate::{Api, Error, Time};

#[derive(Debug)]
pub(crate) struct TurnRunner<R> {
    /// The error, if the request was refused before any round.
    pub(crate) turn: Result<Turn<R>, Error>,
    pub(crate) report: Report,
    pub(crate) out: Outbox,
}

impl<R: Recipient> TurnRunner<R> {
    /// Nothing happens before the first [`advance`](Self::advance).
    pub(crate) fn new(
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: Arc<Settings>,
        seed: u64,
        now: Time,
    ) -> Self {
        let targets = |name: &str| settings.router.resolve(name, &settings.model_map);
        Self::on(targets, api, headers, body, settings.clone(), seed, now)
    }

    /// As `new`, with a function that gives the targets for the request's model.
    pub(crate) fn on(
        targets: impl FnOnce(&str) -> Result<Targets, Error>,
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: Arc<Settings>,
        seed: u64,
        now: Time,
    ) -> Self {
        let start = || {
            limits::check_body(body.len(), &settings)?;
            limits::decoding_bytes(&body, &settings)?;
            let request =
                TurnRequest::read(api, headers, body, &settings, &KeptItems::NONE, seed, false)?;
            limits::check_held(request.conversation.footprint(), &settings)?;
            let targets = targets(&request.conversation.model)?;
            Turn::new(request, targets, settings.clone(), now)
        };
        Self {
            turn: start(),
            report: Report::new(settings.clone()),
            out: Outbox::new(settings, now),
        }
    }

    pub(crate) fn advance(&mut self, input: Option<UpstreamInput<'_>>, now: Time) {
        let input = input.filter(|input| self.out.admit(input));
        self.out.set_time(now);
        let mut is_over = true;
        if let Ok(turn) = &mut self.turn {
            turn.advance(input, &mut self.out);
            if let Err(error) = limits::check_held(turn.held_bytes(), self.out.settings()) {
                turn.abort(error, &mut self.out);
            }
            self.report.update(&mut turn.events, &mut self.out, None);
            is_over = turn.result.is_some();
        }
        self.out.flush(is_over);
    }

    pub(crate) fn wait(&self) -> Wait {
        let deadline = self
            .turn
            .as_ref()
            .ok()
            .and_then(|turn| turn.deadline(&self.out));
        self.out.wait().or_until(deadline)
    }
}
