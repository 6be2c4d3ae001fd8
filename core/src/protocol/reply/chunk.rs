//! Finds the parts of a chat server's chunk, which the parser passes on as [`Part::Chunk`](crate::Part::Chunk).
//! It uses only the JSON reader.

use toolgate_parser::json::walk;

/// Each field is a JSON object as the server wrote it, or empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk<'a> {
    pub(crate) whole: &'a str,
    /// The first choice.
    pub(crate) choice: &'a str,
    /// Its `delta`, or its `message` if the server did not stream.
    pub(crate) delta: &'a str,
}

impl<'a> Chunk<'a> {
    pub(crate) fn read(whole: &'a str) -> Self {
        let is_first = |choice: &&str| {
            let index = walk::get(choice, "index").and_then(|index| index.parse().ok());
            index.unwrap_or(0_u64) == 0
        };
        let choices = walk::get(whole, "choices").unwrap_or_default();
        let choice = walk::items(choices).find(is_first).unwrap_or_default();
        let object = |key| walk::get(choice, key).filter(|json| json.starts_with('{'));
        Self {
            whole,
            choice,
            delta: object("delta")
                .or_else(|| object("message"))
                .unwrap_or_default(),
        }
    }

    /// The items of one of the delta's lists.
    pub(crate) fn items(&self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        walk::items(walk::get(self.delta, key).unwrap_or_default())
    }
}

/// Whether `json` is anything but null or an empty string, list or object.
pub(crate) fn says_something(json: &str) -> bool {
    match json.bytes().next() {
        Some(b'[') => walk::items(json).next().is_some(),
        Some(b'{') => walk::members(json).next().is_some(),
        _ => !matches!(json, "" | "null" | "\"\""),
    }
}
