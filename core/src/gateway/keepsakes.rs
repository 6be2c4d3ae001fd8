//! What a gateway keeps for a client's next turn: the items that it may refer to, and signatures that
//! it may drop.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// For each key, so that one client cannot push out another's.
const MAX_BYTES: usize = 32 << 20;
/// What the two collections spend on an entry.
const ENTRY_BYTES: usize = 128;

/// Texts by the key's owner and an id that the gateway gave out.
#[derive(Debug, Default)]
pub(super) struct Keepsakes(BTreeMap<String, Shelf>);

#[derive(Debug, Default)]
struct Shelf {
    texts: BTreeMap<Arc<str>, Arc<str>>,
    /// Oldest first, each with its size.
    order: VecDeque<(Arc<str>, usize)>,
    bytes: usize,
}

impl Keepsakes {
    pub(super) fn keep(&mut self, owner: &str, id: &str, text: &str) {
        let bytes = ENTRY_BYTES + id.len() + text.len();
        if bytes > MAX_BYTES {
            return;
        }
        let (shelf, id) = (
            self.0.entry(owner.into()).or_default(),
            Arc::<str>::from(id),
        );
        shelf.texts.insert(id.clone(), text.into());
        shelf.order.push_back((id, bytes));
        shelf.bytes += bytes;
        while let Some((oldest, bytes)) = shelf.order.pop_front_if(|_| shelf.bytes > MAX_BYTES) {
            shelf.texts.remove(&oldest);
            shelf.bytes -= bytes;
        }
    }

    pub(super) fn get(&self, owner: &str, id: &str) -> Option<Arc<str>> {
        self.0.get(owner)?.texts.get(id).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_loses_only_its_own_oldest() {
        let (mut kept, third) = (Keepsakes::default(), "x".repeat(MAX_BYTES / 3));
        kept.keep("other", "1", "small");
        ["1", "2", "3"]
            .iter()
            .for_each(|id| kept.keep("busy", id, &third));
        let found = [("busy", "1"), ("busy", "2"), ("other", "1"), ("other", "2")];
        assert_eq!(
            found.map(|(owner, id)| kept.get(owner, id).is_some()),
            [false, true, true, false]
        );
    }
}
