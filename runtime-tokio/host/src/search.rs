//! Carries out the core's search for a model server on this machine.

use std::pin::pin;

use futures_util::StreamExt;
use futures_util::future::{Either, join_all, select};
use hyper::rt::Timer;
use toolgate_core::cli::{Answer, Search};
use toolgate_core::gateway::Settings;
use toolgate_core::http::Request;

use crate::{Error, Flags, Runtime, Upstream, UpstreamEvent, flags};

/// The settings that are sent only to a server which the user has named.
const CREDENTIALS: [(&str, &str); 2] = [
    ("UPSTREAM_API_KEY", "a key"),
    ("UPSTREAM_HEADERS", "header fields"),
];

/// If `flags` name no model server, looks for one on loopback and puts it there. Gives the lines
/// that tell the user what was found.
///
/// # Errors
/// When a setting is bad, or no server is found.
pub async fn find_server<R: Runtime>(
    flags: &mut Flags,
    new_runtime: impl FnOnce(&Settings) -> Result<R, Error>,
) -> Result<Vec<String>, Error> {
    let draft = flags.draft_settings()?;
    if !flags::lacks_server(&draft) {
        return Ok(Vec::new());
    }
    let runtime = new_runtime(&draft)?;
    let search = Search::new(flags::variable("OLLAMA_HOST").as_deref());
    let asked = search.requests().into_iter();
    let answers = join_all(asked.map(|request| fetch(&runtime, request))).await;
    let mut found = search.conclude(&answers)?;
    for (variable, what) in CREDENTIALS {
        if flags.get(variable).is_some() {
            found.notes.push(format!(
                "{variable} is not used: to send {what} to this server, name it with --upstream {}",
                found.url
            ));
        }
        flags.set(variable, "");
    }
    flags.set("UPSTREAM_URL", found.url);
    Ok(found.notes)
}

/// Sends `request`, and reads a short answer within a short time.
pub async fn fetch<R: Runtime>(runtime: &R, request: Request) -> Answer {
    let time_limit = R::Timer::default().sleep(Search::TIME_LIMIT);
    match select(pin!(read(runtime.send(request))), time_limit).await {
        Either::Left((answer, _)) => answer,
        Either::Right(_) => Answer::Unfinished,
    }
}

async fn read(mut response: Upstream) -> Answer {
    let Some(Ok(UpstreamEvent::Head(status, _))) = response.next().await else {
        return Answer::Unreachable;
    };
    let mut body = Vec::new();
    while let Some(event) = response.next().await {
        match event {
            Ok(UpstreamEvent::Body(bytes)) if body.len() < Search::MAX_BYTES => body.extend(bytes),
            _ => return Answer::Unfinished,
        }
    }
    Answer::Whole(status, body)
}
