//! The ids that a reply's calls go out under.

use crate::base::ids::Ids;
use crate::conversation::is_plain;
use crate::{Api, Call};
use toolgate_parser::json::walk;

#[derive(Debug)]
pub(crate) struct CallIds {
    pub(crate) given: Vec<String>,
    prefix: &'static str,
    ids: Ids,
}

impl CallIds {
    pub(crate) fn new(api: Api, seed: u64) -> Self {
        let prefix = api.protocol().call_id_prefix;
        Self {
            given: Vec::new(),
            prefix,
            ids: Ids::new(seed),
        }
    }

    /// Anthropic's own id is kept, since a programmatic call is answered under it. Any other
    /// server's may be a counter, and a repeated id silently ruins an agent's history.
    pub(crate) fn assign(&mut self, call: &Call, in_history: impl Fn(&str) -> bool) -> String {
        let own = call
            .block
            .as_deref()
            .and_then(|block| walk::text(block, "id"))
            .map(String::from);
        let is_sound = |id: &String| id.starts_with("toolu_") && is_plain(id);
        let kept = own.filter(|id| is_sound(id) && !self.given.contains(id) && !in_history(id));
        self.given
            .push_mut(kept.unwrap_or_else(|| self.ids.mint(self.prefix)))
            .clone()
    }
}
