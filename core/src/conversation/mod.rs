//! A request in no dialect's terms.

use crate::dialect::Api;
use crate::error::Error;
use crate::event::named_enum;
use crate::parser::ParserOptions;
use crate::tool::Tools;
use crate::upstream::request::Target;

named_enum! {
    /// Which of a request's server tools reach an Anthropic upstream.
    pub enum ToolScope {
        /// The client's own tools and one plain web search.
        Direct = "direct",
        /// Everything, code execution and programmatic calls included.
        All = "all",
    }
}

named_enum! {
    /// One kind of change made to a history.
    pub(crate) enum HistoryRepair {
        MissingResult = "missing_result",
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Conversation {
    pub(crate) api: Api,
    pub(crate) model: String,
    pub(crate) stream: bool,
    pub(crate) include_usage: bool,
}

impl Conversation {
    pub(crate) fn prepare(&mut self, _: &Target) -> Result<Vec<HistoryRepair>, Error> {
        unimplemented!()
    }
    pub(crate) fn tools(&self) -> Tools {
        unimplemented!()
    }
    /// Fills in what the request decides; the caller sets the limits, `text_calls` and `strict_prose`.
    /// `max_calls` is 1 when parallel calls are off and else `usize::MAX`: take the minimum with the setting.
    pub(crate) fn parser_options(&self, _: &Target) -> ParserOptions {
        unimplemented!()
    }
    /// Whether strict prose applies: the setting, a chat client, and tools taught by prompt.
    pub(crate) fn strict_prose(&self, _: &Target) -> bool {
        unimplemented!()
    }
    pub(crate) fn estimate_input_tokens(&self) -> u64 {
        unimplemented!()
    }
    /// The results that this turn brings: tool name, whether it failed, and the text's start.
    pub(crate) fn latest_results(&self) -> impl Iterator<Item = (&str, bool, String)> {
        std::iter::empty()
    }
    pub(crate) fn has_call_id(&self, _id: &str) -> bool {
        unimplemented!()
    }
    /// The size of the request's body, which is kept for the whole turn.
    pub(crate) fn held_bytes(&self) -> usize {
        unimplemented!()
    }
}
