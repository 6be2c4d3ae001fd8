//! The Qwen web chat API. It has only an upstream side, the `qwen` dialect.
//!
//! It may use `conversation`, `json` and the shared code in `protocol`.

pub(super) mod request;

use super::UpstreamProtocol;
use crate::upstreams::Quirk::{
    BracketCalls, NoFiles, NoImages, NoJsonObject, NoJsonSchema, NoTools,
};
use crate::upstreams::{Profile, Quirks};

pub(super) const UPSTREAM: UpstreamProtocol = UpstreamProtocol {
    profile: Profile {
        dialect: crate::Dialect::Qwen,
        api: None,
        similar_api: None,
        usual_path: "",
        endpoint_paths: &[],
        models_path: "/api/models",
        key_field: None,
        version: None,
        opens_chat: true,
        takes_any_model: true,
        runs_tools: false,
        leaks_calls: true,
        means_silence: false,
        signs_thinking: false,
        reads_seals: false,
        reads_billing_line: false,
        constrains_replies: false,
        has_relayed_endpoints: false,
        relayed_prefix: "",
        plain_ids: false,
        fetches_files: false,
        embeds_media: false,
        takes_more_sampling: false,
        takes_blank_text: false,
        max_stops: 0,
        keeps_stops: false,
        quirks: Quirks::of(&[
            NoTools,
            BracketCalls,
            NoFiles,
            NoImages,
            NoJsonSchema,
            NoJsonObject,
        ]),
        translation_quirks: Quirks::of(&[]),
    },
    write_request: request::write,
    place_members: |_| {},
};
