//! What a host has been asked to do, and the order that the actions must keep.

use toolgate_core::exchange::Action;

use crate::input::UPSTREAM_KEY;

#[derive(Default)]
pub struct Seen {
    pub upstream_url: Option<String>,
    pub status: Option<u16>,
    pub streamed: bool,
    pub body: Vec<u8>,
    pub writing: bool,
    pub ended: bool,
    pub gone: bool,
    pub done: bool,
}

impl Seen {
    pub fn note(&mut self, action: Action) {
        assert!(!self.done, "{action:?} follows Done");
        let may_write = self.status.is_some() && !self.writing && !self.ended;
        match action {
            Action::Send(request) => self.upstream_url = Some(request.url),
            Action::CloseUpstream => self.upstream_url = None,
            Action::Respond { status, headers } => {
                assert_eq!(self.status.replace(status), None, "a second head");
                assert!(
                    headers
                        .iter()
                        .all(|(_, value)| !value.contains(char::is_control))
                );
                self.streamed = headers
                    .get("content-type")
                    .is_some_and(|kind| kind.contains("event-stream"));
            }
            Action::Write(bytes) => {
                assert!(may_write, "a write out of turn");
                self.writing = true;
                self.body.extend(bytes);
            }
            Action::EndResponse => {
                assert!(may_write, "an end out of turn");
                self.ended = true;
            }
            Action::Disconnect => self.gone = true,
            Action::Log(_, line) => {
                assert!(
                    !line.contains(char::is_control) && !line.contains(UPSTREAM_KEY),
                    "{line:?}"
                )
            }
            Action::Done => self.done = true,
            _ => {}
        }
    }
}
