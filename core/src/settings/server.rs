//! The upstream, as a value that each round carries.

use std::fmt;
use std::sync::Arc;

use super::catalog::{self, Model};
use super::lessons::Lessons;
use super::profile::Profile;
use super::quirk::{Pins, Quirk, Quirks};
use crate::http::Headers;
use crate::{Dialect, ToolMode};
use toolgate_parser::internal::named_enum;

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
    /// `None` chooses by the client's API.
    pub(crate) tool_scope: Option<ToolScope>,
    pub(crate) parallel_calls: bool,
    /// The setting alone; `Conversation::strict_prose` says whether it applies.
    pub(crate) strict_prose: bool,
    pub(crate) context_window: Option<u64>,
    pub(crate) max_output_tokens: Option<u64>,
}

impl ModelServer {
    /// What is known of the model called `id`. The user's figures beat the catalog's.
    pub(crate) fn model(&self, id: &str) -> Model {
        let known = catalog::find(&self.catalog, id);
        Model {
            id: id.into(),
            context_window: self.context_window.or(known.and_then(|model| model.context_window)),
            max_output_tokens: self.max_output_tokens.or(known.and_then(|model| model.max_output_tokens)),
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
        f.debug_struct("ModelServer").field("url", &self.url).finish_non_exhaustive()
    }
}
