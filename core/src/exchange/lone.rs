//! A turn with no gateway around it.

use std::sync::Arc;

use super::action::{UpstreamInput, Wait};
use super::audience::Audience;
use super::limits;
use super::outbox::Outbox;
use super::turn::{Turn, TurnRequest};
use crate::http::Headers;
use crate::protocol::decode::KeptItems;
use crate::settings::{Settings, Targets};
use crate::{Api, Error, Time};

#[derive(Debug)]
pub(crate) struct LoneTurn<A> {
    /// The error, if the request was refused before any round.
    pub(crate) turn: Result<Turn<A>, Error>,
    pub(crate) out: Outbox,
}

impl<A: Audience> LoneTurn<A> {
    /// Nothing happens before the first [`advance`](Self::advance).
    pub(crate) fn new(
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: Arc<Settings>,
        seed: u64,
        now: Time,
    ) -> Self {
        let targets = |name: &str| settings.targets(name, &settings.model_map, |_| Arc::default());
        Self::on(targets, api, headers, body, settings.clone(), seed, now)
    }

    /// As `new`, with the `targets` for the request's model.
    pub(crate) fn on(
        targets: impl FnOnce(&str) -> Result<Targets, Error>,
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: Arc<Settings>,
        seed: u64,
        now: Time,
    ) -> Self {
        let turn = limits::check_body(body.len(), &settings)
            .and_then(|()| limits::decoding_bytes(&body, &settings))
            .and_then(|_| {
                TurnRequest::read(api, headers, body, &settings, &KeptItems::NONE, seed, false)
            })
            .and_then(|request| {
                limits::check_held(request.conversation.footprint(), &settings)?;
                let targets = targets(&request.conversation.model)?;
                Turn::new(request, targets, settings.clone(), now)
            });
        Self {
            turn,
            out: Outbox::new(settings, now),
        }
    }

    pub(crate) fn advance(&mut self, input: Option<UpstreamInput<'_>>, now: Time) {
        let input = input.filter(|input| self.out.admit(input));
        self.out.set_time(now);
        if let Ok(turn) = &mut self.turn {
            turn.advance(input, &mut self.out);
            if let Err(error) = limits::check_held(turn.held_bytes(), self.out.settings()) {
                turn.abort(error, &mut self.out);
            }
        }
        self.out
            .flush(!self.turn.as_ref().is_ok_and(|turn| turn.outcome.is_none()));
    }

    pub(crate) fn wait(&self) -> Wait {
        self.out.wait().or_until(
            self.turn
                .as_ref()
                .ok()
                .and_then(|turn| turn.deadline(&self.out)),
        )
    }
}
