//! Repairs a request's history. Clients send the whole history in every turn, so one bad item would
//! fail every later turn.
//!
//! The history is repaired one step at a time: what the assistant said, then what came back. A step
//! depends only on itself and on the steps before it, so a longer history never changes the prefix
//! that an earlier turn sent, and the upstream's cache keeps hitting. It may use the rest of
//! `conversation`.

mod blocks;
mod results;
mod rules;

use std::collections::BTreeSet;

pub(crate) use rules::Rules;

use super::{ContentBlock, Message, MessageContent, Role, is_void};
use toolgate_parser::hints;
use toolgate_parser::named_enum;

named_enum! {
    /// One kind of change made to a request on its way upstream.
    pub(crate) enum HistoryRepair {
        /// A lone surrogate, an invalid escape or invalid UTF-8 was replaced.
        BrokenText = "broken_text",
        /// A call with no result got an error result.
        MissingResult = "missing_result",
        /// A result with no call became user text.
        OrphanResult = "orphan_result",
        /// Results were gathered at the start of their turn.
        MovedResult = "moved_result",
        /// A call outside an assistant message became text.
        MisplacedCall = "misplaced_call",
        /// A call and its result got a new id.
        RenamedId = "renamed_id",
        /// Stored arguments were repaired, or replaced by `{}`.
        StoredArguments = "stored_arguments",
        /// Blank text or an empty message was dropped.
        EmptyContent = "empty_content",
        /// An empty result got a placeholder.
        EmptyResult = "empty_result",
        /// Thinking that an Anthropic upstream did not sign was dropped.
        UnsignedThinking = "unsigned_thinking",
        /// A system turn in mid-conversation joined a user turn.
        FoldedSystem = "folded_system",
        /// A tool that the upstream cannot run, or that is out of scope, was not offered.
        ToolLeftOut = "tool_left_out",
        /// An attachment that the upstream cannot take was replaced by a note.
        AttachmentLeftOut = "attachment_left_out",
        /// A block of another protocol, with no text to keep, was dropped.
        BlockLeftOut = "block_left_out",
    }
}

pub(crate) type Repairs = BTreeSet<HistoryRepair>;

struct Repairer<'a> {
    rules: Rules,
    repairs: &'a mut Repairs,
    /// Every call id so far, as it goes upstream.
    ids: BTreeSet<String>,
    /// The salt of the next fresh id. It is never reset, so that no history makes the search for a free id quadratic.
    ids_tried: usize,
    /// Every server tool's call so far. Its result may come in a later message, or never.
    server_ids: BTreeSet<String>,
    repaired: Vec<Message>,
}

/// Repairs `messages` and adds each kind of change to `repairs`.  Unless the rules keep them in place, system
/// messages at the start move to `system`.
pub(crate) fn repair(
    system: &mut MessageContent,
    messages: &mut Vec<Message>,
    rules: Rules,
    repairs: &mut Repairs,
) {
    let awaits_answer = messages
        .last()
        .is_some_and(|last| last.role != Role::Assistant);
    let repaired = Vec::with_capacity(messages.len());
    let mut repairer = Repairer {
        rules,
        repairs,
        ids: BTreeSet::new(),
        ids_tried: 0,
        server_ids: BTreeSet::new(),
        repaired,
    };

    if !rules.keeps_valid_forms {
        move_leading_system_messages(messages, system);
    }
    repairer.tidy(system, Role::System);
    let mut rest = std::mem::take(messages).into_iter().peekable();
    while rest.peek().is_some() {
        let assistant =
            std::iter::from_fn(|| rest.next_if(|message| message.role == Role::Assistant))
                .collect();
        let answers =
            std::iter::from_fn(|| rest.next_if(|message| message.role != Role::Assistant))
                .collect();
        repairer.step(assistant, answers);
    }
    *messages = repairer.repaired;
    // Add a user message, or the upstream would continue the last answer or refuse the request.
    if awaits_answer
        && messages
            .last()
            .is_none_or(|last| last.role == Role::Assistant)
    {
        messages.push(Message::new(
            Role::User,
            vec![ContentBlock::note(hints::EMPTY_MESSAGE)],
        ));
    }
}

/// Moves the system messages at the start of `messages` into `system`.
pub(super) fn move_leading_system_messages(
    messages: &mut Vec<Message>,
    system: &mut MessageContent,
) {
    let count = messages
        .iter()
        .take_while(|message| message.role == Role::System)
        .count();
    for message in messages.drain(..count) {
        system.blocks.extend(message.content.blocks);
    }
}

impl Repairer<'_> {
    /// Repairs a run of assistant messages and the run of other messages that follows it.
    fn step(&mut self, mut assistant: Vec<Message>, mut answers: Vec<Message>) {
        for message in assistant.iter_mut().chain(&mut answers) {
            self.tidy(&mut message.content, message.role);
        }
        self.join_split_turn(&mut assistant, &answers);
        let last = assistant.pop();
        for earlier in assistant {
            self.pair(Some(earlier), Vec::new());
        }
        if !self.rules.keeps_valid_forms {
            answers = self.fold_system(answers);
        }
        self.pair(last, answers);
    }

    /// Some clients store one assistant turn as several messages. Those from the first answered
    /// call onward are one turn, since nothing may stand between a call and its result.
    fn join_split_turn(&mut self, assistant: &mut Vec<Message>, answers: &[Message]) {
        if assistant.len() < 2 {
            return;
        }
        let mut answered: BTreeSet<&str> = answers
            .iter()
            .flat_map(Message::results)
            .map(|result| result.call_id.as_str())
            .collect();
        let mut first = None;
        for (at, message) in assistant.iter().enumerate().rev() {
            // An answered id belongs to the last call that has it, so every match is removed, not only the first.
            if message
                .calls()
                .filter(|call| answered.remove(call.id.as_str()))
                .count()
                > 0
            {
                first = Some(at);
            }
        }
        let later = first
            .map(|first| assistant.split_off(first + 1))
            .unwrap_or_default();
        if let Some(turn) = assistant.last_mut()
            && !later.is_empty()
        {
            turn.content
                .blocks
                .extend(later.into_iter().flat_map(|message| message.content.blocks));
            self.repairs.insert(HistoryRepair::MovedResult);
        }
    }

    /// Joins each system message to the user message before it, or failing that the one after.
    fn fold_system(&mut self, answers: Vec<Message>) -> Vec<Message> {
        let mut folded: Vec<Message> = Vec::with_capacity(answers.len());
        for message in answers {
            match folded.last_mut() {
                Some(last) if message.role == Role::System || last.role == Role::System => {
                    last.content.blocks.extend(message.content.blocks);
                    if message.role == Role::User {
                        last.role = Role::User;
                        last.extra = message.extra;
                    }
                    self.repairs.insert(HistoryRepair::FoldedSystem);
                }
                _ => folded.push(message),
            }
        }
        for alone in folded
            .iter_mut()
            .filter(|message| message.role == Role::System)
        {
            alone.role = Role::User;
            alone.extra.clear();
            self.repairs.insert(HistoryRepair::FoldedSystem);
        }
        folded
    }

    /// Adds a message to the repaired history, unless it says nothing.
    fn keep(&mut self, message: Message) {
        let says_something = |block: &ContentBlock| {
            self.rules.signed_thinking
                || self.rules.keeps_blank_text
                || !matches!(block, ContentBlock::Thinking(_))
        };
        // A message with no content may carry everything in members that toolgate does not read, such as `audio`.
        let is_all_members =
            self.rules.keeps_valid_forms && message.extra.members().any(|(_, json)| !is_void(json));
        if message.content.blocks.iter().any(says_something)
            || is_all_members && message.content.blocks.is_empty() && message.as_written().is_some()
        {
            self.repaired.push(message);
        } else {
            self.repairs.insert(HistoryRepair::EmptyContent);
        }
    }
}
