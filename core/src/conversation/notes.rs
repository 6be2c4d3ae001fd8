//! Adds the gateway's notes to the history, each after the results of the calls that it is about.

use std::sync::Arc;

use super::message::waiting_server_calls;
use super::{ContentBlock, Message, PastCall, Role};

/// Puts each note behind the results of the calls that `note_for` gives it for, which is the same
/// place in every later turn. Returns the note that follows the latest results, if one does.
pub(crate) fn add_notes(
    messages: &mut [Message],
    note_for: impl Fn(&str) -> Option<Arc<str>>,
) -> Option<Arc<str>> {
    let mut latest = None;
    let mut last_added: Option<Arc<str>> = None;
    for (age, step) in steps(messages).rev().enumerate() {
        let note = step
            .iter()
            .flat_map(Message::calls)
            .find_map(|call| note_for(&call.memory_key()));
        let Some(note) = note else {
            continue;
        };
        // Some clients store each call of a round next to its result, as a step of its own. The round gets one note.
        if last_added
            .as_ref()
            .is_some_and(|added| Arc::ptr_eq(added, &note))
        {
            continue;
        }
        if add_note(step, &note).is_some() {
            if age == 0 {
                latest = Some(note.clone());
            }
            last_added = Some(note);
        }
    }
    latest
}

/// Splits the history into steps. A step is a run of assistant messages and the messages that answer it.
pub(super) fn steps(messages: &mut [Message]) -> impl DoubleEndedIterator<Item = &mut [Message]> {
    messages.chunk_by_mut(|one, next| one.role == Role::Assistant || next.role != Role::Assistant)
}

/// While a server tool waits, the API takes nothing but results, so the note goes into the last one.
/// The result of a programmatic call is read by code, and is left alone.
pub(super) fn add_note(step: &mut [Message], note: &str) -> Option<()> {
    let by_code = |call: &PastCall| {
        call.extra
            .get("caller")
            .is_some_and(|it| it.contains("tool_id"))
    };
    if step.iter().flat_map(Message::calls).any(by_code) {
        return None;
    }
    let server_waits = !waiting_server_calls(step).is_empty();
    let blocks = &mut step
        .iter_mut()
        .rfind(|message| message.results().next().is_some())?
        .content
        .blocks;
    let last = blocks
        .iter()
        .rposition(|block| matches!(block, ContentBlock::Result(_)))?;
    match blocks.get_mut(last) {
        Some(ContentBlock::Result(result)) if server_waits => {
            result.content.blocks.push(ContentBlock::note(note))
        }
        _ => blocks.insert(last + 1, ContentBlock::note(note)),
    }
    Some(())
}
