//! What an upstream demands of a history, beyond calls and results that pair up.

use crate::conversation::{Pairing, Toolbox, names};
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
    /// The upstream speaks the client's protocol, so whatever is valid there stays as it is. That includes system messages
    /// in any place, an empty result, and results that are spread over several messages.
    pub(super) keeps_valid_forms: bool,
    /// Blank text is valid in this protocol, so it stays.
    pub(super) keeps_blank_text: bool,

    plain_ids: bool,
    short_ids: bool,
    nine_char_ids: bool,
}

impl Rules {
    /// For a stored history. It may go to any upstream later, so nothing is dropped for the sake of one.
    pub(crate) const STORED: Self = Self {
        signed_thinking: false,
        alias_names: false,
        defuse: false,
        order_results: false,
        keeps_valid_forms: false,
        keeps_blank_text: false,
        plain_ids: true,
        short_ids: false,
        nine_char_ids: false,
    };

    pub(crate) fn of(pairing: Pairing, toolbox: &Toolbox) -> Self {
        let forwards = pairing.forwards_messages();
        let native = !pairing.by_prompt;
        let takes_unsigned =
            pairing.has(Quirk::UnsignedThinking) && !pairing.has(Quirk::NoSignatures);
        Self {
            signed_thinking: pairing.profile.signs_thinking && !takes_unsigned,
            alias_names: pairing.aliases_names() && !toolbox.has_builtin_function(),
            defuse: pairing.by_prompt,
            order_results: pairing.by_prompt || !pairing.same_protocol(),
            keeps_valid_forms: forwards,
            keeps_blank_text: forwards && pairing.profile.takes_blank_text,
            plain_ids: native && pairing.profile.plain_ids && !pairing.has(Quirk::AnyIds),
            short_ids: native && pairing.has(Quirk::ShortIds),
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
