//! Builds the conversation that one round shows to the model. It adds the turn's failed rounds, and says in words what
//! the server has no member for: tools, past calls, a demand for a call, the output format.

mod demands;
mod images;
mod roles;
pub(super) mod sequel;
pub(super) mod teaching;

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::ToolMode;
use crate::conversation::{
    ContentBlock, Conversation, Message, Pairing, PastCall, Role, Sequel, ToolResult,
};
use crate::upstreams::{CallMarkup, ModelServer, Quirk};
pub(crate) use demands::format_obstacle;
use demands::{ask_for_format, demand, fit_choice};
pub(crate) use images::count_images;
use teaching::ABOUT_RESULTS;
use toolgate_parser::defuse;
use toolgate_parser::hints;
use toolgate_parser::json::{span_in, string, walk};

/// The conversation as one round shows it to the model.
pub(crate) fn spell_out<'a>(
    conversation: &'a Conversation,
    upstream: &ModelServer,
    sequel: &Sequel,
) -> Cow<'a, Conversation> {
    let pairing = Pairing::new(conversation.api, upstream);
    let mut shown = Cow::Borrowed(conversation);
    if sequel.withholds_tools {
        shown.to_mut().toolbox = Default::default();
    }
    let may_call = shown.toolbox.may_be_called();
    if pairing.has(Quirk::NoToolChoice)
        && !pairing.by_prompt
        && let Some(words) = demand(&shown.toolbox)
    {
        sequel::append(
            &mut shown.to_mut().messages,
            Message::new(Role::User, vec![ContentBlock::note(&words)]),
        );
    }
    if !sequel.is_empty() {
        sequel.append_to(&mut shown.to_mut().messages, pairing);
    }
    if pairing.has(Quirk::NoPrefill) && shown.ends_with_prefill() {
        let shown = shown.to_mut();
        let note = ContentBlock::note(&hints::note(hints::GO_ON));
        shown.messages.push(Message::new(Role::User, vec![note]));
        shown.changes.quirk(Quirk::NoPrefill);
    }
    if let Some(most) = sequel.max_images {
        let shown = shown.to_mut();
        images::keep_newest(&mut shown.messages, most);
        shown.changes.rewrite("old_images_left_out");
    }
    if pairing.by_prompt {
        let markup = upstream.call_markup(&conversation.model);
        teach_tools(shown.to_mut(), markup, conversation.strict_prose(upstream));
        if upstream.tool_mode == ToolMode::Native && !conversation.toolbox.offers.is_empty() {
            shown.to_mut().changes.quirk(Quirk::NoTools);
        }
    } else if pairing.calls_as_text
        && shown
            .messages
            .iter()
            .flat_map(Message::calls)
            .next()
            .is_some()
    {
        let shown = shown.to_mut();
        write_out_calls(
            &mut shown.messages,
            upstream.call_markup(&conversation.model),
        );
        shown.changes.quirk(Quirk::CallsAsText);
    }
    if let Some(format) = &conversation.options.format
        && let Some(quirk) = format_obstacle(format, may_call, pairing)
    {
        ask_for_format(shown.to_mut());
        shown.to_mut().changes.quirk(quirk);
    }
    fit_choice(&mut shown, pairing, !sequel.is_empty());
    let is_legacy = shown.legacy_functions || shown.legacy_history;
    for (has_form, quirk) in [
        (is_legacy, Quirk::NoLegacyFunctions),
        (shown.has_custom_tools, Quirk::NoCustomTools),
    ] {
        if has_form
            && pairing.keeps_own_tools()
            && (pairing.has(quirk) || is_rewritten(&shown, pairing, sequel))
        {
            let shown = shown.to_mut();
            shown.forget_originals();
            shown.toolbox.as_written = false;
            shown.changes.quirk(quirk);
        }
    }
    if sequel.constraint.is_some() {
        sequel.constrain(&conversation.toolbox, shown.to_mut());
    }
    if pairing.has(Quirk::NoSystemRole) {
        roles::fold_system(shown.to_mut());
        shown.to_mut().changes.quirk(Quirk::NoSystemRole);
    }
    if pairing.has(Quirk::StrictRoles) {
        roles::alternate(&mut shown.to_mut().messages);
        shown.to_mut().changes.quirk(Quirk::StrictRoles);
    }
    shown
}

/// Whether any tool, call or result may be written anew. Those always take the form of function tools, and a server may
/// not accept them beside legacy `functions` or `custom` tools, so these are then converted too.
fn is_rewritten(shown: &Conversation, pairing: Pairing, sequel: &Sequel) -> bool {
    !sequel.is_empty()
        || !shown.repairs.is_empty()
        || !shown.toolbox.as_written
        || !pairing.forwards_messages()
}

/// Moves the tools into the system prompt, and writes the history in the form that it teaches.
fn teach_tools(shown: &mut Conversation, markup: &CallMarkup, strict_prose: bool) {
    let toolbox = std::mem::take(&mut shown.toolbox);
    if toolbox.may_be_called() {
        shown
            .system
            .blocks
            .push(ContentBlock::note(&teaching::lesson(
                markup,
                &toolbox,
                strict_prose,
            )));
        let first_answer = shown
            .messages
            .iter_mut()
            .find(|it| it.results().next().is_some());
        if let Some(message) = first_answer {
            let blocks = &mut message.content.blocks;
            let last_result = blocks
                .iter()
                .rposition(|it| matches!(it, ContentBlock::Result(_)));
            blocks.insert(
                last_result.map_or(0, |at| at + 1),
                ContentBlock::note(ABOUT_RESULTS),
            );
        }
    }
    write_out_calls(&mut shown.messages, markup);
}

/// Replaces calls and results by text.
fn write_out_calls(messages: &mut [Message], markup: &CallMarkup) {
    let mut names = BTreeMap::new();
    for message in messages {
        let mut calls = Vec::new();
        let mut attachments = Vec::new();
        let written = std::mem::take(&mut message.content.blocks)
            .into_iter()
            .filter_map(|block| match block {
                ContentBlock::Call(call) => {
                    calls.push(call_object(&call));
                    names.insert(call.id, call.name);
                    None
                }
                ContentBlock::Result(result) => {
                    let name = names.remove(&result.call_id).unwrap_or_default();
                    let text = markup.write_result(&name, &result_words(&result));
                    let blocks = result.content.blocks.into_iter();
                    attachments
                        .extend(blocks.filter(|block| matches!(block, ContentBlock::Media(_))));
                    Some(ContentBlock::note(&text))
                }
                block => Some(block),
            });
        message.content.blocks = written.collect();
        if !calls.is_empty() {
            message
                .content
                .blocks
                .push(ContentBlock::note(&markup.write_calls(&calls)));
        }
        message.content.blocks.append(&mut attachments);
    }
}

fn call_object(call: &PastCall) -> String {
    let name = string::encode(&call.name);
    let arguments = on_one_line(call.arguments.as_str());
    format!("{{\"name\": {name}, \"arguments\": {arguments}}}")
}

fn result_words(result: &ToolResult) -> String {
    let joined = result.content.joined();
    let words = if joined.is_blank() {
        hints::ATTACHMENT_BELOW.into()
    } else {
        joined.decode()
    };
    let outcome = if result.failed() { hints::FAILED } else { "" };
    format!("{outcome}{}", defuse(&words))
}

/// Valid JSON as a model should write it: on one line.
fn on_one_line(json: &str) -> String {
    let mut line = String::with_capacity(json.len());
    let mut copied = 0;
    let push_between = |line: &mut String, between: &str| {
        if between.contains(['\n', '\r']) {
            line.extend(between.split_ascii_whitespace());
        } else {
            line.push_str(between);
        }
    };
    for token in walk::tokens(json).filter(|token| token.starts_with('"')) {
        let span = span_in(json, token);
        push_between(
            &mut line,
            &json[std::mem::replace(&mut copied, span.end)..span.start],
        );
        line.push_str(&with_letters(token));
    }
    push_between(&mut line, &json[copied..]);
    line
}

/// A token of JSON, with letters where the client put `\u` escapes.
pub(super) fn with_letters(token: &str) -> Cow<'_, str> {
    if token.contains("\\u")
        && let Some(text) = string::decode(token)
    {
        return string::encode(&text).into();
    }
    token.into()
}
