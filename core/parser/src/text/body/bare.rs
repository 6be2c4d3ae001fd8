//! An answer that is nothing but JSON calls with no marker: a list, several objects, or `Name{…}`.
//!
//! Nothing but its shape shows that it is meant as calls, so it must be valid and whole.
//!
//! It uses the strict scanner and the gate's envelope.

use super::{Block, Body, Progress};
use crate::family::FamilyId;
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::gate::{Candidate, envelope};
use crate::json::repair::Repaired;
use crate::json::{ScanStatus, Scanner, skip_space};
use crate::text::declaration::is_declaration;
use crate::text::header::{call_object, named_object};
use crate::text::{Context, Flow};

#[derive(Clone, Debug)]
pub(super) struct BareCalls {
    family: FamilyId,
    at: usize,
    calls: Vec<Candidate>,
    /// The object that starts at `at`, and the name before it.
    object: Option<(Scanner, Option<String>)>,
    is_list_open: bool,
    /// Only whitespace may follow.
    is_over: bool,
    /// The last object declares a tool, so this is no list of calls, whole or broken.
    is_declaration: bool,
}

impl BareCalls {
    pub(super) fn new(family: FamilyId) -> Self {
        Self {
            family,
            at: 0,
            calls: Vec::new(),
            object: None,
            is_list_open: false,
            is_over: false,
            is_declaration: false,
        }
    }

    fn step(&mut self, text: &str, context: &Context<'_>) -> Scan {
        let Some((scanner, name)) = &mut self.object else {
            return self.between_objects(text, context);
        };
        let len = match scanner.scan(&text[self.at..]) {
            ScanStatus::Complete(len) => len,
            ScanStatus::Unfinished => return Err(Miss::More),
            ScanStatus::Invalid | ScanStatus::TooDeep => return Err(Miss::No),
        };
        let json = text[self.at..self.at + len].to_owned();
        if name.is_none() {
            self.is_declaration = is_declaration(&json, context.gate);
            require(envelope::is_complete(&json) && !self.is_declaration)?;
        }
        self.calls.push(envelope::read(
            Repaired {
                json,
                repairs: Vec::new(),
            },
            name.as_deref(),
            context.gate,
        ));
        self.at += len;
        self.object = None;
        Ok(())
    }

    fn between_objects(&mut self, text: &str, context: &Context<'_>) -> Scan {
        self.at = skip_space(text, self.at);
        let family = &context.families[self.family];
        let mut cursor = Cursor::new(text, self.at);
        match cursor.peek()? {
            _ if family.call.close.take(&mut cursor)? => self.is_over = true,
            _ if self.is_over => return Err(Miss::No),
            b'[' if self.at == 0 => self.is_list_open = cursor.maybe_tag("[")?,
            b']' if self.is_list_open => {
                self.is_over = cursor.maybe_tag("]")?;
                self.is_list_open = false;
            }
            b',' | b';' if !self.calls.is_empty() => cursor.any(&[",", ";"])?,
            _ => {
                let name = if family.call.open.is_absent() {
                    require(cursor.sees(|cursor| call_object(cursor, context))?)?;
                    None
                } else {
                    Some(named_object(&family.call.open, &mut cursor, context)?.to_owned())
                };
                self.object = Some((Scanner::new(context.gate.options().max_depth), name));
            }
        }
        self.at = cursor.at();
        Ok(())
    }
}

impl Body for BareCalls {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let is_whole = loop {
            if self.calls.len() > context.gate.options().max_calls {
                break true;
            }
            match self.step(text, context) {
                Ok(()) => {}
                Err(Miss::More) if !context.flow.has_ended() => return None,
                Err(_) => {
                    break self.at == text.len()
                        && context.flow == Flow::Stopped
                        && !self.is_list_open;
                }
            }
        };
        if !is_whole || self.calls.is_empty() {
            // Markers in its strings must not become calls now.
            return Some(Progress::NoBlock {
                searched: self.at,
                is_broken_call: !self.is_declaration,
            });
        }
        let format = context.families[self.family].format;
        let calls = std::mem::take(&mut self.calls);
        Some(Progress::Block(Block::of_calls(
            format,
            calls,
            0..self.at,
            self.at,
        )))
    }

    fn preview(&self, text: &str, _: &Context<'_>) -> Vec<Candidate> {
        let mut calls = self.calls.clone();
        if let Some((_, name)) = &self.object {
            calls.push(envelope::read_unfinished(&text[self.at..], name.as_deref()));
        }
        calls
    }
}
