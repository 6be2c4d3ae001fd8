//! A request's body, and an index of where each of its values lies.
//!
//! serde_json checks the grammar. The index then lets a decoder reach any value without reading
//! the large strings around it again, which nested raw values would do once for each level.

use std::sync::Arc;

use serde::de::IgnoredAny;

use super::node::Node;
use crate::conversation::{HistoryRepair, Repairs, escapes};
use crate::error::{Error, ErrorKind};

pub(crate) struct Document {
    pub(super) text: Arc<String>,
    /// Every key and value, in the order they start.
    pub(super) slots: Vec<Slot>,
    /// What errors call the whole, such as "the request".
    pub(super) name: &'static str,
    /// Broken escapes or bytes were replaced.
    mended: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    pub(super) start: u32,
    pub(super) end: u32,
    /// The first slot that is not inside this one.
    pub(super) next: u32,
}

impl Document {
    pub(crate) fn parse(name: &'static str, body: Vec<u8>, max_depth: usize) -> Result<Self, Error> {
        let (mut text, mut mended) = match String::from_utf8(body) {
            Ok(text) => (text, false),
            Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), true),
        };
        if let Some(rest) = text.strip_prefix('\u{feff}') {
            text = rest.to_owned();
        }
        let mut index = Index::of(&text, max_depth)?;
        if let Some(better) = index.needs_mending.then(|| escapes::mend(&text)).flatten() {
            (text, mended) = (better, true);
            index = Index::of(&text, max_depth)?;
        }
        serde_json::from_str::<IgnoredAny>(&text)
            .map_err(|error| Error::invalid_request(format!("{name} is not valid JSON: {error}")))?;
        Ok(Self { text: Arc::new(text), slots: index.slots, name, mended })
    }

    /// What parsing had to put right.
    pub(crate) fn repairs(&self) -> Repairs {
        self.mended.then_some(HistoryRepair::BrokenText).into_iter().collect()
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node::root(self)
    }
}

/// It takes the grammar on trust, and means nothing for a text that is not JSON.
#[derive(Default)]
struct Index {
    slots: Vec<Slot>,
    needs_mending: bool,
}

impl Index {
    fn of(text: &str, max_depth: usize) -> Result<Self, Error> {
        if u32::try_from(text.len()).is_err() {
            return Err(Error::new(ErrorKind::TooLarge, "the request body is larger than 4 GiB"));
        }
        let json = text.as_bytes();
        let mut index = Self::default();
        let mut open = Vec::new();
        let mut at = 0;
        while let Some(byte) = json.get(at) {
            let start = at;
            at += 1;
            match byte {
                b',' | b':' | b' ' | b'\t' | b'\n' | b'\r' => {}
                b'{' | b'[' if open.len() == max_depth => return Err(too_deep(max_depth)),
                b'{' | b'[' => {
                    open.push(index.slots.len());
                    index.push(start, at);
                }
                b'}' | b']' => index.close(open.pop(), at),
                b'"' => {
                    let end = escapes::string_end(json, start);
                    index.needs_mending |= end.as_ref().is_none_or(|end| end.needs_mending);
                    at = end.map_or(json.len(), |end| end.after);
                    index.push(start, at);
                }
                _ => {
                    let is_scalar = |byte: &u8| !b",]} \t\n\r".contains(byte);
                    at += json.iter().skip(at).take_while(|byte| is_scalar(byte)).count();
                    index.push(start, at);
                }
            }
        }
        Ok(index)
    }

    fn push(&mut self, start: usize, end: usize) {
        self.slots.push(Slot { start: start as u32, end: end as u32, next: self.slots.len() as u32 + 1 });
    }

    fn close(&mut self, slot: Option<usize>, end: usize) {
        let next = self.slots.len() as u32;
        if let Some(slot) = slot.and_then(|slot| self.slots.get_mut(slot)) {
            (slot.end, slot.next) = (end as u32, next);
        }
    }
}

fn too_deep(max_depth: usize) -> Error {
    Error::invalid_request(format!("the JSON nests deeper than {max_depth} levels (MAX_JSON_DEPTH)"))
}
