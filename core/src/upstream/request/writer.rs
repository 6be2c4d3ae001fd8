//! Writes JSON from pieces that are JSON already.

use crate::conversation::{Extra, Json, Text};
use crate::json::write_string;

pub(crate) struct Writer(Vec<u8>);

impl Writer {
    /// The bytes of the one value that `write` writes.
    pub(crate) fn value(capacity: usize, write: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut writer = Self(Vec::with_capacity(capacity));
        write(&mut writer);
        writer.0
    }

    /// Starts a key or a value, with a comma if another came before it.
    fn next(&mut self) -> &mut Vec<u8> {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
        &mut self.0
    }

    /// `key` must need no escaping, or have had it.
    pub(crate) fn key(&mut self, key: &str) -> &mut Self {
        self.escaped(&[key]);
        self.0.push(b':');
        self
    }

    pub(crate) fn raw(&mut self, json: &str) {
        self.next().extend_from_slice(json.as_bytes());
    }

    /// A number or a boolean.
    pub(crate) fn literal(&mut self, value: impl ToString) {
        self.raw(&value.to_string());
    }

    pub(crate) fn string(&mut self, text: &str) {
        write_string(self.next(), text);
    }

    pub(crate) fn text(&mut self, text: &Text) {
        self.escaped(&[text.escaped()]);
    }

    /// One string, from pieces that are escaped already.
    pub(crate) fn escaped(&mut self, pieces: &[&str]) {
        self.next().push(b'"');
        pieces.iter().for_each(|piece| self.0.extend_from_slice(piece.as_bytes()));
        self.0.push(b'"');
    }

    pub(crate) fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.next().push(b'{');
        members(self);
        self.0.push(b'}');
    }

    /// An object whose first member is `"type": kind`.
    pub(crate) fn typed(&mut self, kind: &str, members: impl FnOnce(&mut Self)) {
        self.object(|out| {
            out.key("type").string(kind);
            members(out);
        });
    }

    pub(crate) fn list(&mut self, items: impl FnOnce(&mut Self)) {
        self.next().push(b'[');
        items(self);
        self.0.push(b']');
    }

    pub(crate) fn optional(&mut self, key: &str, value: Option<&Json>) {
        if let Some(value) = value {
            self.key(key).raw(value.as_str());
        }
    }

    pub(crate) fn extra(&mut self, extra: &Extra) {
        extra.0.iter().for_each(|(key, value)| self.key(key.escaped()).raw(value.as_str()));
    }
}
