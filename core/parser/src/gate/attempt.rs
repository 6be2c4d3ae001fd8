//! Describes a rejected call, so that a gateway can show it to the model or hand it to the client.

use super::schema::Document;
use super::{Arguments, Candidate, Gate, Markup, Standing, markup, missing, name, rivals};
use crate::types::attempt::Attempt;
use crate::types::event::{Call, Channel, Rejection, Verdict};
use crate::types::tool::ToolSpec;

impl Gate {
    /// `block` is the text of a call that was written as text.
    #[cold]
    pub(crate) fn attempt(
        &self,
        candidate: Candidate,
        rejection: &Rejection,
        block: &str,
        hint: String,
    ) -> Attempt {
        let is_native = rejection.channel == Channel::Native;
        let text = match &candidate.arguments {
            Arguments::Raw { text, .. } | Arguments::Json(text) if is_native => text.clone(),
            _ => block.to_owned(),
        };
        let given_name = candidate.name.clone().unwrap_or_default();
        let declared = name::find(&self.tools, &given_name).map(|(tool, _)| tool);

        let valid_call = self.valid_but_for_markup(&given_name, &candidate, rejection);
        let runs_if_repeated = valid_call.is_some();
        let call = valid_call.or_else(|| self.as_written(candidate, declared, rejection));
        let lacks_values = declared.is_some_and(|tool| {
            let document = Document::of(tool);
            match &call {
                Some(call) => missing::lacks_values(&call.arguments, &document.root()),
                None => missing::text_lacks_values(&text, &document.root()),
            }
        });
        Attempt {
            name: rejection.name.clone(),
            tool: declared
                .filter(|tool| self.is_chosen(tool))
                .map(|tool| tool.name.clone()),
            call,
            runs_if_repeated,
            lacks_values,
            is_native,
            text,
            hint,
        }
    }

    /// The call, if it was rejected only because a value ends in a format's markup.
    fn valid_but_for_markup(
        &self,
        name: &str,
        candidate: &Candidate,
        rejection: &Rejection,
    ) -> Option<Call> {
        if rejection.verdict != Verdict::InvalidArguments {
            return None;
        }
        let checked = self.check(
            name,
            candidate.clone(),
            rejection.channel,
            Standing::Intended,
            Markup::Allowed,
        );
        // After a repair that chose where a string ends, the markup may lie outside the value.
        checked
            .ok()
            .filter(|call| !call.repairs.iter().any(|it| it.moves_string_ends()))
    }

    /// The call with no regard to its tool's schema, if it is whole and has one reading.
    fn as_written(
        &self,
        candidate: Candidate,
        declared: Option<&ToolSpec>,
        rejection: &Rejection,
    ) -> Option<Call> {
        let Candidate {
            name,
            arguments,
            mut repairs,
            ..
        } = candidate;
        let undeclared = ToolSpec {
            name: name.unwrap_or_default(),
            ..ToolSpec::default()
        };
        let tool = declared.unwrap_or(&undeclared);
        let is_readable = matches!(
            rejection.verdict,
            Verdict::UnknownTool | Verdict::SchemaMismatch
        );
        let is_name_whole = declared.is_some() || tool.name == rejection.name;
        if !is_readable || !is_name_whole || !self.is_chosen(tool) {
            return None;
        }
        let json = self
            .read(arguments, tool, &Document::of(tool).root(), &mut repairs)
            .ok()?;
        // Only a schema that the call fits can show where a repaired string ends.
        if repairs.iter().any(|repair| repair.moves_string_ends()) {
            return None;
        }
        rivals::audit(&json, &|string| markup::refuse_leftover(string, self)).ok()?;
        repairs.sort_unstable();
        repairs.dedup();
        Some(Call {
            name: tool.name.clone(),
            arguments: json,
            channel: rejection.channel,
            repairs,
            block: None,
            written: None,
        })
    }
}
