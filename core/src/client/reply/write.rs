//! Writes JSON straight into a buffer.

use super::Envelope;
use crate::json::{walk, write_string};
use crate::tool::FREEFORM_KEY;

/// Appends each piece to a `Vec<u8>`. Byte strings are syntax and `&str` is always quoted and
/// escaped, so a model's text cannot become syntax by a slip.
macro_rules! put {
    ($out:expr, $($piece:expr),+ $(,)?) => {{
        let out: &mut Vec<u8> = $out;
        $($crate::client::reply::write::Piece::put(&$piece, out);)+
    }};
}
pub(super) use put;

/// The bytes of some pieces, for a part that is written more than once.
macro_rules! pieces {
    ($($piece:expr),+ $(,)?) => {{
        let mut bytes = Vec::new();
        $crate::client::reply::write::put!(&mut bytes, $($piece),+);
        bytes
    }};
}
pub(super) use pieces;

pub(super) trait Piece {
    fn put(&self, out: &mut Vec<u8>);
}

impl<T: Piece + ?Sized> Piece for &T {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }
}

impl Piece for [u8] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl<const N: usize> Piece for [u8; N] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Piece for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Piece for str {
    fn put(&self, out: &mut Vec<u8>) {
        write_string(out, self);
    }
}

impl Piece for String {
    fn put(&self, out: &mut Vec<u8>) {
        write_string(out, self);
    }
}

impl Piece for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        // Writing a number to a vector cannot fail.
        let _ = serde_json::to_writer(out, self);
    }
}

/// `None` is `null`.
impl<T: Piece> Piece for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Some(piece) => piece.put(out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

impl Piece for Envelope<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, br#"{"run":"#, self.run, br#","narration":"#, self.narration, b"}");
    }
}

/// `,"key":value`, or nothing when there is no value.
pub(super) struct Member<T>(pub(super) &'static str, pub(super) Option<T>);

impl<T: Piece> Piece for Member<T> {
    fn put(&self, out: &mut Vec<u8>) {
        if let Some(value) = &self.1 {
            put!(out, b",", self.0, b":", value);
        }
    }
}

/// A JSON array.
pub(super) struct List<I>(pub(super) I);

impl<I: Iterator<Item: Piece> + Clone> Piece for List<I> {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        for (at, item) in self.0.clone().enumerate() {
            if at > 0 {
                out.push(b',');
            }
            item.put(out);
        }
        out.push(b']');
    }
}

/// JSON text made fit for an SSE line. In valid JSON a line break can only be white space.
pub(super) struct OneLine<T>(pub(super) T);

impl<T: Piece> Piece for OneLine<T> {
    fn put(&self, out: &mut Vec<u8>) {
        let start = out.len();
        self.0.put(out);
        out.iter_mut().skip(start).filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
    }
}

/// The text of a free-text tool's call, as a JSON string, with its escapes as the model wrote them.
pub(super) struct FreeText<'a>(pub(super) &'a str);

impl Piece for FreeText<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        match walk::get(self.0, FREEFORM_KEY).filter(|json| *json != "null") {
            Some(string) if string.starts_with('"') => string.as_bytes().put(out),
            other => other.unwrap_or_default().put(out),
        }
    }
}
