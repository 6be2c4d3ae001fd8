//! Repairs a native call whose name holds markup, which a server with the wrong call parser sends.
//!
//! It uses the splitter to read any arguments in that markup.

use super::{Flow, Piece, Splitter};
use crate::gate::{Arguments, Candidate, Gate};
use crate::types::event::Repair;

/// Takes another format's markup out of a name, as a server with the wrong parser leaves it.
pub(crate) fn take_markup(call: &mut Candidate, gate: &Gate) {
    let Some(given) = call.name.as_deref().filter(|name| !gate.knows(name)) else {
        return;
    };
    let mut bare = given;
    for prefix in ["<tool_call>", "<function=", "functions."] {
        bare = bare.trim_start().trim_start_matches(prefix);
    }
    let (name, markup) = bare.split_at(bare.find(['<', '>', '[', '\n']).unwrap_or(bare.len()));
    let unnumbered = name
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .strip_suffix(':');
    let Some(name) = [Some(name.trim()), unnumbered]
        .into_iter()
        .flatten()
        .find(|name| gate.knows(name))
    else {
        return;
    };
    if ["<arg_key>", "<parameter", "{"]
        .iter()
        .any(|sign| markup.contains(sign))
    {
        call.arguments = match (&call.arguments, arguments_in(name, markup, gate)) {
            (Arguments::Truncated, _) => Arguments::Truncated,
            (Arguments::Raw { text, .. } | Arguments::Json(text), Some(arguments))
                if is_blank(text) =>
            {
                arguments
            }
            _ => Arguments::Broken("the tool's name holds arguments that cannot be read".into()),
        };
    }
    call.name = Some(name.to_owned());
    call.repairs.push(Repair::MarkupInName);
}

fn is_blank(arguments: &str) -> bool {
    arguments.trim().is_empty() || crate::json::walk::is_empty_object(arguments)
}

/// Puts back the tags that the server took off, and reads the call as text.
fn arguments_in(name: &str, markup: &str, gate: &Gate) -> Option<Arguments> {
    let markup = markup.trim_start_matches('>').trim_end();
    // The closer that is added here must not complete a truncated value.
    if !markup.ends_with(['>', '}']) {
        return None;
    }
    let block = if markup.starts_with("[ARGS]") {
        format!("[TOOL_CALLS]{name}{markup}")
    } else if markup.contains("<parameter") {
        format!("<function={name}>{markup}</function>")
    } else {
        format!("<tool_call>{name}{markup}</tool_call>")
    };
    let gate = gate.reading_text();
    let mut splitter = Splitter::default();
    splitter.push(&block, &gate);
    loop {
        if let Piece::Block(mut block, _) = splitter.next(&gate, Flow::Stopped)? {
            return block
                .calls
                .pop()
                .filter(|call| call.repairs.is_empty())
                .map(|call| call.arguments);
        }
    }
}
