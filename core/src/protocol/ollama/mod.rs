//! Ollama's own API, `/api/chat`. As an upstream it is the `ollama` dialect.
//!
//! Ollama serves chat completions by translating them to this API, so the two differ mostly in where a member stands.
//! Unlike its `/v1`, this API can refuse a prompt that is too long, set the window, and report an error in a stream.
//!
//! It may use `conversation`, `json`, `chat` and the shared code in `protocol`.

pub(crate) mod catalog;
pub(crate) mod completion;
mod decode;
mod history;
mod members;
mod pairing;
pub(crate) mod relayed;
mod reply;
mod request;

use super::{Api, ClientProtocol, UpstreamProtocol};
use crate::Dialect;
use crate::upstreams::Quirk::{CommonImages, NoFiles, NoFormatBesideTools, NoRefs, NoToolChoice};
use crate::upstreams::{Profile, Quirks, ToolScope};

pub(super) const CLIENT: ClientProtocol = ClientProtocol {
    path: &["api", "chat"],
    decode: decode::decode,
    translated_members: decode::TRANSLATED,
    untranslated_members: decode::UNTRANSLATED,
    new_writer: |spec, _| Box::new(reply::Ollama::new(spec)),
    stream_type: "application/x-ndjson",
    error_body: reply::error_body,
    replaced_statuses: &[],
    call_id_prefix: "call_",
    needs_open_block_when_idle: false,
    default_tool_scope: ToolScope::Direct,
    searches_by_request: false,
    has_strict_prose: false,
    // Its replies have no place for a signature, which the gateway remembers instead.
    has_signature_members: true,
    chat_members: Some(&[]),
};

pub(super) const UPSTREAM: UpstreamProtocol = UpstreamProtocol {
    profile: Profile {
        dialect: Dialect::Ollama,
        api: Some(Api::Ollama),
        similar_api: Some(Api::Chat),
        usual_path: "",
        endpoint_paths: &["/chat/completions", "/v1", "/api/chat", "/api"],
        models_path: "/api/tags",
        key_field: None,
        version: None,
        opens_chat: false,
        takes_any_model: false,
        runs_tools: false,
        leaks_calls: true,
        means_silence: false,
        signs_thinking: false,
        reads_seals: false,
        reads_billing_line: false,
        constrains_replies: true,
        has_relayed_endpoints: true,
        relayed_prefix: "/v1",
        plain_ids: false,
        fetches_files: false,
        embeds_media: true,
        takes_more_sampling: true,
        takes_blank_text: true,
        max_stops: usize::MAX,
        keeps_stops: false,
        quirks: Quirks::of(&[]),
        translation_quirks: Quirks::of(&[
            NoRefs,
            CommonImages,
            NoFiles,
            NoToolChoice,
            NoFormatBesideTools,
        ]),
    },
    write_request: request::write,
    place_members: members::place,
};
