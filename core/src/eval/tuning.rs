//! Chooses the best of the styles that `--tune` has tried, and writes the settings that select it.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::Value;

use super::ModelResults;
use super::comparison::Comparison;
use super::way::{Contender, Way};
use crate::Dialect;
use crate::upstreams::{ModelServer, Quirk};

/// How the best other style did against the user's settings.
#[derive(Debug, Serialize)]
pub(super) struct Tuning {
    pub(super) way: String,
    #[serde(flatten)]
    pub(super) comparison: Comparison,
    /// `None` unless that style is clearly better.
    pub(super) settings: Option<TunedSettings>,
}

#[derive(Debug, Serialize)]
pub(super) struct TunedSettings {
    pub(super) flags: String,
    /// The text of a whole config file.
    pub(super) config: String,
}

impl Tuning {
    /// `None` if no other style has been tried.
    pub(super) fn of(model: &ModelResults) -> Option<Self> {
        let usual = model.scored_in(Way::Gateway)?;
        let mut tuned = Vec::new();
        for contender in &model.contenders {
            if matches!(contender.way, Way::Tuned(_)) {
                tuned.push((contender, Comparison::of(contender, usual)));
            }
        }
        // Of equal styles the first wins, which changes the fewest things.
        let &(best, comparison) = tuned.iter().min_by_key(|(contender, comparison)| {
            let lead = i64::from(comparison.won) - i64::from(comparison.lost);
            let harm: u64 = contender.scored().map(|score| score.harmful_calls).sum();
            (Reverse(lead), harm)
        })?;
        best.scored().next()?;
        let settings = if comparison.is_clear_win(tuned.len()) {
            Some(TunedSettings::of(best))
        } else {
            None
        };
        Some(Self {
            way: best.way.to_string(),
            comparison,
            settings,
        })
    }
}

impl TunedSettings {
    /// The file gives the model an upstream of its own, since an upstream's settings hold for all its models.
    fn of(contender: &Contender) -> Self {
        let server = &contender.target.server;
        let model = &contender.target.model;
        let tools = server.tool_mode.as_str();
        let quirks = pinned_quirks(server);
        let mut lines = vec![
            "version = 1".to_owned(),
            "[upstreams.tuned]".into(),
            setting("url", &*server.url),
            setting("tools", tools),
            setting("quirks", &*quirks),
        ];
        if server.dialect != Dialect::OpenAi {
            lines.push(setting("dialect", server.dialect.as_str()));
        }
        lines.extend((server.context_window).map(|tokens| setting("context_window", tokens)));
        if server.key.is_some() || server.query.is_some() || server.headers.iter().next().is_some()
        {
            lines.push("# Add this server's key, header fields or URL query here.".into());
        }
        lines.extend([
            "[[routes]]".into(),
            setting("match", &**model),
            setting("use", [format!("tuned/{model}")].as_slice()),
        ]);
        Self {
            // With `=`, a list that starts with a minus is not taken for a flag.
            flags: format!("--tools {tools} --upstream-quirks={}", quirks.join(",")),
            config: lines.join("\n") + "\n",
        }
    }
}

/// A line of TOML, which reads strings, numbers and lists of them as JSON writes them.
fn setting(key: &str, value: impl Into<Value>) -> String {
    format!("{key} = {}", value.into())
}

/// The pins of `server` as the user would write them. `tools` already decides on `no_tools`.
fn pinned_quirks(server: &ModelServer) -> Vec<String> {
    let mut names = Vec::new();
    for &quirk in Quirk::ALL {
        if server.pins.on.has(quirk) {
            names.push(quirk.to_string());
        } else if server.pins.off.has(quirk) && quirk != Quirk::NoTools {
            names.push(format!("-{quirk}"));
        }
    }
    names
}
