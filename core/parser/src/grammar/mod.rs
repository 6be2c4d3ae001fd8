//! A grammar for a reply's calls, with which an inference engine constrains what the model generates.
//!
//! It is built from the form in the family's row (`family::form`), the tools and the parser's options.
//! `tag` has XGrammar's format, and `schema` adapts a tool's schema to it. It may use `parser` and
//! everything below that.

mod schema;
mod tag;
#[cfg(test)]
mod tests;

use self::tag::{Tag, ToolParts};
use crate::family::{Family, Form, Part, Table};
use crate::gate::Gate;
use crate::{Error, Event, Parser, ParserOptions, Tool, ToolChoice, ToolSpec, Tools};

/// The line breaks that a template puts after the reasoning.
const GAP: &str = r"[ \n]{0,4}";
/// An answer that cannot be taken for a call with no marker.
const NOT_JSON: &str = r"[^{\[\s][\s\S]*";
/// A count in XGrammar has 32 bits, and no reply has more calls than this.
const MAX_CALLS: usize = 1 << 10;
/// So many alternatives of each choice in a form are tried on the parser.
const SAMPLES: usize = 3;

/// What an inference engine needs to make a model write only valid calls. See [`Parser::grammar`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallGrammar {
    /// The strings with which the calls begin, for an engine that applies a grammar only from there.
    /// There is none if the family's calls have no marker, or if no tool may be called.
    pub triggers: Vec<String>,
    /// The whole reply as an XGrammar structural tag, in JSON.
    pub structural_tag: String,
}

impl Parser {
    /// The grammar of a reply whose calls this parser reads without any repair.
    ///
    /// The reply is any reasoning and prose, and then the calls, in the form of the family that
    /// [`Families::only`](crate::Families::only) named first. The grammar follows the tools' schemas, and
    /// the options `tool_choice`, `max_calls` and `starts_in_reasoning`.
    ///
    /// ```
    /// use toolgate_parser::{Families, Parser, ParserOptions, Tools};
    ///
    /// let mut options = ParserOptions::default();
    /// options.families = Families::default().only("hermes")?;
    /// let parser = Parser::for_text(Tools::from_json(r#"{"ls": {}}"#)?, options);
    /// assert_eq!(parser.grammar()?.triggers, ["<tool_call>"]);
    /// # Ok::<(), toolgate_parser::Error>(())
    /// ```
    ///
    /// # Errors
    /// When no family was named, its arguments are not JSON, or a tool's name cannot be written in it.
    pub fn grammar(&self) -> Result<CallGrammar, Error> {
        let gate = self.round.gate();
        let families = gate.families();
        let family = families.chosen().ok_or_else(|| {
            Error::invalid_request("a grammar needs the model's family, such as \"hermes\"")
        })?;
        let form = family.form().ok_or_else(|| {
            Error::invalid_request(format!(
                "family {:?} does not write its arguments as JSON, so it has no grammar",
                family.name
            ))
        })?;
        let tools: Vec<&ToolSpec> = gate.callable_tools().collect();
        check_names(&tools, family, &form, gate)?;

        let mut triggers = Vec::new();
        if !form.trigger.is_empty() {
            triggers.push(form.trigger.clone());
        }
        let format = if tools.is_empty() {
            Tag::AnyText {
                excludes: std::mem::take(&mut triggers),
            }
        } else {
            let answer = answer(&tools, &form, gate.options())?;
            after_reasoning(answer, reasoning_markers(&form, families), gate.options())
        };
        Ok(CallGrammar {
            triggers,
            structural_tag: format.into_document(),
        })
    }
}

/// The answer: the calls, and before or in place of them any prose that the tool choice allows.
fn answer(tools: &[&ToolSpec], form: &Form, options: &ParserOptions) -> Result<Tag, Error> {
    let mut each_call = Vec::new();
    for tool in tools {
        let parts = ToolParts {
            name: tool.upstream_name(),
            schema: schema::for_xgrammar(tool)?,
        };
        each_call.push(Tag::of_parts(&form.call, Some(&parts)));
    }
    let call = Tag::one_of(each_call);
    let mut calls = vec![Tag::of_parts(&form.start, None), call.clone()];
    if let Some(between) = &form.between
        && options.max_calls > 1
    {
        calls.push(Tag::Repeat {
            min: 0,
            max: options.max_calls.min(MAX_CALLS) - 1,
            content: Box::new(Tag::sequence([Tag::text(between), call])),
        });
    }
    calls.push(Tag::of_parts(&form.end, None));
    let calls = Tag::sequence(calls);
    let must_call = options.tool_choice != ToolChoice::Auto;
    if form.trigger.is_empty() && must_call {
        return Ok(calls);
    }
    if form.trigger.is_empty() {
        return Ok(Tag::one_of([calls, Tag::regex(NOT_JSON)]));
    }
    if !must_call
        && form
            .trigger
            .starts_with(|first: char| first.is_ascii_alphanumeric())
    {
        return Ok(at_line_start(&form.trigger, calls));
    }
    // The one tag holds all the calls, and ends the reply. Prose after a call would cut the round.
    Ok(Tag::Triggered {
        triggers: vec![form.trigger.clone()],
        tags: vec![Tag::between(&form.trigger, calls, "")],
        at_least_one: must_call,
        stop_after_first: true,
    })
}

/// Prose, or `calls` at the start of a line. A trigger that starts with a letter counts nowhere else.
fn at_line_start(trigger: &str, calls: Tag) -> Tag {
    let prose = Tag::AnyText {
        excludes: vec![trigger.into()],
    };
    let lines = Tag::sequence([prose.clone(), Tag::text("\n")]);
    let before = Tag::one_of([Tag::text(""), lines]);
    Tag::one_of([prose, Tag::sequence([before, Tag::text(trigger), calls])])
}

/// Lets the model think first. Its reasoning is free text, in which a trigger does nothing.
fn after_reasoning(answer: Tag, [opener, closer]: [String; 2], options: &ParserOptions) -> Tag {
    let reasoning = |opener| {
        let text = Tag::AnyText {
            excludes: Vec::new(),
        };
        Tag::sequence([Tag::between(opener, text, &closer), Tag::regex(GAP)])
    };
    if options.starts_in_reasoning {
        Tag::sequence([reasoning(""), answer])
    } else if opener.is_empty() {
        answer
    } else {
        Tag::sequence([Tag::one_of([reasoning(&opener), Tag::text("")]), answer])
    }
}

/// The markers of reasoning of the model's own row, or else of the row that lends them to it.
fn reasoning_markers(form: &Form, families: &Table) -> [String; 2] {
    if let Some(markers) = &form.reasoning {
        return markers.clone();
    }
    let mut rows = families.chosen().into_iter().chain(families.iter());
    rows.find(|row| !row.reasoning.close.is_absent())
        .map(|row| {
            [
                row.reasoning.open.spelling(),
                row.reasoning.close.spelling(),
            ]
        })
        .unwrap_or_default()
}

/// Writes sample calls to each tool in `form`, and requires that they are read back. That fails for
/// a name that the markup cannot hold, and for a user's row whose form does not match its markers.
fn check_names(
    tools: &[&ToolSpec],
    family: &Family,
    form: &Form,
    gate: &Gate,
) -> Result<(), Error> {
    let options = ParserOptions {
        families: gate.options().families.clone(),
        ..ParserOptions::default()
    };
    let count = if form.between.is_some() { 2 } else { 1 };
    let arguments: Vec<String> = (0..count).map(|at| format!(r#"{{"a": {at}}}"#)).collect();
    for tool in tools {
        let name = tool.upstream_name();
        let stand_in = Tools::from_iter([Tool::new(name, r#"{"properties": {"a": {}}}"#)?]);
        for choice in 0..SAMPLES {
            let text = sample(form, name, &arguments, choice);
            if read_back(&text, &stand_in, &options) != arguments {
                return Err(Error::invalid_request(format!(
                    "a call to {name:?} in the form of family {:?} would not be read back: {text:?}. \
                     Rename the tool, or correct `writes` in the family's row",
                    family.name
                )));
            }
        }
    }
    Ok(())
}

/// One call for each of `arguments`. It takes alternative number `choice` wherever there are so many.
fn sample(form: &Form, name: &str, arguments: &[String], choice: usize) -> String {
    fn write(parts: &[Part], name: &str, arguments: &str, choice: usize) -> String {
        let written = parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Choice(choices) => {
                let taken = choices.get(choice).or(choices.last());
                taken.map_or_else(String::new, |parts| write(parts, name, arguments, choice))
            }
            Part::Name => tag::escaped(name),
            Part::Arguments => arguments.into(),
            Part::Number => "0".into(),
        });
        written.collect()
    }
    let calls: Vec<String> = arguments
        .iter()
        .map(|arguments| write(&form.call, name, arguments, choice))
        .collect();
    let [start, end] = [&form.start, &form.end].map(|parts| write(parts, "", "", choice));
    let between = form.between.as_deref().unwrap_or_default();
    format!("{}{start}{}{end}", form.trigger, calls.join(between))
}

/// The arguments of each call in `text` that needs no repair.
fn read_back(text: &str, tools: &Tools, options: &ParserOptions) -> Vec<String> {
    let mut parser = Parser::for_text(tools.clone(), options.clone());
    parser.feed_text(text);
    parser.finish();
    let mut arguments = Vec::new();
    while let Some(event) = parser.poll() {
        match event {
            Event::Call(call) if call.repairs.is_empty() => arguments.push(call.arguments),
            _ => {}
        }
    }
    arguments
}
