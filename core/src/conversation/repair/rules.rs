//! What a history's reader demands beyond calls and results that pair up.

use crate::conversation::{Route, names};
use crate::dialect::Dialect;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    /// Thinking must be signed, and then it is content in its own right.
    pub(super) signed_thinking: bool,
    pub(super) alias_names: bool,
    /// Markers in a tool's words must be defused.
    pub(super) defuse: bool,
    /// Results go in the order of their calls: most chat templates show the model no ids.
    pub(super) order_results: bool,
    plain_ids: bool,
    short_ids: bool,
}

impl Rules {
    /// For a history at rest, which may go to any upstream later and so loses nothing to one.
    pub(crate) const STORED: Self = Self {
        signed_thinking: false,
        alias_names: false,
        defuse: false,
        order_results: false,
        plain_ids: true,
        short_ids: false,
    };

    pub(crate) fn of(route: Route) -> Self {
        let native = !route.by_prompt;
        Self {
            signed_thinking: route.dialect == Dialect::Anthropic,
            alias_names: native,
            defuse: route.by_prompt,
            order_results: route.by_prompt || !route.same_protocol(),
            plain_ids: native && route.dialect == Dialect::Anthropic,
            short_ids: native && route.dialect == Dialect::OpenAi,
        }
    }

    pub(super) fn accepts_id(self, id: &str) -> bool {
        !id.is_empty()
            && (!self.plain_ids || names::is_plain(id))
            && (!self.short_ids || id.len() <= names::MAX_OPENAI_ID)
    }
}
