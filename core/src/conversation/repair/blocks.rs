//! The history repairs that look at one block at a time, such as dropping blank text.

use serde::de::IgnoredAny;

use super::{HistoryRepair, Repairer};
use crate::conversation::{
    CallArguments, ContentBlock, EscapedText, Json, MessageContent, PastCall, Reference, Role,
    ToolResult, escapes, names,
};

use toolgate_parser::defuse;
use toolgate_parser::hints;
use toolgate_parser::json::repair_object;

impl Repairer<'_> {
    pub(super) fn tidy(&mut self, content: &mut MessageContent, role: Role) {
        // Anthropic writes the spaces between two cited passages as blocks of their own.
        let keeps_spaces = self.rules.keeps_valid_forms
            && role == Role::Assistant
            && content.texts().any(|text| !text.is_blank());
        let blocks = std::mem::take(&mut content.blocks);
        content.blocks.reserve_exact(blocks.len());
        for block in blocks {
            if keeps_spaces
                && matches!(&block, ContentBlock::Text(text, _) if !text.escaped().is_empty())
            {
                content.blocks.push(block);
            } else {
                self.tidy_block(block, role, &mut content.blocks);
            }
        }
    }

    fn tidy_block(&mut self, block: ContentBlock, role: Role, kept: &mut Vec<ContentBlock>) {
        let repair = match block {
            ContentBlock::Text(text, _) if text.is_blank() && !self.rules.keeps_blank_text => {
                HistoryRepair::EmptyContent
            }
            ContentBlock::Thinking(_) if role != Role::Assistant => HistoryRepair::UnsignedThinking,
            ContentBlock::Thinking(it) if it.signed.is_none() && self.rules.signed_thinking => {
                HistoryRepair::UnsignedThinking
            }
            ContentBlock::Call(call) if role == Role::Assistant => {
                return kept.push(ContentBlock::Call(self.tidy_call(call)));
            }
            ContentBlock::Call(call) => {
                let words = hints::misplaced_call(&call.name, call.arguments.as_str());
                kept.push(ContentBlock::note(&words));
                HistoryRepair::MisplacedCall
            }
            ContentBlock::Result(result) => {
                let result = self.tidy_result(result);
                return match role {
                    Role::User => kept.push(ContentBlock::Result(result)),
                    _ => kept.extend(self.orphan(result)),
                };
            }
            ContentBlock::Opaque(it) if matches!(&it.link, Reference::ServerResult(id) if !self.server_ids.contains(id)) =>
            {
                kept.extend(
                    it.stand_in
                        .filter(|text| !text.is_blank())
                        .map(ContentBlock::text),
                );
                HistoryRepair::OrphanResult
            }
            block => {
                if let ContentBlock::Opaque(opaque) = &block
                    && let Reference::ServerCall(id) = &opaque.link
                {
                    self.server_ids.insert(id.clone());
                }
                return kept.push(block);
            }
        };
        self.repairs.insert(repair);
    }

    fn tidy_call(&mut self, mut call: PastCall) -> PastCall {
        if let CallArguments::Unchecked(stored) = call.arguments {
            call.arguments = CallArguments::Object(self.arguments(stored));
        }
        if self.rules.alias_names
            && let Some(alias) = names::alias(&call.name)
        {
            call.name = alias;
        }
        call
    }

    fn arguments(&mut self, stored: Json) -> Json {
        let object = if is_object(stored.as_str()) {
            stored
        } else {
            self.repairs.insert(HistoryRepair::StoredArguments);
            // Some clients encode the arguments twice.
            let inner =
                serde_json::from_str::<String>(stored.as_str()).unwrap_or(stored.as_str().into());
            let repaired = repair_object(&inner);
            Json::new(
                repaired
                    .as_deref()
                    .filter(|object| is_object(object))
                    .unwrap_or("{}"),
            )
        };
        let Some(mended) = escapes::mend(object.as_str()) else {
            return object;
        };
        self.repairs.insert(HistoryRepair::BrokenText);
        Json::new(mended)
    }

    fn tidy_result(&mut self, mut result: ToolResult) -> ToolResult {
        if self.is_valid_if_blank(&result) {
            return result;
        }
        let blocks = &mut result.content.blocks;
        let before = blocks.len();
        blocks.retain(|block| !matches!(block, ContentBlock::Text(text, _) if text.is_blank()));
        if blocks.is_empty() {
            blocks.push(ContentBlock::note(hints::EMPTY_RESULT));
            self.repairs.insert(HistoryRepair::EmptyResult);
        } else if blocks.len() < before {
            self.repairs.insert(HistoryRepair::EmptyContent);
        }
        result
    }

    /// Whether the upstream takes this result as it is, even if it has blank text or none.
    fn is_valid_if_blank(&self, result: &ToolResult) -> bool {
        let MessageContent { blocks, listed } = &result.content;
        if self.rules.keeps_blank_text {
            return !blocks.is_empty();
        }
        // Anthropic takes an empty string or list, but no blank block in a list and no empty error.
        self.rules.keeps_valid_forms && !result.failed() && (!listed || blocks.is_empty())
    }

    /// The blocks that replace a result with no call. They still hold a tool's output, so markers in them are defused.
    pub(super) fn orphan(&mut self, result: ToolResult) -> Vec<ContentBlock> {
        self.repairs.insert(HistoryRepair::OrphanResult);
        let heading = ContentBlock::note(hints::orphan_result(result.failed()));
        let blocks = result
            .content
            .blocks
            .into_iter()
            .filter_map(|block| match block {
                ContentBlock::Text(words, _) if words.is_blank() => None,
                ContentBlock::Text(words, _) if self.rules.defuse => Some(ContentBlock::text(
                    EscapedText::new(&defuse(&words.decode())),
                )),
                ContentBlock::Opaque(opaque) => opaque
                    .stand_in
                    .filter(|text| !text.is_blank())
                    .map(ContentBlock::text),
                block => Some(block),
            });
        std::iter::once(heading).chain(blocks).collect()
    }
}

fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}
