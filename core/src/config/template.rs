//! The text of a recipe, with placeholders such as `{model}`. It uses no other module.
//!
//! Two rules let one kind of text serve for variables, arguments and whole settings files:
//!
//! - Between double quotes, a value is escaped as in a JSON string. TOML, YAML and JavaScript read
//!   those escapes too.
//! - A line is left out if the value of one of its placeholders is not known.

use std::fmt::Write;

use toolgate_parser::named_enum;

named_enum! {
    /// A value that `launch` puts into a recipe.
    pub(crate) enum Placeholder {
        /// The gateway's root, with no `/v1`.
        Url = "url",
        /// The key that the gateway takes.
        Key = "key",
        /// The model's name.
        Model = "model",
        /// Its context window.
        Window = "window",
        /// The most tokens that the agent should ask for in one reply.
        OutputTokens = "output_tokens",
        /// The window without the output tokens.
        InputTokens = "input_tokens",
        /// The name of the model for titles and summaries.
        BackgroundModel = "background_model",
        /// Its context window.
        BackgroundWindow = "background_window",
        /// Its output tokens.
        BackgroundOutputTokens = "background_output_tokens",
        /// The private folder that holds the recipe's files.
        Files = "files",
        /// The `text` of the recipe's `lean` table. It is known only with `--lean`.
        Lean = "lean",
        /// The recipe's variables as a JSON object.
        Env = "env",
        /// The model as a catalog in Codex's format.
        CodexCatalog = "codex_catalog",
        /// The id that the agent gave its session. It is known only in `resume`.
        Session = "session",
    }
}

/// A part of a filled template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Text(String),
    /// An expression that a shell expands. A printed recipe has these for its key and its folder.
    Shell(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) struct Template {
    lines: Vec<Vec<Part>>,
}

#[derive(Clone, Debug)]
enum Part {
    Literal(String),
    Value { name: Placeholder, is_quoted: bool },
}

impl Template {
    /// The error says what would have been right.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n");
        let lines = text.split_inclusive('\n').map(parse_line);
        Ok(Self {
            lines: lines.collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn uses(&self, placeholder: Placeholder) -> bool {
        let mut parts = self.lines.iter().flatten();
        parts.any(|part| matches!(part, Part::Value { name, .. } if *name == placeholder))
    }

    /// The text with its values, or `None` if every line of it is left out.
    pub(crate) fn fill(&self, value: &dyn Fn(Placeholder) -> Option<Piece>) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        for line in &self.lines {
            let filled: Option<Vec<Piece>> = line.iter().map(|part| part.fill(value)).collect();
            for piece in filled.into_iter().flatten() {
                match (pieces.last_mut(), piece) {
                    (Some(Piece::Text(before)), Piece::Text(text)) => before.push_str(&text),
                    (_, piece) => pieces.push(piece),
                }
            }
        }
        if pieces.is_empty() && !self.lines.is_empty() {
            return None;
        }
        Some(pieces)
    }
}

impl Part {
    fn fill(&self, value: &dyn Fn(Placeholder) -> Option<Piece>) -> Option<Piece> {
        match self {
            Self::Literal(text) => Some(Piece::Text(text.clone())),
            Self::Value { name, is_quoted } => match value(*name)? {
                Piece::Text(text) if *is_quoted => Some(Piece::Text(escape(&text))),
                piece => Some(piece),
            },
        }
    }
}

fn parse_line(line: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    let mut literal = String::new();
    let mut is_quoted = false;
    let mut is_escaped = false;
    let mut rest = line;
    while let Some(character) = rest.chars().next() {
        // `${name}` and `{{name}}` are meant for the agent.
        if !literal.ends_with(['$', '{'])
            && let Some((word, after)) = word_in_braces(rest)
        {
            let name = Placeholder::from_name(word).map_err(|_| no_such_placeholder(word))?;
            parts.push(Part::Literal(std::mem::take(&mut literal)));
            parts.push(Part::Value { name, is_quoted });
            is_escaped = false;
            rest = after;
            continue;
        }
        if character == '"' && !is_escaped {
            is_quoted = !is_quoted;
        }
        is_escaped = character == '\\' && !is_escaped;
        literal.push(character);
        rest = &rest[character.len_utf8()..];
    }
    parts.push(Part::Literal(literal));
    parts.retain(|part| !matches!(part, Part::Literal(text) if text.is_empty()));
    Ok(parts)
}

/// The word and what follows it, if `text` starts with `{word}`.
fn word_in_braces(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('{')?;
    let length = inside.find(|c: char| !c.is_ascii_lowercase() && c != '_')?;
    let (word, after) = inside.split_at(length);
    if word.is_empty() {
        return None;
    }
    Some((word, after.strip_prefix('}')?))
}

fn no_such_placeholder(word: &str) -> String {
    let known: Vec<String> = Placeholder::ALL
        .iter()
        .map(|name| format!("{{{name}}}"))
        .collect();
    format!(
        "there is no placeholder {{{word:.40}}}; use one of {}",
        known.join(", ")
    )
}

/// A brace is escaped too, because opencode expands `{file:...}` anywhere in its settings, and a
/// model's name comes from the upstream.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character == '{' || character.is_control() {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
            continue;
        }
        if matches!(character, '"' | '\\') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
