//! Estimates a request's size in tokens with no tokenizer, and gives a lower bound for it.
//!
//! The estimate only stands in for a missing count. Whatever may refuse or change a request goes by the lower bound.

use crate::conversation::{
    ClientTool, ContentBlock, Conversation, Media, MediaKind, MessageContent, Source,
};
use toolgate_parser::json::walk;

/// A chat template's tokens around one message or tool.
const FRAMING: u64 = 4;
/// Servers scale images down, so their cost does not follow their bytes.
const IMAGE: u64 = 1600;
/// Most of an encoded document is fonts and pictures, not text.
const DOCUMENT_BYTES_PER_TOKEN: u64 = 32;

impl Conversation {
    pub(crate) fn estimate_input_tokens(&self) -> u64 {
        let messages: u64 = self
            .messages
            .iter()
            .map(|message| FRAMING + content(&message.content))
            .sum();
        content(&self.system) + messages + self.toolbox.client_tools().map(tool).sum::<u64>()
    }

    /// A lower bound for the messages, whatever the tokenizer. It counts only the text that every template shows, and so no
    /// reasoning and no images.
    pub(crate) fn least_message_tokens(&self) -> u64 {
        least(&self.system)
            + self
                .messages
                .iter()
                .map(|message| 1 + least(&message.content))
                .sum::<u64>()
    }

    /// The same for the tools. Some templates show no more of a schema than its first level.
    pub(crate) fn least_tool_tokens(&self) -> u64 {
        let about = |schema: &str| walk::get(schema, "description").map_or(0, words);
        let tool = |offer: &ClientTool| {
            let properties = offer
                .tool
                .schema
                .as_ref()
                .and_then(|schema| walk::get(schema.get(), "properties"));
            let properties =
                walk::members(properties.unwrap_or_default()).map(|it| 2 + about(it.value));
            FRAMING
                + offer
                    .description
                    .as_ref()
                    .map_or(0, |it| words(it.escaped()))
                + properties.sum::<u64>()
        };
        self.toolbox.client_tools().map(tool).sum()
    }
}

fn least(content: &MessageContent) -> u64 {
    let block = |block: &ContentBlock| match block {
        ContentBlock::Text(text, _) => words(text.escaped()),
        ContentBlock::Result(result) => least(&result.content),
        _ => 0,
    };
    content.blocks.iter().map(block).sum()
}

/// Counts words, each of which takes at least one token.
fn words(escaped: &str) -> u64 {
    escaped
        .split(' ')
        .filter(|word| word.starts_with(char::is_alphanumeric))
        .count() as u64
}

fn tool(offer: &ClientTool) -> u64 {
    let description = offer
        .description
        .as_ref()
        .map_or(0, |description| text(description.escaped()));
    let schema = offer
        .tool
        .schema
        .as_ref()
        .map_or(0, |schema| text(schema.get()));
    FRAMING + text(&offer.tool.name) + description + schema
}

fn content(content: &MessageContent) -> u64 {
    content.blocks.iter().map(block).sum()
}

fn block(block: &ContentBlock) -> u64 {
    match block {
        ContentBlock::Text(words, _) => text(words.escaped()),
        ContentBlock::Thinking(thinking) => text(thinking.text.escaped()),
        ContentBlock::Call(call) => FRAMING + text(&call.name) + text(call.arguments.as_str()),
        ContentBlock::Result(result) => FRAMING + content(&result.content),
        ContentBlock::Opaque(opaque) => text(opaque.json.as_str()),
        ContentBlock::Media(Media {
            kind: MediaKind::Document,
            source: Source::Base64 { data, .. },
            ..
        }) => IMAGE.max(data.escaped().len() as u64 / DOCUMENT_BYTES_PER_TOKEN),
        ContentBlock::Media(_) => IMAGE,
    }
}

/// A `\uXXXX` escape counts as the three bytes that it most often stands for, so that the figure
/// hardly depends on how the client writes JSON.
fn text(json: &str) -> u64 {
    let escapes = memchr::memmem::find_iter(json.as_bytes(), br"\u").count();
    crate::Usage::estimate_tokens(json.len().saturating_sub(escapes * 3))
}
