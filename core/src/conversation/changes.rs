//! Records how a request differs from what the client sent, beyond the repairs to its history. The run and the log
//! show this, so that nothing is dropped or rewritten in silence.

use std::collections::BTreeSet;
use std::fmt;

use crate::json::Object;
use crate::upstreams::Quirk;

/// The names come from the client, so their number and length are bounded.
const MAX_NAMES: usize = 32;
const MAX_NAME_CHARS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Changes {
    /// The names of the quirks and other rewrites that made a difference.
    rewrites: BTreeSet<&'static str>,
    /// The names of the members that did not go up.
    left_out: BTreeSet<String>,
}

impl Changes {
    /// A tool has an alias upstream.
    pub(crate) const TOOL_RENAMED: &str = "tool_renamed";

    pub(crate) fn quirk(&mut self, quirk: Quirk) {
        self.rewrite(quirk.as_str());
    }

    pub(crate) fn rewrite(&mut self, name: &'static str) {
        self.rewrites.insert(name);
    }

    pub(crate) fn leave_out(&mut self, member: &str) {
        if self.left_out.len() < MAX_NAMES && !self.left_out.contains(member) {
            let printable = member
                .chars()
                .map(|c| if c.is_ascii_graphic() { c } else { '?' });
            self.left_out
                .insert(printable.take(MAX_NAME_CHARS).collect());
        }
    }

    /// Removes the members of `object` that `keep` refuses, and records those that said anything.
    pub(crate) fn retain(&mut self, object: &mut Object, keep: impl Fn(&str) -> bool) {
        for (key, json) in object.members() {
            if !keep(key) && !is_void(json) {
                self.leave_out(key);
            }
        }
        object.retain(keep);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rewrites.is_empty() && self.left_out.is_empty()
    }
}

/// Whether leaving out a member with this value loses nothing.
pub(crate) fn is_void(json: &[u8]) -> bool {
    matches!(json, b"null" | b"false" | b"[]" | b"{}" | b"\"\"")
}

/// Such as `no_top_k,-metadata`: the rewrites, then each member that was left out, after a minus.
impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rewrites = self.rewrites.iter().map(|name| (*name).to_owned());
        let left_out = self.left_out.iter().map(|name| format!("-{name}"));
        f.write_str(&rewrites.chain(left_out).collect::<Vec<_>>().join(","))
    }
}
