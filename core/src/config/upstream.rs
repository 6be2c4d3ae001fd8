//! Builds a [`ModelServer`] from its settings, which come from the flags or from a config file.

use std::sync::Arc;

use super::Settings;
use super::options::*;
use super::values::{self, boolean, duration, named, tokens};
use crate::upstreams::{FLAGS_UPSTREAM, ModelServer, Quirk, ToolScope};
use crate::{Error, ToolMode, protocol};

/// Flags that hold for every upstream, unless a config file gives one its own value.
pub(super) const FOR_EVERY_UPSTREAM: [&Setting; 5] = [
    TEXT_CALLS,
    TOOL_SCOPE,
    PARALLEL_TOOL_CALLS,
    UPSTREAM_IDLE_TIMEOUT,
    AGENT_TURN_ALLOW_PROSE_WITH_TOOLS,
];

/// Flags that describe only the upstream of `--upstream`.
pub(super) const FOR_THE_FLAGS_UPSTREAM: [&Setting; 9] = [
    UPSTREAM_API_KEY,
    UPSTREAM_DIALECT,
    UPSTREAM_HEADERS,
    UPSTREAM_QUIRKS,
    TOOL_MODE,
    MODEL_FAMILY,
    STARTS_IN_REASONING,
    CONTEXT_WINDOW,
    MAX_OUTPUT_TOKENS,
];

/// Reads the upstream called `name`. Its URL is empty if none is given, so that the other values
/// are validated in any case.
pub(super) fn read(name: &str, given: &Lookup<'_>) -> Result<ModelServer, BadValue> {
    let dialect = given.required(UPSTREAM_DIALECT, named(crate::Dialect::ALL))?;
    let of_dialect = protocol::upstream(dialect).profile;
    let tool_mode = given.optional(TOOL_MODE, named(ToolMode::ALL))?;
    let text_calls = given.optional(TEXT_CALLS, boolean)?;
    let mut pins = given
        .optional(UPSTREAM_QUIRKS, values::pins)?
        .unwrap_or_default();
    // Never switch to prompt tools against the user's choice, or if text calls would not be read.
    if tool_mode.is_some() || text_calls == Some(false) {
        pins.off |= Quirk::NoTools;
    }
    let usual_mode = if of_dialect.has(Quirk::NoTools) {
        ToolMode::Prompt
    } else {
        ToolMode::Native
    };
    let (url, query) = given
        .optional(UPSTREAM_URL, |text| values::base_url(text, &of_dialect))?
        .unwrap_or_default();

    let whole_url = format!("{url}/?{}", query.as_deref().unwrap_or_default());
    let mut profile = of_dialect.at_url(&whole_url);
    // The user can turn off what the URL implies, but not what the dialect itself needs.
    profile.quirks = ((profile.quirks | pins.on) - pins.off) | of_dialect.quirks;

    Ok(ModelServer {
        name: name.into(),
        url,
        query,
        headers: given
            .optional(UPSTREAM_HEADERS, values::headers)?
            .unwrap_or_default(),
        dialect,
        key: given.optional(UPSTREAM_API_KEY, values::key)?,
        tool_mode: tool_mode.unwrap_or(usual_mode),
        profile,
        pins,
        body: None,
        text_calls,
        family: given.text(MODEL_FAMILY).map(Into::into),
        starts_in_reasoning: given.optional(STARTS_IN_REASONING, boolean)?,
        idle_timeout: given.required(UPSTREAM_IDLE_TIMEOUT, duration)?,
        connect_timeout: None,
        tool_scope: given.optional(TOOL_SCOPE, named(ToolScope::ALL))?,
        parallel_calls: given.required(PARALLEL_TOOL_CALLS, boolean)?,
        strict_prose: !given.required(AGENT_TURN_ALLOW_PROSE_WITH_TOOLS, boolean)?,
        context_window: given.optional(CONTEXT_WINDOW, tokens)?,
        max_output_tokens: given.optional(MAX_OUTPUT_TOKENS, tokens)?,
        catalog: Arc::default(),
        list_cache: Default::default(),
        lessons: Default::default(),
        health: Default::default(),
    })
}

impl Settings {
    /// Checks that each upstream's family is one of [`families`](Self::families). Call it once those
    /// are set. Otherwise a wrong name shows only when a turn fails.
    ///
    /// # Errors
    /// When one is not. The message names the setting and lists the families.
    pub fn check_families(&self) -> Result<(), Error> {
        for upstream in self.router.upstreams.iter() {
            let Some(family) = &upstream.family else {
                continue;
            };
            if let Err(error) = self.families.only(family) {
                let setting = match &*upstream.name {
                    FLAGS_UPSTREAM => "MODEL_FAMILY (--family)".into(),
                    name => format!("upstreams.{name}.family"),
                };
                return Err(Error::invalid_request(format!("{setting}: {error}")));
            }
        }
        Ok(())
    }
}
