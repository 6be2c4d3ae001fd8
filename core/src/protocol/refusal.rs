//! Finds the quirk that a server's refusal calls for.
//!
//! Servers word one refusal in many ways, so a row matches on the member that the message names. A match is only a
//! candidate: the turn tries the quirk if it changes the request, and keeps it if the server then answers.
//!
//! A quirk that loses meaning is treated with more care. It is never tried for an error about the content or for a
//! passing failure, and it is kept for later turns only if the error says what the server or the model cannot do.

use std::collections::BTreeSet;

use crate::conversation::prompt::count_images;
use crate::conversation::{ContentBlock, Conversation, Json, MediaKind, OutputFormat};
use crate::upstreams::Quirk::{self, *};
use crate::upstreams::{LOSSY, Quirks};
use crate::{Error, ErrorKind, ToolChoice};

// Each of these word lists is a set of phrases, separated by `|`. It matches if a word of the message starts one of
// them. For this the message is put in lower case, with spaces for punctuation and 1 for every number but 0. A space
// after a phrase marks the end of a word.

/// The server does not take the member at all.
const DENIED: &str = "not support|t support|unsupported|not allow|not permit|not accept|not enabled|not available|\
    not implemented|not recogni|unrecogni|unknown|unexpected|unavailable|disabled|deprecated|forbid|extra |\
    additional prop|no longer|no endpoints|no support|cannot|can t|only |requires|instead|incompatible|lacks|\
    not capable|not a valid|invalid param|invalid field|invalid argument|invalid key|not valid|remove|\
    reject|refus|obsolete|disallow|must not|not be used|for this model|with this model|has no |t have|not have|\
    t take|not take|not handle|not know|unable|without";
/// It takes the member, but not this request's value.
const BAD_VALUE: &str = "too large|too small|too long|too many|too high|too low|between|range|at least|at most 1|\
    less than|greater than|maximum|minimum|exceed|must be positive|negative";
const BAD_IMAGE: &str = "decod|corrupt|download|fetch|load |loading|base1|too large|too small|too many|exceed|size|\
    dimension|pixel|format|mime|media type|process image|process the image|processing image|identify|\
    invalid image|valid image|image data|malformed|truncated|timeout|timed out|at most 1|limit|animated|read ";
/// The server states that it lacks an ability. Unlike most of `DENIED`, these words are never used of one request.
const UNABLE: &str = "not support|t support|unsupported|only support|no support|supports only|only supported|not implemented|\
    not enabled|is disabled|are disabled|no endpoints|not capable|not available|multimodal|multi modal|mmproj|text only|\
    only text|at most 0|unknown variant|not accept|t accept|requires|flag |lacks|has no |not have|t have|not take|t take|\
    unknown part|for this model|with this model|by this model|only one of|cannot both|missing data|\
    model cannot|model can t|model is unable|model does not|model doesn";
/// A filter has objected to what the request says or shows.
const FILTERED: &str = "safety|unsafe|policy|policies|moderat|flagged|inappropriate|nsfw|violat|prohibited|filter|\
    sensitive|explicit|harmful|blocked|guardrail|copyright|may contain|inspection|exists risk";
/// The server has had a failure that the next request may not meet.
const PASSING: &str = "out of memory|oom |cuda|alloc|timeout|timed out|try again|retry|temporar|busy|overload|crash|\
    grammar stack|right now|at the moment|restart";
/// The error is about something inside this request's schema.
const SCHEMA_DETAIL: &str = "feature|keyword|contains|provided|propert|pattern|ref |refs |recurs|items|uniqueitems|oneof|\
    anyof|allof|enum|minimum|maximum|minlength|maxlength|nested|depth|in context|at path|compil|this schema|your schema";
const FILE: &str = "file |files |pdf|document|content type|content part|part type|message format|type field|content 1 type|\
    content 0 type|invalid content|image url";
const BAD_FILE: &str = "corrupt|decod|base1|pars|too large|too many|exceed|pages|encrypted|password|not found|download|empty";
/// The error is about one image or one kind of image, so the server takes others.
const ONE_IMAGE: &str = "format|mime|media type|image type|animated|urls |role |svg|gif|heic|heif|tiff|bmp|webp|avif|png|\
    jpeg|jpg|resolution|aspect|dimension|this image |your image |your input image |faces|people";
/// The error speaks of the server, the model or the form of a message part, and so holds for any attachment.
const ANY_ATTACHMENT: &str = "model|server|endpoint|provider|deployment|backend|engine|api |multimodal|multi modal|mmproj|\
    vision |modalit|text only|only text|only support|supports only|only supported|supported values|at most 0|variant|\
    string|one of|should be|content type|content part|part type|message format|type field|content 0 type|content 1 type|\
    invalid content|invalid type|invalid value|expected tags|image url|imageurl|\
    image input|image content|image part|image block|image support|\
    support image|accept image|images are not|images not|image is not supported|file input|file part|file content|\
    pdf input|support file|support pdf|files are not";
/// It points at an attachment of this request, or at something that only some attachments have.
const ONE_ATTACHMENT: &str = "this |your |you |provided|specified|uploaded|the image|the file|the pdf|the document|has no |\
    not have|valid|invalid|requires|with |images of|mode |version|file type|file id|scanned";
/// The server does not know a member of the request.
const UNKNOWN_MEMBER: &str = "unknown|unrecogni|not recogni|extra |additional prop|unexpected keyword|unexpected field|\
    not permit|not allow|auto tool choice|tool call parser|disabled";
/// The error is about one tool, or about the calls in this request's history.
const ONE_TOOL_USE: &str = "arguments |description|call id|use id|tool result|turn |empty";
/// The server says that it will take the same request later.
const FOR_NOW: &str = "temporar|try again later|right now";
const BAD_TOOL: &str = "tools 0|tools 1|schema|function name|tool name|tool type|pars|failed to call|too many|\
    maximum|at most|too long|duplicate|unknown tool |unknown function ";
const LACKING: &str =
    "missing|required|requires|must|passed back|lack|without|need|expected|absent|empty";
const IMAGE: &str = "image|vision|multimodal|multi modal|mmproj|text only|only text|modalit";
const ATTACHMENT: &str = "image|file|pdf|document";
const TOOLS: &str = "tools |tool use|tool call|tool choice|tool support|function call|functions ";
const CHOICE: &str = "tool choice|toolchoice|forced|forces tool|forcing|named tool|named function|function calling config";
const FORMAT: &str = "response format|json object|json schema|json mode|structured output|output config format|response mime";
const EFFORT: &str = "effort|think|reasoning";
const PAST_REASONING: &str = "reasoning content|reasoningcontent";
const SIGNATURE: &str = "signature|thoughtsignature|extra content";

pub(crate) struct RefusalRow {
    pub(crate) quirk: Quirk,
    /// The message must match each of these word lists.
    signs: &'static [&'static str],
    /// It must not match this one.
    unless: &'static str,
    /// False where the fault lies in one history or one value, and says nothing of the next request.
    lasts: bool,
}

impl RefusalRow {
    /// Whether to keep the quirk for later turns if it helps.
    pub(crate) fn lasts(&self, error: &Error, sent: &Conversation) -> bool {
        if !self.lasts || !LOSSY.has(self.quirk) {
            return self.lasts;
        }
        let said = Words::of(error, &sent.model);
        // A server error can have any cause, so its words must leave no doubt.
        if error.status >= 500 && !said.has(UNABLE) {
            return false;
        }
        if said.has(FOR_NOW) {
            return false;
        }
        match self.quirk {
            NoImages | NoFiles => said.has(ANY_ATTACHMENT),
            NoTools
                if said.has(ONE_TOOL_USE) || !(said.has(UNABLE) || said.has(UNKNOWN_MEMBER)) =>
            {
                false
            }
            NoJsonSchema => !said.has(SCHEMA_DETAIL),
            // A refusal that quotes one tool says nothing of the others.
            NoTools => {
                let quoted: BTreeSet<&str> = error.message.split(['"', '\'', '`']).collect();
                !sent
                    .toolbox
                    .client_tools()
                    .any(|it| quoted.contains(it.tool.upstream_name()))
            }
            _ => true,
        }
    }
}

/// Members that state a demand for privacy. If a server refuses one, the client gets that error.
const PRIVACY: &[&str] = &[
    "provider",
    "salt",
    "zdr",
    "privacy",
    "retention",
    "collection",
    "log",
    "train",
    "residency",
];

const fn row(quirk: Quirk, signs: &'static [&'static str], unless: &'static str) -> RefusalRow {
    RefusalRow {
        quirk,
        signs,
        unless,
        lasts: true,
    }
}

/// A row whose quirk applies only to the turn that met the refusal.
const fn once(quirk: Quirk, signs: &'static [&'static str], unless: &'static str) -> RefusalRow {
    RefusalRow {
        lasts: false,
        ..row(quirk, signs, unless)
    }
}

/// In the order in which they are tried: the most exact wording first, and of two quirks the one that loses less.
const ROWS: &[RefusalRow] = &[
    row(
        NoStreamOptions,
        &["stream option|streamoption|include usage"],
        "",
    ),
    row(NoTemplateKwargs, &["chat template kwargs"], ""),
    row(NoTemplateKwargs, &["chat template", DENIED], ""),
    row(NoCacheControl, &["cache control|prompt cach"], ""),
    once(
        NoPrefill,
        &[
            "prefill|pre fill|last message|final message|last role|end with a user|with an assistant|with a model turn|\
            trailing assistant|assistant messages at the end",
        ],
        FILTERED,
    ),
    row(NoStop, &["stop ", DENIED], BAD_VALUE),
    row(NoEmptyTools, &["tools |tool choice|parallel tool"], ""),
    row(
        PlainNames,
        &["name |names |toolname|functionname", "tool|function"],
        "",
    ),
    row(NoLegacyFunctions, &["function"], ""),
    row(NoCustomTools, &["custom|tool|function"], ""),
    row(NoParallelFlag, &["parallel tool|parallel function"], ""),
    row(MaxCompletionTokens, &["max completion tokens"], BAD_VALUE),
    row(MaxCompletionTokens, &["max tokens", DENIED], BAD_VALUE),
    row(MaxTokens, &["max completion tokens", DENIED], BAD_VALUE),
    row(
        NoFormatBesideTools,
        &[FORMAT, "tool|function call|functions "],
        "",
    ),
    row(
        NoTools,
        &["enable auto tool choice|tool call parser|jinja flag"],
        "",
    ),
    once(NoToolChoice, &[CHOICE, "may not be enabled"], ""),
    row(NoNamedChoice, &[CHOICE], "did not call|not found|not in "),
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
    row(PlainMessages, &["tool result block"], ""),
    row(
        ShortIds,
        &["id |ids ", "too long|maximum|at most|exceed|longer"],
        "",
    ),
    row(
        NineCharIds,
        &["tool|call|function", "id |ids |identifier"],
        "",
    ),
    row(
        NullContent,
        &[
            "content|text ",
            "blank|non empty|not be empty|cannot be empty",
        ],
        "",
    ),
    row(
        PlainMessages,
        &[
            "developer|concatenate|nonetype|iterable|non empty|not be empty|cannot be empty|blank|whitespace|role tool ",
        ],
        "instruction",
    ),
    row(
        PlainMessages,
        &[
            "system ",
            "beginning|first|only|after|start|position|multiple|one system|unexpected role|top level",
        ],
        "",
    ),
    row(
        PlainMessages,
        &[
            "content",
            "string|str |list |array|null|none |missing|required|empty",
        ],
        "",
    ),
    row(NoFiles, &[FILE, UNABLE], BAD_FILE),
    row(
        NoFiles,
        &[
            FILE,
            "invalid|unknown|unexpected|must|expected|one of|valid|not allow",
        ],
        BAD_FILE,
    ),
    row(
        NoImages,
        &[
            IMAGE,
            "not support|t support|only support|multimodal|mmproj|at most 0",
        ],
        "",
    ),
    row(NoImages, &[IMAGE, UNABLE], BAD_IMAGE),
    row(
        NoImages,
        &[
            "image url |imageurl",
            "invalid type|should be|expected|not a valid|not permit|content type|one of",
        ],
        BAD_IMAGE,
    ),
    once(NoImages, &[IMAGE, DENIED], BAD_IMAGE),
    row(NoFiles, &["content", "string"], ""),
    row(NoImages, &["content", "string"], ""),
    row(
        PlainMessages,
        &[
            "message role|unknown role|invalid role|unsupported role|role must|role input|role value",
        ],
        "alternat|after",
    ),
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
    row(InlineRefs, &["ref |refs |defs |reference|oneof"], ""),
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
        InlineRefs,
        &["schema|function parameters|keyword|function declaration|grammar"],
        PASSING,
    ),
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
    row(PlainMessages, &["template|jinja"], ""),
    // The last resorts, for a server that says only that it cannot read a tool or a message.
    row(PlainNames, &["tool|function|pattern"], FILTERED),
    row(
        PlainMessages,
        &[
            "messages |message |content |deserializ",
            "invalid|valid|pars|deserializ|expected|must|unsupported|unknown|extra ",
        ],
        FILTERED,
    ),
    once(
        NoFiles,
        &["messages |message |content |deserializ|file |pdf"],
        BAD_FILE,
    ),
];

/// The last resorts when no other row has helped. A prompt can teach any tools.
const TOOLS_BY_PROMPT: &[RefusalRow] = &[
    // The server objects to the tools: too many of them, a grammar that is too large, a schema in a form that it does
    // not take.
    once(
        NoTools,
        &[
            "tools |functions |grammar|schema|tool definition|tool parameter|tool description|function declaration|\
            function definition|function parameter|function description",
        ],
        "response format|output config|structured output|tool choice|toolchoice|tool call id|tool use id|tool result",
    ),
    // Gemini and Kimi say no more than this about a schema that they do not take.
    once(
        NoTools,
        &["request contains an invalid argument|invalid parameter value"],
        "temperature|top |max |stop |message|content|image|file",
    ),
];

/// Whether a request holds what the quirk would leave out.
type Holds = fn(&Conversation) -> bool;

/// Quirks that cost something. Once a server has taken what one of them leaves out, a later refusal is about that one
/// request, and the quirk is not kept.
const COSTLY: &[(Quirk, Holds)] = &[
    (NoImages, |it| has_media(it, MediaKind::Image)),
    (NoFiles, |it| has_media(it, MediaKind::Document)),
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

/// An error's message, in the form that the word lists are matched against.
struct Words(String);

impl Words {
    /// It is empty for an error that no change to the request could cure. The name of `model` is taken out, since it may
    /// hold a word such as "vision".
    fn of(error: &Error, model: &str) -> Self {
        // Templates fail with a 500, and OpenRouter has a 404 for a model that lacks an ability.
        if !matches!(
            error.kind,
            ErrorKind::InvalidRequest | ErrorKind::NotFound | ErrorKind::Upstream
        ) {
            return Self(String::new());
        }
        let said = words(&error.message);
        let name = words(model);
        if name.trim().is_empty() {
            Self(said)
        } else {
            Self(said.replace(&name, " "))
        }
    }

    fn has(&self, list: &str) -> bool {
        list.split('|')
            .any(|phrase| !phrase.is_empty() && self.0.contains(&format!(" {phrase}")))
    }
}

/// The rows that `error`, the answer to `sent`, matches, in the order to try them.
pub(crate) fn rows_for(
    error: &Error,
    sent: &Conversation,
) -> impl Iterator<Item = &'static RefusalRow> + use<> {
    let said = Words::of(error, &sent.model);
    // A prompt cannot stand in for a tool that the server runs itself.
    let toolbox = &sent.toolbox;
    let can_teach =
        toolbox.may_be_called() && toolbox.client_tools().count() == toolbox.offers.len();
    let last_resort = if can_teach { TOOLS_BY_PROMPT } else { &[] };
    let is_passing = error.status >= 500 && said.has(PASSING);
    let may_lose_meaning = !is_passing && !said.has(FILTERED);
    ROWS.iter().chain(last_resort).filter(move |row| {
        let is_allowed = may_lose_meaning || !LOSSY.has(row.quirk);
        let is_about_one_image = row.quirk == NoImages && said.has(ONE_IMAGE);
        let is_about_one_attachment = matches!(row.quirk, NoImages | NoFiles)
            && said.has(ATTACHMENT)
            && said.has(ONE_ATTACHMENT)
            && !said.has(ANY_ATTACHMENT);
        is_allowed
            && !is_about_one_image
            && !is_about_one_attachment
            && row.signs.iter().all(|sign| said.has(sign))
            && !said.has(row.unless)
    })
}

/// How many images to send, if `error` says that `sent` has too many. It is `None` if the user's last message alone
/// has too many, since then the user must choose among them.
pub(crate) fn image_limit(error: &Error, sent: &Conversation) -> Option<usize> {
    const TOO_MANY: &str = "too many|too much|exceed|at most|up to|more than|maximum|max |limit";
    const SIZE: &str = "size|large|bytes|mb |1mb|kb |pixel|dimension|resolution|token|minute|rate ";

    let said = Words::of(error, &sent.model);
    let is_of_count = said.has("images |image s |image count|image parts") && said.has(TOO_MANY);
    if !is_of_count || said.has(SIZE) || said.has(FILTERED) {
        return None;
    }
    let blocks = sent.messages.iter().map(|message| &*message.content.blocks);
    let count: usize = blocks.map(count_images).sum();
    let numbers = error.message.split([' ', '=', '/']).filter_map(|word| {
        word.trim_matches(|c: char| c.is_ascii_punctuation())
            .parse::<usize>()
            .ok()
    });
    let limit = match numbers.filter(|&number| number < count).max() {
        Some(limit) => limit,
        None if said.has("too many") => count / 2,
        None => return None,
    };
    let is_image = |block: &&ContentBlock| matches!(block, ContentBlock::Media(it) if it.kind == MediaKind::Image);
    let just_attached = sent
        .messages
        .last()?
        .content
        .blocks
        .iter()
        .filter(is_image)
        .count();
    (limit >= just_attached.max(1)).then_some(limit)
}

/// Those of a request's extension members that `error` refuses by name, and that may be left out.
pub(crate) fn refused_members<'a>(
    error: &Error,
    members: impl Iterator<Item = &'a str>,
) -> Vec<String> {
    let said = Words::of(error, "");
    if error.status >= 500 || !said.has(DENIED) || said.has(BAD_VALUE) {
        return Vec::new();
    }
    let named: BTreeSet<&str> = error
        .message
        .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
        .collect();
    let is_private = |key: &str| {
        key.split('_').any(|word| {
            PRIVACY
                .iter()
                .any(|it| word == *it || it.len() > 3 && word.starts_with(it))
        })
    };
    members
        .filter(|key| named.contains(key) && !is_private(key))
        .map(str::to_owned)
        .collect()
}

/// What an overflow says of a prompt that fits the window, though not together with the limit on the reply.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Room {
    /// The prompt leaves this many tokens.
    Tokens(u64),
    /// vLLM stops counting at the first token that is too many, so its count says nothing of the room.
    Unknown,
}

/// Reads the counts that the parser puts at the end of such an overflow's message: `PROMPT + LIMIT > WINDOW`.
pub(crate) fn room_left(error: &Error) -> Option<Room> {
    /// With less room than this, or than an eighth of a small window, an agent is better served by compacting.
    const LEAST_ROOM: u64 = 1024;

    if error.kind != ErrorKind::ContextOverflow {
        return None;
    }
    let (_, counts) = error.message.rsplit_once("exceed context limit: ")?;
    let mut numbers = counts
        .split(['+', '>'])
        .map(|number| number.trim().parse::<u64>().ok());
    let (prompt, limit, window) = (numbers.next()??, numbers.next()??, numbers.next()??);
    let room = window.checked_sub(prompt)?;
    if limit.checked_sub(1) == Some(room) {
        Some(Room::Unknown)
    } else if room >= LEAST_ROOM.min(window.div_ceil(8)) {
        Some(Room::Tokens(room))
    } else {
        None
    }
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

fn has_media(conversation: &Conversation, kind: MediaKind) -> bool {
    conversation.messages.iter().any(|message| {
        let attached = message.results().flat_map(|result| &result.content.blocks);
        let mut blocks = message.content.blocks.iter().chain(attached);
        blocks.any(|block| matches!(block, ContentBlock::Media(media) if media.kind == kind))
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
