//! The reasons to ask a model again, and the rule for each.
//!
//! To add a reason, give it a variant and a rule here, find it in `detect.rs`, and word it in the
//! parser's `hints.rs`.

use toolgate_parser::named_enum;

use crate::RetryReason;

named_enum! {
    /// The ways to get a usable call, in the order that they are tried.
    pub enum Rung {
        /// The call had one reading, and was repaired.
        Repair = "repair",
        /// The model is shown its reply, and what was wrong with it.
        Correct = "correct",
        /// As `Correct`, and the server holds the reply to the meant tool's schema.
        Constrain = "constrain",
        /// As `Correct`, and the tools are taught by prompt, which leaves out the server's own call parser.
        ByPrompt = "by_prompt",
        /// The turn goes to its route's `escalate_to`.
        Escalate = "escalate",
        /// The client gets what the model wrote.
        HandOver = "hand_over",
    }
}

named_enum! {
    /// What was wrong with a round.
    pub enum Reason {
        /// The tool choice asks for a call, and there is none.
        Required = "required",
        /// A call failed the gate.
        ToolError = "tool_error",
        /// A call passed the gate, but does not fit its whole schema.
        SchemaMismatch = "schema_mismatch",
        /// Text calls came with prose, which a setting forbids.
        ProseWithTools = "prose_with_tools",
        /// There is neither prose nor a call.
        Empty = "empty",
        /// The prose or the reasoning repeats without end.
        Loop = "loop",
        /// The platform answered for a declared tool, but no call came.
        Intercepted = "intercepted",
        /// A call's closing marker stood alone in the prose.
        MalformedProtocol = "malformed_protocol",
        /// The call was made in the reasoning, not in the answer.
        ThoughtToolCall = "thought_tool_call",
                /// No tool may be called, and the whole answer is a call to a tool of the history.
        StrayCall = "stray_call",
        /// The answer breaks an output format that could not be sent beside the tools.
        OutputMismatch = "output_mismatch",
        /// A block may be a quotation and not a call.
        Quotation = "quotation",
        /// The server's own call parser failed.
        ServerParser = "server_parser",
        /// The server counts the tokens of a reply, and has sent none of it.
        Swallowed = "swallowed",
        /// The token limit cut a call.
        CutCall = "cut_call",
        /// A declared tool and its keys stand in markup that no family has.
        UnknownFormat = "unknown_call_format",
        /// The reply ends with a block that failed the gate after prose.
        FailedBlock = "failed_block",
        /// The finish reason speaks of calls, and none came.
        LostCall = "lost_call",
        /// The answer stops at a colon.
        LeadIn = "lead_in",
        /// Reasoning alone followed a result, from a model that may otherwise remain silent.
        OnlyReasoning = "only_reasoning",
    }
}

/// How the policy treats one reason.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rule {
    pub(super) severity: Severity,
    pub(super) limit: Limit,
    /// Its retries take these rungs in turn. One that the upstream cannot take becomes `Correct`.
    pub(super) rungs: &'static [Rung],
}

/// What becomes of the reply if the retries do not help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Severity {
    /// It cannot be used. The turn escalates, hands over or fails.
    Unusable,
    /// The turn escalates if it can. Otherwise the last reply stands.
    Flawed,
    /// It was only a guess that a call was meant. The first answer stands unless a call comes.
    Guess,
}

/// How many retries a reason may have. Each of them also costs one of the turn's attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    AllAttempts,
    Once,
    /// All reasons with this limit have one retry between them.
    SharedOnce,
    /// One retry, and only if the model has had no note yet, since every note allows an empty
    /// reply.
    BeforeAnyNote,
}

impl Reason {
    /// Whether a round's prose stands as the answer unless its retry brings a call. An answer that
    /// was cut for a loop does, so that the client sees that it is incomplete.
    pub(in crate::turn) fn keeps_answer(self) -> bool {
        self.rule().severity == Severity::Guess || self == Self::Loop
    }

    pub(super) fn rule(self) -> Rule {
        use Limit::{AllAttempts, BeforeAnyNote, Once, SharedOnce};
        use Rung::{ByPrompt, Constrain, Correct};
        use Severity::{Flawed, Guess, Unusable};

        let rule = |severity, limit, rungs| Rule {
            severity,
            limit,
            rungs,
        };
        match self {
            Self::Required | Self::ToolError => rule(Unusable, AllAttempts, &[Correct, Constrain]),
            // No `Constrain` for a mismatch: a value that a grammar forces into an enum or a range is a guess.
            Self::SchemaMismatch | Self::ProseWithTools | Self::Loop => {
                rule(Flawed, AllAttempts, &[Correct])
            }
            Self::Intercepted | Self::MalformedProtocol | Self::ThoughtToolCall => {
                rule(Flawed, SharedOnce, &[Correct])
            }
            Self::ServerParser | Self::Swallowed => rule(Guess, Once, &[ByPrompt]),
            Self::Empty => rule(Flawed, BeforeAnyNote, &[Correct]),
            Self::StrayCall | Self::OutputMismatch => rule(Flawed, Once, &[Correct]),
            Self::CutCall | Self::Quotation => rule(Guess, Once, &[Correct]),
            Self::UnknownFormat
            | Self::FailedBlock
            | Self::LostCall
            | Self::LeadIn
            | Self::OnlyReasoning => rule(Guess, SharedOnce, &[Correct]),
        }
    }

    /// The reason for a fault that the parser has found.
    pub(super) fn of_fault(fault: RetryReason) -> Option<Self> {
        FAULTS
            .iter()
            .find(|(other, _)| *other == fault)
            .map(|(_, reason)| *reason)
    }
}

/// The reasons that the parser finds by itself.
pub(super) const FAULTS: [(RetryReason, Reason); 8] = [
    (RetryReason::Required, Reason::Required),
    (RetryReason::ToolError, Reason::ToolError),
    (RetryReason::ProseWithTools, Reason::ProseWithTools),
    (RetryReason::Empty, Reason::Empty),
    (RetryReason::Intercepted, Reason::Intercepted),
    (RetryReason::MalformedProtocol, Reason::MalformedProtocol),
    (RetryReason::ThoughtToolCall, Reason::ThoughtToolCall),
    (RetryReason::UnknownFormat, Reason::UnknownFormat),
];
