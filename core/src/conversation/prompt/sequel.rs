//! What a turn's failed rounds add behind the client's history, which itself stays as it was sent.

use crate::conversation::{
    CallArguments, ContentBlock, Conversation, EscapedText, Json, Message, MessageContent, Object,
    OutputFormat, Pairing, PastCall, Role, ToolResult, Toolbox, escapes, names,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Sequel {
    messages: Vec<Message>,
    calls: usize,
    /// The coming reply is held to this tool's schema, and is nothing but its arguments.
    pub(crate) constraint: Option<String>,
    /// No tools are offered any more, so that the server can hold the answer to the output format.
    pub(crate) withholds_tools: bool,
    /// The server has refused more images than this in one request.
    pub(crate) max_images: Option<usize>,
    pub(crate) held_bytes: usize,
}

/// A call that did not run, and the result that the model is shown for it.
#[derive(Debug)]
pub(crate) struct FailedCall {
    pub(crate) name: String,
    /// A JSON object.
    pub(crate) arguments: String,
    pub(crate) result: String,
}

impl Sequel {
    /// Adds a round: its signed thinking, its prose, its calls with their results, and a hint behind those.
    pub(crate) fn add(
        &mut self,
        signed: Vec<ContentBlock>,
        prose: &str,
        calls: Vec<FailedCall>,
        hint: &str,
    ) {
        let text = |text: &str| {
            Some(text.trim())
                .filter(|text| !text.is_empty())
                .map(ContentBlock::note)
        };
        let mut said = Vec::from_iter(text(prose));
        let mut answer = Vec::new();
        self.held_bytes += prose.len() + hint.len();
        for FailedCall {
            name,
            arguments,
            result,
        } in calls
        {
            self.held_bytes += arguments.len() + result.len();
            self.calls += 1;
            // Every server takes an id of nine letters and digits.
            let id = names::nine_char_id("toolgate", self.calls);
            let content = MessageContent::of(EscapedText::new(&result));
            let result = ToolResult {
                is_error: Some(true),
                ..ToolResult::new(id.clone(), content)
            };
            let arguments =
                CallArguments::Object(Json::new(escapes::mend(&arguments).unwrap_or(arguments)));
            said.push(ContentBlock::Call(PastCall {
                id,
                name,
                arguments,
                extra: Object::default(),
            }));
            answer.push(ContentBlock::Result(result));
        }
        if !said.is_empty() {
            self.messages.push(Message::new(
                Role::Assistant,
                signed.into_iter().chain(said).collect(),
            ));
        }
        answer.extend(text(hint));
        if !answer.is_empty() {
            self.messages.push(Message::new(Role::User, answer));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(super) fn append_to(&self, messages: &mut Vec<Message>, pairing: Pairing) {
        for mut message in self.messages.iter().cloned() {
            for block in &mut message.content.blocks {
                if let ContentBlock::Call(call) = block
                    && pairing.aliases_names()
                    && let Some(alias) = names::alias(&call.name)
                {
                    call.name = alias;
                }
            }
            append(messages, message);
        }
    }

    /// Asks for the constrained tool's arguments as the output format. The tools are left out, because servers enforce a
    /// schema only where none are offered beside it.
    pub(super) fn constrain(&self, asked: &Toolbox, shown: &mut Conversation) {
        let Some(tool) = self
            .constraint
            .as_deref()
            .and_then(|name| asked.client_tool(name))
        else {
            return;
        };
        let Some(schema) = tool.schema.as_ref().map(|schema| schema.get()) else {
            return;
        };
        let words = toolgate_parser::hints::only_arguments(tool.upstream_name(), schema);
        append(
            &mut shown.messages,
            Message::new(Role::User, vec![ContentBlock::note(&words)]),
        );
        shown.toolbox = Toolbox::default();
        shown.options.format = Some(OutputFormat::Schema {
            name: None,
            schema: Json::new(schema),
            strict: None,
        });
        shown.options.members.remove("response_format");
        // A stop sequence inside a value would cut the call.
        shown.options.stop.clear();
        shown.options.members.remove("stop");
    }
}

/// Adds `message` at the very end, so that the rest of the prompt is still in the upstream's cache.
pub(super) fn append(messages: &mut Vec<Message>, message: Message) {
    match messages.last_mut().filter(|last| last.role == message.role) {
        Some(last) => last.content.blocks.extend(message.content.blocks),
        None => messages.push(message),
    }
}
