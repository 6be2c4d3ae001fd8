//! How a family's models write their calls. A row's markers are lenient, because they must read every
//! slip. A grammar must produce one right form, which the row's `writes` gives. It uses `pattern`.

use serde::Deserialize;

use super::pattern::{Element, Pattern, Placeholder};
use super::row::{Family, Grammar};

/// What `{call}` stands for.
const CALL_OBJECT: &str = r#"\{"name":( ,)"{name}",( ,)"arguments":( ,){arguments}\}"#;

/// A piece of a form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Text(String),
    Choice(Vec<Vec<Part>>),
    Name,
    Arguments,
    /// A count of the calls, which is not read.
    Number,
}

/// The calls of one reply are `trigger`, `start`, each `call` with `between` between them, and `end`.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    /// Empty if the calls are the whole answer.
    pub(crate) trigger: String,
    pub(crate) start: Vec<Part>,
    pub(crate) call: Vec<Part>,
    /// `None` if a reply has only one call.
    pub(crate) between: Option<String>,
    pub(crate) end: Vec<Part>,
    /// The opener and the closer of reasoning, if the row's markers do not spell them.
    pub(crate) reasoning: Option<[String; 2]>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenForm {
    #[serde(default)]
    start: String,
    call: String,
    between: Option<String>,
    #[serde(default)]
    end: String,
    reasoning: Option<[String; 2]>,
}

impl Form {
    /// An error starts with the name of the bad field.
    pub(super) fn read(written: WrittenForm, is_whole_answer: bool) -> Result<Self, String> {
        let field = |name, text| parse(text).map_err(|problem| format!("writes.{name}: {problem}"));
        let mut start = field("start", &written.start)?;
        let (call, end) = (field("call", &written.call)?, field("end", &written.end)?);
        if !has(&call, &Part::Name) || !has(&call, &Part::Arguments) {
            return Err("writes.call: it needs {call}, or {name} and {arguments}".into());
        }
        let names_call = |parts| has(parts, &Part::Name) || has(parts, &Part::Arguments);
        if names_call(&start) || names_call(&end) {
            return Err("writes: only call may hold {call}, {name} and {arguments}".into());
        }
        let mut trigger = String::new();
        if !is_whole_answer {
            trigger = take_leading_text(&mut start)
                .ok_or("writes.start: it must begin with text, which is the trigger")?;
        }
        Ok(Self {
            trigger,
            start,
            call,
            between: written.between,
            end,
            reasoning: written.reasoning,
        })
    }

    /// The plainest form that the markers of a JSON family describe, for a row with no `writes`.
    fn of_markers(family: &Family) -> Option<Self> {
        if family.grammar != Some(Grammar::Json) {
            return None;
        }
        let mut start = plainest(family.section.open.elements());
        let mut call = plainest(family.call.open.elements());
        let mut end = plainest(family.call.close.elements());
        let payload = if has(&call, &Part::Name) {
            vec![Part::Arguments]
        } else {
            parse("( ,\n,){call}").ok()?
        };
        let mut between = Some(String::new());
        if family.is_list {
            start.append(&mut call);
            start.push(Part::Text("[".into()));
            call = payload;
            between = Some(",".into());
            end.insert(0, Part::Text("]".into()));
        } else {
            call.extend(payload);
            call.push(optional_space());
            call.append(&mut end);
            call.push(optional_space());
        }
        end.extend(plainest(family.section.close.elements()));

        let mut trigger = String::new();
        if family.is_whole_answer {
            if !family.is_list {
                between = None;
            }
        } else if start.is_empty() {
            trigger = take_leading_text(&mut call)?;
            between = Some(trigger.clone());
        } else {
            trigger = take_leading_text(&mut start)?;
        }
        Some(Self {
            trigger,
            start,
            call,
            between,
            end,
            reasoning: None,
        })
    }
}

impl Family {
    /// `None` if its arguments are not JSON.
    pub(crate) fn form(&self) -> Option<Form> {
        self.writes.clone().or_else(|| Form::of_markers(self))
    }
}

impl Pattern {
    /// The shortest text that it matches, if it has no placeholder that needs a value.
    pub(crate) fn spelling(&self) -> String {
        let texts = plainest(self.elements())
            .into_iter()
            .map(|part| match part {
                Part::Text(text) => text,
                _ => String::new(),
            });
        texts.collect()
    }
}

/// Reads a field of `writes`. It is a pattern in which every character stands for itself.
fn parse(text: &str) -> Result<Vec<Part>, String> {
    exact(&Pattern::parse_form(text)?)
}

fn exact(elements: &[Element]) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    for element in elements {
        match element {
            Element::Text(text) => push_text(&mut parts, text),
            Element::Space => push_text(&mut parts, " "),
            Element::Choice(choices) => {
                let choices = choices.iter().map(|choice| exact(choice));
                parts.push(Part::Choice(choices.collect::<Result<_, _>>()?));
            }
            Element::Hole(Placeholder::Call) => parts.extend(parse(CALL_OBJECT)?),
            Element::Hole(Placeholder::Arguments) => parts.push(Part::Arguments),
            Element::Hole(Placeholder::Number) => parts.push(Part::Number),
            Element::Hole(_) => parts.push(Part::Name),
        }
    }
    Ok(parts)
}

/// A marker without whatever is optional in it, and with the first of each other choice.
fn plainest(elements: &[Element]) -> Vec<Part> {
    fn add(elements: &[Element], parts: &mut Vec<Part>) {
        for element in elements {
            match element {
                Element::Text(text) => push_text(parts, text),
                Element::Space if !parts.is_empty() => parts.push(optional_space()),
                Element::Choice(choices) if !choices.iter().any(Vec::is_empty) => {
                    add(choices.first().map_or(&[], Vec::as_slice), parts);
                }
                Element::Hole(Placeholder::Name) => parts.push(Part::Name),
                Element::Hole(Placeholder::Word) => parts.push(Part::Number),
                _ => {}
            }
        }
    }
    let mut parts = Vec::new();
    add(elements, &mut parts);
    parts
}

fn optional_space() -> Part {
    let text = |text: &str| vec![Part::Text(text.into())];
    Part::Choice(vec![Vec::new(), text(" "), text("\n")])
}

fn push_text(parts: &mut Vec<Part>, more: &str) {
    match parts.last_mut() {
        Some(Part::Text(text)) => text.push_str(more),
        _ => parts.push(Part::Text(more.into())),
    }
}

fn take_leading_text(parts: &mut Vec<Part>) -> Option<String> {
    let Some(Part::Text(text)) = parts.first().cloned() else {
        return None;
    };
    parts.remove(0);
    Some(text)
}

fn has(parts: &[Part], wanted: &Part) -> bool {
    parts.iter().any(|part| match part {
        Part::Choice(choices) => choices.iter().any(|choice| has(choice, wanted)),
        part => part == wanted,
    })
}
