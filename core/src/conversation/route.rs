//! The pair of protocols that one turn joins.

use crate::dialect::{Api, Dialect, ToolMode};
use crate::event::named_enum;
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

#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) api: Api,
    pub(crate) dialect: Dialect,
    /// Tools are taught by prompt.
    pub(crate) by_prompt: bool,
    pub(crate) scope: ToolScope,
}

impl Route {
    pub(crate) fn new(api: Api, target: &Target) -> Self {
        let usual_scope = if api == Api::Messages { ToolScope::All } else { ToolScope::Direct };
        Self {
            api,
            dialect: target.dialect,
            // Qwen's wire has no place for tools, whatever the setting says.
            by_prompt: target.tool_mode == ToolMode::Prompt || target.dialect == Dialect::Qwen,
            scope: target.tool_scope.unwrap_or(usual_scope),
        }
    }

    /// Whether the upstream can read what toolgate does not know.
    pub(crate) fn same_protocol(self) -> bool {
        matches!((self.api, self.dialect), (Api::Messages, Dialect::Anthropic) | (Api::Chat, Dialect::OpenAi))
    }

    pub(super) fn runs_server_tools(self) -> bool {
        self.dialect == Dialect::Anthropic && !self.by_prompt
    }

    pub(super) fn keeps_anthropic_tools(self) -> bool {
        self.api == Api::Messages && self.runs_server_tools()
    }
}
