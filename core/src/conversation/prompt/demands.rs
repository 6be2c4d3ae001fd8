//! Fits a client's demands on the reply, a call or an output format, to what the server can enforce. What it cannot
//! enforce is asked for in words.

use std::borrow::Cow;

use crate::ToolChoice;
use crate::conversation::repair::move_leading_system_messages;
use crate::conversation::{ContentBlock, Conversation, Offer, OutputFormat, Pairing, Toolbox};
use crate::upstreams::Quirk;
use toolgate_parser::hints;

/// The quirk that keeps `format` from the server, if one does. `may_call` says whether the request offers tools.
pub(crate) fn format_obstacle(
    format: &OutputFormat,
    may_call: bool,
    pairing: Pairing,
) -> Option<Quirk> {
    let refusal = match format {
        OutputFormat::AnyObject => Quirk::NoJsonObject,
        OutputFormat::Schema { .. } => Quirk::NoJsonSchema,
    };
    if pairing.has(refusal) {
        return Some(refusal);
    }
    // Many servers hold the whole reply to the format, which leaves the model no way to make a call.
    let blocks_calls = pairing.by_prompt
        || pairing.has(Quirk::NoFormatBesideTools) && !pairing.has(Quirk::FormatBesideTools);
    if blocks_calls && may_call {
        return Some(Quirk::NoFormatBesideTools);
    }
    None
}

/// Moves the output format from its member to the end of the system prompt.
pub(super) fn ask_for_format(shown: &mut Conversation) {
    let words = match shown.options.format.take() {
        Some(OutputFormat::Schema { schema, .. }) => hints::answer_in_json(Some(schema.as_str())),
        Some(OutputFormat::AnyObject) => hints::answer_in_json(None),
        None => return,
    };
    move_leading_system_messages(&mut shown.messages, &mut shown.system);
    shown.system.blocks.push(ContentBlock::note(&words));
    let members = &mut shown.options.members;
    members.remove("response_format");
    members.remove("output_format");
    members.remove_inner("output_config", "format");
}

/// Some servers refuse a named choice or read it as `auto`, so they get that one tool and `required`. So does a retry,
/// where the protocol has such servers, since the failed round may have been the work of one.
pub(super) fn fit_choice(shown: &mut Cow<'_, Conversation>, pairing: Pairing, is_retry: bool) {
    let in_words = pairing.has(Quirk::NoToolChoice);
    let may_be_ignored = is_retry && pairing.profile.translation_quirks.has(Quirk::NoNamedChoice);
    if !(in_words || may_be_ignored || pairing.has(Quirk::NoNamedChoice)) {
        return;
    }
    if in_words && !matches!(shown.toolbox.choice, None | Some(ToolChoice::None)) {
        let Conversation {
            toolbox, changes, ..
        } = shown.to_mut();
        keep_named_tool(toolbox);
        if toolbox.choice.take() != Some(ToolChoice::Auto) {
            changes.quirk(Quirk::NoToolChoice);
        }
        toolbox.as_written = false;
    } else if matches!(shown.toolbox.gated_choice(), ToolChoice::Named(_)) || has_rare_choice(shown)
    {
        let Conversation {
            toolbox, changes, ..
        } = shown.to_mut();
        keep_named_tool(toolbox);
        changes.quirk(Quirk::NoNamedChoice);
        toolbox.as_written = false;
    }
}

/// Whether the choice to be forwarded is another than the three that all servers know, such as `allowed_tools`.
fn has_rare_choice(shown: &Conversation) -> bool {
    let written = shown.options.members.get("tool_choice");
    shown.toolbox.as_written
        && written.is_some_and(|json| !matches!(json, "\"auto\"" | "\"none\"" | "\"required\""))
}

fn keep_named_tool(toolbox: &mut Toolbox) {
    if let ToolChoice::Named(name) = toolbox.gated_choice() {
        toolbox
            .offers
            .retain(|offer| matches!(offer, Offer::Client(it) if it.tool.name == name));
        toolbox.choice = Some(ToolChoice::Required);
    }
}

/// The client's demand for a call, in words.
pub(super) fn demand(toolbox: &Toolbox) -> Option<String> {
    match toolbox.choice.as_ref()? {
        ToolChoice::Required => Some(hints::call_demanded(None)),
        ToolChoice::Named(name) => Some(hints::call_demanded(Some(toolbox.upstream_name(name)))),
        _ => None,
    }
}
