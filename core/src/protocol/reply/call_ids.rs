//! The ids that a reply's calls go out under. It may use `conversation`.

use crate::base::ids::Ids;
use crate::conversation::call_id::{self, is_kimi_id};
use crate::conversation::{Conversation, Message};
use crate::{Call, Channel, Format};

const MAX_ID_BYTES: usize = 256;
/// An id with no more than this before its number, such as `call_0`, starts over in every reply.
const MAX_COUNTER_PREFIX: usize = 8;

#[derive(Debug)]
pub(crate) struct CallIds {
    pub(crate) given: Vec<String>,
    /// The keys under which a gateway remembers things about these calls.
    pub(crate) memory_keys: Vec<String>,
    ids: Ids,
}

impl CallIds {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            given: Vec::new(),
            memory_keys: Vec::new(),
            ids: Ids::new(seed),
        }
    }

    /// Keeps the server's id if it is usable, and mints one if not.
    pub(crate) fn assign(
        &mut self,
        call: &Call,
        conversation: &Conversation,
        is_same_protocol: bool,
    ) -> String {
        // If an id came twice, the agent would match results to the wrong calls without any error.
        let is_free = |id: &String| !self.given.contains(id) && !conversation.has_call_id(id);
        let usable = call.id.as_ref().filter(|id| {
            // An agent of another protocol relies on ids that are unique in its whole session.
            is_well_formed(id) && is_free(id) && (is_same_protocol || !is_bare_counter(id))
        });
        let history = || conversation.messages.iter().flat_map(Message::calls);
        let is_kimi = || match &call.id {
            Some(id) => is_kimi_id(id),
            None => {
                matches!(
                    call.channel,
                    Channel::Text(Format::Kimi) | Channel::Reasoning(Format::Kimi)
                ) || history().last().is_some_and(|past| is_kimi_id(&past.id))
            }
        };
        let derived = conversation
            .history_digest
            .map(|digest| digest.call_id(&call.name, &call.arguments))
            .filter(is_free);
        let id = match (usable, &derived) {
            (Some(id), _) if is_same_protocol => id.clone(),
            (_, Some(id)) if !is_kimi() => id.clone(),
            (Some(id), _) => id.clone(),
            (None, _) if is_kimi() => {
                let name = conversation.toolbox.upstream_name(&call.name);
                let numbers = history().count() + self.given.len()..;
                let mut ids = numbers.map(|number| call_id::kimi_id(name, number));
                ids.find(is_free).unwrap_or_default()
            }
            (None, _) => self.ids.mint(conversation.api.protocol().call_id_prefix),
        };
        self.memory_keys
            .push(call_id::memory_key(&id, &call.name, &call.arguments).into_owned());
        // A client that drops the id brings the call back under the derived one.
        self.memory_keys.extend(derived.filter(|it| *it != id));
        self.given.push(id.clone());
        id
    }
}

fn is_well_formed(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
}

fn is_bare_counter(id: &str) -> bool {
    call_id::counter_prefix(id).is_some_and(|prefix| prefix.len() <= MAX_COUNTER_PREFIX)
}
