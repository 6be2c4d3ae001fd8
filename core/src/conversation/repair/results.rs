//! Gives every call an id of its own and one result, at the start of the next message.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{HistoryRepair, Repairer};
use crate::conversation::{
    ContentBlock, EscapedText, Message, MessageContent, PastCall, Role, ToolResult,
};
use toolgate_parser::hints;

/// The calls of one turn that wait for a result, by the id that the client gave them. Calls that
/// share an id are answered in order.
type Waiting = BTreeMap<String, VecDeque<usize>>;
/// Results in the order they came, each with the position of its call.
type Answers = Vec<(usize, ToolResult)>;

impl Repairer<'_> {
    pub(super) fn pair(&mut self, mut assistant: Option<Message>, mut following: Vec<Message>) {
        let mut waiting = assistant
            .as_mut()
            .map(|assistant| self.assign_ids(assistant))
            .unwrap_or_default();
        let calls: Vec<&PastCall> = assistant.iter().flat_map(Message::calls).collect();
        if self.rules.keeps_valid_forms && are_answered_in_place(&calls, &following, &waiting) {
            for message in assistant.into_iter().chain(following) {
                self.keep(message);
            }
            return;
        }
        let mut answers = self.take_answers(&mut following, &mut waiting);
        for position in waiting.into_values().flatten().collect::<BTreeSet<_>>() {
            answers.extend(
                calls
                    .get(position)
                    .map(|call| (position, missing_result(call))),
            );
            self.repairs.insert(HistoryRepair::MissingResult);
        }
        if self.rules.order_results {
            answers.sort_by_key(|(position, _)| *position);
        }
        let results = answers.into_iter().filter_map(|(position, result)| {
            Some(ContentBlock::Result(ToolResult {
                call_id: calls.get(position)?.id.clone(),
                ..result
            }))
        });
        let results: Vec<ContentBlock> = results.collect();
        match following.first_mut() {
            _ if results.is_empty() => {}
            Some(first) if first.role == Role::User => {
                first.content.blocks.splice(..0, results);
            }
            _ => following.insert(0, Message::new(Role::User, results)),
        }
        for message in assistant.into_iter().chain(following) {
            self.keep(message);
        }
    }

    fn assign_ids(&mut self, assistant: &mut Message) -> Waiting {
        let calls = assistant
            .content
            .blocks
            .iter_mut()
            .filter_map(|block| match block {
                ContentBlock::Call(call) => Some(call),
                _ => None,
            });
        let mut waiting = Waiting::new();
        for (position, call) in calls.enumerate() {
            let given = call.id.clone();
            while !self.rules.accepts_id(&call.id) || !self.ids.insert(call.id.clone()) {
                call.id = self.rules.fresh_id(&given, self.ids_tried);
                self.ids_tried += 1;
                self.repairs.insert(HistoryRepair::RenamedId);
            }
            waiting.entry(given).or_default().push_back(position);
        }
        waiting
    }

    /// Takes out the results that a call waits for, and leaves the others in place as text.
    fn take_answers(&mut self, following: &mut Vec<Message>, waiting: &mut Waiting) -> Answers {
        let mut answers = Answers::new();
        let mut in_place = true;
        let mut is_first = true;
        following.retain_mut(|message| {
            let taken = answers.len();
            for block in std::mem::take(&mut message.content.blocks) {
                let ContentBlock::Result(result) = block else {
                    in_place = false;
                    message.content.blocks.push(block);
                    continue;
                };
                match waiting
                    .get_mut(&result.call_id)
                    .and_then(VecDeque::pop_front)
                {
                    Some(position) => answers.push((position, result)),
                    None => message.content.blocks.extend(self.orphan(result)),
                }
                if !in_place && answers.len() > taken {
                    self.repairs.insert(HistoryRepair::MovedResult);
                }
            }
            in_place = false;
            // The first message gets the results back; another that held only results is used up.
            std::mem::take(&mut is_first)
                || !message.content.blocks.is_empty()
                || answers.len() == taken
        });
        answers
    }
}

/// Whether each call has kept its id, and the results of exactly these calls come before anything else. They may be in
/// several user messages, which the API reads as one.
fn are_answered_in_place(calls: &[&PastCall], following: &[Message], waiting: &Waiting) -> bool {
    let mut unanswered: BTreeSet<&str> = calls.iter().map(|call| call.id.as_str()).collect();
    if !waiting
        .keys()
        .map(String::as_str)
        .eq(unanswered.iter().copied())
    {
        return false;
    }
    for block in following.iter().flat_map(|message| &message.content.blocks) {
        let is_in_place = match block {
            ContentBlock::Result(result) => unanswered.remove(result.call_id.as_str()),
            _ => unanswered.is_empty(),
        };
        if !is_in_place {
            return false;
        }
    }
    let mut until_last_result = following
        .iter()
        .rev()
        .skip_while(|it| it.results().next().is_none());
    unanswered.is_empty() && until_last_result.all(|message| message.results().next().is_some())
}

fn missing_result(call: &PastCall) -> ToolResult {
    // The API wants a call's toolset named again on its result.
    let mut extra = call.extra.clone();
    extra.retain(|key| key == "toolset_name");
    let content = MessageContent::of(EscapedText::new(hints::MISSING_RESULT));
    ToolResult {
        is_error: Some(true),
        extra,
        ..ToolResult::new(call.id.clone(), content)
    }
}
