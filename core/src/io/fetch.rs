//! Reads an upstream answer that is wanted whole: an error, a new chat or the model list.

use super::action::UpstreamInput;
use crate::http::Headers;
use crate::settings::{ModelServer, Settings};
use crate::upstream::failure;
use crate::{Error, ErrorKind};

/// An error says all it has to say in its start.
const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Debug, Default)]
pub(crate) struct Fetch {
    refusal: Option<(u16, Headers)>,
    body: Vec<u8>,
}

impl Fetch {
    /// The body, once a successful answer has ended.
    pub(crate) fn handle(
        &mut self,
        input: UpstreamInput<'_>,
        upstream: &ModelServer,
        settings: &Settings,
    ) -> Result<Option<Vec<u8>>, Error> {
        match input {
            UpstreamInput::Head(status, _) if is_success(status) => {}
            UpstreamInput::Head(status, headers) => self.refusal = Some((status, headers.clone())),
            UpstreamInput::Bytes(bytes) => self.body.extend_from_slice(bytes),
            UpstreamInput::End => {
                return self
                    .refusal()
                    .map_or(Ok(Some(std::mem::take(&mut self.body))), Err);
            }
            UpstreamInput::Failure(cause) => {
                return Err(self
                    .refusal()
                    .unwrap_or_else(|| unreachable_upstream(cause, upstream)));
            }
        }
        let limit = if self.is_refused() {
            MAX_ERROR_BYTES
        } else {
            settings.max_frame_bytes
        };
        if self.body.len() <= limit {
            return Ok(None);
        }
        let message =
            format!("the upstream's answer is larger than MAX_FRAME_BYTES ({limit} bytes)");
        Err(self
            .refusal()
            .unwrap_or_else(|| Error::new(ErrorKind::Upstream, message)))
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// What the status means, with as much of the body as has come.
    pub(crate) fn refusal(&self) -> Option<Error> {
        let (status, headers) = self.refusal.as_ref()?;
        Some(failure::from_response(*status, headers, &self.body))
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.body.len()
    }
}

pub(crate) fn is_success(status: u16) -> bool {
    (200..300).contains(&status)
}

fn unreachable_upstream(cause: &str, upstream: &ModelServer) -> Error {
    let (url, setting) = (&upstream.url, upstream.url_setting());
    let message = format!(
        "cannot reach the upstream at {url}: {cause}. \
         Check that the model server is running and that {setting} points to it"
    );
    Error::new(ErrorKind::Disconnected, message)
}
