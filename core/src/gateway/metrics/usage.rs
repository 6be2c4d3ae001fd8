//! What each client key has used at each upstream since the start.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::report::Visit;

#[derive(Debug, Default)]
pub(in crate::gateway) struct KeyUsage(BTreeMap<(Arc<str>, Arc<str>), Used>);

#[derive(Debug, Default)]
struct Used {
    turns: u64,
    input_tokens: u64,
    output_tokens: u64,
}

impl KeyUsage {
    /// A turn counts where it ended, and its tokens wherever they were spent.
    pub(in crate::gateway) fn add(&mut self, key: &Arc<str>, visits: &[Visit]) {
        for (at, visit) in visits.iter().enumerate() {
            let used = self
                .0
                .entry((key.clone(), visit.upstream.clone()))
                .or_default();
            used.turns += u64::from(at + 1 == visits.len());
            used.input_tokens = used
                .input_tokens
                .saturating_add(visit.counts.usage.input_tokens);
            used.output_tokens = used
                .output_tokens
                .saturating_add(visit.counts.usage.output_tokens);
        }
    }

    /// The rows of `/api/usage`.
    pub(in crate::gateway) fn rows(&self, only_key: Option<&str>) -> Vec<Value> {
        let row = |(key, upstream, used): (&str, &str, &Used)| {
            json!({
                "key": key,
                "upstream": upstream,
                "turns": used.turns,
                "inputTokens": used.input_tokens,
                "outputTokens": used.output_tokens,
            })
        };
        self.visible(only_key).map(row).collect()
    }

    pub(super) fn turn_samples(&self, only_key: Option<&str>) -> Vec<(String, u64)> {
        let mut samples = Vec::new();
        for (key, upstream, used) in self.visible(only_key) {
            let labels = format!(r#"{{key="{key}",upstream="{upstream}"}}"#);
            samples.push((labels, used.turns));
        }
        samples
    }

    pub(super) fn token_samples(&self, only_key: Option<&str>) -> Vec<(String, u64)> {
        let mut samples = Vec::new();
        for (key, upstream, used) in self.visible(only_key) {
            for (kind, count) in [("input", used.input_tokens), ("output", used.output_tokens)] {
                let labels = format!(r#"{{key="{key}",upstream="{upstream}",kind="{kind}"}}"#);
                samples.push((labels, count));
            }
        }
        samples
    }

    /// Each key and upstream with its counts, for one key or for all.
    fn visible(&self, only_key: Option<&str>) -> impl Iterator<Item = (&str, &str, &Used)> {
        self.0
            .iter()
            .map(|((key, upstream), used)| (&**key, &**upstream, used))
            .filter(move |(key, ..)| only_key.is_none_or(|only| only == *key))
    }
}
