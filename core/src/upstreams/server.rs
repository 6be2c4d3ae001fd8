//! One upstream, as a value that each round carries.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::catalog::{self, Model};
use super::facts::{Ability, Fact, MODEL_LIST, ServerKind};
use super::health::Health;
use super::lessons::Lessons;
use super::list_cache::ListCache;
use super::markup::CallMarkup;
use super::model_map::MAX_NAME_CHARS;
use super::profile::Profile;
use super::quirk::{Pins, Quirk, Quirks};
use crate::base::Locked;
use crate::http::Headers;
use crate::{Dialect, ToolMode};
use toolgate_parser::named_enum;

/// The name of the upstream that the flags describe.
pub(crate) const FLAGS_UPSTREAM: &str = "default";

named_enum! {
    /// Which of a request's server tools reach an Anthropic upstream.
    pub(crate) enum ToolScope {
        /// The client's own tools and one plain web search.
        Direct = "direct",
        /// Everything, code execution and programmatic calls included.
        All = "all",
    }
}

/// One upstream: how to reach it, how the user wants it asked, and what is known of it.
///
/// The last three fields are handles, so every clone sees and updates the same knowledge.
#[derive(Clone)]
pub(crate) struct ModelServer {
    pub(crate) name: Arc<str>,
    /// The base URL, with no slash at the end, no query and no credentials.
    pub(crate) url: String,
    /// The query to add to every request. It may hold a key.
    pub(crate) query: Option<String>,
    pub(crate) headers: Headers,
    /// As it is configured. A turn's rounds use `profile.dialect`, which differs if the server turns out to be Ollama.
    pub(crate) dialect: Dialect,
    pub(crate) key: Option<String>,
    pub(crate) tool_mode: ToolMode,
    /// The dialect's facts, with the quirks that the URL implies and those that the user pinned.
    pub(crate) profile: Profile,
    pub(crate) pins: Pins,
    /// The members that a route sets in each request, as a JSON object.
    pub(crate) body: Option<Arc<str>>,
    /// `None` leaves it to [`reads_text_calls`](Self::reads_text_calls).
    pub(crate) text_calls: Option<bool>,
    /// The family of its models, if the user has named it.
    pub(crate) family: Option<Arc<str>>,
    /// `None` leaves it to the model's facts and replies.
    pub(crate) starts_in_reasoning: Option<bool>,
    pub(crate) idle_timeout: Duration,
    /// Set for one request, while its route has another upstream to fall back to.
    pub(crate) connect_timeout: Option<Duration>,
    /// `None` chooses by the client's API.
    pub(crate) tool_scope: Option<ToolScope>,
    pub(crate) parallel_calls: bool,
    /// The setting alone; `Conversation::strict_prose` says whether it applies.
    pub(crate) strict_prose: bool,
    pub(crate) context_window: Option<u64>,
    pub(crate) max_output_tokens: Option<u64>,
    /// The listed models at the time of the [`snapshot`](Self::snapshot).
    pub(crate) catalog: Arc<[Model]>,

    pub(crate) list_cache: Locked<ListCache>,
    pub(crate) lessons: Lessons,
    pub(crate) health: Health,
}

impl ModelServer {
    /// A copy whose `catalog` is the list as it was last fetched. A request works on such a copy,
    /// so that it sees one list from start to end and takes no lock for it.
    pub(crate) fn snapshot(&self) -> Self {
        Self {
            catalog: self.listed_models(),
            ..self.clone()
        }
    }

    /// The models that the upstream listed when it was last asked.
    pub(crate) fn listed_models(&self) -> Arc<[Model]> {
        self.list_cache.lock().models.clone()
    }

    /// Whether both reach one server as one user.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.name == other.name
            && self.url == other.url
            && self.query == other.query
            && self.key == other.key
            && self.headers == other.headers
            && self.dialect == other.dialect
    }

    /// Takes over what is known of `earlier`, which is this server before a reload.
    pub(crate) fn inherit_knowledge(&mut self, earlier: &Self) {
        self.list_cache = earlier.list_cache.clone();
        self.lessons = earlier.lessons.clone();
        self.health = earlier.health.clone();
    }

    /// `upstream/model`, as a route names it.
    pub(crate) fn target(&self, model: &str) -> String {
        format!("{}/{model:.MAX_NAME_CHARS$}", self.name)
    }

    /// The setting that holds the URL, for error messages.
    pub(crate) fn url_setting(&self) -> String {
        match &*self.name {
            FLAGS_UPSTREAM => "UPSTREAM_URL (--upstream)".into(),
            name => format!("upstreams.{name}.url"),
        }
    }

    pub(crate) fn reads_text_calls(&self) -> bool {
        self.text_calls
            .unwrap_or(self.profile.leaks_calls || self.shows_calls_as_text())
    }

    /// What is known of the model called `id`. The user's figures beat the catalog's.
    pub(crate) fn model(&self, id: &str) -> Model {
        let known = catalog::find(&self.catalog, id);
        let mut set_window = self.context_window;
        // Ollama serves no more than this, whatever it is asked for.
        if let Some(model) = known
            && self.is_ollama()
            && let Some(trained) = model.facts.trained_window()
        {
            set_window = set_window.map(|window| window.min(trained));
        }
        Model {
            id: id.into(),
            context_window: set_window.or(known.and_then(|model| model.context_window)),
            max_output_tokens: self
                .max_output_tokens
                .or(known.and_then(|model| model.max_output_tokens)),
            chat: known.is_none_or(|model| model.chat),
            thinking: known.is_some_and(|model| model.thinking),
            quirks: known.map(|model| model.quirks).unwrap_or_default(),
            facts: known.map(|model| model.facts).unwrap_or_default(),
        }
    }

    /// The quirks that a turn on the model `id` starts with.
    pub(crate) fn quirks_for(&self, id: &str) -> Quirks {
        let model = self.model(id);
        let found = model.facts.quirks() | self.lessons.get(&self.url, id).learnt;
        let quirks = self.profile.quirks | (found - self.pins.off);
        // The list's quirks are those of the server's `/v1`.
        let at_v1 = quirks | (model.quirks - self.pins.off);
        if self.dialect_with(at_v1) == Dialect::Ollama {
            quirks
        } else {
            at_v1
        }
    }

    /// The dialect of a round that has these `quirks`. Ollama is asked through its own API, unless they rule that out.
    pub(crate) fn dialect_with(&self, quirks: Quirks) -> Dialect {
        if self.dialect == Dialect::OpenAi && self.is_ollama() && !quirks.has(Quirk::NoNativeApi) {
            Dialect::Ollama
        } else {
            self.dialect
        }
    }

    /// The dialect that turns use at this server, for display.
    pub(crate) fn dialect_in_use(&self) -> Dialect {
        let first = self.catalog.first().map_or("", |model| &model.id);
        self.dialect_with(self.quirks_for(first))
    }

    /// Whether the model list has shown the server to be Ollama. One that is still starting gives no list in time, and
    /// is then known by its port.
    pub(crate) fn is_ollama(&self) -> bool {
        match self.catalog.first() {
            Some(model) => model.facts.server == Some(ServerKind::Ollama),
            None => self.url.ends_with(":11434/v1") && self.list_cache.lock().has_been_asked(),
        }
    }

    /// Whether the model `id` is asked through Ollama's own API, where `context_window` sets its window.
    pub(crate) fn speaks_ollama(&self, id: &str) -> bool {
        self.dialect_with(self.quirks_for(id)) == Dialect::Ollama
    }

    /// What is known of the model `id`, each with the source that decides: a setting, then a lesson from a turn, then
    /// what the server publishes.
    pub(crate) fn facts_in_force(&self, id: &str) -> Vec<Fact> {
        let model = self.model(id);
        let learnt = self.lessons.get(&self.url, id).learnt;
        let mut facts = Vec::new();
        if let Some(window) = model.context_window {
            let source = match self.context_window {
                Some(_) => "setting",
                None => model.facts.window_path.unwrap_or(MODEL_LIST),
            };
            facts.push(Fact {
                name: "window",
                value: window.into(),
                source,
            });
        }
        for &ability in Ability::ALL {
            let quirk = ability.substitute();
            let is_turned_off = match ability {
                Ability::Tools => self.tool_mode == ToolMode::Prompt,
                Ability::ParallelCalls => !self.parallel_calls,
                _ => false,
            };
            let known = if is_turned_off || self.pins.on.has(quirk) {
                Some((false, "setting"))
            } else if self.pins.off.has(quirk) {
                Some((true, "setting"))
            } else if learnt.has(quirk) {
                Some((false, "learnt"))
            } else {
                model.facts.get(ability)
            };
            if let Some((value, source)) = known {
                facts.push(Fact {
                    name: ability.as_str(),
                    value: value.into(),
                    source,
                });
            }
        }
        facts
    }

    /// The form in which the model `id` writes a call: by its template, else by its replies, else the most common one.
    pub(crate) fn call_markup(&self, id: &str) -> &'static CallMarkup {
        if self.teaches_by_prompt() && self.profile.has(Quirk::BracketCalls) {
            return &CallMarkup::BRACKETS;
        }
        let of_template = self.model(id).facts.asked.and_then(|answer| answer.markup);
        of_template
            .or_else(|| self.lessons.get(&self.url, id).markup)
            .unwrap_or(&CallMarkup::HERMES)
    }

    /// Whether past calls and results go up as text inside the messages.
    pub(crate) fn shows_calls_as_text(&self) -> bool {
        self.teaches_by_prompt() || self.profile.has(Quirk::CallsAsText)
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
