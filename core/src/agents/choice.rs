//! Ranks a server's models for an agent, and describes them for the user to pick from.
//!
//! The ranking uses only what the server publishes, and the size in a model's name where it
//! publishes none. This module uses `upstreams` and `figures`.

use std::cmp::Reverse;

use super::figures;
use crate::upstreams::{Ability, Model, ModelChoice, ModelServer, Router};

/// Looking a model up takes time in proportion to the list, so a huge list is not ranked whole.
const MAX_CANDIDATES: usize = 500;

/// A model that an agent could be started on.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its `id` is the name to ask the gateway for, and its window is the one in force.
    pub model: Model,
    /// The base URL of its server.
    pub server_url: String,
    /// The user has set the window.
    pub(super) is_window_set: bool,
    /// The server loads the model with the window that it is asked for.
    pub(super) can_set_window: bool,
    parameters: Option<u64>,
}

impl Candidate {
    /// `model` is what is in force for the model that `server` calls `id`.
    pub(crate) fn new(model: Model, id: &str, server: &ModelServer) -> Self {
        let mut parameters = model.facts.parameters();
        // A vendor's own list has its main model first, and no size in that model's name.
        if !server.profile.takes_any_model {
            parameters = parameters.or_else(|| size_in_name(id));
        }
        Self {
            server_url: server.url.clone(),
            is_window_set: server.context_window.is_some(),
            can_set_window: server.speaks_ollama(id),
            parameters,
            model,
        }
    }

    /// The largest window that the model can have without the user restarting its server.
    pub(super) fn largest_window(&self) -> Option<u64> {
        let served = self.model.context_window;
        if self.can_set_window && !self.is_window_set {
            return self.model.facts.trained_window().or(served);
        }
        served
    }

    /// `None` if the window is not known.
    pub(super) fn fits(&self, min_window: u64) -> Option<bool> {
        Some(self.largest_window()? >= min_window)
    }

    fn has_tools(&self) -> Option<bool> {
        let (has, _source) = self.model.facts.get(Ability::Tools)?;
        Some(has)
    }

    /// Ollama lists these beside its local models, and sends their prompts to ollama.com.
    pub(super) fn is_in_cloud(&self) -> bool {
        let id = &self.model.id;
        id.ends_with(":cloud") || id.ends_with("-cloud")
    }

    /// A greater value is a better model for an agent that needs `min_window`.
    fn merit(&self, min_window: u64) -> impl Ord + use<> {
        let fits = self.fits(min_window);
        (
            !self.is_in_cloud(),
            fits != Some(false),
            self.has_tools() != Some(false),
            self.has_tools() == Some(true),
            // On LM Studio, only the models that the user has loaded have a known window.
            fits == Some(true),
            self.parameters,
        )
    }

    /// The name, which comes from the upstream, without what a terminal would act on.
    pub fn shown_name(&self) -> String {
        self.model.id.replace(char::is_control, " ")
    }

    /// The name and what is known of the model, such as `coder (30B, up to 262,144 tokens, tools)`.
    pub fn description(&self) -> String {
        let mut facts = Vec::from_iter(self.parameters.map(figures::size));
        if let Some(window) = self.largest_window() {
            facts.push(format!("up to {} tokens", figures::grouped(window)));
        }
        match self.has_tools() {
            Some(true) => facts.push("supports tools".into()),
            Some(false) => facts.push("no tool support".into()),
            None => {}
        }
        if facts.is_empty() {
            return self.shown_name();
        }
        format!("{} ({})", self.shown_name(), facts.join(", "))
    }
}

/// The models that the user may choose among, best first. Equal ones keep the server's order.
///
/// They are the listed models of the route that serves the first name on offer. There are none if
/// that route names its model.
pub(crate) fn ranked(router: &Router, min_window: u64) -> Vec<Candidate> {
    let names = router.offered_names();
    let Some(route) = names.first().and_then(|name| router.route(name)) else {
        return Vec::new();
    };
    let server = match route.targets.first() {
        Some(target) if !matches!(target.model, ModelChoice::Named(_)) => {
            target.upstream.snapshot()
        }
        _ => return Vec::new(),
    };
    let mut candidates = Vec::new();
    for listed in server.catalog.iter() {
        let takes_route = router
            .route(&listed.id)
            .is_some_and(|it| std::ptr::eq(it, route));
        if listed.chat && takes_route && candidates.len() < MAX_CANDIDATES {
            let model = server.model(&listed.id);
            candidates.push(Candidate::new(model, &listed.id, &server));
        }
    }
    candidates.sort_by_key(|candidate| Reverse(candidate.merit(min_window)));
    candidates
}

/// The heading of a table of `candidates`, and a row for each.
pub fn table(candidates: &[Candidate], min_window: u64) -> (String, Vec<String>) {
    let names = candidates.iter().map(|it| it.shown_name().chars().count());
    let width = names.max().unwrap_or(0).clamp(5, 60);
    let line = |name: &str, size: &str, window: &str, tools: &str, note: &str| {
        let line = format!("{name:<width$.width$}  {size:>6}  {window:>9}  {tools:<5}  {note}");
        line.trim_end().to_owned()
    };
    let row = |candidate: &Candidate| {
        let unknown = || "?".to_owned();
        let size = candidate.parameters.map_or_else(unknown, figures::size);
        let window = candidate.largest_window();
        let tools = match candidate.has_tools() {
            Some(true) => "yes",
            Some(false) => "no",
            None => "?",
        };
        let note = if candidate.is_in_cloud() {
            "runs in the cloud"
        } else if candidate.fits(min_window) == Some(false) {
            "window too small"
        } else {
            ""
        };
        let window = window.map_or_else(unknown, figures::grouped);
        line(&candidate.shown_name(), &size, &window, tools, note)
    };
    let heading = line("MODEL", "SIZE", "WINDOW", "TOOLS", "");
    (heading, candidates.iter().map(row).collect())
}

/// The largest size that a name states, as `30b` in `qwen3-30b-a3b`, or `8x7B`.
fn size_in_name(name: &str) -> Option<u64> {
    let name = name.to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    words.filter_map(size_of_word).max()
}

fn size_of_word(word: &str) -> Option<u64> {
    let (number, rest) = word.split_at(word.find(['b', 'm'])?);
    let unit = match rest.split('.').next()? {
        "b" => 1e9,
        "m" => 1e6,
        _ => return None,
    };
    let (experts, each) = number.split_once('x').unwrap_or(("1", number));
    if !each.bytes().all(|it| it.is_ascii_digit() || it == b'.') {
        return None;
    }
    let experts = f64::from(experts.parse::<u16>().ok()?);
    Some((experts * each.parse::<f64>().ok()? * unit) as u64)
}
