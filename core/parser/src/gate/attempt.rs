//! Describes a rejected call, so that a gateway can show it to the model or hand it to the client.

use std::collections::BTreeSet;

use super::{Arguments, Candidate, Gate, Markup, Standing, markup, name, rivals};
use crate::schema::{Pass, Type};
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
        let lacks_values =
            declared.is_some_and(|tool| self.lacks_values(tool, call.as_ref(), &text));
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

    /// Whether a required value is nowhere in the call. `text` stands in for a call that is unreadable.
    fn lacks_values(&self, tool: &ToolSpec, call: Option<&Call>, text: &str) -> bool {
        let Some(schema) = &tool.schema else {
            return false;
        };
        if let Some(call) = call {
            let json = call.arguments.clone();
            return schema
                .coerce(json, self.options.max_depth, &mut Vec::new())
                .lacks_values;
        }
        let is_gap = |c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-');
        let words: BTreeSet<&str> = text.split(is_gap).collect();
        let pass = Pass::new(Some(schema));
        let parts = pass.root().parts(Type::Object);
        parts.required().any(|key| !words.contains(key))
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
        let json = self.read(arguments, tool, &mut repairs).ok()?;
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
            id: None,
            block: None,
            written: None,
            provisional: None,
            span: None,
        })
    }
}
