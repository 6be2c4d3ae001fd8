//! Remembers the signed thinking that a server would reject, and leaves it out of later requests.
//!
//! Anthropic's newer models bind a thinking block's signature to everything that came before it in
//! the request. A block that fails that check stays in the client's history, so every later turn
//! would be rejected too. Thinking that is produced while such a block is left out is valid for as
//! long as it stays out.

use std::borrow::Cow;

use toolgate_parser::json::walk;

use super::plan::TurnPlan;
use crate::base::ids::fingerprint;
use crate::conversation::{ContentBlock, Conversation, Thinking};
use crate::protocol::reply::AnthropicBlocks;
use crate::upstreams::{ModelServer, Quirk};

/// Notes what an answered round has shown to be stale. `reply` has the round's own blocks.
pub(super) fn remember(plan: &TurnPlan, reply: &AnthropicBlocks) {
    let upstream = &plan.upstream;
    if !upstream.profile.signs_thinking || upstream.pins.on.has(Quirk::NoSignatures) {
        return;
    }
    let mut stale = Vec::new();
    // The server rejected the history's thinking, and has answered without it.
    if plan.quirks().has(Quirk::NoSignatures) {
        let blocks = plan.asked.messages.iter().flat_map(|it| &it.content.blocks);
        stale.extend(blocks.filter_map(signed_json).map(str::to_owned));
    }
    // A retry's thinking is bound to a correction that the client's history will not have.
    if !plan.earlier.sequel.is_empty() {
        stale.extend(reply.clone().finish().0);
    }
    if !stale.is_empty() {
        let tools = tools_digest(&plan.asked);
        let keys = stale.iter().filter_map(|block| key(&tools, block));
        upstream.lessons.add_stale_thinking(keys);
    }
}

/// `asked` without the signatures of its stale thinking. History repair then drops that thinking, and reports it.
pub(super) fn unsign<'a>(asked: &'a Conversation, upstream: &ModelServer) -> Cow<'a, Conversation> {
    if !upstream.lessons.has_stale_thinking() {
        return Cow::Borrowed(asked);
    }
    let tools = tools_digest(asked);
    let mut copy = asked.clone();
    let messages = copy.messages.iter_mut();
    for block in messages.flat_map(|message| &mut message.content.blocks) {
        if let Some(key) = signed_json(block).and_then(|json| key(&tools, json))
            && upstream.lessons.is_stale_thinking(&key)
            && let ContentBlock::Thinking(thinking) = block
        {
            thinking.signed = None;
        }
    }
    Cow::Owned(copy)
}

fn signed_json(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Thinking(Thinking { signed, .. }) => Some(signed.as_ref()?.as_str()),
        _ => None,
    }
}

/// Agents send a history again with other tools, as for a summary. The server rejects its thinking
/// there, but that must not cost the main conversation its own. So the tools are part of each key.
fn tools_digest(conversation: &Conversation) -> String {
    let tools = conversation.toolbox.client_tools();
    let mut names = Vec::from_iter(tools.map(|it| it.tool.name.as_str()));
    names.sort_unstable();
    fingerprint(&names.join(" "))
}

/// `None` for a block that has no signature. That of a redacted block is its `data`.
fn key(tools: &str, block: &str) -> Option<String> {
    let signature = walk::text(block, "signature").or_else(|| walk::text(block, "data"))?;
    Some(fingerprint(&format!("{tools} {signature}")))
}
