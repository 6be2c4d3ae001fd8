//! Reads the start of a call, as far as it takes to know that it is one.
//!
//! It uses the families' patterns, and asks the gate which tools exist.

use super::{Context, Position};
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::family::{FamilyId, Grammar, Pattern};
use crate::gate::{Written, envelope};
use crate::json::is_space;

pub(super) const FENCE: &str = "```";

/// What came before a JSON payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lead {
    Opener,
    /// The bracket or a comma of a list of calls.
    List,
    /// No marker. The payload is a call only if a closer follows it or it is the whole answer.
    Nothing,
}

#[derive(Clone, Debug)]
pub(super) struct Header {
    pub(super) family: FamilyId,
    /// The tool's name, and where it starts.
    pub(super) name: Option<(String, usize)>,
    /// Where the arguments start.
    pub(super) start: usize,
    pub(super) lead: Lead,
    pub(super) in_section: bool,
    pub(super) is_fenced: bool,
    /// There is a line break between the name and the arguments.
    pub(super) has_line_break: bool,
    /// Where the call ends, if its closer follows its name.
    pub(super) ends_at: Option<usize>,
    /// The marker says that this is a call, but no payload follows it.
    pub(super) lacks_payload: bool,
}

impl Header {
    fn new(family: FamilyId, lead: Lead, start: usize) -> Self {
        Self {
            family,
            name: None,
            start,
            lead,
            in_section: false,
            is_fenced: false,
            has_line_break: false,
            ends_at: None,
            lacks_payload: false,
        }
    }

    pub(super) fn read(id: FamilyId, cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Self> {
        let family = &context.families[id];
        let grammar = family.grammar.ok_or(Miss::No)?;
        if family.is_whole_answer {
            return Self::whole_answer(id, *cursor, context);
        }
        let in_section = family.section.open.take(cursor)?;
        if in_section {
            cursor.space()?;
            cursor.committed |= context.families.may_start(cursor.peek()?);
        }
        let name = family
            .call
            .open
            .read(cursor)?
            .name
            .map(|(name, at)| (unnumbered(name, context), at));
        let is_known = name.is_some_and(|(name, _)| context.gate.knows(name));
        let is_sure = family.call.open.is_sure();
        cursor.committed |= is_known && context.position.at_line_start && grammar == Grammar::Tags;
        let has_line_break = cursor.take_while(is_space)?.contains('\n');
        let name = name.map(|(name, at)| (name.to_owned(), at));
        let mut header = Self {
            name,
            in_section,
            has_line_break,
            ..Self::new(id, Lead::Opener, cursor.at())
        };
        // After prose, markup around a word that is no tool's name only describes the format.
        let may_be_meant = is_sure || in_section || is_known || !context.position.after_prose;
        if header.name.is_some() && family.call.close.take(cursor)? {
            require(may_be_meant)?;
            header.ends_at = Some(cursor.at());
            return Ok(header);
        }
        match grammar {
            Grammar::Json if header.name.is_none() => header.read_payload(cursor, context)?,
            // A header with `{!}` is a call, however broken its arguments are.
            Grammar::Json => {
                let has_object = cursor.maybe(|cursor| header.read_object(cursor))?.is_some();
                require(has_object || is_sure)?;
                header.lacks_payload = !has_object && cursor.peek()? != b'{';
            }
            Grammar::Tags | Grammar::Elements => {
                cursor.committed |= cursor.peek()? == family.tag_start;
                require(may_be_meant || !family.has_cdata)?;
                require(family.value.open.stands_at(*cursor)?)?;
            }
            Grammar::Quoted => require(cursor.peek()? == b'{')?,
            Grammar::Python => _ = python_call(cursor)?,
        }
        Ok(header)
    }

    /// The next object of a list, or of a run of objects after one opener.
    pub(super) fn next_item(
        (id, lead): (FamilyId, Lead),
        cursor: &mut Cursor<'_>,
        context: &Context<'_>,
    ) -> Scan<Self> {
        if !(lead == Lead::List && cursor.maybe_tag(",")?) {
            require(cursor.sees(|cursor| joined_object(cursor, context))?)?;
            cursor.maybe(|cursor| cursor.any(&[",", ";"]))?;
        }
        let mut header = Self::new(id, lead, 0);
        header.read_object(cursor)?;
        Ok(header)
    }

    /// A call object with no opener. It is a call if the taught closer follows it, or if it is the whole answer.
    pub(super) fn openerless(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Self> {
        let position = context.position;
        require(position.at_line_start || !position.after_prose || position.right_after_block)?;
        let reads_taught = context.families[context.families.taught].grammar.is_some();
        require(reads_taught || context.may_be_bare_call())?;
        require(cursor.sees(|cursor| call_object(cursor, context))?)?;
        let mut header = Self::new(context.families.taught, Lead::Nothing, 0);
        header.read_object(cursor)?;
        Ok(header)
    }

    pub(super) fn closer<'a>(&self, context: &Context<'a>) -> &'a Pattern {
        let family = &context.families[self.family];
        if self.lead == Lead::Nothing {
            &family.trailer
        } else {
            &family.call.close
        }
    }

    pub(super) fn tool(&self) -> Option<&str> {
        self.name.as_ref().map(|(name, _)| name.as_str())
    }

    /// Where a quotation of the call would start.
    pub(super) fn payload_start(&self) -> usize {
        self.name.as_ref().map_or(self.start, |(_, at)| *at)
    }

    fn whole_answer(id: FamilyId, mut cursor: Cursor<'_>, context: &Context<'_>) -> Scan<Self> {
        let family = &context.families[id];
        let cursor = &mut cursor;
        require(context.position.at_answer_start() && !context.gate.options().json_output)?;
        match family.grammar {
            // `[Point(x=1)]` is an answer, so the first name must be a tool's.
            Some(Grammar::Python) => {
                require(cursor.peek()? == b'[' && context.gate.knows(python_call(cursor)?))?
            }
            _ if family.call.open.is_absent() => {
                cursor.tag("[")?;
                cursor.space()?;
                call_object(cursor, context)?;
            }
            _ => _ = named_object(&family.call.open, cursor, context)?,
        }
        Ok(Self::new(id, Lead::Nothing, 0))
    }

    /// An object, a list of them, or a name and an object.
    fn read_payload(&mut self, cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan {
        if cursor.maybe_tag("[")? {
            self.lead = Lead::List;
            return self.read_object(cursor);
        }
        require(!context.families[self.family].is_list)?;
        if cursor.maybe(|cursor| self.read_object(cursor))?.is_some() {
            return Ok(());
        }
        cursor.committed |= context.gate.knows(cursor.name_so_far());
        let at = cursor.at();
        self.name = Some((cursor.name()?.to_owned(), at));
        self.read_object(cursor)
    }

    /// Reads up to the `{` of a payload that must follow here.
    fn read_object(&mut self, cursor: &mut Cursor<'_>) -> Scan {
        cursor.space()?;
        let is_fenced = self.lead == Lead::Opener && cursor.maybe_tag(FENCE)?;
        if is_fenced {
            cursor.take_while(|byte| byte.is_ascii_alphanumeric())?;
            cursor.space()?;
        }
        require(cursor.peek()? == b'{')?;
        cursor.committed |= self.lead != Lead::Nothing;
        require(cursor.sees(object_start)?)?;
        self.start = cursor.at();
        self.is_fenced = is_fenced;
        Ok(())
    }
}

/// Whether a call with a marker starts here, inside or after another.
pub(super) fn opens_call(cursor: Cursor<'_>, context: &Context<'_>) -> Scan<bool> {
    let context = Context {
        position: Position {
            after_prose: true,
            ..context.position
        },
        ..*context
    };
    cursor.peek()?;
    for id in context.families.candidates(cursor.rest(), false) {
        if cursor.sees(|cursor| Header::read(id, cursor, &context))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A closer of reasoning that may stand alone, since a template can put its opener in the prompt.
pub(super) fn lone_closer(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan {
    for id in context.families.candidates(cursor.rest(), false) {
        let family = &context.families[id];
        // Where a family has messages, the same token ends every kind, so alone it shows nothing.
        if family.message_end.is_absent() && family.reasoning.close.take(cursor)? {
            return Ok(());
        }
    }
    Err(Miss::No)
}

/// A value's opening tag: its key, and how it says that the value is written.
pub(super) fn value_tag<'a>(
    pattern: &Pattern,
    cursor: &mut Cursor<'a>,
) -> Scan<(&'a str, Written)> {
    let found = pattern.read(cursor)?;
    let written = found.kind.map(|kind| match kind {
        "true" | "string" | "str" => Written::AsString,
        _ => Written::AsJson,
    });
    Ok((found.key, written.unwrap_or(Written::Untyped)))
}

/// The declared tool that `prefix` names, before the `{` of its arguments.
pub(super) fn named_object<'a>(
    prefix: &Pattern,
    cursor: &mut Cursor<'a>,
    context: &Context<'_>,
) -> Scan<&'a str> {
    let name = unnumbered(prefix.read(cursor)?.name.ok_or(Miss::No)?.0, context);
    require(context.gate.knows(name))?;
    cursor.space()?;
    require(cursor.sees(object_start)?)?;
    Ok(name)
}

/// A call object, perhaps after the comma or the semicolon that joins it to another.
pub(super) fn joined_object(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan {
    cursor.maybe(|cursor| cursor.any(&[",", ";"]))?;
    cursor.space()?;
    call_object(cursor, context)
}

/// An object whose first keys are those of a call. Any other is prose, and is not held back.
pub(super) fn call_object(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan {
    cursor.tag("{")?;
    envelope_key(cursor)?;
    let short_value = cursor.maybe(|cursor| {
        require(matches!(cursor.peek()?, b'"' | b'\''))?;
        let value = cursor.quoted_name()?;
        cursor.space()?;
        cursor.tag(",")?;
        Ok(value)
    })?;
    if short_value.is_none_or(|value| context.gate.knows(value)) {
        Ok(())
    } else {
        envelope_key(cursor)
    }
}

fn envelope_key(cursor: &mut Cursor<'_>) -> Scan {
    cursor.space()?;
    cursor.maybe(|cursor| cursor.any(&["\"", "'"]))?;
    require(envelope::has_key(cursor.take_while(|byte| {
        byte.is_ascii_alphabetic() || byte == b'_'
    })?))?;
    cursor.maybe(|cursor| cursor.any(&["\"", "'"]))?;
    cursor.space()?;
    cursor.tag(":")?;
    cursor.space()
}

/// `{` and then a key or `}`, which tells a payload from `{name}` in a sentence.
fn object_start(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag("{")?;
    cursor.space()?;
    if matches!(cursor.peek()?, b'"' | b'\'' | b'}') {
        return Ok(());
    }
    require(
        !cursor
            .take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_')?
            .is_empty(),
    )?;
    cursor.maybe_tag("\"")?;
    cursor.space()?;
    cursor.tag(":")
}

/// The name in `name(`, perhaps after a list's bracket.
fn python_call<'a>(cursor: &mut Cursor<'a>) -> Scan<&'a str> {
    cursor.maybe_tag("[")?;
    cursor.space()?;
    let name = cursor.name()?;
    cursor.tag("(")?;
    Ok(name)
}

/// `Bash` for Kimi's `Bash:0`.
fn unnumbered<'a>(name: &'a str, context: &Context<'_>) -> &'a str {
    let stem = name
        .trim_end_matches(|digit: char| digit.is_ascii_digit())
        .strip_suffix(':');
    match stem {
        Some(stem) if !context.gate.knows(name) => stem,
        _ => name,
    }
}
