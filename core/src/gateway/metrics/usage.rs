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
            used.input_tokens = used.input_tokens.saturating_add(visit.usage.input_tokens);
            used.output_tokens = used.output_tokens.saturating_add(visit.usage.output_tokens);
        }
    }

    /// Of one key, or of all.
    pub(in crate::gateway) fn rows(&self, only: Option<&str>) -> Vec<Value> {
        let shown = self
            .0
            .iter()
            .filter(|((key, _), _)| only.is_none_or(|only| only == &**key));
        let row = |((key, upstream), used): (&(Arc<str>, Arc<str>), &Used)| {
            json!({
                "key": &**key,
                "upstream": &**upstream,
                "turns": used.turns,
                "inputTokens": used.input_tokens,
                "outputTokens": used.output_tokens,
            })
        };
        shown.map(row).collect()
    }

    pub(in crate::gateway) fn turn_samples(&self) -> impl Iterator<Item = (String, u64)> {
        self.0.iter().map(|((key, upstream), used)| {
            (
                format!(r#"{{key="{key}",upstream="{upstream}"}}"#),
                used.turns,
            )
        })
    }

    pub(in crate::gateway) fn token_samples(&self) -> impl Iterator<Item = (String, u64)> {
        self.0.iter().flat_map(|((key, upstream), used)| {
            [("input", used.input_tokens), ("output", used.output_tokens)].map(|(kind, count)| {
                (
                    format!(r#"{{key="{key}",upstream="{upstream}",kind="{kind}"}}"#),
                    count,
                )
            })
        })
    }
}
