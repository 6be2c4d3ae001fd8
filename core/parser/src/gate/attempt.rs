//! Reads a refused call for what it is, with no regard to what its tool wants.

use super::schema::Document;
use super::{Arguments, Candidate, Gate, markup, name, rivals};
use crate::types::attempt::Attempt;
use crate::types::event::{Call, Channel, Rejection, Verdict};
use crate::types::tool::ToolSpec;

impl Gate {
    /// `block` is the text of a call that was written as text.
    #[cold]
    pub(crate) fn attempt(
        &self,
        call: Candidate,
        rejection: &Rejection,
        block: &str,
        hint: String,
    ) -> Attempt {
        let Candidate {
            name,
            arguments,
            mut repairs,
            ..
        } = call;
        let (name, channel) = (name.unwrap_or_default(), rejection.channel);
        let text = match &arguments {
            Arguments::Raw { text, .. } | Arguments::Json(text) if channel == Channel::Native => {
                text
            }
            _ => block,
        };
        let text = text.to_owned();
        let declared = name::find(&self.tools, &name).map(|(tool, _)| tool);
        let undeclared = ToolSpec {
            name,
            ..ToolSpec::default()
        };
        let tool = declared.unwrap_or(&undeclared);
        let may_go = matches!(
            rejection.verdict,
            Verdict::UnknownTool | Verdict::SchemaMismatch
        ) && self.is_chosen(tool)
            && (declared.is_some() || tool.name == rejection.name);
        let json = may_go.then(|| {
            self.read(arguments, tool, &Document::of(tool).root(), &mut repairs)
                .ok()
        });
        // Only a schema that the call fits can show where a repaired string ends.
        let json = json.flatten().filter(|json| {
            !repairs.iter().any(|repair| repair.moves_string_ends())
                && rivals::audit(json, &|string| markup::refuse_leftover(string, self)).is_ok()
        });
        repairs.sort_unstable();
        repairs.dedup();
        Attempt {
            name: rejection.name.clone(),
            tool: declared
                .filter(|tool| self.is_chosen(tool))
                .map(|tool| tool.name.clone()),
            call: json.map(|arguments| Call {
                name: tool.name.clone(),
                arguments,
                channel,
                repairs,
                block: None,
                written: None,
            }),
            is_native: channel == Channel::Native,
            text,
            hint,
        }
    }
}
