//! The options of a parser: its limits, and what it needs to know about the request. It may use the
//! types, `family` and `quotation`.

use crate::family::Families;
use crate::quotation::QuotableTexts;
use crate::types::event::RetryReason;
use crate::types::span::{Input, Span};
use crate::types::tool::ToolChoice;

/// The default limits as literals, so that a gateway can `concat!` them into its help text.
#[doc(hidden)]
#[macro_export]
macro_rules! default_limit {
    (calls) => {
        24
    };
    (held_mib) => {
        16
    };
    (depth) => {
        128
    };
}

/// Settings of one [`Parser`](crate::Parser). Start from `default()` and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParserOptions {
    /// Whether the model must call a tool.
    pub tool_choice: ToolChoice,
    /// Whether calls written as text are looked for. Default: yes.
    pub text_calls: bool,
    /// The round is cut when one call more than this begins. Default: 24.
    pub max_calls: usize,
    /// The client asked for JSON output, so an answer that is one JSON object is never a call.
    pub json_output: bool,
    /// Stop sequences to enforce on the prose, for an upstream that takes none or ignores them.
    pub stop_sequences: Vec<String>,
    /// The largest SSE frame or held call, in bytes. Default: 16 MiB.
    pub max_held_bytes: usize,
    /// The deepest nesting of JSON arguments. Default: 128.
    pub max_depth: usize,
    /// The model families whose markup is read. Default: the built-in ones. A host that knows its
    /// model's family narrows them with [`Families::only`].
    pub families: Families,
    /// The prompt ends with the opener of reasoning, so the reply is reasoning up to the closer.
    /// This has no effect if reasoning first arrives apart from the answer. Default: no.
    pub starts_in_reasoning: bool,
    /// Whether a repeated call cuts the round. If not, it is a call like any other. Default: yes.
    pub cut_repeats: bool,
    /// Whether prose or reasoning after a call written as text cuts the round. If not, it is
    /// reported, and more calls may follow it. Default: yes.
    pub cut_prose: bool,
    /// Whether a call must fit its tool's whole schema, and not only have its required keys.
    /// `pattern` is checked only with this crate's `regex` feature. Default: no.
    pub check_schema: bool,
    /// What the host knows of the request, and how it means to retry. Default: nothing.
    pub request: RequestFacts,
    /// What is reported about a call while the model is still writing it. Default: nothing.
    pub provisional: Provisional,
    /// Whether [`Parser::poll_with_span`](crate::Parser::poll_with_span) gives spans. It gives none with
    /// [`RequestFacts::defused`], which changes the text. Default: no.
    pub spans: bool,
}

/// Which provisional events a parser gives. They are for display: only a [`Call`](crate::Call) may be run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provisional {
    /// None.
    #[default]
    Off,
    /// [`Event::CallStarted`](crate::Event::CallStarted).
    Starts,
    /// That, and [`Event::CallArguments`](crate::Event::CallArguments).
    Arguments,
}

/// What a host that builds the prompt and retries, such as a gateway, can tell the parser.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RequestFacts {
    /// The request's tool results, which the model may quote.
    pub tool_results: QuotableTexts,
    /// The request's user messages and its system prompt, which the model may quote.
    pub prompt_texts: QuotableTexts,
    /// Markers in the prompt's tool results were defused, so arguments need that undone.
    pub defused: bool,
    /// The dialect is Qwen's, where the prompt always teaches the calls. `Parser::new` sets this.
    pub on_qwen: bool,
    /// Prose and text calls are held to the round's end, since both together are a fault.
    pub strict_prose: bool,
    /// The host will retry or fail a round that has one of these faults, so the parser never
    /// releases such a round's held prose.
    pub fatal_faults: Vec<RetryReason>,
    /// The parser also reports what a retry needs: [`Rejection::attempt`](crate::Rejection::attempt),
    /// [`Call::written`](crate::Call::written), [`Event::MaybeCall`](crate::Event::MaybeCall) and the text
    /// that a cut discards.
    pub keeps_attempts: bool,
    /// The model was offered native tools and is known to use them. A text call that prose follows is
    /// then doubtful.
    pub calls_natively: bool,
    /// A chat server's chunks are reported as [`Part::Chunk`](crate::Part::Chunk), for a host that
    /// forwards what the parser does not read. A chunk that differs from the one before only in its
    /// text is left out. The words of a `refusal` are then left to the host too.
    pub passes_chunks: bool,
    /// An answer that is only whitespace is reported before a native call too. By default it is dropped,
    /// because some APIs refuse it in the next request.
    pub keeps_blank_text: bool,
    /// The reply may start in reasoning, but the host is not sure. The start of the answer is then
    /// held until a closer shows that it was reasoning, or it is clear that none will come.
    pub may_start_in_reasoning: bool,
}

impl Default for ParserOptions {
    fn default() -> Self {
        Self {
            tool_choice: ToolChoice::Auto,
            text_calls: true,
            max_calls: default_limit!(calls),
            json_output: false,
            stop_sequences: Vec::new(),
            max_held_bytes: default_limit!(held_mib) << 20,
            max_depth: default_limit!(depth),
            families: Families::default(),
            starts_in_reasoning: false,
            cut_repeats: true,
            cut_prose: true,
            check_schema: false,
            request: RequestFacts::default(),
            provisional: Provisional::Off,
            spans: false,
        }
    }
}

impl ParserOptions {
    /// The span of `len` bytes from `start` on, if the host wants spans.
    #[inline(always)]
    pub(crate) fn span(&self, input: Input, start: usize, len: usize) -> Option<Span> {
        if !self.spans {
            return None;
        }
        let end = start + len;
        Some(Span { input, start, end })
    }

    /// Gives the texts of the request's tool results. A block whose name and values all appear in one
    /// of them stays text, and is reported as [`Verdict::Quotation`](crate::Verdict::Quotation).
    pub fn set_tool_results(&mut self, results: Vec<String>) {
        self.request.tool_results = QuotableTexts::lazy(|| results);
    }

    /// Gives the texts of the request's user messages and system prompt. They count like tool results,
    /// except for a block that ends the answer: that one must appear in them written as a call.
    pub fn set_prompt_texts(&mut self, texts: Vec<String>) {
        self.request.prompt_texts = QuotableTexts::lazy(|| texts);
    }
}
