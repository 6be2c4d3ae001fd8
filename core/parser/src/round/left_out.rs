//! Records what a round leaves out, within fixed bounds, for its summary. It may use the gate's types.

use crate::gate::shorten;
use crate::types::summary::{LeftOutCall, LeftOutReason};

const MAX_CALLS: usize = 32;
const MAX_ARGUMENT_BYTES: usize = 200;
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, Default)]
pub(super) struct LeftOut {
    pub(super) calls: Vec<LeftOutCall>,
    pub(super) has_more: bool,
    /// The start of the text that a cut discards.
    pub(super) text: String,
}

impl LeftOut {
    pub(super) fn add(&mut self, name: &str, arguments: &str, reason: LeftOutReason) {
        if self.calls.len() == MAX_CALLS {
            self.has_more = true;
            return;
        }
        self.calls.push(LeftOutCall {
            name: shorten(name),
            arguments: arguments[..arguments.floor_char_boundary(MAX_ARGUMENT_BYTES)].to_owned(),
            reason,
        });
    }

    /// Adds calls that the model made before those that are listed already.
    pub(super) fn add_earlier<'a>(
        &mut self,
        calls: impl Iterator<Item = (&'a str, &'a str)>,
        reason: LeftOutReason,
    ) {
        let later = std::mem::take(&mut self.calls);
        for (name, arguments) in calls {
            self.add(name, arguments, reason);
        }
        for call in later {
            self.add(&call.name, &call.arguments, call.reason);
        }
    }

    pub(super) fn add_text(&mut self, text: &str) {
        let room = MAX_TEXT_BYTES.saturating_sub(self.text.len());
        self.text.push_str(&text[..text.floor_char_boundary(room)]);
    }
}
