//! Stores the responses of the Responses API, and gives back what a request refers to.
//!
//! A response is kept three ways: whole, for `GET`; item by item, for `item_reference`; and as a
//! *link*, for `previous_response_id`. A link holds only what its response has added to the
//! conversation, so a chain takes as much room as its text, and any link can have several successors.
//!
//! A link's text is a line of earlier links' ids, the nearest first, and then its items with commas
//! between them. The link at depth `d` names as many as the largest power of two that divides `d`.
//! A replica that has none of a chain of `n` so fetches it in at most `1 + log2(n)` round trips.

use std::collections::BTreeMap;
use std::sync::Arc;

use toolgate_parser::json::walk;

use super::lookup::{Lookup, away};
use super::{Change, Kind, Name, Record, redis};
use crate::config::SaveMode;
use crate::gateway::task::job::{JobResult, TaskScope, Then, ask_store, with_stored_bytes};
use crate::json::Object;
use crate::protocol::stored::{self, References};
use crate::store::{StoreReply, StoreRequest};
use crate::{Api, Error};

/// The stored things that one request refers to.
#[derive(Debug, Default)]
pub(in crate::gateway) struct Referenced {
    /// From the previous response back to the first.
    chain: Vec<Record>,
    items: BTreeMap<String, Record>,
}

struct Question {
    body: Vec<u8>,
    references: References,
    max_bytes: usize,
}

/// Finds what `body` refers to, and goes on with both.
pub(in crate::gateway) fn find_referenced(
    api: Api,
    body: Vec<u8>,
    owner: &str,
    cx: &mut TaskScope,
    then: impl Then<(Vec<u8>, Referenced)>,
) -> JobResult {
    if api != Api::Responses {
        return then((body, Referenced::default()), cx);
    }
    let lookup = Lookup::new(owner, body.len(), cx);
    let question = Question {
        references: References::in_request(&body),
        max_bytes: cx.state.settings.max_body_bytes,
        body,
    };
    lookup.run(question, Referenced::read, cx, |(question, found), cx| {
        let found = found?;
        let stored_bytes = found.records().map(|record| record.text.len()).sum();
        with_stored_bytes(stored_bytes, question.body.len(), cx, |(), cx| {
            then((question.body, found), cx)
        })
    })
}

impl Referenced {
    /// An item that is not stored is left out, since the decoder can say where the request names it.
    fn read(question: &Question, lookup: &mut Lookup) -> Result<Self, Error> {
        let References { previous, items } = &question.references;
        let mut found = Self::default();
        for id in items {
            match lookup.need(Kind::Item, id) {
                Some(item) => drop(found.items.insert(id.clone(), item)),
                None => lookup.check_complete()?,
            }
        }
        if let Some(id) = previous {
            found.chain = read_chain(id, question.max_bytes, lookup)?;
        }
        Ok(found)
    }

    /// The items of the conversation so far, as a JSON list.
    pub(in crate::gateway) fn history(&self) -> Arc<str> {
        let parts = self.chain.iter().rev().map(|link| split_link(link).1);
        let parts: Vec<_> = parts.filter(|items| !items.is_empty()).collect();
        format!("[{}]", parts.join(",")).into()
    }

    /// What the decoder is given for an id. `history` is that of [`history`](Self::history).
    pub(in crate::gateway) fn find(&self, id: &str, history: &Arc<str>) -> Option<Arc<str>> {
        if self.chain.first().is_some_and(|link| link.name.id == id) {
            return Some(history.clone());
        }
        Some(self.items.get(id)?.text.clone())
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.chain.iter().chain(self.items.values())
    }

    /// The records for `response`, which answers `request`.
    pub(super) fn record(&self, owner: &str, request: &Object, response: &str) -> Vec<Change> {
        let id = walk::text(response, "id").unwrap_or_default();
        let put =
            |kind, id: &str, text: &str| Change::Put(Record::new(Name::new(owner, kind, id), text));
        let mut changes = vec![put(Kind::Response, &id, response)];
        // A link holds the items that the request only named, so that it does not depend on them.
        let mut items = stored::input_items(request, |id| Some(&*self.items.get(id)?.text));
        for (item_id, item) in stored::output_items(response) {
            changes.push(put(Kind::Item, &item_id, item));
            items.push(item.into());
        }
        let depth = self.chain.len() + 1;
        let earlier = self.chain.iter().take(1 << depth.trailing_zeros());
        let earlier: Vec<_> = earlier.map(|link| &*link.name.id).collect();
        let link = format!("{}\n{}", earlier.join(" "), items.join(","));
        changes.push(put(Kind::Link, &id, &link));
        changes
    }
}

/// The ids of the earlier links that a link names, and its items.
fn split_link(link: &Record) -> (impl Iterator<Item = &str>, &str) {
    let (ids, items) = link.text.split_once('\n').unwrap_or_default();
    (ids.split_whitespace(), items)
}

/// The whole chain that ends in `last`, or an error. A part of it would be another conversation.
fn read_chain(last: &str, max_bytes: usize, lookup: &mut Lookup) -> Result<Vec<Record>, Error> {
    let mut chain: Vec<Record> = Vec::new();
    let mut bytes = 0;
    let mut next = Some(last.to_owned());
    while let Some(id) = next {
        let Some(link) = lookup.need(Kind::Link, &id) else {
            // The round trip for this link fetches all that are known to follow it.
            for id in chain.iter().flat_map(|link| split_link(link).0) {
                lookup.need(Kind::Link, id);
            }
            lookup.check_complete()?;
            return Err(stored::previous_not_found(last, &id));
        };
        bytes += link.text.len();
        if bytes > max_bytes {
            return Err(Error::invalid_request(format!(
                "previous_response_id names a conversation that is larger than MAX_BODY_BYTES ({max_bytes} bytes)"
            )));
        }
        next = split_link(&link).0.next().map(Into::into);
        chain.push(link);
    }
    Ok(chain)
}

/// Goes on with the stored response `id`, as its client got it.
pub(in crate::gateway) fn get(
    id: String,
    owner: &str,
    cx: &mut TaskScope,
    then: impl Then<Arc<str>>,
) -> JobResult {
    let read = |id: &String, lookup: &mut Lookup| match lookup.need(Kind::Response, id) {
        Some(response) => Ok(response.text),
        None => lookup.check_complete().and(Err(stored::not_found(id))),
    };
    Lookup::new(owner, 0, cx).run(id, read, cx, |(_, response), cx| then(response?, cx))
}

/// Deletes the response `id` and its items. With Redis, it does so everywhere or fails.
pub(in crate::gateway) fn delete(
    id: String,
    owner: &str,
    cx: &mut TaskScope,
    then: impl Then<()>,
) -> JobResult {
    let lookup = Lookup::new(owner, 0, cx);
    lookup.run(
        id,
        |id, lookup| deletion(id, lookup),
        cx,
        |(_, changes), cx| {
            let changes = changes?;
            if cx.state.settings.save_mode != SaveMode::Redis {
                cx.state.memory.lock().apply(&changes, cx.now);
                return then((), cx);
            }
            // A write in the backlog could bring the deleted text back.
            if cx.state.backlog.lock().is_waiting() {
                return Err(away("earlier writes are still waiting for it"));
            }
            let commands = redis::write(&changes, &mut cx.state.memory.lock(), cx.now);
            let request = StoreRequest::Redis(commands.clone());
            ask_store(request, cx, move |reply, cx| {
                let evictions = match reply {
                    StoreReply::Redis(replies) => redis::evict(&commands, &replies),
                    StoreReply::Failed(cause) => return Err(away(&cause)),
                    _ => Vec::new(),
                };
                cx.state.memory.lock().apply(&changes, cx.now);
                if evictions.is_empty() {
                    return then((), cx);
                }
                ask_store(StoreRequest::Redis(evictions), cx, |_, cx| then((), cx))
            })
        },
    )
}

fn deletion(id: &str, lookup: &mut Lookup) -> Result<Vec<Change>, Error> {
    // Each is on its own shelf, so either may have been evicted.
    let response = lookup.need(Kind::Response, id);
    let link = lookup.need(Kind::Link, id);
    if response.is_none() {
        lookup.check_complete()?;
        link.ok_or_else(|| stored::not_found(id))?;
    }
    let name = |kind, id: &str| Name::new(&lookup.owner, kind, id);
    let mark = |id: &str| Change::Put(Record::new(name(Kind::Deleted, id), ""));
    let mut changes = vec![
        Change::Remove(name(Kind::Response, id)),
        Change::Remove(name(Kind::Link, id)),
        mark(id),
    ];
    for (id, _) in response
        .iter()
        .flat_map(|it| stored::output_items(&it.text))
    {
        changes.extend([Change::Remove(name(Kind::Item, &id)), mark(&id)]);
    }
    Ok(changes)
}
