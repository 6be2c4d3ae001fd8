//! The upstream, as a value that each round carries.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::catalog::{self, Model};
use super::health::Health;
use super::lessons::Lessons;
use super::model_map::MAX_NAME_CHARS;
use super::options::{self, BadValue, Lookup};
use super::profile::Profile;
use super::quirk::{Pins, Quirk, Quirks};
use super::values::{self, boolean, duration, named, tokens};
use crate::http::Headers;
use crate::{Dialect, ToolMode};
use toolgate_parser::internal::{DIALECTS, named_enum};

/// The name of the upstream that the flags describe.
pub(super) const FLAGS_UPSTREAM: &str = "default";

named_enum! {
    /// Which of a request's server tools reach an Anthropic upstream.
    pub enum ToolScope {
        /// The client's own tools and one plain web search.
        Direct = "direct",
        /// Everything, code execution and programmatic calls included.
        All = "all",
    }
}

/// One upstream, and how it is to be asked.
#[derive(Clone)]
pub(crate) struct ModelServer {
    pub(crate) name: Arc<str>,
    /// Among the settings' upstreams.
    pub(crate) place: usize,
    pub(crate) url: String,
    /// It follows every path, and may hold a key.
    pub(crate) query: Option<String>,
    pub(crate) headers: Headers,
    pub(crate) dialect: Dialect,
    pub(crate) key: Option<String>,
    pub(crate) tool_mode: ToolMode,
    pub(crate) catalog: Arc<[Model]>,
    pub(crate) profile: Profile,
    pub(crate) pins: Pins,
    pub(crate) lessons: Lessons,
    pub(crate) health: Health,
    /// The members that a route sets in each request, as a JSON object.
    pub(crate) body: Option<Arc<str>>,
    pub(crate) text_calls: Option<bool>,
    pub(crate) idle_timeout: Duration,
    /// `None` chooses by the client's API.
    pub(crate) tool_scope: Option<ToolScope>,
    pub(crate) parallel_calls: bool,
    /// The setting alone; `Conversation::strict_prose` says whether it applies.
    pub(crate) strict_prose: bool,
    pub(crate) context_window: Option<u64>,
    pub(crate) max_output_tokens: Option<u64>,
}

impl ModelServer {
    /// The URL is empty if none is given.
    pub(super) fn read(name: &str, read: &Lookup<'_>) -> Result<Self, BadValue> {
        use options::*;

        let dialect = read.required(UPSTREAM_DIALECT, named(DIALECTS))?;
        let profile = Profile::of(dialect, "");
        let usual_mode = if profile.has(Quirk::NoTools) {
            ToolMode::Prompt
        } else {
            ToolMode::Native
        };
        let (tool_mode, text_calls) = (
            read.optional(TOOL_MODE, named(ToolMode::ALL))?,
            read.optional(TEXT_CALLS, boolean)?,
        );
        let mut pins = read
            .optional(UPSTREAM_QUIRKS, values::pins)?
            .unwrap_or_default();
        // The user has chosen a mode, or a call taught by prompt would not be read.
        if tool_mode.is_some() || text_calls == Some(false) {
            pins.off |= Quirk::NoTools;
        }
        let (url, query) = read
            .optional(UPSTREAM_URL, |text| values::base_url(text, &profile))?
            .unwrap_or_default();
        Ok(Self {
            name: name.into(),
            place: 0,
            headers: read
                .optional(UPSTREAM_HEADERS, values::headers)?
                .unwrap_or_default(),
            key: read.optional(UPSTREAM_API_KEY, values::key)?,
            tool_mode: tool_mode.unwrap_or(usual_mode),
            catalog: Arc::default(),
            lessons: Lessons::default(),
            health: Health::default(),
            body: None,
            idle_timeout: read.required(UPSTREAM_IDLE_TIMEOUT, duration)?,
            tool_scope: read.optional(TOOL_SCOPE, named(ToolScope::ALL))?,
            parallel_calls: read.required(PARALLEL_TOOL_CALLS, boolean)?,
            strict_prose: !read.required(AGENT_TURN_ALLOW_PROSE_WITH_TOOLS, boolean)?,
            context_window: read.optional(CONTEXT_WINDOW, tokens)?,
            max_output_tokens: read.optional(MAX_OUTPUT_TOKENS, tokens)?,
            url,
            query,
            dialect,
            profile,
            pins,
            text_calls,
        })
    }

    /// Adds what the URL tells and what the user has pinned.
    pub(super) fn with_profile(mut self) -> Self {
        let url = format!(
            "{}/?{}",
            self.url,
            self.query.as_deref().unwrap_or_default()
        );
        self.profile = Profile::of(self.dialect, &url);
        // A dialect's own quirks are not the user's to lift.
        self.profile.quirks = ((self.profile.quirks | self.pins.on) - self.pins.off)
            | Profile::of(self.dialect, "").quirks;
        self
    }

    /// Whether both reach one server as one user.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let reach = |it: &Self| {
            (
                it.url.clone(),
                it.query.clone(),
                it.key.clone(),
                it.headers.clone(),
                it.dialect,
            )
        };
        self.name == other.name && reach(self) == reach(other)
    }

    /// As a route names it.
    pub(crate) fn target(&self, model: &str) -> String {
        format!("{}/{model:.MAX_NAME_CHARS$}", self.name)
    }

    /// What an error tells the user to check.
    pub(crate) fn url_setting(&self) -> String {
        match &*self.name {
            FLAGS_UPSTREAM => "UPSTREAM_URL (--upstream)".into(),
            name => format!("upstreams.{name}.url"),
        }
    }

    pub(crate) fn reads_text_calls(&self) -> bool {
        self.text_calls
            .unwrap_or(self.profile.leaks_calls || self.teaches_by_prompt())
    }

    /// What is known of the model called `id`. The user's figures beat the catalog's.
    pub(crate) fn model(&self, id: &str) -> Model {
        let known = catalog::find(&self.catalog, id);
        Model {
            id: id.into(),
            context_window: self
                .context_window
                .or(known.and_then(|model| model.context_window)),
            max_output_tokens: self
                .max_output_tokens
                .or(known.and_then(|model| model.max_output_tokens)),
            chat: known.is_none_or(|model| model.chat),
            thinking: known.is_some_and(|model| model.thinking),
            quirks: known.map(|model| model.quirks).unwrap_or_default(),
        }
    }

    /// The quirks that a turn on the model `id` starts with.
    pub(crate) fn quirks_for(&self, id: &str) -> Quirks {
        let found = self.model(id).quirks | self.lessons.get(&self.url, id).learnt;
        self.profile.quirks | (found - self.pins.off)
    }

    pub(crate) fn teaches_by_prompt(&self) -> bool {
        self.tool_mode == ToolMode::Prompt || self.profile.has(Quirk::NoTools)
    }
}

/// Leaves out the key.
impl fmt::Debug for ModelServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelServer")
            .field("url", &self.url)
            .finish_non_exhaustive()
    }
}
