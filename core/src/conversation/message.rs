//! The messages of a conversation and their content blocks, independent of any protocol.

use std::collections::BTreeSet;

use super::Original;
use crate::json::{EscapedText, Json, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// After history repair, only messages that are forwarded on their own protocol have this role.
    System,
    /// The user, and the results of tools.
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) role: Role,
    pub(crate) content: MessageContent,
    /// The members that toolgate does not read.
    pub(crate) extra: Object,
    pub(crate) original: Original<Self>,
}

impl Message {
    pub(crate) fn new(role: Role, blocks: Vec<ContentBlock>) -> Self {
        Self {
            role,
            content: MessageContent {
                blocks,
                listed: false,
            },
            extra: Object::default(),
            original: Original::default(),
        }
    }

    /// Remembers `json` as what this message was decoded from.
    pub(crate) fn written_as(mut self, json: Json) -> Self {
        self.original = Original::new(json, &self);
        self
    }

    /// The client's own JSON of this message, if it can be forwarded as it is.
    pub(crate) fn as_written(&self) -> Option<&Json> {
        self.original.if_unchanged(self)
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &PastCall> + Clone {
        self.content.blocks.iter().filter_map(|block| match block {
            ContentBlock::Call(call) => Some(call),
            _ => None,
        })
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = &ToolResult> + Clone {
        self.content.blocks.iter().filter_map(|block| match block {
            ContentBlock::Result(result) => Some(result),
            _ => None,
        })
    }
}

/// The ids of the server tools' calls that have no result in `messages`.
pub(crate) fn waiting_server_calls(messages: &[Message]) -> BTreeSet<String> {
    let mut waiting = BTreeSet::new();
    for block in messages.iter().flat_map(|message| &message.content.blocks) {
        match block {
            ContentBlock::Opaque(Opaque {
                link: Reference::ServerCall(id),
                ..
            }) => waiting.insert(id.clone()),
            ContentBlock::Opaque(Opaque {
                link: Reference::ServerResult(id),
                ..
            }) => waiting.remove(id),
            _ => false,
        };
    }
    waiting
}

/// What a message, a result or the system prompt holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MessageContent {
    pub(crate) blocks: Vec<ContentBlock>,
    /// The client wrote a list, even if a string would have done.
    pub(crate) listed: bool,
}

impl MessageContent {
    pub(crate) fn of(text: EscapedText) -> Self {
        Self {
            blocks: vec![ContentBlock::text(text)],
            listed: false,
        }
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &EscapedText> {
        self.blocks.iter().filter_map(|block| match block {
            ContentBlock::Text(text, _) => Some(text),
            _ => None,
        })
    }

    /// Every text block, as paragraphs of one text.
    pub(crate) fn joined(&self) -> EscapedText {
        EscapedText::join(self.texts(), "\n\n")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ContentBlock {
    Text(EscapedText, Object),
    Media(Media),
    Thinking(Thinking),
    Call(PastCall),
    Result(ToolResult),
    Opaque(Opaque),
}

impl ContentBlock {
    pub(crate) fn text(text: EscapedText) -> Self {
        Self::Text(text, Object::default())
    }

    /// Text that toolgate adds.
    pub(crate) fn note(text: &str) -> Self {
        Self::text(EscapedText::new(text))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Media {
    pub(crate) kind: MediaKind,
    pub(crate) source: Source,
    /// A file's name or title.
    pub(crate) name: Option<EscapedText>,
    /// OpenAI's `detail` of an image.
    pub(crate) detail: Option<EscapedText>,
    /// The client's own block, while the upstream speaks the client's protocol.
    pub(crate) original: Option<Json>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MediaKind {
    Image,
    Document,
    Audio,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Url(EscapedText),
    Base64 {
        media_type: EscapedText,
        data: EscapedText,
    },
    /// Held in a way that only the client's own vendor can read, such as a file id.
    Private,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Thinking {
    pub(crate) text: EscapedText,
    /// The whole block, if an Anthropic model signed it.
    pub(crate) signed: Option<Json>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PastCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: CallArguments,
    pub(crate) extra: Object,
}

#[derive(Clone, Debug)]
pub(crate) enum CallArguments {
    Object(Json),
    /// Whatever the client stored. History repair leaves none of these.
    Unchecked(Json),
}

/// Checking arguments does not change them.
impl PartialEq for CallArguments {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl CallArguments {
    pub(crate) fn as_str(&self) -> &str {
        let (Self::Object(json) | Self::Unchecked(json)) = self;
        json.as_str()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolResult {
    pub(crate) call_id: String,
    pub(crate) content: MessageContent,
    pub(crate) is_error: Option<bool>,
    pub(crate) extra: Object,
    /// Set where a result is a message of its own, as in chat completions.
    pub(crate) original: Original<Self>,
}

impl ToolResult {
    pub(crate) fn new(call_id: String, content: MessageContent) -> Self {
        Self {
            call_id,
            content,
            is_error: None,
            extra: Object::default(),
            original: Original::default(),
        }
    }

    pub(crate) fn failed(&self) -> bool {
        self.is_error == Some(true)
    }
}

/// A block that only the client's own protocol has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Opaque {
    pub(crate) json: Json,
    /// What any other upstream is shown in its place.
    pub(crate) stand_in: Option<EscapedText>,
    pub(crate) link: Reference,
}

/// What an opaque block refers to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reference {
    None,
    /// It is a server tool's call with this id.
    ServerCall(String),
    /// It answers the server tool's call with this id.
    ServerResult(String),
    /// It loads the deferred tool of this name.
    Tool(String),
}
