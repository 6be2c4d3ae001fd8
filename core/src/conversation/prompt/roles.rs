//! The order of roles, for chat templates that are strict about it.

use std::mem;

use crate::conversation::{ContentBlock, Conversation, Message, Role};
use toolgate_parser::hints;

/// Moves the system prompt to the start of the first user message.
pub(super) fn fold_system(
    Conversation {
        system, messages, ..
    }: &mut Conversation,
) {
    let blocks = mem::take(&mut system.blocks);
    match messages
        .first_mut()
        .filter(|first| first.role == Role::User)
    {
        Some(first) => {
            first.content.blocks.splice(..0, blocks);
        }
        None if blocks.is_empty() => {}
        None => messages.insert(0, Message::new(Role::User, blocks)),
    }
}

/// Makes user and assistant take turns. The user's words after a result get a turn of their own: inside
/// the result, the model would take them for a tool's.
pub(super) fn alternate(messages: &mut Vec<Message>) {
    let note = |role, text| Message::new(role, vec![ContentBlock::note(text)]);
    let mut joined: Vec<Message> = Vec::with_capacity(messages.len());
    for message in mem::take(messages) {
        match joined.last_mut().filter(|last| last.role == message.role) {
            Some(last) => {
                last.content.blocks.extend(message.content.blocks);
                last.extra = message.extra;
            }
            None => joined.push(message),
        }
    }
    if joined.first().is_some_and(|first| first.role != Role::User) {
        messages.push(note(Role::User, hints::OPENING));
    }
    for mut message in joined {
        let rest = split_from_results(&mut message.content.blocks);
        messages.push(message);
        if !rest.is_empty() {
            messages.extend([
                note(Role::Assistant, hints::AFTER_RESULTS),
                Message::new(Role::User, rest),
            ]);
        }
    }
}

/// Takes out the results' attachments and whatever follows the results.
fn split_from_results(blocks: &mut Vec<ContentBlock>) -> Vec<ContentBlock> {
    let mut rest = Vec::new();
    let mut results = 0;
    while let Some(ContentBlock::Result(result)) = blocks.get_mut(results) {
        rest.extend(
            result
                .content
                .blocks
                .extract_if(.., |block| !matches!(block, ContentBlock::Text(..))),
        );
        results += 1;
    }
    if results > 0 {
        rest.append(&mut blocks.split_off(results));
    }
    rest
}
