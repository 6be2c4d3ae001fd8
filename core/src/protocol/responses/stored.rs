//! The parts of a request and a response that concern stored responses, and the errors for one that
//! is not stored. The gateway does the storing. It reads JSON in place, and uses only `json`.

use std::borrow::Cow;

use toolgate_parser::json::{string, walk};

use crate::base::write::{ToJson, object};
use crate::json::Object;
use crate::{Error, ErrorKind};

pub(super) const PREVIOUS: &str = "previous_response_id";
const WHAT_IS_STORED: &str = "A toolgate gateway keeps each key's recent responses, unless they were made with \
                              \"store\": false. Without Redis, a restart empties the store.";

/// The ids of the stored things that a request names.
#[derive(Debug, Default)]
pub(crate) struct References {
    pub(crate) previous: Option<String>,
    pub(crate) items: Vec<String>,
}

impl References {
    /// `body` has not been validated. The decoder does that, once the stored things are at hand.
    pub(crate) fn in_request(body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let mut found = Self::default();
        for member in walk::members(body.trim_start_matches('\u{feff}')) {
            match &*member.key {
                PREVIOUS => {
                    let id = string::decode(member.value).filter(|id| !id.is_empty());
                    found.previous = id.map(Cow::into_owned);
                }
                "input" => {
                    let ids = walk::items(member.value).filter_map(referenced_id);
                    found.items = ids.map(Cow::into_owned).collect();
                }
                _ => {}
            }
        }
        found
    }
}

/// The id that an `item_reference` names. Such an item may also be written as a bare `id`.
pub(super) fn referenced_id(item: &str) -> Option<Cow<'_, str>> {
    let mut id = None;
    let mut is_bare = true;
    let mut is_reference = false;
    for member in walk::members(item).filter(|member| member.value != "null") {
        match &*member.key {
            "id" => id = string::decode(member.value),
            "role" => is_bare = false,
            "type" if string::decode(member.value)? == "item_reference" => is_reference = true,
            "type" => return None,
            _ => {}
        }
    }
    if is_reference || is_bare { id } else { None }
}

/// The JSON of each item in a request's `input`. `find` gives the items that it only names.
pub(crate) fn input_items<'a>(
    request: &'a Object,
    find: impl Fn(&str) -> Option<&'a str>,
) -> Vec<Cow<'a, str>> {
    let input = request.get("input").unwrap_or_default();
    if input.starts_with('"') {
        let message = object! { "role": "user", "content": input.as_bytes() };
        return vec![message.to_json().into()];
    }
    let whole = |item| referenced_id(item).and_then(|id| find(&id)).unwrap_or(item);
    walk::items(input).map(whole).map(Cow::from).collect()
}

/// The id and the JSON of each item in a response's `output`.
pub(crate) fn output_items(response: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let output = walk::items(walk::get(response, "output").unwrap_or_default());
    output.map(|item| (walk::text(item, "id").unwrap_or_default(), item))
}

/// OpenAI's error for a conversation that cannot be continued. `lost` is the response that is not
/// stored, which is `id` or one before it.
pub(crate) fn previous_not_found(id: &str, lost: &str) -> Error {
    let mut message = format!("Previous response with id '{id:.200}' not found. ");
    if lost != id {
        message += &format!("It continues '{lost:.200}', which is no longer stored. ");
    }
    let details = object! { "param": PREVIOUS, "code": "previous_response_not_found" };
    let mut error = Error::invalid_request(message + WHAT_IS_STORED);
    error.details = Some(details.to_json().into());
    error
}

/// OpenAI's error for a `GET` or `DELETE` of a response that is not stored.
pub(crate) fn not_found(id: &str) -> Error {
    let message = format!("Response with id '{id:.200}' not found. {WHAT_IS_STORED}");
    Error::new(ErrorKind::NotFound, message)
}
