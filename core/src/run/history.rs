//! The [`History`] of a run: a conversation in the form in which a host stores and reloads it.

use crate::Error;
use crate::base::write::{ToJson, list, object};
use crate::conversation::{
    ContentBlock, HistoryRepair, Message, MessageContent, Opaque, Reference, Repairs, Role, Rules,
    repair, waiting_server_calls,
};
use crate::json::{IndexedJson, Node};
use crate::protocol::decode::anthropic_message;
use crate::protocol::request::anthropic_message_json;
use toolgate_parser::json::DEEPEST_JSON;
use toolgate_parser::json::walk;

const VERSION: i64 = 1;
/// The deepest JSON that a call may have, plus the levels that a history adds around it.
pub(super) const MAX_DEPTH: usize = DEEPEST_JSON + 8;

/// A conversation that is valid to store and to send: every call has one result, right behind it.
///
/// Whatever the upstream speaks, the messages are kept in Anthropic's format, which can hold them all.
///
/// ```
/// use toolgate_core::run::History;
///
/// // The process died while the tool ran.
/// let stored = r#"[{"role": "user", "content": "Tidy up."},
///     {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "Bash", "input": {}}]}]"#;
/// let mut history = History::from_json(stored)?;
/// history.push_user("Go on.");
/// assert!(history.to_json().contains(r#""tool_use_id":"a""#));
/// # Ok::<(), toolgate_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct History {
    pub(super) messages: Vec<Message>,
    /// The repairs that were made when it was loaded.
    pub(super) repairs: Repairs,
}

impl History {
    /// Loads what [`to_json`](Self::to_json) wrote, or a bare list of Anthropic messages, and repairs it.
    ///
    /// # Errors
    /// When `json` is neither, or a later release wrote it in a format that this one does not know.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        let document = IndexedJson::parse("the history", json.into(), MAX_DEPTH)?;
        let root = document.root();
        if let Some(version) = root
            .read("version", Node::whole_number)?
            .filter(|found| *found != VERSION)
        {
            return Err(root.error(&format!(
                "has version {version}, and this release reads only {VERSION}"
            )));
        }
        let list = if root.is_list() {
            root
        } else {
            root.require("messages")?
        };
        let mut history = Self::default();
        if document.has_broken_text {
            history.repairs.insert(HistoryRepair::BrokenText);
        }
        history.extend(
            list.list()?
                .map(anthropic_message)
                .collect::<Result<Vec<_>, _>>()?,
        );
        Ok(history)
    }

    /// The form to store: `{"version": 1, "messages": […]}`.
    pub fn to_json(&self) -> String {
        object! { "version": VERSION as u64, "messages": self.list() }.to_json()
    }

    /// Adds what the user says next.
    pub fn push_user(&mut self, text: &str) {
        self.abandon_server_calls();
        self.extend([Message::new(Role::User, vec![ContentBlock::note(text)])]);
    }

    pub(super) fn list(&self) -> impl ToJson {
        list(self.messages.iter().map(anthropic_message_json))
    }

    pub(super) fn extend(&mut self, messages: impl IntoIterator<Item = Message>) {
        self.messages.extend(messages);
        let mut content = MessageContent::default();
        repair(
            &mut content,
            &mut self.messages,
            Rules::STORED,
            &mut self.repairs,
        );
        if !content.blocks.is_empty() {
            self.messages
                .insert(0, Message::new(Role::System, content.blocks));
        }
    }

    /// Removes the server tool calls that have no result. The API accepts tool results after such a
    /// call, but refuses user text.
    fn abandon_server_calls(&mut self) {
        let waiting = waiting_server_calls(&self.messages);
        for message in &mut self.messages {
            message.content.blocks.retain_mut(|block| match block {
                ContentBlock::Opaque(Opaque {
                    link: Reference::ServerCall(id),
                    ..
                }) => !waiting.contains(id),
                ContentBlock::Call(call) => {
                    let code = call
                        .extra
                        .get("caller")
                        .and_then(|it| walk::text(it, "tool_id"));
                    let is_orphaned = code.is_some_and(|id| waiting.contains(&*id));
                    call.extra.retain(|key| !(is_orphaned && key == "caller"));
                    true
                }
                _ => true,
            });
        }
    }
}
