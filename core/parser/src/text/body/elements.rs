//! A block whose arguments are elements named for their keys. Objects nest, and lists repeat `item`.

use super::{Block, Body, Progress};
use crate::family::cursor::{Cursor, Miss, Scan};
use crate::gate::{Arguments, Candidate, Parameter, Written};
use crate::text::Context;
use crate::text::header::Header;
use crate::text::leftover::BlockEnd;

#[derive(Debug)]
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
        let (at, open) = (
            header.start,
            vec![Parameter::new("", "", Written::AsElement)],
        );
        Self {
            header,
            at,
            text_start: at,
            open,
            problem: None,
        }
    }

    /// Acts on the tag at `self.at`, and gives its end and whether it closes the call.
    fn at_tag(&mut self, text: &str, context: &Context<'_>) -> Scan<(usize, bool)> {
        let (family, mut cursor) = (
            &context.families[self.header.family],
            Cursor::new(text, self.at),
        );
        let between = &text[self.text_start..self.at];
        let (mut is_leaf, mut problem) = (false, None);
        let closes_call = self.open.len() == 1 && family.call.close.take(&mut cursor)?;
        if closes_call {
        } else if let Some(tag) = cursor.maybe(|cursor| family.value.close.read(cursor))? {
            match self.open.pop_if(|element| element.key == tag.key) {
                Some(mut element) => {
                    is_leaf = element.children.is_empty();
                    element.text = between.into();
                    self.open.last_mut().ok_or(Miss::No)?.children.push(element);
                }
                None => problem = Some("an element is closed by the wrong tag"),
            }
        } else {
            let key = family.value.open.read(&mut cursor)?.key;
            self.open.push(Parameter::new(key, "", Written::AsElement));
            problem = Some("its elements nest too deeply")
                .filter(|_| self.open.len() > context.gate.options().max_depth);
        }
        self.problem = problem.or(Some("text stands between its elements")
            .filter(|_| !is_leaf && !between.trim().is_empty()));
        Ok((cursor.at(), closes_call))
    }

    fn block(&mut self, arguments: Arguments, len: usize, context: &Context<'_>) -> Progress {
        let (format, call) = (
            context.families[self.header.family].format,
            Candidate::new(self.header.tool(), arguments),
        );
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
                (Ok((end, false)), None) => (self.at, self.text_start) = (end, end),
                (Err(Miss::More), _) if !context.flow.has_ended() => return None,
                (Err(_), _) => self.at += 1,
            }
        }
        self.at = text.len();
        context
            .flow
            .has_ended()
            .then(|| self.block(Arguments::Truncated, text.len(), context))
    }
}
