use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::Empty;
use std::iter::FusedIterator;
use std::ops::Add;
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;
use toolgate_core::{
    Api, Call, Channel, Cut, Dialect, End, Error, ErrorKind, Event, Events, Fault, Format, Parser,
    ParserOptions, Part, Rejection, Repair, RetryReason, Stop, Time, Tool, ToolChoice, ToolMode,
    Tools, Usage, Verdict,
};

use super::Plain;

named!(Api { Messages = "messages", Chat = "chat", Responses = "responses" });
implements!(Api: FromStr<Err = Error>);

named!(Dialect { OpenAi = "openai", Qwen = "qwen", Anthropic = "anthropic" });
implements!(Dialect: FromStr<Err = Error>);

named!(ToolMode { Native = "native", Prompt = "prompt" });
implements!(ToolMode: FromStr<Err = Error>);

implements!(Error: Plain + Clone + Debug + Eq + Serialize + Display + std::error::Error);
fields!(Error { kind: ErrorKind, message: String, status: u16, retry_after: Option<u64>, permanent: bool });

named!(ErrorKind {
    InvalidRequest = "invalid_request", Authentication = "authentication", Permission = "permission",
    NotFound = "not_found", TooLarge = "too_large", ContextOverflow = "context_overflow",
    RateLimited = "rate_limited", Overloaded = "overloaded", Disconnected = "disconnected",
    Upstream = "upstream", Timeout = "timeout", AttemptsExhausted = "attempts_exhausted",
});

implements!(Call: Plain + Clone + Debug + Eq + Serialize);
fields!(Call { name: String, arguments: String, channel: Channel, repairs: Vec<Repair> });

implements!(Channel: Plain + Copy + Debug + Eq + Hash + Serialize);
variants!(Channel { Native, Text(Format), Reasoning(Format) });
const _: fn(Channel) -> &'static str = Channel::as_str;

named!(Cut {
    Duplicate = "duplicate", Rejected = "rejected", Prose = "prose", Think = "think", Cap = "cap",
    EarlyStop = "early_stop", StopSequence = "stop_sequence",
});

implements!(End: Plain + Clone + Debug + Eq + Serialize);
fields!(End { stop: Stop, usage: Usage, fault: Option<Fault> });

implements!(Event<'static>: Plain + Clone + Debug + Eq + Serialize);
variants!(Event<'static> {
    Text(Cow<'static, str>), Reasoning(Cow<'static, str>), Signature(Cow<'static, str>), Call(Call),
    Rejected(Rejection), Cut(Cut), End(End), Failed(Error),
});
const _: fn(Event<'static>) -> Option<(Part, Cow<'static, str>)> = |value| match value {
    Event::Opaque { part, json, .. } => Some((part, json)),
    _ => None,
};
const _: fn(Event<'_>) -> Event<'static> = |event| event.into_owned();

implements!(Fault: Plain + Clone + Debug + Eq + Serialize);
fields!(Fault {
    reason: RetryReason,
    detail: String,
    hint: String
});

named!(Format {
    Bracket = "bracket", Hermes = "hermes", QwenCoder = "qwen_coder", Glm = "glm", Kimi = "kimi",
    DeepSeek = "deepseek", Dsml = "dsml", MiniMax = "minimax", Mistral = "mistral", Harmony = "harmony",
    Gemma = "gemma", BareJson = "bare_json", Pythonic = "pythonic",
});

named!(Part {
    MessageStart = "message_start", BlockStart = "block_start", BlockDelta = "block_delta",
    BlockStop = "block_stop", MessageDelta = "message_delta", Unknown = "unknown",
});

implements!(Rejection: Plain + Clone + Debug + Eq + Serialize);
fields!(Rejection {
    verdict: Verdict,
    name: String,
    channel: Channel,
    detail: String,
    hard: bool
});

named!(Repair {
    ControlCharacters = "control_characters", InvalidEscapes = "invalid_escapes", BareKeys = "bare_keys",
    LostOpeningQuote = "lost_opening_quote", SingleQuotes = "single_quotes",
    PythonLiterals = "python_literals", TrailingCommas = "trailing_commas", InnerQuotes = "inner_quotes",
    MissingBrace = "missing_brace", Debris = "debris", EncodedArguments = "encoded_arguments",
    NameCase = "name_case", MarkupInName = "markup_in_name", CoercedType = "coerced_type",
    DroppedNull = "dropped_null", RestoredMarker = "restored_marker",
});

named!(RetryReason {
    Required = "required", ToolError = "tool_error", Intercepted = "intercepted",
    MalformedProtocol = "malformed_protocol", ThoughtToolCall = "thought_tool_call", Empty = "empty",
    ProseWithTools = "prose_with_tools",
});

implements!(Stop: Plain + Clone + Debug + Eq + Serialize);
variants!(Stop { EndTurn, ToolUse, MaxTokens, Sequence(String), Refusal, Pause, Other(String) });

implements!(Usage: Plain + Copy + Debug + Default + Eq + Serialize);
fields!(Usage {
    input_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
    reasoning_tokens: u64,
    estimated: bool,
});

named!(Verdict {
    MissingToolName = "missing_tool_name", UnknownTool = "unknown_tool", TruncatedCall = "truncated_call",
    TruncatedNativeCall = "truncated_native_call", InvalidArguments = "invalid_arguments",
    SchemaMismatch = "schema_mismatch", Duplicate = "duplicate", Quotation = "quotation",
});

implements!(Events<Empty>: Send + Sync + Unpin + Debug + Iterator<Item = Event<'static>> + FusedIterator);
const _: fn(Parser, Empty) -> Events<Empty> = Events::new;

implements!(Parser: Send + Sync + Unpin + Debug);
const _: fn(Dialect, Tools, ParserOptions) -> Parser = Parser::new;
const _: fn(&mut Parser, &[u8]) = Parser::feed;
const _: fn(&mut Parser, &str) = Parser::feed_text;
const _: fn(&mut Parser, &str) = Parser::feed_reasoning;
const _: fn(&mut Parser) = Parser::finish;
const _: fn(&mut Parser, Stop) = Parser::finish_with;
const _: fn(&mut Parser, &str) = Parser::abort;
const _: fn(&mut Parser) -> Option<Event<'_>> = Parser::poll;

implements!(ParserOptions: Send + Sync + Unpin + Clone + Debug + Default);
fields!(ParserOptions {
    tool_choice: ToolChoice, text_calls: bool, max_calls: usize, json_output: bool,
    stop_sequences: Vec<String>, max_held_bytes: usize, max_depth: usize,
});
const _: fn(&mut ParserOptions, Vec<String>) = ParserOptions::set_tool_results;

implements!(Time: Plain + Copy + Debug + Default + Ord + Hash + Add<Duration, Output = Time>);
const _: fn(u64) -> Time = Time::from_unix_millis;
const _: fn(Time) -> u64 = Time::unix_millis;
const _: fn(Time, Time) -> Duration = Time::since;

implements!(Tool: Plain + Clone + Debug + Default);
const _: fn(&str, &str) -> Result<Tool, Error> = Tool::new;
const _: fn(&Tool) -> &str = Tool::name;

implements!(ToolChoice: Plain + Clone + Debug + Default + Eq);
variants!(ToolChoice { Auto, None, Required, Named(String) });

implements!(Tools: Plain + Clone + Debug + Default + FromIterator<Tool>);
const _: fn(&str) -> Result<Tools, Error> = Tools::from_json;
const _: fn(&Tools) -> Option<&Tool> = |all| all.iter().next();
