//! The models that an upstream lists, and how a name is found among them.

use super::facts::{Facts, Published};
use super::quirk::Quirks;

pub(crate) const THINKING_SUFFIX: &str = "-thinking";
/// Ollama lists a model with this tag, and takes its name without.
const USUAL_TAG: &str = ":latest";

/// One model that the upstream lists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Model {
    /// The name to ask for.
    pub id: String,
    /// Its context window in tokens, where the upstream says.
    pub context_window: Option<u64>,
    /// The most tokens it writes in one reply, where the upstream says.
    pub max_output_tokens: Option<u64>,
    /// Whether it can chat, unlike an embedding or image model.
    pub chat: bool,
    /// Whether its name with `-thinking` added turns reasoning on.
    pub thinking: bool,
    /// The quirks of the kind of server that the list was recognised as coming from.
    pub(crate) quirks: Quirks,
    pub(crate) facts: Facts,
}

impl Model {
    /// A model of which only the name is known.
    pub(crate) fn named(id: &str) -> Self {
        Self {
            id: id.into(),
            context_window: None,
            max_output_tokens: None,
            chat: true,
            thinking: false,
            quirks: Quirks::default(),
            facts: Facts::default(),
        }
    }

    /// Adds the answer of the server's own route. A window that the list gave stands.
    pub(super) fn add_answer(&mut self, answer: Published) {
        self.facts.asked = Some(answer);
        let is_listed =
            self.context_window.is_some() && self.facts.window_path != Some(answer.source);
        if answer.window.is_some() && !is_listed {
            self.context_window = answer.window;
            self.facts.window_path = Some(answer.source);
        }
    }
}

/// The listed model that `name` means, alone or with `-thinking`, in any letter case.
pub(crate) fn find<'a>(listed: &'a [Model], name: &str) -> Option<&'a Model> {
    find_exactly(listed, name).or_else(|| find_exactly(listed, without_suffix(name)?))
}

/// `name` in the letter case that the upstream knows, if it lists it.
pub(crate) fn spelling(listed: &[Model], name: &str) -> Option<String> {
    let with_suffix = || Some(format!("{}{THINKING_SUFFIX}", find(listed, name)?.id));
    find_exactly(listed, name)
        .map(|model| model.id.clone())
        .or_else(with_suffix)
}

/// `name` as the upstream spells it, or unchanged if the upstream does not list it.
pub(crate) fn spelled_as_listed(name: &str, listed: &[Model]) -> String {
    spelling(listed, name).unwrap_or_else(|| name.to_owned())
}

/// Every name that a turn can ask this upstream for, `-thinking` variants included.
pub(crate) fn chat_names(listed: &[Model]) -> Vec<String> {
    let mut names = Vec::new();
    for model in listed.iter().filter(|model| model.chat) {
        names.push(model.id.clone());
        let variant = format!("{}{THINKING_SUFFIX}", model.id);
        if model.thinking && listed.iter().all(|other| other.id != variant) {
            names.push(variant);
        }
    }
    names
}

fn find_exactly<'a>(listed: &'a [Model], name: &str) -> Option<&'a Model> {
    let same_case = listed.iter().find(|model| model.id == name);
    let any_case = || {
        listed
            .iter()
            .find(|model| model.id.eq_ignore_ascii_case(name))
    };
    let untagged = || listed.iter().find(|model| is_same_name(&model.id, name));
    same_case.or_else(any_case).or_else(untagged)
}

pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    without_tag(one).eq_ignore_ascii_case(without_tag(other))
}

fn without_tag(name: &str) -> &str {
    name.strip_suffix(USUAL_TAG).unwrap_or(name)
}

pub(crate) fn without_suffix(name: &str) -> Option<&str> {
    let (base, suffix) = name.split_at_checked(name.len().checked_sub(THINKING_SUFFIX.len())?)?;
    suffix.eq_ignore_ascii_case(THINKING_SUFFIX).then_some(base)
}
