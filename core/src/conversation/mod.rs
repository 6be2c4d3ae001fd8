//! A request in no protocol's terms, and the steps that fit it to one upstream.
//!
//! ```text
//! protocol::decode -> Conversation -> prepared() -----------------------------> prompt::spell_out -> protocol::request
//!                                     |- toolbox: tool scope and aliases        once for each round
//!                                     |- translate: what the upstream cannot read
//!                                     `- repair: a broken history
//! ```
//!
//! The parts keep the JSON that they came from (see `original`), so that an upstream of the client's own protocol gets
//! the client's bytes for every part that no step has changed. Each change is recorded in `repairs` or `changes`.
//!
//! This module may use `json`, the facts about an upstream, and the properties in `protocol`'s table.

pub(crate) mod call_id;
mod changes;
mod late_tools;
mod message;
mod names;
mod notes;
mod options;
mod original;

mod pairing;
pub(crate) mod prompt;
mod quotable;
mod repair;
mod repeats;
pub(crate) mod seal;
mod size;
#[cfg(test)]
mod tests;
mod toolbox;
mod translate;

use std::collections::BTreeMap;

pub(crate) use crate::json::{EscapedText, Json, Object, escapes};
pub(crate) use changes::{Changes, is_void};
pub(crate) use message::{
    CallArguments, ContentBlock, Media, MediaKind, Message, MessageContent, Opaque, PastCall,
    Reference, Role, Source, Thinking, ToolResult, waiting_server_calls,
};
pub(crate) use names::{flatten, is_plain};
pub(crate) use notes::add_notes;

pub(crate) use options::{Effort, OutputFormat, ReplyOptions};
pub(crate) use original::Original;

pub(crate) use pairing::Pairing;
pub(crate) use prompt::sequel::{FailedCall, Sequel};
use quotable::Quotable;
pub(crate) use repair::{HistoryRepair, Repairs, Rules, repair};
pub(crate) use repeats::note_repeats;
pub(crate) use toolbox::{ClientTool, Offer, ServerTool, Toolbox, WEB_SEARCH};

use crate::upstreams::ModelServer;
use crate::{Api, Error, ParserOptions, Tools};

/// How much of a result the timeline is given, in characters. It shows far less, but must first
/// find any key that crosses the end of what it shows.
const RESULT_PREVIEW: usize = 1200;

#[derive(Clone, Debug)]
pub(crate) struct Conversation {
    pub(crate) api: Api,
    pub(crate) model: String,
    pub(crate) stream: bool,
    pub(crate) include_usage: bool,
    /// The gateway stores the reply, and the client may refer to it or its items in a later turn.
    pub(crate) stores_items: bool,
    /// How many choices a chat client asks for with `n`. A turn has only one, so the gateway relays a request for more.
    pub(crate) choices: u64,
    /// A chat client declared its tools as `functions`, and expects a `function_call` back.
    pub(crate) legacy_functions: bool,
    /// The history has a `function_call` or a `function` message.
    pub(crate) legacy_history: bool,
    /// A chat client has declared a `custom` tool, or its history has a call to one.
    pub(crate) has_custom_tools: bool,
    /// Set if the client may drop the ids of calls, which are then made from this.
    pub(crate) history_digest: Option<call_id::HistoryDigest>,
    pub(crate) system: MessageContent,
    pub(crate) system_original: Original<MessageContent>,
    pub(crate) messages: Vec<Message>,
    pub(crate) toolbox: Toolbox,
    pub(crate) options: ReplyOptions,
    pub(crate) repairs: Repairs,
    quotable: Quotable,
    pub(crate) changes: Changes,

    /// The body, and the items that it refers to.
    pub(crate) body_bytes: usize,
}

impl Conversation {
    pub(crate) fn new(api: Api, model: String, body_bytes: usize) -> Self {
        Self {
            api,
            model,
            stream: false,
            include_usage: false,
            stores_items: false,
            choices: 1,
            legacy_functions: false,
            legacy_history: false,
            has_custom_tools: false,
            history_digest: None,
            system: MessageContent::default(),
            system_original: Original::default(),
            messages: Vec::new(),
            toolbox: Toolbox::default(),
            options: ReplyOptions::default(),
            repairs: Repairs::default(),
            quotable: Quotable::default(),
            changes: Changes::default(),

            body_bytes,
        }
    }

    /// The request as `upstream` accepts it, with each kind of change in its `repairs`. The texts are shared.
    pub(crate) fn prepared(&self, upstream: &ModelServer) -> Result<Self, Error> {
        // Ollama gives one choice whatever is asked, at its `/v1` too.
        if self.choices != 1 && upstream.profile.api != Some(Api::Ollama) {
            return Err(Error::invalid_request(
                "n must be 1: only a gateway with an upstream of the openai dialect can forward more",
            ));
        }
        let pairing = Pairing::new(self.api, upstream);
        let mut copy = self.clone();
        if self.choices != 1 {
            copy.changes.leave_out("n");
        }
        copy.toolbox.late = late_tools::find(self);
        if copy
            .toolbox
            .fit(pairing, upstream.parallel_calls, &mut copy.changes)?
        {
            copy.repairs.insert(HistoryRepair::ToolLeftOut);
        }
        translate::translate(&mut copy, pairing);
        // This comes before the repair, which turns a result with no call into user text.
        copy.quotable = Quotable::collect(&copy.system, &copy.messages);
        repair(
            &mut copy.system,
            &mut copy.messages,
            Rules::of(pairing, &copy.toolbox),
            &mut copy.repairs,
        );
        if copy.messages.is_empty() {
            return Err(Error::invalid_request(
                "the request has no message to answer",
            ));
        }
        Ok(copy)
    }

    /// Makes the writer build every message anew, where it would have forwarded the client's JSON.
    fn forget_originals(&mut self) {
        self.system_original.forget();
        for message in &mut self.messages {
            message.original.forget();
            for block in &mut message.content.blocks {
                if let ContentBlock::Result(result) = block {
                    result.original.forget();
                }
            }
        }
    }

    pub(crate) fn tools(&self) -> Tools {
        self.toolbox.callable()
    }

    /// `options`, with what the request decides.
    pub(crate) fn parser_options(
        &self,
        upstream: &ModelServer,
        mut options: ParserOptions,
    ) -> ParserOptions {
        let pairing = Pairing::new(self.api, upstream);
        options.tool_choice = self.toolbox.gated_choice();
        // A reply with `function_call` has room for only one.
        if self.toolbox.parallel == Some(false) || self.legacy_functions {
            options.max_calls = 1;
        }
        options.json_output = self.options.format.is_some();
        // Even a server that takes the sequences may ignore them.
        if !upstream.profile.keeps_stops && !self.options.wants_stop_in_output() {
            options.stop_sequences.clone_from(&self.options.stop);
        }
        options.request.tool_results = self.quotable.tool_results.clone();
        options.request.prompt_texts = self.quotable.prompt_texts.clone();
        options.request.keeps_blank_text = pairing.has_same_forms();
        options.request.defused = pairing.calls_as_text;
        options
    }

    /// Whether strict prose applies: the setting, a chat client, and tools taught by prompt.
    pub(crate) fn strict_prose(&self, upstream: &ModelServer) -> bool {
        let by_prompt = Pairing::new(self.api, upstream).by_prompt;
        upstream.strict_prose
            && self.api.protocol().has_strict_prose
            && by_prompt
            && self.toolbox.may_be_called()
    }

    pub(crate) fn offers_native_tools(&self, upstream: &ModelServer) -> bool {
        !upstream.teaches_by_prompt() && self.toolbox.may_be_called()
    }

    /// The results that this turn brings: tool name, whether it failed, and the text's start.
    pub(crate) fn latest_results(&self) -> impl Iterator<Item = (&str, bool, String)> {
        let asked_at = self
            .messages
            .iter()
            .rposition(|message| message.role == Role::Assistant);
        let turn = self
            .messages
            .get(asked_at.unwrap_or(0)..)
            .unwrap_or_default();
        let calls = turn.iter().flat_map(Message::calls);
        let names: BTreeMap<&str, &str> = calls
            .map(|call| (call.id.as_str(), call.name.as_str()))
            .collect();
        turn.iter()
            .flat_map(Message::results)
            .filter_map(move |result| {
                let start = result
                    .content
                    .joined()
                    .decode()
                    .chars()
                    .take(RESULT_PREVIEW)
                    .collect();
                Some((*names.get(result.call_id.as_str())?, result.failed(), start))
            })
    }

    /// Whether this request brings the result of a call with `key`.
    pub(crate) fn has_just_answered(&self, key: &crate::CallKey) -> bool {
        let last = self
            .messages
            .iter()
            .rfind(|message| message.role == Role::Assistant);
        last.into_iter()
            .flat_map(Message::calls)
            .any(|call| crate::CallKey::new(&call.name, call.arguments.as_str()) == *key)
    }

    /// Whether the client has begun the answer itself, for the model to continue.
    pub(crate) fn ends_with_prefill(&self) -> bool {
        self.messages
            .last()
            .is_some_and(|last| last.role == Role::Assistant && last.calls().next().is_none())
    }

    pub(crate) fn has_call_id(&self, id: &str) -> bool {
        self.messages
            .iter()
            .flat_map(Message::calls)
            .any(|call| call.id == id)
    }
}
