//! Says in words what a round's request has no field for: tools, past calls, the output format, a hint.

mod demands;
mod roles;
pub(super) mod sequel;
pub(super) mod teaching;

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::conversation::{
    ContentBlock, Conversation, Message, Pairing, PastCall, Role, Sequel, ToolResult, Toolbox,
};
use crate::upstreams::{ModelServer, Quirk};
use demands::{ask_for_format, demand, fit_choice, is_enforced};
use teaching::{ABOUT_RESULTS, CallForm};
use toolgate_parser::defuse;
use toolgate_parser::json::{span_in, string, walk};

/// The conversation as one round shows it to the model.
pub(crate) fn spell_out<'a>(
    conversation: &'a Conversation,
    upstream: &ModelServer,
    sequel: &Sequel,
) -> Cow<'a, Conversation> {
    let pairing = Pairing::new(conversation.api, upstream);
    let mut shown = Cow::Borrowed(conversation);
    let demand = demand(&conversation.toolbox)
        .filter(|_| pairing.has(Quirk::NoToolChoice) && !pairing.by_prompt);
    if let Some(words) = demand {
        sequel::append(
            &mut shown.to_mut().messages,
            Message::new(Role::User, vec![ContentBlock::note(&words)]),
        );
    }
    if !sequel.is_empty() {
        sequel.append_to(&mut shown.to_mut().messages, pairing);
    }
    if pairing.by_prompt {
        let Conversation {
            system,
            messages,
            toolbox,
            ..
        } = shown.to_mut();
        let (form, may_call) = (CallForm::of(pairing), toolbox.may_be_called());
        if may_call {
            system.blocks.push(ContentBlock::note(
                &form.lesson(toolbox, conversation.strict_prose(upstream)),
            ));
        }
        *toolbox = Toolbox::default();
        if let Some(first) = messages
            .iter_mut()
            .find(|it| may_call && it.results().next().is_some())
        {
            let at = first
                .content
                .blocks
                .iter()
                .rposition(|it| matches!(it, ContentBlock::Result(_)));
            first
                .content
                .blocks
                .insert(at.map_or(0, |at| at + 1), ContentBlock::note(ABOUT_RESULTS));
        }
        write_out_calls(messages, form);
    }
    if let Some(format) = conversation
        .options
        .format
        .as_ref()
        .filter(|it| !is_enforced(it, conversation, pairing))
    {
        ask_for_format(format, shown.to_mut());
    }
    fit_choice(&mut shown, pairing);
    if sequel.constraint.is_some() {
        sequel.constrain(&conversation.toolbox, shown.to_mut());
    }
    if pairing.has(Quirk::NoSystemRole) {
        roles::fold_system(shown.to_mut());
    }
    if pairing.has(Quirk::StrictRoles) {
        roles::alternate(&mut shown.to_mut().messages);
    }
    shown
}

/// Replaces calls and results by the text that the prompt teaches.
fn write_out_calls(messages: &mut [Message], form: &CallForm) {
    let mut names = BTreeMap::new();
    for message in messages {
        let (mut calls, mut attachments) = (Vec::new(), Vec::new());
        let written = std::mem::take(&mut message.content.blocks)
            .into_iter()
            .filter_map(|block| match block {
                ContentBlock::Call(call) => {
                    calls.push(call_object(&call));
                    names.insert(call.id, call.name);
                    None
                }
                ContentBlock::Result(result) => {
                    let text =
                        written_result(&names.remove(&result.call_id).unwrap_or_default(), &result);
                    let blocks = result.content.blocks.into_iter();
                    attachments
                        .extend(blocks.filter(|block| matches!(block, ContentBlock::Media(_))));
                    Some(ContentBlock::note(&text))
                }
                block => Some(block),
            });
        message.content.blocks = written.collect();
        message
            .content
            .blocks
            .extend((!calls.is_empty()).then(|| ContentBlock::note(&form.write(&calls))));
        message.content.blocks.append(&mut attachments);
    }
}

fn call_object(call: &PastCall) -> String {
    let (name, arguments) = (
        string::encode(&call.name),
        on_one_line(call.arguments.as_str()),
    );
    format!("{{\"name\": {name}, \"arguments\": {arguments}}}")
}

fn written_result(name: &str, result: &ToolResult) -> String {
    let joined = result.content.joined();
    let words = if joined.is_blank() {
        "(see the attachment below)".into()
    } else {
        joined.decode()
    };
    let outcome = if result.failed() { FAILED } else { "" };
    format!(
        "[TOOL RESULT: {name}]\n{outcome}{}\n[END TOOL RESULT]",
        defuse(&words)
    )
}

/// Starts a failed result where the protocol has no flag for one.
pub(crate) const FAILED: &str = "Error: ";

/// Valid JSON as a model should write it: on one line.
fn on_one_line(json: &str) -> String {
    let (mut line, mut copied) = (String::with_capacity(json.len()), 0);
    let push_between = |line: &mut String, between: &str| match between.contains(['\n', '\r']) {
        true => line.extend(between.split_ascii_whitespace()),
        false => line.push_str(between),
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
    let decoded = token
        .contains("\\u")
        .then(|| string::decode(token))
        .flatten();
    decoded.map_or(token.into(), |text| string::encode(&text).into())
}
