//! Anthropic's Messages API, `/v1/messages`. As an upstream it is the `anthropic` dialect.
//!
//! It may use `conversation`, `json` and the shared code in `protocol`.

mod blocks;
pub(super) mod decode;
mod frame;
mod reply;
pub(super) mod request;

use super::{Api, ClientProtocol, UpstreamProtocol};
use crate::upstreams::{Profile, Quirk, Quirks, ToolScope};

pub(super) const CLIENT: ClientProtocol = ClientProtocol {
    path: &["messages"],
    decode: decode::decode,
    translated_members: decode::TRANSLATED,
    untranslated_members: decode::UNTRANSLATED,
    new_writer: |spec, ids| Box::new(reply::Messages::new(spec, ids)),
    stream_type: "text/event-stream",
    error_body: reply::error_body,
    replaced_statuses: &[],
    call_id_prefix: "toolu_",
    // Claude Code gives up after ten minutes of pings alone.
    needs_open_block_when_idle: true,
    default_tool_scope: ToolScope::All,
    // Claude Code's WebSearch tool works this way.
    searches_by_request: true,
    has_strict_prose: false,
    has_signature_members: false,
    chat_members: Some(&[]),
};

pub(super) const UPSTREAM: UpstreamProtocol = UpstreamProtocol {
    profile: Profile {
        dialect: crate::Dialect::Anthropic,
        api: Some(Api::Messages),
        similar_api: None,
        usual_path: "",
        endpoint_paths: &["/v1/messages", "/v1"],
        models_path: "/v1/models?limit=1000",
        key_field: Some("x-api-key"),
        version: Some("2023-06-01"),
        opens_chat: false,
        takes_any_model: false,
        runs_tools: true,
        leaks_calls: false,
        means_silence: true,
        signs_thinking: true,
        reads_seals: false,
        reads_billing_line: true,
        constrains_replies: false,
        has_relayed_endpoints: false,
        relayed_prefix: "",
        plain_ids: true,
        fetches_files: true,
        embeds_media: false,
        takes_more_sampling: false,
        takes_blank_text: false,
        max_stops: usize::MAX,
        keeps_stops: true,
        quirks: Quirks::of(&[Quirk::NoJsonObject, Quirk::FormatBesideTools]),
        translation_quirks: Quirks::of(&[Quirk::PlainNames]),
    },
    write_request: request::write,
    place_members: |_| {},
};
