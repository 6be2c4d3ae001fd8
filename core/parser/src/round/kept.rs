//! Once one block of an answer stays text, because it is doubtful or a native call has come, all later
//! ones do. This counts them, so that a runaway is still cut. It may use the gate.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::MAX_REPEATS;
use crate::gate::Gate;
use crate::types::call_key::CallKey;
use crate::types::event::{Call, Cut, Rejection};

/// An answer may show this many calls, or more if the request has enough text to have held them.
const MAX_INVENTED_CALLS: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct KeptBlocks {
    /// The blocks are doubtful, so a gateway may have them confirmed. False once a native call has come.
    pub(super) are_doubtful: bool,
    /// The answer has something other than valid calls.
    pub(super) has_other_text: bool,
    /// How often each call has come, by a hash of its key.
    times: BTreeMap<u64, usize>,
    calls: usize,
    bytes: usize,
    /// The size of the request's quotable texts, once it was needed.
    quotable_bytes: Option<usize>,
}

impl KeptBlocks {
    /// Counts a call whose block is `block`, and says how many times it has come now.
    pub(super) fn count(&mut self, judged: &Result<Call, Rejection>, block: &str) -> usize {
        let key = match judged {
            Ok(call) => call.key(),
            Err(rejection) => CallKey::new(&rejection.name, block),
        };
        self.has_other_text |= judged.is_err();
        self.calls += 1;
        self.bytes += judged.as_ref().map_or(block.len(), |it| it.arguments.len());
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
        let times = self.times.entry(hash).or_default();
        *times += 1;
        *times
    }

    pub(super) fn different_calls(&self) -> usize {
        self.times.len()
    }

    /// The cut that is due after a call that has come so many `times`, if the blocks have run away.
    pub(super) fn runaway(&mut self, times: usize, gate: &Gate) -> Option<Cut> {
        if times > MAX_REPEATS && gate.options().cut_repeats {
            return Some(Cut::Duplicate);
        }
        if self.calls <= MAX_INVENTED_CALLS.max(gate.options().max_calls) {
            return None;
        }
        let request = &gate.options().request;
        let quotable_bytes = self
            .quotable_bytes
            .get_or_insert_with(|| request.tool_results.size() + request.prompt_texts.size());
        if self.bytes > *quotable_bytes {
            Some(Cut::Cap)
        } else {
            None
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.times.len() * size_of::<(u64, usize)>()
    }
}
