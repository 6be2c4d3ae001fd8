//! Turns the sources of an Anthropic web search into the OpenAI APIs' URL citations.

use crate::base::write::{ToJson, members};
use crate::json::Object;
use toolgate_parser::json::walk;

/// Anthropic cites per text block, and OpenAI by a range of characters in one text.
#[derive(Debug, Default)]
pub(crate) struct Citations {
    characters: u64,
    block_start: u64,
    /// The open block's sources, as URL and title.
    sources: Vec<(String, String)>,
}

impl Citations {
    pub(crate) fn text(&mut self, text: &str) {
        self.characters += text.chars().count() as u64;
    }

    pub(crate) fn delta(&mut self, delta: &Object) {
        let text = |key| walk::text(delta.get("citation")?, key).map(String::from);
        self.sources
            .extend(text("url").map(|url| (url, text("title").unwrap_or_default())));
    }

    /// Ends a block. Each item is the members of one citation.
    pub(crate) fn end_block(&mut self) -> Vec<impl ToJson + use<>> {
        let start = self.block_start;
        let end = self.characters;
        self.block_start = end;
        self.sources.dedup();
        let members = |(url, title)| members! { "url": url, "title": title, "start_index": start, "end_index": end };
        self.sources.drain(..).map(members).collect()
    }
}
