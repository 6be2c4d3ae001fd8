//! The top-level members of one request, while a protocol's writer edits them.
//!
//! On the client's own protocol a draft starts with every member that the client sent, and the writer changes only
//! what a quirk or a repair calls for. From another protocol it starts with the members that the client's API does not
//! define, and the writer adds the translation of the rest.

use super::common::Carryover;
use crate::Time;
use crate::base::write::{NULL, object};
use crate::conversation::{Changes, Conversation, Pairing, is_void};
use crate::json::Object;
use crate::upstreams::{ModelServer, Quirk};
use toolgate_parser::json::walk;

/// Members that decide the shape of the reply or declare tools. From a client whose API does not define them, they would
/// make the upstream answer in a way that the turn does not expect.
const RESERVED: &[&str] = &[
    "messages",
    "n",
    "stream_options",
    "functions",
    "function_call",
    "parallel_tool_calls",
];

pub(in crate::protocol) struct Draft<'a> {
    /// As this round shows it to the model.
    pub(in crate::protocol) conversation: &'a Conversation,
    pub(in crate::protocol) upstream: &'a ModelServer,
    pub(in crate::protocol) pairing: Pairing,
    pub(in crate::protocol) earlier: &'a Carryover,
    /// The chat that was opened for this round, if the protocol needs one.
    pub(in crate::protocol) chat_id: &'a str,
    pub(in crate::protocol) now: Time,
    /// `messages` is null in it: the history is written straight into the request, to spare a copy.
    pub(in crate::protocol) body: Object,
    pub(in crate::protocol) changes: Changes,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        conversation: &'a Conversation,
        upstream: &'a ModelServer,
        earlier: &'a Carryover,
        chat_id: &'a str,
        now: Time,
    ) -> Self {
        let pairing = Pairing::new(conversation.api, upstream);
        let mut changes = conversation.changes.clone();
        let mut body;
        if pairing.same_protocol() {
            body = conversation.options.members.clone();
            body.set("model", &conversation.model);
            body.set("messages", NULL);
        } else {
            record_untranslated(conversation, &mut changes);
            let mut extensions = extensions(conversation);
            let more_sampling = &conversation.options.more_sampling;
            changes.retain(&mut extensions, |key| {
                let is_taken =
                    pairing.profile.takes_more_sampling || more_sampling.get(key).is_none();
                is_taken && !RESERVED.contains(&key) && !earlier.refused_members.contains(key)
            });
            body = Object::of(object! { "model": &conversation.model, "messages": NULL });
            body.merge(&extensions, &[]);
        }
        Self {
            conversation,
            upstream,
            pairing,
            earlier,
            chat_id,
            now,
            body,
            changes,
        }
    }

    /// Makes `edit` if the upstream has `quirk`, and records the quirk if that changes anything.
    pub(in crate::protocol) fn apply(&mut self, quirk: Quirk, edit: impl FnOnce(&mut Object)) {
        if self.pairing.has(quirk) {
            let before = self.body.clone();
            edit(&mut self.body);
            if self.body != before {
                self.changes.quirk(quirk);
            }
        }
    }

    /// Sets the sampling members, less those that the upstream refuses.
    pub(in crate::protocol) fn set_sampling(&mut self) {
        for (key, value) in self.conversation.options.sampling() {
            self.body.set(key, value);
        }
        self.apply(Quirk::NoTemperature, |body| body.remove("temperature"));
        self.apply(Quirk::NoTopP, |body| body.remove("top_p"));
        self.apply(Quirk::NoTopK, |body| body.remove("top_k"));
        self.apply(Quirk::OneSampler, |body| {
            if body.get("temperature").is_some() {
                body.remove("top_p");
            }
        });
    }

    /// Records that the client's sampling members do not go up.
    pub(in crate::protocol) fn leave_out_sampling(&mut self) {
        for (key, _) in self.conversation.options.sampling() {
            self.changes.leave_out(key);
        }
    }

    /// The client's limit on the reply. It is lowered only to the most that the model is known to write, or to the
    /// room that a refusal in this turn has shown.
    pub(in crate::protocol) fn output_limit(&mut self) -> Option<u64> {
        let asked = self.conversation.options.max_tokens?;
        let most = self
            .upstream
            .model(&self.conversation.model)
            .max_output_tokens;
        let limit = [most, self.earlier.room]
            .into_iter()
            .flatten()
            .fold(asked, u64::min);
        if limit < asked {
            self.changes.rewrite("limit_lowered");
        }
        Some(limit)
    }

    /// Removes the members for tools, unless they can be forwarded. Says whether the writer has to write them anew.
    pub(in crate::protocol) fn clear_tools(&mut self) -> bool {
        const MEMBERS: &[&str] = &[
            "tools",
            "tool_choice",
            "parallel_tool_calls",
            "functions",
            "function_call",
        ];
        let toolbox = &self.conversation.toolbox;
        if toolbox.offers.is_empty() {
            self.apply(Quirk::NoEmptyTools, |body| {
                body.retain(|key| !MEMBERS.contains(&key))
            });
        }
        if toolbox.as_written {
            return false;
        }
        self.body.retain(|key| !MEMBERS.contains(&key));
        !toolbox.offers.is_empty()
    }
}

/// The members of a request that its API does not define, such as OpenRouter's `provider` or vLLM's `cache_salt`,
/// and the sampling settings that only some servers have.
pub(crate) fn extensions(conversation: &Conversation) -> Object {
    let protocol = conversation.api.protocol();
    let mut members = conversation.options.members.clone();
    members.retain(|key| {
        !protocol.translated_members.contains(&key) && !protocol.untranslated_members.contains(&key)
    });
    members.merge(&conversation.options.more_sampling, &[]);
    members
}

fn record_untranslated(conversation: &Conversation, changes: &mut Changes) {
    let members = &conversation.options.members;
    for path in conversation.api.protocol().untranslated_members {
        let value = match path.split_once('.') {
            Some((outer, inner)) => members.get(outer).and_then(|json| walk::get(json, inner)),
            None => members.get(path),
        };
        if value.is_some_and(|json| !is_void(json.as_bytes())) {
            changes.leave_out(path);
        }
    }
}
