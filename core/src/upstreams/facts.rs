//! What a server publishes about one of its models, and the quirks that follow from it.
//!
//! `protocol::models` reads these values. A setting overrides them, and a refusal can still add a quirk.

use toolgate_parser::named_enum;

use super::markup::CallMarkup;
use super::quirk::{Quirk, Quirks};

/// The source of what an entry of the model list says.
pub(crate) const MODEL_LIST: &str = "list";

named_enum! {
    /// Something that a model, with its chat template, has or lacks.
    pub(crate) enum Ability {
        /// The template shows the model its tools.
        Tools = "tools",
        /// The template shows the model the calls that it has made.
        PastCalls = "past_calls",
        /// The model is made for several calls in one reply.
        ParallelCalls = "parallel_calls",
        /// The template shows the model a system message.
        SystemRole = "system_role",
        /// The model sees images.
        Images = "images",
        /// The model can think before it answers.
        Reasoning = "reasoning",
    }
}

impl Ability {
    /// The quirk for a model that lacks it.
    pub(crate) fn substitute(self) -> Quirk {
        match self {
            Self::Tools => Quirk::NoTools,
            Self::PastCalls => Quirk::CallsAsText,
            Self::ParallelCalls => Quirk::OneCall,
            Self::SystemRole => Quirk::NoSystemRole,
            Self::Images => Quirk::NoImages,
            Self::Reasoning => Quirk::NoEffort,
        }
    }
}

/// A server that its model list gives away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ServerKind {
    Ollama,
    LmStudio,
    LlamaCpp,
    Vllm,
    Sglang,
}

/// What one route says of one model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Published {
    /// The route's path, or [`MODEL_LIST`].
    pub(crate) source: &'static str,
    pub(crate) window: Option<u64>,
    /// The window that the model was trained for. Its server may run it with less.
    pub(crate) trained_window: Option<u64>,
    /// The window that its Modelfile has Ollama load it with.
    pub(crate) default_window: Option<u64>,
    /// The model's size.
    pub(crate) parameters: Option<u64>,
    /// The server parses the model's own markup for calls even in a request with no tools, and fails on any other call in it.
    pub(crate) always_parses_calls: bool,
    /// The form of a call that the chat template teaches.
    pub(crate) markup: Option<&'static CallMarkup>,
    /// The chat template may end the prompt with an opener of reasoning.
    pub(crate) opens_reasoning: bool,
    abilities: [Option<bool>; Ability::ALL.len()],
}

impl Published {
    pub(crate) fn nothing(source: &'static str) -> Self {
        Self {
            source,
            ..Self::default()
        }
    }

    pub(crate) fn set(&mut self, ability: Ability, value: Option<bool>) {
        self.abilities[ability as usize] = value;
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::nothing(self.source)
    }
}

/// All that a server has published about one model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Facts {
    pub(crate) listed: Published,
    /// The answer of the server's own route, once it has been asked.
    pub(crate) asked: Option<Published>,
    /// The path that gave the window of the loaded model, if one did.
    pub(crate) window_path: Option<&'static str>,
    /// The list's `created`. Ollama changes it when a model is replaced.
    pub(crate) version: Option<u64>,
    /// The version that `asked` describes.
    pub(crate) answered_version: Option<u64>,
    /// The server that the model list was recognised as coming from.
    pub(crate) server: Option<ServerKind>,
}

impl Facts {
    /// Whether the model has `ability`, and the source that says so.
    pub(crate) fn get(&self, ability: Ability) -> Option<(bool, &'static str)> {
        let mut answers = self.asked.iter().chain([&self.listed]);
        answers.find_map(|answer| Some((answer.abilities[ability as usize]?, answer.source)))
    }

    pub(crate) fn trained_window(&self) -> Option<u64> {
        let asked = self.asked.and_then(|answer| answer.trained_window);
        asked.or(self.listed.trained_window)
    }

    pub(crate) fn parameters(&self) -> Option<u64> {
        let asked = self.asked.and_then(|answer| answer.parameters);
        asked.or(self.listed.parameters)
    }

    pub(crate) fn quirks(&self) -> Quirks {
        let mut quirks = Quirks::default();
        if self.asked.is_some_and(|answer| answer.always_parses_calls) {
            quirks |= Quirk::BracketCalls;
        }
        for &ability in Ability::ALL {
            if let Some((false, _)) = self.get(ability) {
                quirks |= ability.substitute();
            }
        }
        quirks
    }
}

/// One fact as it is in force, for the doctor and the dashboard.
#[derive(Debug, serde::Serialize)]
pub(crate) struct Fact {
    pub(crate) name: &'static str,
    /// A count of tokens for the window, and a boolean for an ability.
    pub(crate) value: serde_json::Value,
    /// `setting`, `learnt`, [`MODEL_LIST`] or the path of a route.
    pub(crate) source: &'static str,
}
