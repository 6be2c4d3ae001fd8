//! Writes JSON from pieces that are JSON already.

use crate::conversation::{Extra, Json, Text};
use crate::json::write_string;

pub(super) struct Writer(Vec<u8>);

impl Writer {
    /// The bytes of the one value that `write` writes.
    pub(super) fn value(capacity: usize, write: impl FnOnce(&mut Self)) -> Vec<u8> {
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
    pub(super) fn key(&mut self, key: &str) -> &mut Self {
        self.escaped(&[key]);
        self.0.push(b':');
        self
    }

    pub(super) fn raw(&mut self, json: &str) {
        self.next().extend_from_slice(json.as_bytes());
    }

    /// A number or a boolean.
    pub(super) fn literal(&mut self, value: impl ToString) {
        self.raw(&value.to_string());
    }

    pub(super) fn string(&mut self, text: &str) {
        write_string(self.next(), text);
    }

    pub(super) fn text(&mut self, text: &Text) {
        self.escaped(&[text.escaped()]);
    }

    /// One string, from pieces that are escaped already.
    pub(super) fn escaped(&mut self, pieces: &[&str]) {
        self.next().push(b'"');
        pieces.iter().for_each(|piece| self.0.extend_from_slice(piece.as_bytes()));
        self.0.push(b'"');
    }

    pub(super) fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.next().push(b'{');
        members(self);
        self.0.push(b'}');
    }

    /// An object whose first member is `"type": kind`.
    pub(super) fn typed(&mut self, kind: &str, members: impl FnOnce(&mut Self)) {
        self.object(|out| {
            out.key("type").string(kind);
            members(out);
        });
    }

    pub(super) fn list(&mut self, items: impl FnOnce(&mut Self)) {
        self.next().push(b'[');
        items(self);
        self.0.push(b']');
    }

    pub(super) fn optional(&mut self, key: &str, value: Option<&Json>) {
        if let Some(value) = value {
            self.key(key).raw(value.as_str());
        }
    }

    pub(super) fn extra(&mut self, extra: &Extra) {
        extra.0.iter().for_each(|(key, value)| self.key(key.escaped()).raw(value.as_str()));
    }
}
