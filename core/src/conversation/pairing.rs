//! What follows from the client's protocol and the upstream together: which quirks apply, and how much of the
//! request can be forwarded as it came.

use crate::Api;
use crate::upstreams::{ModelServer, Profile, Quirk, ToolScope};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing {
    pub(super) api: Api,
    /// The upstream's, with its translation quirks added if the protocols differ.
    pub(crate) profile: Profile,
    /// Tools are taught by prompt.
    pub(super) by_prompt: bool,
    /// Past calls and results are written into the messages. That is always so for tools taught by prompt.
    pub(super) calls_as_text: bool,
    pub(super) scope: ToolScope,
}

impl Pairing {
    pub(crate) fn new(api: Api, upstream: &ModelServer) -> Self {
        let mut profile = upstream.profile;
        if profile.api != Some(api) {
            profile.quirks |= profile.translation_quirks - upstream.pins.off;
        }
        Self {
            api,
            profile,
            by_prompt: upstream.teaches_by_prompt(),
            calls_as_text: upstream.shows_calls_as_text(),
            scope: upstream
                .tool_scope
                .unwrap_or(api.protocol().default_tool_scope),
        }
    }

    pub(crate) fn has(self, quirk: Quirk) -> bool {
        self.profile.has(quirk)
    }

    /// Whether the upstream speaks the client's protocol, and so can read what toolgate does not know.
    pub(crate) fn same_protocol(self) -> bool {
        self.profile.api == Some(self.api)
    }

    /// Whether the upstream has the roles and the forms of message that the client's protocol has.
    pub(crate) fn has_same_forms(self) -> bool {
        self.same_protocol() || self.profile.similar_api == Some(self.api)
    }

    /// Whether a message that needs no repair goes up in the form that the client gave it.
    pub(crate) fn forwards_messages(self) -> bool {
        let rewrites = [
            Quirk::PlainMessages,
            Quirk::StrictRoles,
            Quirk::NoSystemRole,
        ];
        self.has_same_forms() && !self.by_prompt && !rewrites.iter().any(|quirk| self.has(*quirk))
    }

    /// Whether a tool's name is replaced by an alias where the server would refuse it.
    pub(super) fn aliases_names(self) -> bool {
        !self.by_prompt && self.has(Quirk::PlainNames)
    }

    pub(super) fn runs_server_tools(self) -> bool {
        self.profile.runs_tools && !self.by_prompt
    }

    /// Whether the upstream can be given tools that only the client's protocol defines.
    pub(super) fn keeps_own_tools(self) -> bool {
        self.same_protocol() && !self.by_prompt
    }

    /// Whether `TOOL_SCOPE` takes server tools out of the request. It applies only to an upstream that runs them.
    pub(super) fn limits_scope(self) -> bool {
        self.profile.runs_tools && self.scope == ToolScope::Direct
    }
}
