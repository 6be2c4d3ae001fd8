//! Gives every call an id of its own and one result, at the start of the next message.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{HistoryRepair, Mender};
use crate::conversation::{
    ContentBlock, EscapedText, Message, MessageContent, PastCall, Role, ToolResult,
};

const MISSING_RESULT: &str = "No result was recorded for this call. It may or may not have run.";

/// The calls of one turn that wait for a result, by the id that the client gave them. Calls that
/// share an id are answered in order.
type Waiting = BTreeMap<String, VecDeque<usize>>;
/// Results in the order they came, each with the position of its call.
type Answers = Vec<(usize, ToolResult)>;

impl Mender<'_> {
    pub(super) fn pair(&mut self, mut said: Option<Message>, mut heard: Vec<Message>) {
        let mut waiting = said
            .as_mut()
            .map(|said| self.assign_ids(said))
            .unwrap_or_default();
        let calls: Vec<&PastCall> = said.iter().flat_map(Message::calls).collect();
        let mut answers = self.take_answers(&mut heard, &mut waiting);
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
        match heard.first_mut() {
            Some(first) => drop(first.content.blocks.splice(..0, results)),
            None if calls.is_empty() => {}
            None => heard.push(Message::new(Role::User, results.collect())),
        }
        said.into_iter()
            .chain(heard)
            .for_each(|message| self.keep(message));
    }

    fn assign_ids(&mut self, said: &mut Message) -> Waiting {
        let calls = said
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
    fn take_answers(&mut self, heard: &mut Vec<Message>, waiting: &mut Waiting) -> Answers {
        let mut answers = Answers::new();
        let mut in_place = true;
        let mut is_first = true;
        heard.retain_mut(|message| {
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

fn missing_result(call: &PastCall) -> ToolResult {
    // The API wants a call's toolset named again on its result.
    let mut extra = call.extra.clone();
    extra.retain(|key| key == "toolset_name");
    let content = MessageContent::of(EscapedText::new(MISSING_RESULT));
    ToolResult {
        is_error: Some(true),
        extra,
        ..ToolResult::new(call.id.clone(), content)
    }
}
