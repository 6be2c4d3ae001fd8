//! The texts of a request that a model may quote. The parser compares calls written as text with
//! them, so that a quoted call does not run. It may use the message types.

use toolgate_parser::QuotableTexts;

use super::{EscapedText, Message, MessageContent, Role};

#[derive(Clone, Debug, Default)]
pub(super) struct Quotable {
    pub(super) tool_results: QuotableTexts,
    /// The client's system prompt and the user's messages, without anything that toolgate adds.
    pub(super) prompt_texts: QuotableTexts,
}

impl Quotable {
    pub(super) fn collect(system: &MessageContent, messages: &[Message]) -> Self {
        let results = messages.iter().flat_map(Message::results);
        let prompts = messages
            .iter()
            .filter(|message| message.role != Role::Assistant)
            .map(|message| &message.content);
        Self {
            tool_results: decoded_later(results.map(|result| &result.content)),
            prompt_texts: decoded_later(prompts.chain([system])),
        }
    }
}

/// Most turns have no text call, so this only shares the request's bytes.
fn decoded_later<'a>(contents: impl Iterator<Item = &'a MessageContent>) -> QuotableTexts {
    let contents: Vec<Vec<EscapedText>> = contents
        .map(|content| content.texts().cloned().collect())
        .filter(|texts: &Vec<_>| !texts.is_empty())
        .collect();
    QuotableTexts::lazy(move || {
        let decode = |texts: &Vec<EscapedText>| {
            let parts: Vec<_> = texts.iter().map(EscapedText::decode).collect();
            parts.join("\n\n")
        };
        contents.iter().map(decode).collect()
    })
}
