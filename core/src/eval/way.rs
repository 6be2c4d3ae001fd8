//! The ways to reach a model that an evaluation compares, and the settings for each.

use std::fmt;
use std::sync::Arc;

use super::score::Score;
use crate::ToolMode;
use crate::config::Settings;
use crate::upstreams::model_map::ModelMap;
use crate::upstreams::{ModelChoice, ModelServer, Quirk, Route, Target};

/// Enough for a few calls and a sentence. A model that rambles then fails quickly.
const MAX_TOKENS: u64 = 384;
const MAX_TOKENS_WITH_THINKING: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// The server alone.
    Direct,
    /// Through toolgate, with the user's settings.
    Gateway,
    /// Through toolgate, with this style in place of the one that the settings and facts give.
    Tuned(Style),
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct => f.write_str("direct"),
            Self::Gateway => f.write_str("gateway"),
            Self::Tuned(style) => style.fmt(f),
        }
    }
}

/// The three choices in how the gateway drives a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Style {
    pub(super) tools: ToolMode,
    /// Always true with prompt tools.
    calls_as_text: bool,
    one_call: bool,
}

impl Style {
    /// The styles to try beside the one that `target` gets by itself. Native tools are not among
    /// them if the server or the user has ruled those out.
    pub(super) fn alternatives(target: &Target) -> Vec<Self> {
        let quirks = target.server.quirks_for(&target.model);
        let is_prompted = target.server.tool_mode == ToolMode::Prompt || quirks.has(Quirk::NoTools);
        let usual = Self {
            tools: if is_prompted {
                ToolMode::Prompt
            } else {
                ToolMode::Native
            },
            calls_as_text: is_prompted || quirks.has(Quirk::CallsAsText),
            one_call: quirks.has(Quirk::OneCall),
        };
        let mut styles = Vec::new();
        for (tools, calls_as_text) in [
            (ToolMode::Native, false),
            (ToolMode::Native, true),
            (ToolMode::Prompt, true),
        ] {
            for one_call in [false, true] {
                let style = Self {
                    tools,
                    calls_as_text,
                    one_call,
                };
                if style != usual && (tools == ToolMode::Prompt || !is_prompted) {
                    styles.push(style);
                }
            }
        }
        styles
    }

    /// Changes `server` as the settings `tools` and `quirks` would.
    fn apply(self, server: &mut ModelServer) {
        server.tool_mode = self.tools;
        server.pins.off |= Quirk::NoTools;
        for (quirk, is_on) in [
            (Quirk::CallsAsText, self.calls_as_text),
            (Quirk::OneCall, self.one_call),
        ] {
            let pins = &mut server.pins;
            pins.on = pins.on - quirk;
            pins.off = pins.off - quirk;
            if is_on {
                pins.on |= quirk;
                server.profile.quirks |= quirk;
            } else {
                pins.off |= quirk;
                server.profile.quirks = server.profile.quirks - quirk;
            }
        }
    }
}

impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.tools.as_str())?;
        if self.calls_as_text && self.tools == ToolMode::Native {
            write!(f, "+{}", Quirk::CallsAsText)?;
        }
        if self.one_call {
            write!(f, "+{}", Quirk::OneCall)?;
        }
        Ok(())
    }
}

/// One model in one way, with its scores so far. It is a row of the table.
#[derive(Debug)]
pub(super) struct Contender {
    pub(super) way: Way,
    pub(super) target: Target,
    /// They lead to `target` alone, so that no fallback or escalation answers in its name.
    pub(super) settings: Settings,
    pub(super) thinks: bool,
    /// By the position of the task, with `None` until it has been scored.
    pub(super) scores: Vec<Option<Score>>,
}

impl Contender {
    pub(super) fn new(
        way: Way,
        mut target: Target,
        settings: &Settings,
        thinks: bool,
        tasks: usize,
    ) -> Self {
        // Each way learns from its own turns only.
        target.server.lessons = Default::default();
        target.server.health = Default::default();
        if let Way::Tuned(style) = way {
            style.apply(&mut target.server);
        }
        let upstream = Arc::new(target.server.clone());
        let mut settings = settings.clone();
        settings.model_map = ModelMap::default();
        settings.router.upstreams = Arc::new([upstream.clone()]);
        settings.router.routes = Arc::new([Route {
            body: upstream.body.clone(),
            ..Route::for_every_name(upstream, ModelChoice::Named(target.model.clone()))
        }]);
        Self {
            way,
            target,
            settings,
            thinks,
            scores: (0..tasks).map(|_| None).collect(),
        }
    }

    pub(super) fn max_tokens(&self) -> u64 {
        if let Some(limit) = self.target.server.max_output_tokens {
            return limit;
        }
        let usual = if self.thinks {
            MAX_TOKENS_WITH_THINKING
        } else {
            MAX_TOKENS
        };
        // Some servers reject a limit that does not fit their window together with the prompt.
        let window = self.target.facts().context_window;
        usual.min(window.map_or(u64::MAX, |tokens| tokens.div_ceil(2)))
    }

    pub(super) fn scored(&self) -> impl Iterator<Item = &Score> {
        self.scores.iter().flatten()
    }
}
