//! The pair of protocols that one turn joins.

use crate::Api;
use crate::upstreams::{ModelServer, Profile, Quirk, ToolScope};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing {
    pub(super) api: Api,
    pub(super) profile: Profile,
    /// Tools are taught by prompt.
    pub(super) by_prompt: bool,
    pub(super) scope: ToolScope,
}

impl Pairing {
    pub(crate) fn new(api: Api, upstream: &ModelServer) -> Self {
        let usual_scope = api.protocol().default_tool_scope;
        Self {
            api,
            profile: upstream.profile,
            by_prompt: upstream.teaches_by_prompt(),
            scope: upstream.tool_scope.unwrap_or(usual_scope),
        }
    }

    pub(super) fn has(self, quirk: Quirk) -> bool {
        self.profile.has(quirk)
    }

    /// Whether the upstream can read what toolgate does not know.
    pub(crate) fn same_protocol(self) -> bool {
        self.profile.api == Some(self.api)
    }

    pub(super) fn runs_server_tools(self) -> bool {
        self.profile.runs_tools && !self.by_prompt
    }

    pub(super) fn keeps_anthropic_tools(self) -> bool {
        self.same_protocol() && self.runs_server_tools()
    }
}
