//! Serves `GET` and `DELETE` of a stored response.

use serde_json::json;

use super::Head;
use crate::Error;
use crate::gateway::access::Caller;
use crate::gateway::memory::responses;
use crate::gateway::task::job::{JobResult, TaskScope};

pub(super) fn answer(id: String, head: &Head, caller: &Caller, cx: &mut TaskScope) -> JobResult {
    if head.method == "DELETE" {
        let deleted = json!({ "id": id, "object": "response", "deleted": true });
        return responses::delete(id, &caller.owner, cx, move |(), cx| {
            cx.respond_json(200, &deleted)
        });
    }
    if head.parameter("stream").as_deref() == Some("true") {
        return Err(Error::invalid_request(
            "stream=true is not supported: toolgate stores a response, but not its events",
        ));
    }
    responses::get(id, &caller.owner, cx, |response, cx| {
        cx.respond(200, "application/json", response.as_bytes().into())
    })
}
