//! History repair. Clients replay everything, so one bad item would fail every later turn.
//!
//! The history is mended one step at a time: what the assistant said, then what came back. A step
//! depends only on itself and on the steps before it, so a longer history never changes the
//! prefix that an earlier turn sent, and the upstream's cache keeps hitting.

mod blocks;
mod results;
mod rules;

use std::collections::BTreeSet;

pub(crate) use rules::Rules;

use super::{ContentBlock, Message, MessageContent, Role};
use toolgate_parser::named_enum;

const EMPTY_MESSAGE: &str = "(empty message)";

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

struct Mender<'a> {
    rules: Rules,
    repairs: &'a mut Repairs,
    /// Every call id so far, as it goes upstream.
    ids: BTreeSet<String>,
    /// Never starts again, so that no history makes the search for a free id quadratic.
    ids_tried: usize,
    /// Every server tool's call so far. Its result may come in a later message, or never.
    server_ids: BTreeSet<String>,
    mended: Vec<Message>,
}

/// Mends `messages` and adds each kind of change to `repairs`. System messages at the start move to `system`.
pub(crate) fn repair(
    system: &mut MessageContent,
    messages: &mut Vec<Message>,
    rules: Rules,
    repairs: &mut Repairs,
) {
    let awaits_answer = messages
        .last()
        .is_some_and(|last| last.role != Role::Assistant);
    let mended = Vec::with_capacity(messages.len());
    let mut mender = Mender {
        rules,
        repairs,
        ids: BTreeSet::new(),
        ids_tried: 0,
        server_ids: BTreeSet::new(),
        mended,
    };
    let mut rest = std::mem::take(messages).into_iter().peekable();
    while let Some(leading) = rest.next_if(|message| message.role == Role::System) {
        system.blocks.extend(leading.content.blocks);
    }
    mender.tidy(system, Role::System);
    while rest.peek().is_some() {
        let said = std::iter::from_fn(|| rest.next_if(|message| message.role == Role::Assistant))
            .collect();
        let heard = std::iter::from_fn(|| rest.next_if(|message| message.role != Role::Assistant))
            .collect();
        mender.step(said, heard);
    }
    *messages = mender.mended;
    // Without it the upstream would go on with the last answer, or refuse the request.
    if awaits_answer
        && messages
            .last()
            .is_none_or(|last| last.role == Role::Assistant)
    {
        messages.push(Message::new(
            Role::User,
            vec![ContentBlock::note(EMPTY_MESSAGE)],
        ));
    }
}

impl Mender<'_> {
    /// Mends a run of assistant messages and the run of other messages that follows it.
    fn step(&mut self, mut said: Vec<Message>, mut heard: Vec<Message>) {
        for message in said.iter_mut().chain(&mut heard) {
            self.tidy(&mut message.content, message.role);
        }
        self.join_split_turn(&mut said, &heard);
        let last = said.pop();
        for earlier in said {
            self.pair(Some(earlier), Vec::new());
        }
        let heard = self.fold_system(heard);
        self.pair(last, heard);
    }

    /// Some clients store one assistant turn as several messages. Those from the first answered
    /// call onward are one turn, since nothing may stand between a call and its result.
    fn join_split_turn(&mut self, said: &mut Vec<Message>, heard: &[Message]) {
        if said.len() < 2 {
            return;
        }
        let mut answered: BTreeSet<&str> = heard
            .iter()
            .flat_map(Message::results)
            .map(|result| result.call_id.as_str())
            .collect();
        let mut first = None;
        for (at, message) in said.iter().enumerate().rev() {
            // Counted, not searched: an answered id belongs to the last call that has it.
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
            .map(|first| said.split_off(first + 1))
            .unwrap_or_default();
        if let Some(turn) = said.last_mut().filter(|_| !later.is_empty()) {
            turn.content
                .blocks
                .extend(later.into_iter().flat_map(|message| message.content.blocks));
            self.repairs.insert(HistoryRepair::MovedResult);
        }
    }

    /// Joins each system message to the user message before it, or failing that the one after.
    fn fold_system(&mut self, heard: Vec<Message>) -> Vec<Message> {
        let mut folded: Vec<Message> = Vec::with_capacity(heard.len());
        for message in heard {
            match folded.last_mut() {
                Some(last) if message.role == Role::System || last.role == Role::System => {
                    last.content.blocks.extend(message.content.blocks);
                    if message.role == Role::User {
                        (last.role, last.extra) = (Role::User, message.extra);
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

    /// Adds a message to the mended history, unless it says nothing.
    fn keep(&mut self, message: Message) {
        let says_something = |block: &ContentBlock| {
            self.rules.signed_thinking || !matches!(block, ContentBlock::Thinking(_))
        };
        if message.content.blocks.iter().any(says_something) {
            self.mended.push(message);
        } else {
            self.repairs.insert(HistoryRepair::EmptyContent);
        }
    }
}
