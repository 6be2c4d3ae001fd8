//! Which quirk a refusal calls for.
//!
//! Servers word one refusal in many ways, so a row goes by the member that is named. It is only a
//! candidate: the turn tries it if it changes the request, and keeps it if the server then answers.

use std::collections::BTreeSet;

use crate::conversation::{ContentBlock, Conversation, Json, MediaKind, OutputFormat};
use crate::upstreams::Quirk::{self, *};
use crate::upstreams::Quirks;
use crate::{Error, ErrorKind, ToolChoice};

// A sign is phrases with `|` between them, any of which may start a word of the message. The message is in
// lower case, has spaces for punctuation, and 1 for every number but 0. A space after a phrase ends the word.

/// The member itself is unwelcome.
const DENIED: &str = "not support|t support|unsupported|not allow|not permit|not accept|not enabled|not available|\
    not implemented|not recogni|unrecogni|unknown|unexpected|unavailable|disabled|deprecated|forbid|extra |\
    additional prop|no longer|no endpoints|no support|cannot|can t|only |requires|instead|incompatible|lacks|\
    not capable|not a valid|invalid param|invalid field|invalid argument|invalid key|not valid|remove|\
    reject|refus|obsolete|disallow|must not|not be used|for this model|with this model|has no |t have|not have|\
    t take|not take|not handle|not know|unable|without";
/// Only this request's value of it is.
const BAD_VALUE: &str = "too large|too small|too long|too many|too high|too low|between|range|at least|at most 1|\
    less than|greater than|maximum|minimum|exceed|must be positive|negative";
const BAD_IMAGE: &str = "decod|corrupt|download|fetch|load |loading|base1|too large|too small|too many|exceed|size|\
    dimension|pixel|format|mime|media type|process image|process the image|processing image|identify|\
    invalid image|valid image|image data|malformed|truncated|timeout|timed out|at most 1|limit|animated|read ";
const BAD_TOOL: &str = "tools 0|tools 1|schema|function name|tool name|tool type|pars|failed to call|too many|\
    maximum|at most|too long|duplicate|unknown tool |unknown function ";
const LACKING: &str =
    "missing|required|requires|must|passed back|lack|without|need|expected|absent|empty";
const IMAGE: &str = "image|vision|multimodal|multi modal|mmproj|text only|only text|modalit";
const TOOLS: &str = "tools |tool use|tool call|tool choice|tool support|function call|functions ";
const CHOICE: &str = "tool choice|toolchoice|forced|forces tool|forcing|named tool|named function|function calling config";
const FORMAT: &str =
    "response format|json object|json schema|json mode|structured output|output config format";
const EFFORT: &str = "effort|think|reasoning";
const PAST_REASONING: &str = "reasoning content|reasoningcontent";
const SIGNATURE: &str = "signature|thoughtsignature|extra content";

pub(crate) struct RefusalRow {
    pub(crate) quirk: Quirk,
    /// The message has every one of these signs.
    signs: &'static [&'static str],
    unless: &'static str,
    /// False where the fault lies in one history or one value, and says nothing of the next request.
    lasts: bool,
}

impl RefusalRow {
    /// Whether to keep the quirk if it helps. A refusal that quotes one tool says nothing of the others.
    pub(crate) fn lasts(&self, error: &Error, sent: &Conversation) -> bool {
        let quoted: BTreeSet<&str> = error.message.split(['"', '\'', '`']).collect();
        let names_tool = || {
            sent.toolbox
                .client_tools()
                .any(|it| quoted.contains(it.tool.upstream_name()))
        };
        self.lasts && !(self.quirk == NoTools && names_tool())
    }
}

const fn row(quirk: Quirk, signs: &'static [&'static str], unless: &'static str) -> RefusalRow {
    RefusalRow {
        quirk,
        signs,
        unless,
        lasts: true,
    }
}

const fn once(quirk: Quirk, signs: &'static [&'static str], unless: &'static str) -> RefusalRow {
    RefusalRow {
        lasts: false,
        ..row(quirk, signs, unless)
    }
}

/// In the order to try: the most exact name first, and of two cures the one that loses less.
const ROWS: &[RefusalRow] = &[
    row(
        NoStreamOptions,
        &["stream option|streamoption|include usage"],
        "",
    ),
    row(NoTemplateKwargs, &["chat template kwargs"], ""),
    row(NoCacheControl, &["cache control|prompt cach"], ""),
    row(NoParallelFlag, &["parallel tool|parallel function"], ""),
    row(MaxCompletionTokens, &["max completion tokens"], BAD_VALUE),
    row(MaxCompletionTokens, &["max tokens", DENIED], BAD_VALUE),
    row(
        NoTools,
        &["enable auto tool choice|tool call parser|jinja flag"],
        "",
    ),
    once(NoToolChoice, &[CHOICE, "may not be enabled"], ""),
    row(NoToolChoice, &[CHOICE], "did not call|not found|not in "),
    row(SignedCalls, &[SIGNATURE, LACKING], ""),
    once(
        NoSignatures,
        &["signature|thoughtsignature|extra content|reasoning details|redacted thinking"],
        "",
    ),
    row(
        PaddedReasoning,
        &[PAST_REASONING, LACKING],
        "must not|unsupported|not support|unknown|not permit|not allow",
    ),
    row(ReasoningField, &[PAST_REASONING], ""),
    row(NoReasoning, &[PAST_REASONING, DENIED], ""),
    row(PaddedReasoning, &[PAST_REASONING], ""),
    row(
        NoReasoning,
        &["reasoning ", "messages|assistant|property"],
        "effort",
    ),
    row(
        NineCharIds,
        &["tool|call|function", "id |ids |identifier"],
        "",
    ),
    row(
        NoImages,
        &[
            IMAGE,
            "not support|t support|only support|multimodal|mmproj|at most 0",
        ],
        "format|mime|media type|animated|urls ",
    ),
    row(NoImages, &[IMAGE], BAD_IMAGE),
    row(NoImages, &["content", "string"], ""),
    row(
        NoSystemRole,
        &[
            "system role|system message|system prompt|system instruction|developer instruction",
            DENIED,
        ],
        "",
    ),
    row(StrictRoles, &["role|alternat|consecutive|successive"], ""),
    row(
        StrictRoles,
        &["user", "tool|assistant", "after|follow|preced|before|order"],
        "",
    ),
    row(NoPatterns, &["pattern|regex|regular expression"], ""),
    row(NeedsProperties, &["properties"], ""),
    row(NoRefs, &["ref |refs |defs |reference|recurs"], ""),
    row(NoStrict, &["strict", DENIED], ""),
    once(
        NoStrict,
        &["strict|additionalproperties|invalid schema"],
        "",
    ),
    row(NoJsonObject, &[FORMAT], "the word"),
    row(
        NoJsonSchema,
        &[FORMAT, DENIED],
        "invalid schema|conversion|keyword",
    ),
    row(OneSampler, &["temperature", "top p"], BAD_VALUE),
    row(NoTemperature, &["temperature", DENIED], BAD_VALUE),
    row(NoTopP, &["top p", DENIED], BAD_VALUE),
    row(NoTopK, &["top k", DENIED], BAD_VALUE),
    row(
        NoThinkingBudget,
        &["thinking", "enabled|budget", DENIED],
        BAD_VALUE,
    ),
    row(NoAdaptiveThinking, &["adaptive"], ""),
    row(PlainEfforts, &[EFFORT], "not support thinking"),
    row(NoThinkingOff, &[EFFORT], ""),
    row(
        NoEffort,
        &[EFFORT],
        "value|one of|level|budget|signature|block",
    ),
    once(
        NoEffort,
        &["effort|think value|reasoning value|thinking level"],
        "",
    ),
    row(NoReasoning, &["reasoning ", DENIED], "effort"),
    row(
        PlainSchemas,
        &[
            "schema|parameters|keyword|function declaration|grammar",
            DENIED,
        ],
        "",
    ),
    once(
        PlainSchemas,
        &["schema|function parameters|keyword|function declaration|grammar"],
        "",
    ),
    row(NoTools, &[TOOLS, DENIED], BAD_TOOL),
];

/// Whether a request holds what the quirk would leave out.
type Holds = fn(&Conversation) -> bool;

/// The quirks that cost something. Once a server has taken what one leaves out, it is never kept.
const COSTLY: &[(Quirk, Holds)] = &[
    (NoImages, has_image),
    (NoTools, |it| !it.toolbox.offers.is_empty()),
    (NoEffort, |it| it.options.effort.is_some()),
    (NoToolChoice, |it| {
        matches!(
            it.toolbox.choice,
            Some(ToolChoice::Required | ToolChoice::Named(_))
        )
    }),
    (MaxCompletionTokens, |it| it.options.max_tokens.is_some()),
    (NoTemperature, |it| {
        is_unusual(it.options.temperature.as_ref())
    }),
    (NoTopP, |it| is_unusual(it.options.top_p.as_ref())),
    (NoTopK, |it| it.options.top_k.is_some()),
    (NoStrict, |it| {
        it.toolbox
            .client_tools()
            .any(|tool| tool.extra.get("strict").is_some())
    }),
    (PlainSchemas, has_closed_schema),
    (NoJsonSchema, |it| {
        it.toolbox.offers.is_empty()
            && matches!(it.options.format, Some(OutputFormat::Schema { .. }))
    }),
];

/// The rows that `error` points to. The name of `model` is no sign, though it may hold one.
pub(crate) fn rows_for(
    error: &Error,
    model: &str,
) -> impl Iterator<Item = &'static RefusalRow> + use<> {
    // Templates fail with a 500, and OpenRouter has a 404 for a model that lacks an ability.
    let is_refusal = matches!(
        error.kind,
        ErrorKind::InvalidRequest | ErrorKind::NotFound | ErrorKind::Upstream
    );
    let name = words(model);
    let said = if is_refusal {
        words(&error.message)
    } else {
        String::new()
    };
    let said = if name.trim().is_empty() {
        said
    } else {
        said.replace(&name, " ")
    };
    let has = move |sign: &str| {
        sign.split('|')
            .any(|phrase| !phrase.is_empty() && said.contains(&format!(" {phrase}")))
    };
    ROWS.iter()
        .filter(move |row| row.signs.iter().all(|sign| has(sign)) && !has(row.unless))
}

/// The costly quirks that a server does not need if it has answered `sent`, which had `applied`.
pub(crate) fn needless(sent: &Conversation, applied: Quirks) -> Quirks {
    let held = COSTLY.iter().filter(|(_, holds)| holds(sent));
    held.fold(Quirks::default(), |all, (quirk, _)| all | *quirk) - applied
}

fn words(text: &str) -> String {
    let mut words = String::from(" ");
    for word in text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
    {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = word.split_at(letters.len()).1;
        let number = if matches!(digits, "" | "0") {
            digits
        } else {
            "1"
        };
        words.extend([&letters.to_ascii_lowercase(), number, " "]);
    }
    words
}

fn has_image(conversation: &Conversation) -> bool {
    conversation.messages.iter().any(|message| {
        let attached = message.results().flat_map(|result| &result.content.blocks);
        let mut blocks = message.content.blocks.iter().chain(attached);
        blocks.any(
            |block| matches!(block, ContentBlock::Media(media) if media.kind == MediaKind::Image),
        )
    })
}

/// The keyword that a server with a narrow idea of schemas refuses first.
fn has_closed_schema(conversation: &Conversation) -> bool {
    let mut schemas = conversation
        .toolbox
        .client_tools()
        .filter_map(|offer| offer.tool.schema.as_ref());
    schemas.any(|schema| schema.get().contains("additionalProperties"))
}

/// Models that refuse a sampling setting still take its default.
fn is_unusual(number: Option<&Json>) -> bool {
    number.is_some_and(|number| number.as_str().parse() != Ok(1.0))
}
