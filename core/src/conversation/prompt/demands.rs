//! A client's demands on the reply, a call or a format, in the form that the server will keep to.

use std::borrow::Cow;

use crate::ToolChoice;
use crate::conversation::{ContentBlock, Conversation, Offer, OutputFormat, Pairing, Toolbox};
use crate::upstreams::Quirk;

/// Most servers hold the whole reply to the format, which leaves the model no way to make a call.
pub(super) fn is_enforced(
    format: &OutputFormat,
    conversation: &Conversation,
    pairing: Pairing,
) -> bool {
    let refused = if matches!(format, OutputFormat::AnyObject) {
        Quirk::NoJsonObject
    } else {
        Quirk::NoJsonSchema
    };
    let leaves_calls = pairing.has(Quirk::FormatBesideTools) && !pairing.by_prompt;
    !pairing.has(refused) && (leaves_calls || !conversation.toolbox.may_be_called())
}

pub(super) fn ask_for_format(
    format: &OutputFormat,
    Conversation {
        system, options, ..
    }: &mut Conversation,
) {
    const ONLY_JSON: &str =
        "Give your final answer as one JSON value, with no other text and no code fence.";
    system.blocks.push(ContentBlock::note(&match format {
        OutputFormat::Schema { schema, .. } => {
            format!(
                "{ONLY_JSON} It must follow this JSON Schema:\n{}",
                schema.as_str()
            )
        }
        OutputFormat::AnyObject => format!("{ONLY_JSON} It must be an object."),
    }));
    options.format = None;
    options
        .extra
        .retain(|key| key != "response_format" && key != "output_format");
    options.extra.remove_inner("output_config", "format");
}

/// Chat servers refuse a named choice or read it as `auto`, so they get that one tool and `required`.
pub(super) fn fit_choice(shown: &mut Cow<'_, Conversation>, pairing: Pairing) {
    let in_words = pairing.has(Quirk::NoToolChoice);
    if let ToolChoice::Named(name) = shown.toolbox.gated_choice()
        && (in_words || !pairing.profile.honours_named_choice)
    {
        let toolbox = &mut shown.to_mut().toolbox;
        toolbox
            .offers
            .retain(|offer| matches!(offer, Offer::Client(it) if it.tool.name == name));
        toolbox.choice = Some(ToolChoice::Required);
    }
    if in_words
        && shown
            .toolbox
            .choice
            .as_ref()
            .is_some_and(|choice| *choice != ToolChoice::None)
    {
        shown.to_mut().toolbox.choice = None;
    }
}

pub(super) fn demand(toolbox: &Toolbox) -> Option<String> {
    match toolbox.choice.as_ref()? {
        ToolChoice::Required => Some("This reply must call a tool.".into()),
        ToolChoice::Named(name) => Some(format!(
            "This reply must call the tool {}, and no other.",
            toolbox.upstream_name(name)
        )),
        _ => None,
    }
}
