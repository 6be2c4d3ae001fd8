//! The models that an upstream lists, and how a name is found among them.

pub(crate) const THINKING_SUFFIX: &str = "-thinking";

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
}

/// The listed model that `name` means, alone or with `-thinking`, in any letter case.
pub(crate) fn find<'a>(listed: &'a [Model], name: &str) -> Option<&'a Model> {
    find_exactly(listed, name).or_else(|| find_exactly(listed, without_suffix(name)?))
}

/// `name` in the letter case that the upstream knows, if it lists it.
pub(crate) fn spelling(listed: &[Model], name: &str) -> Option<String> {
    let model = find(listed, name)?;
    let suffix = if model.id.len() == name.len() { "" } else { THINKING_SUFFIX };
    Some(format!("{}{suffix}", model.id))
}

fn find_exactly<'a>(listed: &'a [Model], name: &str) -> Option<&'a Model> {
    let same_case = listed.iter().find(|model| model.id == name);
    same_case.or_else(|| listed.iter().find(|model| model.id.eq_ignore_ascii_case(name)))
}

pub(crate) fn without_suffix(name: &str) -> Option<&str> {
    let (base, suffix) = name.split_at_checked(name.len().checked_sub(THINKING_SUFFIX.len())?)?;
    suffix.eq_ignore_ascii_case(THINKING_SUFFIX).then_some(base)
}
