//! OpenAI's chat completions, `/v1/chat/completions`. As an upstream it is the `openai` dialect.
//!
//! It may use `conversation`, `json` and the shared code in `protocol`.

pub(super) mod decode;
mod fold;
mod forwarded;
mod history;
mod reply;
pub(super) mod request;
mod schema;

use super::reply::errors;
use super::{Api, ClientProtocol, UpstreamProtocol};
use crate::upstreams::Quirk::{InlineRefs, NoFormatBesideTools, NoNamedChoice, PlainNames};
use crate::upstreams::{Profile, Quirks, ToolScope};

pub(super) const CLIENT: ClientProtocol = ClientProtocol {
    path: &["chat", "completions"],
    decode: decode::decode,
    translated_members: decode::TRANSLATED,
    untranslated_members: decode::UNTRANSLATED,
    new_writer: |spec, ids| Box::new(reply::Chat::new(spec, ids)),
    stream_type: "text/event-stream",
    error_body: errors::openai_body,
    replaced_statuses: &[],
    call_id_prefix: "call_",
    needs_open_block_when_idle: false,
    default_tool_scope: ToolScope::Direct,
    searches_by_request: false,
    has_strict_prose: true,
    has_signature_members: true,
    chat_members: None,
};

pub(super) const UPSTREAM: UpstreamProtocol = UpstreamProtocol {
    profile: Profile {
        dialect: crate::Dialect::OpenAi,
        api: Some(Api::Chat),
        similar_api: None,
        usual_path: "/v1",
        endpoint_paths: &["/chat/completions"],
        models_path: "/models",
        key_field: None,
        version: None,
        opens_chat: false,
        takes_any_model: false,
        runs_tools: false,
        leaks_calls: true,
        means_silence: false,
        signs_thinking: false,
        reads_seals: true,
        reads_billing_line: false,
        constrains_replies: true,
        has_relayed_endpoints: true,
        relayed_prefix: "",
        plain_ids: false,
        fetches_files: false,
        embeds_media: false,
        takes_more_sampling: true,
        takes_blank_text: true,
        max_stops: 4,
        keeps_stops: false,
        quirks: Quirks::of(&[]),
        translation_quirks: Quirks::of(&[
            InlineRefs,
            NoNamedChoice,
            NoFormatBesideTools,
            PlainNames,
        ]),
    },
    write_request: request::write,
    place_members: |_| {},
};
