//! A request in no dialect's terms.
//!
//! ```text
//! client::request::decode -> Conversation -> prepare -> upstream::request::round
//!                                            |- toolbox: scope, aliases
//!                                            |- translate: what the upstream cannot read
//!                                            `- repair: what it would refuse
//! ```

pub(crate) mod escapes;
mod estimate;
mod footprint;
mod message;
mod names;
mod notes;
mod options;
pub(crate) mod prompt;
mod quotable;
mod repair;
mod route;
mod span;
#[cfg(test)]
mod tests;
mod toolbox;
mod translate;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use message::{
    Arguments, Block, Content, Link, Media, MediaKind, Message, Opaque, Role, Source, Thinking, ToolCall,
    ToolResult, waiting_server_calls,
};
pub(crate) use names::flatten;
pub(crate) use notes::add_notes;
pub(crate) use options::{Budget, Effort, Options, OutputFormat};
use quotable::Quotable;
pub(crate) use repair::{HistoryRepair, Repairs, Rules, repair};
pub(crate) use route::Route;
pub use route::ToolScope;
pub(crate) use span::{Extra, Json, Text, unescape};
pub(crate) use toolbox::{ClientTool, Offer, ServerTool, Toolbox, WEB_SEARCH};

use crate::dialect::{Api, Dialect};
use crate::error::Error;
use crate::parser::ParserOptions;
use crate::tool::Tools;
use crate::upstream::request::{MAX_OPENAI_STOPS, Target};

/// How much of a result the run ledger is given, in characters.
const RESULT_PREVIEW: usize = 200;

#[derive(Clone, Debug)]
pub(crate) struct Conversation {
    pub(crate) api: Api,
    pub(crate) model: String,
    pub(crate) stream: bool,
    pub(crate) include_usage: bool,
    pub(crate) system: Content,
    pub(crate) messages: Vec<Message>,
    pub(crate) toolbox: Toolbox,
    pub(crate) options: Options,
    pub(crate) repairs: Repairs,
    quotable: Arc<Quotable>,
    body_bytes: usize,
}

impl Conversation {
    pub(crate) fn new(api: Api, model: String, body_bytes: usize) -> Self {
        Self {
            api,
            model,
            stream: false,
            include_usage: false,
            system: Content::default(),
            messages: Vec::new(),
            toolbox: Toolbox::default(),
            options: Options::default(),
            repairs: Repairs::default(),
            quotable: Arc::default(),
            body_bytes,
        }
    }

    /// Makes the request one that `target` accepts, and names each kind of change once.
    pub(crate) fn prepare(&mut self, target: &Target) -> Result<Vec<HistoryRepair>, Error> {
        let route = Route::new(self.api, target);
        if self.toolbox.fit(route, target.parallel_calls)? {
            self.repairs.insert(HistoryRepair::ToolLeftOut);
        }
        translate::translate(self, route);
        // Before the repair, which turns a result with no call into user text.
        self.quotable = Arc::new(Quotable::collect(&self.messages));
        repair(&mut self.system, &mut self.messages, Rules::of(route), &mut self.repairs);
        if self.messages.is_empty() {
            return Err(Error::invalid_request("the request has no message to answer"));
        }
        Ok(self.repairs.iter().copied().collect())
    }

    pub(crate) fn tools(&self) -> Tools {
        self.toolbox.callable()
    }

    /// Fills in what the request decides; the caller sets the limits, `text_calls` and `strict_prose`.
    /// `max_calls` is 1 when parallel calls are off and else `usize::MAX`: take the minimum with the setting.
    pub(crate) fn parser_options(&self, target: &Target) -> ParserOptions {
        let route = Route::new(self.api, target);
        let upstream_stops = match route.dialect {
            Dialect::Qwen => false,
            Dialect::OpenAi => route.same_protocol() || self.options.stop.len() <= MAX_OPENAI_STOPS,
            Dialect::Anthropic => true,
        };
        ParserOptions {
            tool_choice: self.toolbox.gated_choice(),
            max_calls: if self.toolbox.parallel == Some(false) { 1 } else { usize::MAX },
            json_output: self.options.format.is_some(),
            stop_sequences: if upstream_stops { Vec::new() } else { self.options.stop.clone() },
            tool_results: Some(self.quotable.clone()),
            defused: route.by_prompt,
            ..ParserOptions::default()
        }
    }

    /// Whether strict prose applies: the setting, a chat client, and tools taught by prompt.
    pub(crate) fn strict_prose(&self, target: &Target) -> bool {
        let by_prompt = Route::new(self.api, target).by_prompt;
        target.strict_prose && self.api == Api::Chat && by_prompt && prompt::teaches_tools(&self.toolbox)
    }

    /// The results that this turn brings: tool name, whether it failed, and the text's start.
    pub(crate) fn latest_results(&self) -> impl Iterator<Item = (&str, bool, String)> {
        let asked_at = self.messages.iter().rposition(|message| message.role == Role::Assistant);
        let turn = self.messages.get(asked_at.unwrap_or(0)..).unwrap_or_default();
        let calls = turn.iter().flat_map(Message::calls);
        let names: BTreeMap<&str, &str> = calls.map(|call| (call.id.as_str(), call.name.as_str())).collect();
        turn.iter().flat_map(Message::results).filter_map(move |result| {
            let start = result.content.joined().decode().chars().take(RESULT_PREVIEW).collect();
            Some((*names.get(result.call_id.as_str())?, result.failed(), start))
        })
    }

    pub(crate) fn has_call_id(&self, id: &str) -> bool {
        self.messages.iter().flat_map(Message::calls).any(|call| call.id == id)
    }
}
