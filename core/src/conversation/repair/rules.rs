//! What a history's reader demands beyond calls and results that pair up.

use crate::conversation::{Pairing, names};
use crate::upstreams::Quirk;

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
    nine_char_ids: bool,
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
        nine_char_ids: false,
    };

    pub(crate) fn of(pairing: Pairing) -> Self {
        let native = !pairing.by_prompt;
        Self {
            signed_thinking: pairing.profile.signs_thinking,
            alias_names: native,
            defuse: pairing.by_prompt,
            order_results: pairing.by_prompt || !pairing.same_protocol(),
            plain_ids: native && pairing.profile.plain_ids,
            short_ids: native && pairing.profile.short_ids,
            nine_char_ids: native && pairing.has(Quirk::NineCharIds),
        }
    }

    pub(super) fn accepts_id(self, id: &str) -> bool {
        !id.is_empty()
            && (!self.plain_ids || names::is_plain(id))
            && (!self.short_ids || id.len() <= names::MAX_OPENAI_ID)
            && (!self.nine_char_ids || names::is_nine_chars(id))
    }

    pub(super) fn fresh_id(self, id: &str, salt: usize) -> String {
        if self.nine_char_ids {
            names::nine_char_id(id, salt)
        } else {
            names::fresh_id(id, salt)
        }
    }
}
