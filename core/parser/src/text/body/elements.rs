//! A block whose arguments are elements named for their keys. Objects nest, and lists repeat `item`.
//!
//! It uses the family's patterns, and leaves the values' types to the gate.

use super::{Block, Body, Progress};
use crate::family::cursor::{Cursor, Miss, Scan};
use crate::gate::{Arguments, Candidate, Parameter, Written};
use crate::text::Context;
use crate::text::header::Header;
use crate::text::leftover::BlockEnd;

#[derive(Clone, Debug)]
pub(super) struct ElementsBody {
    header: Header,
    at: usize,
    /// The end of the last tag.
    text_start: usize,
    /// The call, and each element that is open inside it.
    open: Vec<Parameter>,
    problem: Option<&'static str>,
}

impl ElementsBody {
    pub(super) fn new(header: Header) -> Self {
        Self {
            at: header.start,
            text_start: header.start,
            header,
            open: vec![Parameter::new("", "", Written::AsElement)],
            problem: None,
        }
    }

    /// Acts on the tag at `self.at`, and gives its end and whether it closes the call.
    fn at_tag(&mut self, text: &str, context: &Context<'_>) -> Scan<(usize, bool)> {
        let family = &context.families[self.header.family];
        let mut cursor = Cursor::new(text, self.at);
        let between = &text[self.text_start..self.at];
        let closes_call = self.open.len() == 1 && family.call.close.take(&mut cursor)?;
        let is_leaf = !closes_call && self.at_element_tag(&mut cursor, between, context)?;
        if !is_leaf && !between.trim().is_empty() {
            self.problem
                .get_or_insert("text stands between its elements");
        }
        Ok((cursor.at(), closes_call))
    }

    /// Opens or closes an element, and says whether it closed one that holds only the text `between`.
    fn at_element_tag(
        &mut self,
        cursor: &mut Cursor<'_>,
        between: &str,
        context: &Context<'_>,
    ) -> Scan<bool> {
        let value = &context.families[self.header.family].value;
        let Some(tag) = cursor.maybe(|cursor| value.close.read(cursor))? else {
            let key = value.open.read(cursor)?.key;
            self.open.push(Parameter::new(key, "", Written::AsElement));
            if self.open.len() > context.gate.options().max_depth {
                self.problem = Some("its elements nest too deeply");
            }
            return Ok(false);
        };
        let Some(mut element) = self.open.pop_if(|element| element.key == tag.key) else {
            self.problem = Some("an element is closed by the wrong tag");
            return Ok(false);
        };
        let is_leaf = element.children.is_empty();
        element.text = between.into();
        self.open.last_mut().ok_or(Miss::No)?.children.push(element);
        Ok(is_leaf)
    }

    fn block(&mut self, arguments: Arguments, len: usize, context: &Context<'_>) -> Progress {
        let format = context.families[self.header.family].format;
        let call = Candidate::new(self.header.tool(), arguments);
        let block = Block::new(format, call, self.header.payload_start()..self.at, len);
        let is_open_ended = self.problem.is_some();
        Progress::Block(Block {
            end: Some(BlockEnd::of_tags(self.header.family, false)),
            is_open_ended,
            ..block
        })
    }
}

impl Body for ElementsBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let tag_start = context.families[self.header.family].tag_start;
        while let Some(found) = memchr::memchr(tag_start, &text.as_bytes()[self.at..]) {
            self.at += found;
            match (self.at_tag(text, context), self.problem) {
                (Ok((end, _)), Some(problem)) => {
                    return Some(self.block(Arguments::Broken(problem.into()), end, context));
                }
                (Ok((end, true)), None) => {
                    let parameters = self.open.pop()?.children;
                    return Some(self.block(Arguments::Tagged(parameters), end, context));
                }
                (Ok((end, false)), None) => {
                    self.at = end;
                    self.text_start = end;
                }
                (Err(Miss::More), _) if !context.flow.has_ended() => return None,
                (Err(_), _) => self.at += 1,
            }
        }
        self.at = text.len();
        if !context.flow.has_ended() {
            return None;
        }
        Some(self.block(Arguments::Truncated, text.len(), context))
    }

    fn preview(&self, text: &str, _: &Context<'_>) -> Vec<Candidate> {
        let mut parameters = match self.open.first() {
            Some(call) => call.children.clone(),
            None => Vec::new(),
        };
        // Elements inside another are shown once that one is whole.
        if let [_, element] = self.open.as_slice()
            && element.children.is_empty()
        {
            let start = &text[self.text_start..self.at];
            parameters.push(Parameter::new(&element.key, start, element.written));
        }
        let arguments = Arguments::Tagged(parameters);
        vec![Candidate::new(self.header.tool(), arguments)]
    }
}
