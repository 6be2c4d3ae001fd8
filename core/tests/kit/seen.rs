//! What a host has been asked to do. It checks that the actions keep the order that the core promises.

use toolgate_core::exchange::Action;
use toolgate_core::http::Headers;

#[derive(Default)]
pub(crate) struct Seen {
    /// Of the request whose connection is open.
    pub(crate) upstream_url: Option<String>,
    /// How often an upstream connection was closed.
    pub(crate) closes: usize,
    pub(crate) status: Option<u16>,
    pub(crate) headers: Headers,
    pub(crate) body: Vec<u8>,
    /// The client has not taken the last write yet.
    pub(crate) writing: bool,
    pub(crate) ended: bool,
    pub(crate) disconnected: bool,
    pub(crate) done: bool,
}

impl Seen {
    pub(crate) fn note(&mut self, action: &Action) {
        assert!(!self.done, "{action:?} came after Done");
        let may_write = self.status.is_some() && !self.writing && !self.ended;
        match action {
            Action::Send(request) => self.upstream_url = Some(request.url.clone()),
            Action::CloseUpstream => {
                self.upstream_url = None;
                self.closes += 1;
            }
            Action::Respond { status, headers } => {
                assert_eq!(self.status.replace(*status), None, "a second head");
                assert!(
                    headers
                        .iter()
                        .all(|(_, value)| !value.contains(char::is_control))
                );
                self.headers = headers.clone();
            }
            Action::Write(bytes) => {
                assert!(may_write && !bytes.is_empty(), "a write out of order");
                self.writing = true;
                self.body.extend(bytes);
            }
            Action::EndResponse => {
                assert!(may_write, "an end out of order");
                self.ended = true;
            }
            Action::Disconnect => self.disconnected = true,
            Action::Log(_, line) => assert!(!line.contains(char::is_control), "{line:?}"),
            Action::Done => self.done = true,
            _ => {}
        }
    }

    pub(crate) fn is_streamed(&self) -> bool {
        let kind = self.headers.get("content-type");
        kind.is_some_and(|kind| kind.contains("event-stream") || kind.contains("ndjson"))
    }
}
