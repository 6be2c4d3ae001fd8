//! Decides whether a call may be released, whichever channel it came by. In doubt, it rejects.
//!
//! It finds the tool, reads the arguments as one JSON object, and has the tool's schema coerce their
//! types and look for required keys. It uses `json`, `schema`, `family` and the options, and knows
//! nothing of frames or rounds.

mod attempt;
pub(crate) mod envelope;
mod markup;
mod name;
mod parameters;
mod rivals;
mod unfinished;

pub(crate) use markup::without_trailing_markup;
pub(crate) use parameters::{Parameter, Written};

use crate::ParserOptions;
use crate::family::Table;
use crate::json::repair::{self, MissingBraces, Refusal};
use crate::json::{self, string};
use crate::schema::{Fit, Pass, built_in_engine};
use crate::types::event::{Call, Channel, Rejection, Repair, Verdict};
use crate::types::tool::{FREEFORM_KEY, ToolChoice, ToolKind, ToolSpec, Tools};

/// A rejection's name and detail go into logs and hints, so what they quote is kept short.
const MAX_QUOTED: usize = 80;
/// How many nested `arguments` wrappers are removed. A model that sees its own wrapped call in the
/// history tends to wrap the next call once more.
const MAX_WRAPPERS: usize = 4;

/// A name and arguments that a reader has found, and the gate has not judged yet.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) name: Option<String>,
    pub(crate) arguments: Arguments,
    pub(crate) repairs: Vec<Repair>,
}

#[derive(Clone, Debug)]
pub(crate) enum Arguments {
    /// Valid JSON, of any type.
    Json(String),
    /// A native call's arguments as they came. `at_round_end` is set if nothing but the end of the
    /// round closed the call, so that unfinished JSON means that it was truncated.
    Raw {
        text: String,
        at_round_end: bool,
    },
    Tagged(Vec<Parameter>),
    /// Unreadable, for this reason.
    Broken(String),
    /// Written as JSON that cannot be read, for this reason.
    BadJson(String),
    Truncated,
}

impl Candidate {
    pub(crate) fn new(name: Option<&str>, arguments: Arguments) -> Self {
        Self {
            name: name.map(str::to_owned),
            arguments,
            repairs: Vec::new(),
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        !matches!(self.arguments, Arguments::Truncated)
    }

    pub(crate) fn is_readable(&self) -> bool {
        !matches!(
            self.arguments,
            Arguments::Truncated | Arguments::Broken(_) | Arguments::BadJson(_)
        )
    }
}

/// How sure it is, from the call's position, that the model meant it to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Native, or text with no prose before it: the model surely meant a call.
    Intended,
    /// Text after prose, which may be an example.
    AfterProse,
}

/// What to do about a value that ends in a format's closing markup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Markup {
    Refused,
    Allowed,
}

/// Why the gate refuses a call.
#[derive(Debug)]
struct Objection {
    verdict: Verdict,
    detail: String,
    is_bad_json: bool,
}

impl Objection {
    fn new(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self {
            verdict,
            detail: detail.into(),
            is_bad_json: false,
        }
    }

    fn bad_json(detail: impl Into<String>) -> Self {
        Self {
            is_bad_json: true,
            ..Self::new(Verdict::InvalidArguments, detail)
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Gate {
    tools: Tools,
    options: ParserOptions,
}

impl Gate {
    pub(crate) fn new(tools: Tools, options: ParserOptions) -> Self {
        Self { tools, options }
    }

    #[inline]
    pub(crate) fn options(&self) -> &ParserOptions {
        &self.options
    }

    #[inline]
    pub(crate) fn families(&self) -> &Table {
        &self.options.families.0
    }

    /// Whether the request has tools and lets the model call them.
    pub(crate) fn is_open(&self) -> bool {
        !self.tools.is_empty() && self.options.tool_choice != ToolChoice::None
    }

    pub(crate) fn reads_text(&self) -> bool {
        self.is_open() && self.options.text_calls
    }

    /// The same gate, with calls written as text turned on.
    pub(crate) fn reading_text(&self) -> Self {
        Self::new(
            self.tools.clone(),
            ParserOptions {
                text_calls: true,
                ..self.options.clone()
            },
        )
    }

    pub(crate) fn knows(&self, name: &str) -> bool {
        name::find(&self.tools, name).is_some()
    }

    /// Whether a tool's name starts with `start`.
    pub(crate) fn may_know(&self, start: &str) -> bool {
        self.tools.has_name_that_starts_with(start)
    }

    /// The keys that a tool's schema declares.
    pub(crate) fn keys_of(&self, name: &str) -> Vec<String> {
        name::find(&self.tools, name).map_or_else(Vec::new, |(tool, _)| tool.keys().to_vec())
    }

    /// The names that the model may call, as it knows them.
    pub(crate) fn callable(&self) -> impl Iterator<Item = &str> {
        self.callable_tools().map(ToolSpec::upstream_name)
    }

    pub(crate) fn callable_tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools
            .iter()
            .map(|tool| &tool.0)
            .filter(|tool| self.is_chosen(tool))
    }

    #[expect(
        clippy::result_large_err,
        reason = "a `Call` is as large as a `Rejection`"
    )]
    pub(crate) fn judge(
        &self,
        mut call: Candidate,
        channel: Channel,
        standing: Standing,
    ) -> Result<Call, Rejection> {
        let given = call.name.take().unwrap_or_default();
        let hard = self.is_open()
            && (standing == Standing::Intended || matches!(call.arguments, Arguments::Truncated));
        self.check(&given, call, channel, standing, Markup::Refused)
            .map_err(|objection| {
                let verdict = match (objection.verdict, channel) {
                    (Verdict::TruncatedCall, Channel::Native) => Verdict::TruncatedNativeCall,
                    _ => objection.verdict,
                };
                Rejection {
                    verdict,
                    name: shorten(&given),
                    channel,
                    detail: objection.detail,
                    raw: String::new(),
                    hard,
                    attempt: None,
                    provisional: None,
                    span: None,
                    is_bad_json: objection.is_bad_json,
                }
            })
    }

    fn check(
        &self,
        name: &str,
        call: Candidate,
        channel: Channel,
        standing: Standing,
        markup: Markup,
    ) -> Result<Call, Objection> {
        let Candidate {
            arguments,
            mut repairs,
            ..
        } = call;
        let tool = match (name, &arguments) {
            // The block broke before its name could be read, so report that and not a missing name.
            ("", Arguments::Truncated) if channel != Channel::Native => return Err(truncated()),
            ("", Arguments::Broken(problem)) => {
                return Err(Objection::new(Verdict::InvalidArguments, problem.clone()));
            }
            ("", Arguments::BadJson(problem)) => return Err(Objection::bad_json(problem)),
            ("", _) => {
                return Err(Objection::new(
                    Verdict::MissingToolName,
                    "the call has no tool name",
                ));
            }
            _ => self.tool(name, &mut repairs)?,
        };
        // Markup slips into a value only where tags end it, here or in the server's parser. In a
        // JSON block, the model's own quotes end each value.
        let may_hold_markup =
            channel == Channel::Native || matches!(arguments, Arguments::Tagged(_));
        let json = self.read(arguments, tool, &mut repairs)?;
        if tool.schema.is_none() && standing == Standing::AfterProse {
            return Err(Objection::new(
                Verdict::SchemaMismatch,
                "the tool has no schema to tell a call from an example",
            ));
        }
        let json = self.coerce(json, tool, &mut repairs)?;
        rivals::audit(&json, &|string| {
            if may_hold_markup && markup == Markup::Refused {
                markup::refuse_leftover(string, self)
            } else {
                Ok(())
            }
        })?;
        repairs.sort_unstable();
        repairs.dedup();
        Ok(Call {
            name: tool.name.clone(),
            arguments: json,
            channel,
            repairs,
            id: None,
            block: None,
            written: None,
            provisional: None,
            span: None,
        })
    }

    fn coerce(
        &self,
        json: String,
        tool: &ToolSpec,
        repairs: &mut Vec<Repair>,
    ) -> Result<String, Objection> {
        let Some(schema) = &tool.schema else {
            return Ok(json);
        };
        let coerced = schema.coerce(json, self.options.max_depth, repairs);
        if let Some(key) = coerced.phantom_key {
            let key = shorten(&key);
            let detail =
                format!("the JSON has two readings: an unescaped quote makes {key:?} a key");
            return Err(Objection::bad_json(detail));
        }
        if !coerced.missing.is_empty() {
            let detail = format!(
                "required keys are missing or null: {}",
                coerced.missing.join(", ")
            );
            return Err(Objection::new(Verdict::SchemaMismatch, detail));
        }
        if !self.options.check_schema {
            return Ok(coerced.json);
        }
        let mut patterns = built_in_engine(coerced.json.len());
        match schema.fit(&coerced.json, self.options.max_depth, &mut patterns) {
            Fit::Valid | Fit::CutShort => Ok(coerced.json),
            Fit::Repaired {
                arguments,
                repairs: more,
            } => {
                repairs.extend(more);
                Ok(arguments)
            }
            Fit::Invalid(problems) => Err(Objection::new(Verdict::SchemaMismatch, problems)),
        }
    }

    fn tool(&self, name: &str, repairs: &mut Vec<Repair>) -> Result<&ToolSpec, Objection> {
        let unknown = |problem: &str| {
            Objection::new(
                Verdict::UnknownTool,
                format!("{:?} {problem}", shorten(name)),
            )
        };
        let (tool, repair) =
            name::find(&self.tools, name).ok_or_else(|| unknown("is not a declared tool"))?;
        repairs.extend(repair);
        if !self.is_chosen(tool) {
            return Err(unknown("is not allowed by the tool choice"));
        }
        Ok(tool)
    }

    fn is_chosen(&self, tool: &ToolSpec) -> bool {
        match &self.options.tool_choice {
            ToolChoice::Auto | ToolChoice::Required => true,
            ToolChoice::None => false,
            ToolChoice::Named(name) => *name == tool.name,
        }
    }

    /// The arguments as a JSON object.
    fn read(
        &self,
        arguments: Arguments,
        tool: &ToolSpec,
        repairs: &mut Vec<Repair>,
    ) -> Result<String, Objection> {
        let pass = Pass::new(tool.schema.as_ref());
        let shape = pass.root();
        let is_freeform = tool.kind == ToolKind::Freeform;
        let mut json = match arguments {
            Arguments::Truncated => return Err(truncated()),
            Arguments::Broken(problem) => {
                return Err(Objection::new(Verdict::InvalidArguments, problem));
            }
            Arguments::BadJson(problem) => return Err(Objection::bad_json(problem)),
            Arguments::Json(json) => json,
            Arguments::Tagged(parameters) => {
                parameters::to_json(&parameters, &shape, self.options.max_depth, repairs)?
            }
            Arguments::Raw { text, .. }
                if is_freeform
                    && !text.trim().is_empty()
                    && !text.trim_start().starts_with('{') =>
            {
                return Ok(format!("{{\"{FREEFORM_KEY}\":{}}}", string::encode(&text)));
            }
            Arguments::Raw { text, at_round_end } => self.repair(&text, at_round_end, repairs)?,
        };
        for unwrapped in 0.. {
            if let Some(inner) = string::decode(&json) {
                repairs.push(Repair::EncodedArguments);
                json = self.repair(&inner, false, repairs)?;
            }
            match envelope::wrapped_arguments(&json, tool, &shape)? {
                Some(_) if unwrapped == MAX_WRAPPERS => {
                    return Err(two_readings("they are wrapped too often"));
                }
                Some(inner) => json = inner.to_owned(),
                None => break,
            }
            repairs.push(Repair::WrappedArguments);
        }
        if json == "null" {
            json = "{}".into();
        }
        if is_freeform && repairs.iter().any(|repair| repair.alters_strings()) {
            return Err(Objection::bad_json(
                "the JSON is not valid, and free text is never repaired",
            ));
        }
        if !json.starts_with('{') {
            let detail = "the arguments are not a JSON object";
            return Err(Objection::bad_json(detail));
        }
        Ok(json)
    }

    fn repair(
        &self,
        text: &str,
        at_round_end: bool,
        repairs: &mut Vec<Repair>,
    ) -> Result<String, Objection> {
        if json::trim(text).is_empty() {
            return Ok("{}".into());
        }
        match repair::read(text, MissingBraces::Refuse, self.options.max_depth) {
            Ok(repaired) => {
                repairs.extend(repaired.repairs);
                Ok(repaired.json)
            }
            Err(Refusal::Unfinished) if at_round_end => Err(truncated()),
            Err(refusal) => Err(Objection::bad_json(
                refusal.describe(self.options.max_depth),
            )),
        }
    }
}

impl Repair {
    pub(crate) fn alters_strings(self) -> bool {
        use Repair::*;
        matches!(
            self,
            ControlCharacters | InvalidEscapes | LostOpeningQuote | SingleQuotes | InnerQuotes
        )
    }
}

fn truncated() -> Objection {
    Objection::new(Verdict::TruncatedCall, "the reply ended inside the call")
}

fn two_readings(reason: &str) -> Objection {
    Objection::new(
        Verdict::InvalidArguments,
        format!("the arguments have two readings: {reason}"),
    )
}

pub(crate) fn shorten(text: &str) -> String {
    text.chars().take(MAX_QUOTED).collect()
}
