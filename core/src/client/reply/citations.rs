//! Turns the sources of an Anthropic web search into the OpenAI APIs' URL citations.

use super::object::Object;
use super::write::pieces;

/// Anthropic cites per text block, and OpenAI by a range of characters in one text.
#[derive(Debug, Default)]
pub(super) struct Citations {
    characters: u64,
    block_start: u64,
    /// The open block's sources, as URL and title.
    sources: Vec<(String, String)>,
}

impl Citations {
    pub(super) fn text(&mut self, text: &str) {
        self.characters += text.chars().count() as u64;
    }

    pub(super) fn delta(&mut self, delta: &Object) {
        let Some(citation) = delta.object("citation") else { return };
        if let Some(url) = citation.string("url") {
            self.sources.push((url, citation.string("title").unwrap_or_default()));
        }
    }

    /// Ends a block. Each item is the members of one citation, without braces.
    pub(super) fn end_block(&mut self) -> Vec<Vec<u8>> {
        let (start, end) = (std::mem::replace(&mut self.block_start, self.characters), self.characters);
        self.sources.dedup();
        let members = |(url, title): (String, String)| {
            pieces!(
                br#""url":"#,
                url,
                br#","title":"#,
                title,
                br#","start_index":"#,
                start,
                br#","end_index":"#,
                end
            )
        };
        self.sources.drain(..).map(members).collect()
    }
}
