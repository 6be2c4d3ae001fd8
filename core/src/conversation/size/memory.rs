//! Estimates the memory that a conversation takes. For many small parts that is far more than its body.

use crate::conversation::{
    ContentBlock, Conversation, Message, MessageContent, Object, Offer, ToolResult,
};
use toolgate_parser::ToolSpec;

/// The toolbox, the parser and the reply's encoder each have the tools.
const TOOL_COPIES: usize = 3;
/// The request's options and the parser's each have the stop sequences.
const STOP_COPIES: usize = 2;
/// The parser's automaton has up to one state for each of their bytes.
const STOP_STATE_BYTES: usize = 32;

impl Conversation {
    /// The request's body, which is kept for the whole turn, and all that was made of it. It walks
    /// the whole conversation, so it is not for every frame.
    pub(crate) fn footprint(&self) -> usize {
        let stop = |sequence: &String| {
            STOP_COPIES * (size_of::<String>() + sequence.len()) + STOP_STATE_BYTES * sequence.len()
        };
        let owned = |message: &Message| content(&message.content) + extra(&message.extra);
        self.body_bytes
            + self.system_original.footprint(content)
            + content(&self.system)
            + list(&self.messages, |message| {
                owned(message) + message.original.footprint(owned)
            })
            + list(&self.toolbox.offers, offer)
            + extra(&self.toolbox.choice_extra)
            + extra(&self.options.members)
            + self.options.stop.iter().map(stop).sum::<usize>()
    }
}

fn list<T>(items: &Vec<T>, owned: impl Fn(&T) -> usize) -> usize {
    items.capacity() * size_of::<T>() + items.iter().map(owned).sum::<usize>()
}

fn extra(extra: &Object) -> usize {
    extra.footprint()
}

fn content(parts: &MessageContent) -> usize {
    list(&parts.blocks, |block| match block {
        ContentBlock::Text(_, more) => extra(more),
        ContentBlock::Call(call) => {
            call.id.len() + call.name.len() + call.arguments.as_str().len() + extra(&call.extra)
        }
        ContentBlock::Result(result) => {
            let owned =
                |it: &ToolResult| it.call_id.len() + content(&it.content) + extra(&it.extra);
            owned(result) + result.original.footprint(owned)
        }
        ContentBlock::Media(_) | ContentBlock::Thinking(_) | ContentBlock::Opaque(_) => 0,
    })
}

fn offer(offer: &Offer) -> usize {
    match offer {
        Offer::Client(offer) => {
            let schema = offer
                .tool
                .schema
                .as_ref()
                .map_or(0, |schema| schema.get().len());
            TOOL_COPIES * (size_of::<ToolSpec>() + offer.tool.name.len() + schema)
                + extra(&offer.extra)
        }
        Offer::Server(tool) => extra(&tool.extra),
    }
}
