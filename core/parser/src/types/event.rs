//! What a [`Parser`](crate::Parser) reports.

use std::borrow::Cow;

use serde::Serialize;

use super::attempt::Attempt;
use super::error::Error;
use super::span::Span;
use super::summary::RoundSummary;
use crate::named_enum;

/// One thing that happened in a round. The last is always [`End`](Self::End) or [`Failed`](Self::Failed).
///
/// Text and reasoning come in pieces whose bounds follow the input's; joined, they never depend on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event<'a> {
    /// A piece of the answer's prose.
    Text(Cow<'a, str>),
    /// A piece of reasoning.
    Reasoning(Cow<'a, str>),
    /// The whole signature of the open thinking block.
    Signature(Cow<'a, str>),
    /// A whole call that passed the gate.
    Call(Call),
    /// Provisional: the model has begun a call. It may yet be refused, repaired or turn out to be text, so
    /// it must not be run. It comes only with [`ParserOptions::provisional`](crate::ParserOptions::provisional).
    ///
    /// Provisional events do not wait behind earlier calls, which are released at the round's end.
    #[non_exhaustive]
    CallStarted {
        /// Counts the round's provisional calls from 0. If no [`Call`] has it as its
        /// [`provisional`](Call::provisional) by the round's end, the call was dropped.
        number: usize,
        /// The name of a tool that the model may call, exactly as declared.
        name: String,
    },
    /// Provisional: more of a started call's arguments, as JSON in whichever format the model writes.
    ///
    /// The pieces with a [`Call`]'s number join to exactly its arguments. If a repair changes bytes that
    /// have gone out, the call starts again under a new number.
    #[non_exhaustive]
    CallArguments {
        /// The number of its [`CallStarted`](Self::CallStarted).
        number: usize,
        /// Never empty. It may end anywhere in the JSON, even inside an escape.
        piece: Cow<'a, str>,
    },
    /// A call that must not run.
    Rejected(Rejection),
    /// The round ends here: close the upstream connection. `End` follows at once.
    Cut(Cut),
    /// Structure of the upstream's stream, for a host that passes it on. Others may ignore it.
    #[non_exhaustive]
    Opaque {
        /// Where in the stream it stood.
        part: Part,
        /// Its JSON, as written.
        json: Cow<'a, str>,
    },
    /// The text from here on may be the markup of a call. A host that retries can hold that text
    /// back, and drop it if the retry brings the call. It comes only with
    /// [`RequestFacts::keeps_attempts`](crate::RequestFacts::keeps_attempts).
    MaybeCall,
    /// The round is over.
    End(End),
    /// The round broke. Calls released before this are still whole.
    Failed(Error),
}

impl Event<'_> {
    /// Copies borrowed text, so that the event can outlive the next call to the parser.
    pub fn into_owned(self) -> Event<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        match self {
            Self::Text(text) => Event::Text(own(text)),
            Self::Reasoning(text) => Event::Reasoning(own(text)),
            Self::Signature(text) => Event::Signature(own(text)),
            Self::Call(call) => Event::Call(call),
            Self::CallStarted { number, name } => Event::CallStarted { number, name },
            Self::CallArguments { number, piece } => Event::CallArguments {
                number,
                piece: own(piece),
            },
            Self::Rejected(rejection) => Event::Rejected(rejection),
            Self::Cut(cut) => Event::Cut(cut),
            Self::Opaque { part, json } => Event::Opaque {
                part,
                json: own(json),
            },
            Self::MaybeCall => Event::MaybeCall,
            Self::End(end) => Event::End(end),
            Self::Failed(error) => Event::Failed(error),
        }
    }
}

named_enum! {
    /// The place of an [`Event::Opaque`]. A client `tool_use` block has none: it arrives as one [`Call`].
    pub enum Part {
        /// The `message` object of `message_start`.
        MessageStart = "message_start",
        /// The `content_block` object that opens a block. Text and thinking follow as their own events.
        BlockStart = "block_start",
        /// A `delta` object of the open block that is not text, thinking or a signature.
        BlockDelta = "block_delta",
        /// The open block ends. The JSON is empty.
        BlockStop = "block_stop",
        /// A whole `message_delta` event.
        MessageDelta = "message_delta",
        /// A whole event of a type this crate does not know.
        Unknown = "unknown",
        /// A chat completion chunk, ahead of the events for its text and calls. It comes only with
        /// [`RequestFacts::passes_chunks`](crate::RequestFacts::passes_chunks).
        Chunk = "chunk",
    }
}

/// A tool call that is safe to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// The tool's name, exactly as declared.
    pub name: String,
    /// A JSON object. With no `repairs`, it is byte for byte what a JSON format carried.
    pub arguments: String,
    /// How the call arrived.
    pub channel: Channel,
    /// Everything that was done to it, each kind once.
    pub repairs: Vec<Repair>,
    /// The id that the server gave a native call, if it gave one. It need not be unique.
    #[serde(skip)]
    pub id: Option<String>,
    /// The `tool_use` block as an Anthropic upstream opened it, with its `id`, `caller` and the like.
    #[serde(skip)]
    pub block: Option<Box<str>>,
    /// What the model wrote, if that was repaired. Kept only with
    /// [`RequestFacts::keeps_attempts`](crate::RequestFacts::keeps_attempts).
    #[serde(skip)]
    pub written: Option<Box<str>>,
    /// The number of its [`Event::CallStarted`]. With provisional events on, every call has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisional: Option<usize>,
    /// With spans on, the block of a call that was written as text. The calls of one list share it.
    #[serde(skip)]
    pub span: Option<Span>,
}

/// How a call arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Channel {
    /// In the API's own structured fields.
    Native,
    /// Written in the answer.
    Text(Format),
    /// Written at the end of the reasoning.
    Reasoning(Format),
}

impl Channel {
    /// The stable name, without the format.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Text(_) => "text",
            Self::Reasoning(_) => "reasoning",
        }
    }
}

named_enum! {
    /// The way a call was written as text.
    pub enum Format {
        /// `[TOOL CALL]{…}[END TOOL CALL]`, which prompt mode teaches where a server would take tags for its own.
        Bracket = "bracket",
        /// `<tool_call>{…}</tool_call>`.
        Hermes = "hermes",
        /// `<function=…><parameter=…>`.
        QwenCoder = "qwen_coder",
        /// `<tool_call>Name<arg_key>…`.
        Glm = "glm",
        /// `<|tool_call_begin|>…`.
        Kimi = "kimi",
        /// `<｜tool▁call▁begin｜>…`.
        DeepSeek = "deepseek",
        /// `<｜DSML｜invoke …>`.
        Dsml = "dsml",
        /// `<invoke name="…">`.
        MiniMax = "minimax",
        /// `[TOOL_CALLS]` with a list, or a name and `[ARGS]`.
        Mistral = "mistral",
        /// `<|channel|>commentary to=…`.
        Harmony = "harmony",
        /// `<|tool_call>call:…`.
        Gemma = "gemma",
        /// An answer that is one call object.
        BareJson = "bare_json",
        /// An answer that is a Python list of calls.
        Pythonic = "pythonic",
        /// A family that was added with [`Families::from_json`](crate::Families::from_json).
        Custom = "custom",
        /// GLM's tags with a suffix, as in `<arg_key:opensource>`.
        Hunyuan = "hunyuan",
        /// `<seed:tool_call>`.
        SeedOss = "seed_oss",
        /// `<zyphra_tool_call>`.
        Zaya = "zaya",
        /// `<dots_function_call>`.
        Dots = "dots",
        /// `<longcat_tool_call>`.
        LongCat = "longcat",
        /// `<|open|>call tool=…`.
        KimiK3 = "kimi_k3",
        /// `<steptml:invoke …>`.
        Step3 = "step3",
        /// `<start_function_call>`.
        FunctionGemma = "function_gemma",
        /// `<atem:invoke …>`.
        Muse = "muse",
        /// `<|content_invoke_tool_json|>`.
        Inkling = "inkling",
        /// `<ifm|tool_call>`.
        K2Horizon = "k2_horizon",
        /// `<function name="…"><param …>`.
        MiniCpm = "minicpm",
        /// Elements behind `]<]minimax[>[`.
        MiniMaxM3 = "minimax_m3",
        /// `<|START_ACTION|>`.
        Cohere = "cohere",
        /// `<|tool_call|>`.
        Granite = "granite",
        /// `functools[…]`.
        Phi = "phi",
        /// `<|action_start|><|plugin|>`.
        InternLm = "internlm",
        /// `<|function_call|>`.
        GigaChat = "gigachat",
        /// `<|plamo:begin_tool_request:plamo|>`.
        Plamo = "plamo",
        /// Python after `<|tool_call_start|>`.
        Lfm2 = "lfm2",
        /// Python after `<|python_start|>`.
        Llama4 = "llama4",
        /// Python inside `<function_calls>`.
        Olmo = "olmo",
    }
}

named_enum! {
    /// One kind of change made to a call on its way through the gate.
    pub enum Repair {
        /// Raw newlines, tabs and the like in a string were escaped.
        ControlCharacters = "control_characters",
        /// A backslash that starts no JSON escape was kept as a backslash.
        InvalidEscapes = "invalid_escapes",
        /// A key without quotes got them.
        BareKeys = "bare_keys",
        /// A value got back its opening quote.
        LostOpeningQuote = "lost_opening_quote",
        /// Single-quoted strings became double-quoted.
        SingleQuotes = "single_quotes",
        /// `True`, `False` or `None` became JSON.
        PythonLiterals = "python_literals",
        /// A comma before a closing bracket was removed.
        TrailingCommas = "trailing_commas",
        /// Quotes inside a value were escaped.
        InnerQuotes = "inner_quotes",
        /// A closing brace was added, since the block's closer showed that the model had finished.
        MissingBrace = "missing_brace",
        /// Stray closing brackets after the payload were skipped.
        Debris = "debris",
        /// The arguments were a string of JSON.
        EncodedArguments = "encoded_arguments",
        /// The name differed from the declared one in letter case.
        NameCase = "name_case",
        /// Another format's markup was taken out of the name.
        MarkupInName = "markup_in_name",
        /// A value was given the type that the schema asks for.
        CoercedType = "coerced_type",
        /// A null was dropped from an optional key that may not be null.
        DroppedNull = "dropped_null",
        /// A marker that had been defused in a tool result was restored.
        RestoredMarker = "restored_marker",
        /// The arguments were taken out of an `arguments` key that the tool does not have.
        WrappedArguments = "wrapped_arguments",
        /// One item was put in the list that the schema asks for. Like the next one, it needs the check of the whole schema.
        ItemToList = "item_to_list",
        /// A word of four letters or more differed from one of its enum in letter case.
        EnumCase = "enum_case",
        /// A blank optional value was dropped. Only stored runs name it: it could change a call's meaning.
        DroppedBlank = "dropped_blank",
    }
}

/// A call that the gate or the ledger refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rejection {
    /// Why.
    pub verdict: Verdict,
    /// The name the model gave, shortened if very long. Untrusted text.
    pub name: String,
    /// How the call arrived.
    pub channel: Channel,
    /// The fault in words. It may quote the model.
    pub detail: String,
    /// What the model wrote: a text call's block with its markup, or a native call's arguments.
    /// Untrusted text.
    pub raw: String,
    /// A hard failure makes a round with no admitted call worth a retry; a soft one is only a warning.
    pub hard: bool,
    /// The call as the model wrote it. Kept only with
    /// [`RequestFacts::keeps_attempts`](crate::RequestFacts::keeps_attempts).
    #[serde(skip)]
    pub attempt: Option<Box<Attempt>>,
    /// The number of its [`Event::CallStarted`], if it had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisional: Option<usize>,
    /// With spans on, the block of a call that was written as text.
    #[serde(skip)]
    pub span: Option<Span>,
    /// The arguments are faulty JSON, so the hint says how to escape a string.
    #[serde(skip)]
    pub(crate) is_bad_json: bool,
}

named_enum! {
    /// Why a call was refused.
    pub enum Verdict {
        /// It has no name.
        MissingToolName = "missing_tool_name",
        /// The tool is not declared, is not the chosen one, or is the platform's own.
        UnknownTool = "unknown_tool",
        /// The round ended inside a call written as text.
        TruncatedCall = "truncated_call",
        /// The round ended inside a native call.
        TruncatedNativeCall = "truncated_native_call",
        /// The arguments are not a JSON object, even after repair.
        InvalidArguments = "invalid_arguments",
        /// A required key is absent, or null where the schema forbids that. With
        /// [`check_schema`](crate::ParserOptions::check_schema), any other mismatch too.
        SchemaMismatch = "schema_mismatch",
        /// The round already has this call.
        Duplicate = "duplicate",
        /// The block may only quote a call, so it stays text: its name and values are in the request too.
        Quotation = "quotation",
    }
}

named_enum! {
    /// Why a round was ended before the upstream finished.
    pub enum Cut {
        /// A text call was repeated, or a native call came more than 8 times.
        Duplicate = "duplicate",
        /// A block failed the gate, first in the round or after an admitted text call.
        Rejected = "rejected",
        /// Prose followed an admitted text call.
        Prose = "prose",
        /// Reasoning followed an admitted text call.
        Think = "think",
        /// One call more than the cap began.
        Cap = "cap",
        /// Every native call has had its result frame, and the model went on.
        EarlyStop = "early_stop",
        /// The prose reached a stop sequence that the upstream does not enforce.
        StopSequence = "stop_sequence",
        /// The prose or the reasoning repeated without end. Only a gateway cuts for this.
        Loop = "loop",
    }
}

/// How a round ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct End {
    /// Why the model stopped. Always [`Stop::ToolUse`] once a call was released.
    pub stop: Stop,
    /// The tokens spent.
    pub usage: Usage,
    /// The first reason to ask again, if there is one.
    pub fault: Option<Fault>,
    /// What else a host that retries may want to know.
    #[serde(skip)]
    pub summary: Box<RoundSummary>,
}

impl End {
    /// The end of a round that the host has cut itself, with no fault.
    pub fn new(stop: Stop, usage: Usage) -> Self {
        Self {
            stop,
            usage,
            fault: None,
            summary: Box::default(),
        }
    }
}

/// Why the model stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It finished its answer.
    EndTurn,
    /// It waits for the results of its calls.
    ToolUse,
    /// It reached the token limit.
    MaxTokens,
    /// It wrote this stop sequence.
    Sequence(String),
    /// It refused, or a filter stopped it.
    Refusal,
    /// The server paused its own tool loop, with no call for the client.
    Pause,
    /// A reason with no equal above. It does not show that the model finished.
    Other(String),
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, cached parts included. Zero when the upstream did not say.
    pub input_tokens: u64,
    /// The part of the prompt that was read from a cache.
    pub cache_read_tokens: u64,
    /// The part of the prompt that was written to a cache.
    pub cache_write_tokens: u64,
    /// Everything generated: prose, reasoning and calls.
    pub output_tokens: u64,
    /// The part of the output that was reasoning, where the upstream says.
    pub reasoning_tokens: u64,
    /// True when the upstream gave no final count, so `output_tokens` is an estimate.
    pub estimated: bool,
}

impl Usage {
    /// The one rule of thumb for every estimate: a token is about four bytes.
    pub fn estimate_tokens(bytes: usize) -> u64 {
        bytes.div_ceil(4) as u64
    }

    /// The estimated usage of a reply of so many bytes.
    pub fn estimate(output_bytes: usize) -> Self {
        Self {
            output_tokens: Self::estimate_tokens(output_bytes),
            estimated: true,
            ..Self::default()
        }
    }
}

/// A reason to ask the model again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// The kind of fault.
    pub reason: RetryReason,
    /// The fault in words, for a person.
    pub detail: String,
    /// What to tell the model in the next round.
    pub hint: String,
}

named_enum! {
    /// The kinds of [`Fault`].
    pub enum RetryReason {
        /// The tool choice asks for a call and there is none.
        Required = "required",
        /// A call failed the gate.
        ToolError = "tool_error",
        /// The platform answered for a declared tool, but no call came.
        Intercepted = "intercepted",
        /// A closer stood alone in the prose.
        MalformedProtocol = "malformed_protocol",
        /// The call was made in the reasoning, not in the answer.
        ThoughtToolCall = "thought_tool_call",
        /// There is neither prose nor a call.
        Empty = "empty",
        /// Strict prose: text calls came with prose.
        ProseWithTools = "prose_with_tools",
        /// A declared tool and its keys stand in markup that no family has.
        UnknownFormat = "unknown_call_format",
    }
}
