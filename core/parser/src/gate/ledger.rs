//! The calls that a round has admitted, so that none is admitted twice.

use crate::json::canonical;
use crate::types::event::{Call, Channel};

#[derive(Debug, Default)]
pub(crate) struct AdmittedCalls {
    entries: Vec<AdmittedCall>,
    held_bytes: usize,
}

#[derive(Debug)]
struct AdmittedCall {
    name: String,
    arguments: String,
    /// The canonical form is made only once a second call to the tool needs it.
    is_canonical: bool,
    channel: Channel,
}

impl AdmittedCalls {
    /// Enters `call`, or gives the channel by which the same call came before.
    pub(crate) fn enter(&mut self, call: &Call) -> Result<(), Channel> {
        let Call {
            name,
            arguments,
            channel,
            ..
        } = call;
        let mut new = AdmittedCall {
            name: name.clone(),
            arguments: arguments.clone(),
            is_canonical: false,
            channel: *channel,
        };
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.name == call.name)
        {
            if entry.canonical() == new.canonical() {
                return Err(entry.channel);
            }
        }
        self.held_bytes += arguments.len();
        self.entries.push(new);
        Ok(())
    }

    /// The last `count` calls that were entered will not run.
    pub(crate) fn forget_last(&mut self, count: usize) {
        self.entries
            .truncate(self.entries.len().saturating_sub(count));
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}

impl AdmittedCall {
    fn canonical(&mut self) -> &str {
        if !std::mem::replace(&mut self.is_canonical, true) {
            self.arguments = canonical(&self.arguments);
        }
        &self.arguments
    }
}
