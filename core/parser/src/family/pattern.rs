//! The small language in which a family's markers are written.
//!
//! Text stands for itself, and a lower-case letter for either case. A space stands for any whitespace
//! or none, `(a,b)` for the first choice that fits, and `{…}` for a placeholder.
//!
//! It uses only `cursor`.

use std::collections::BTreeSet;
use std::iter::Peekable;
use std::str::Chars;

use super::cursor::{Cursor, Miss, Scan, require};

const MAX_BYTES: usize = 400;
const MAX_STARTS: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Text(String),
    Space,
    Choice(Vec<Vec<Element>>),
    Hole(Placeholder),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    Name,
    Key,
    Type,
    Word,
    /// The rest of a tag, up to its `>`.
    Attributes,
    /// What has been read is surely a call.
    Sure,
    /// This and the next two stand only in a form, which is never read.
    Call,
    Arguments,
    Number,
}

type Placeholders = &'static [(&'static str, Placeholder)];

const IN_FORMS: Placeholders = &[
    ("call", Placeholder::Call),
    ("name", Placeholder::Name),
    ("arguments", Placeholder::Arguments),
    ("number", Placeholder::Number),
];

const IN_MARKERS: Placeholders = &[
    ("name", Placeholder::Name),
    ("key", Placeholder::Key),
    ("type", Placeholder::Type),
    ("word", Placeholder::Word),
    ("attributes", Placeholder::Attributes),
    ("!", Placeholder::Sure),
];

/// The default matches nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pattern(Option<Vec<Element>>);

/// What a pattern's placeholders stood for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Found<'a> {
    /// The tool's name, and where it starts.
    pub(crate) name: Option<(&'a str, usize)>,
    pub(crate) key: &'a str,
    pub(crate) kind: Option<&'a str>,
}

impl Pattern {
    /// Empty text gives a pattern that matches nothing.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let elements = parse(text, IN_MARKERS)?;
        if elements.is_empty() {
            return Ok(Self::default());
        }
        let pattern = Self(Some(elements));
        pattern
            .starts(usize::MAX, true)
            .ok_or("it has too many choices")?;
        Ok(pattern)
    }

    /// The elements of a field of a family's form.
    pub(super) fn parse_form(text: &str) -> Result<Vec<Element>, String> {
        parse(text, IN_FORMS)
    }

    pub(super) fn elements(&self) -> &[Element] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.0.is_none()
    }

    /// Reads the pattern at the cursor. After a miss the cursor may have moved.
    #[inline]
    pub(crate) fn read<'a>(&self, cursor: &mut Cursor<'a>) -> Scan<Found<'a>> {
        let mut found = Found::default();
        read(self.0.as_deref().ok_or(Miss::No)?, cursor, &mut found)?;
        Ok(found)
    }

    /// Moves past the pattern if it matches here, and says whether it did.
    #[inline]
    pub(crate) fn take(&self, cursor: &mut Cursor<'_>) -> Scan<bool> {
        Ok(cursor.maybe(|cursor| self.read(cursor))?.is_some())
    }

    pub(crate) fn stands_at(&self, mut cursor: Cursor<'_>) -> Scan<bool> {
        self.take(&mut cursor)
    }

    /// Whether a match is surely a call.
    pub(crate) fn is_sure(&self) -> bool {
        self.has(Placeholder::Sure)
    }

    pub(super) fn has(&self, placeholder: Placeholder) -> bool {
        fn has(elements: &[Element], wanted: Placeholder) -> bool {
            elements.iter().any(|element| match element {
                Element::Choice(choices) => choices.iter().any(|choice| has(choice, wanted)),
                element => *element == Element::Hole(wanted),
            })
        }
        has(self.elements(), placeholder)
    }

    /// Each byte that a match can start with, in lower case. `None` stands for a start that is not fixed.
    pub(super) fn first_bytes(&self) -> impl Iterator<Item = Option<u8>> {
        self.starts(1, true)
            .into_iter()
            .flatten()
            .map(|start| start.first().copied())
    }

    /// Each way that a match can start, in lower case, as far as it is fixed and to at most `len` bytes.
    /// `None` if they are too many.
    pub(crate) fn starts(&self, len: usize, skips_spaces: bool) -> Option<BTreeSet<Vec<u8>>> {
        let Some(elements) = &self.0 else {
            return Some(BTreeSet::new());
        };
        let mut ended = BTreeSet::new();
        let open = extend(
            BTreeSet::from([Vec::new()]),
            elements,
            len,
            skips_spaces,
            &mut ended,
        )?;
        Some(open.into_iter().chain(ended).collect())
    }
}

fn parse(text: &str, known: Placeholders) -> Result<Vec<Element>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is longer than {MAX_BYTES} bytes"));
    }
    sequence(&mut text.chars().peekable(), known, false)
}

fn sequence(
    characters: &mut Peekable<Chars<'_>>,
    known: Placeholders,
    in_choice: bool,
) -> Result<Vec<Element>, String> {
    let mut elements = Vec::new();
    while let Some(character) = characters.next_if(|next| !in_choice || !matches!(next, ',' | ')'))
    {
        match character {
            ' ' => elements.push(Element::Space),
            '(' => elements.push(choice(characters, known)?),
            '{' => elements.push(placeholder(characters, known)?),
            ')' | '}' => {
                return Err(format!(
                    r"{character} closes nothing; write \{character} for the character"
                ));
            }
            '\\' => push_text(
                &mut elements,
                characters.next().ok_or("it ends in a backslash")?,
            ),
            other => push_text(&mut elements, other),
        }
    }
    Ok(elements)
}

fn push_text(elements: &mut Vec<Element>, character: char) {
    match elements.last_mut() {
        Some(Element::Text(text)) => text.push(character),
        _ => elements.push(Element::Text(character.into())),
    }
}

fn choice(characters: &mut Peekable<Chars<'_>>, known: Placeholders) -> Result<Element, String> {
    let mut choices = Vec::new();
    loop {
        choices.push(sequence(characters, known, true)?);
        match characters.next() {
            Some(',') => {}
            Some(_) => return Ok(Element::Choice(choices)),
            None => return Err(r"a ( is not closed; write \( for the character".into()),
        }
    }
}

fn placeholder(
    characters: &mut Peekable<Chars<'_>>,
    known: Placeholders,
) -> Result<Element, String> {
    let word: String = characters.take_while(|next| *next != '}').collect();
    let found = known
        .iter()
        .find(|(name, _)| *name == word)
        .map(|&(_, hole)| Element::Hole(hole));
    found.ok_or_else(|| {
        let names: Vec<String> = known
            .iter()
            .map(|(name, _)| format!("{{{name}}}"))
            .collect();
        format!(
            r"{{{word}}} is not one of {}; write \{{ for the character",
            names.join(", ")
        )
    })
}

fn read<'a>(elements: &[Element], cursor: &mut Cursor<'a>, found: &mut Found<'a>) -> Scan {
    elements.iter().try_for_each(|element| match element {
        Element::Text(text) => cursor.tag(text),
        Element::Space => cursor.space(),
        Element::Choice(choices) => {
            for choice in choices {
                let mut with_choice = *found;
                if cursor
                    .maybe(|cursor| read(choice, cursor, &mut with_choice))?
                    .is_some()
                {
                    *found = with_choice;
                    return Ok(());
                }
            }
            Err(Miss::No)
        }
        Element::Hole(hole) => fill(*hole, cursor, found),
    })
}

fn fill<'a>(hole: Placeholder, cursor: &mut Cursor<'a>, found: &mut Found<'a>) -> Scan {
    let at = cursor.at();
    match hole {
        Placeholder::Sure => cursor.committed = true,
        Placeholder::Name => found.name = Some((cursor.quoted_name()?, at)),
        Placeholder::Type => found.kind = Some(cursor.quoted_name()?),
        Placeholder::Word => _ = cursor.quoted_name()?,
        Placeholder::Key if matches!(cursor.peek()?, b'"' | b'\'') => {
            found.key = cursor.quoted_name()?
        }
        Placeholder::Key => {
            found.key = cursor.take_while(|byte| !b"<>[]\n".contains(&byte))?.trim();
            require(!found.key.is_empty() && !found.key.starts_with('/'))?;
        }
        Placeholder::Call | Placeholder::Arguments | Placeholder::Number => return Err(Miss::No),
        Placeholder::Attributes => {
            // `<tool_call_id>` and `<tool_call|>` are other tags.
            require(!cursor.peek()?.is_ascii_alphanumeric() && !b"_-|".contains(&cursor.peek()?))?;
            cursor.take_while(|byte| !b"<>\n".contains(&byte))?;
        }
    }
    Ok(())
}

/// Appends `elements` to each of the `open` starts. One that can grow no further goes to `ended`.
fn extend(
    mut open: BTreeSet<Vec<u8>>,
    elements: &[Element],
    len: usize,
    skips_spaces: bool,
    ended: &mut BTreeSet<Vec<u8>>,
) -> Option<BTreeSet<Vec<u8>>> {
    for element in elements {
        open = match element {
            Element::Text(text) => {
                let grown = |start: Vec<u8>| {
                    start
                        .into_iter()
                        .chain(text.to_ascii_lowercase().into_bytes())
                        .take(len)
                        .collect()
                };
                open.into_iter().map(grown).collect()
            }
            Element::Choice(choices) => {
                let grown = choices
                    .iter()
                    .map(|choice| extend(open.clone(), choice, len, skips_spaces, ended));
                grown
                    .collect::<Option<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect()
            }
            Element::Hole(Placeholder::Sure) => open,
            Element::Space if skips_spaces => open,
            Element::Space => {
                let spaced = |start: &Vec<u8>| {
                    b" \t\r\n".map(|space| start.iter().copied().chain([space]).take(len).collect())
                };
                ended.extend(
                    open.iter()
                        .filter(|start| !start.is_empty())
                        .flat_map(spaced),
                );
                open
            }
            Element::Hole(_) => {
                ended.append(&mut open);
                open
            }
        };
        if open.len() + ended.len() > MAX_STARTS {
            return None;
        }
    }
    Some(open)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, text: &str) -> Scan<(usize, Option<String>)> {
        let mut cursor = Cursor::new(text, 0);
        let found = Pattern::parse(pattern).unwrap().read(&mut cursor)?;
        Ok((cursor.at(), found.name.map(|(name, _)| name.to_owned())))
    }

    #[test]
    fn each_element_matches_what_it_stands_for() {
        assert_eq!(
            read("<a(b,c,) {name}>", "<AC \n'x y'>z"),
            Ok((11, Some("x y".into())))
        );
        assert_eq!(read("(a{name}!,a)", "ab?"), Ok((1, None)));
        assert_eq!(read(r"\(a,b\)", "(a,b)"), Ok((5, None)));
        assert_eq!(read("[A]", "[a]"), Err(Miss::No));
        assert_eq!(read("(abc,a)", "ab"), Err(Miss::More));
        assert_eq!(read("", ""), Err(Miss::No));
    }

    #[test]
    fn a_bad_pattern_says_what_is_wrong() {
        let many = "(a,b)".repeat(10);
        for (pattern, words) in [
            ("(a", "not closed"),
            ("a)", "closes nothing"),
            ("{x}", "{name}"),
            (&many, "too many"),
        ] {
            assert!(
                Pattern::parse(pattern).unwrap_err().contains(words),
                "{pattern}"
            );
        }
    }
}
