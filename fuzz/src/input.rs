//! Turns a fuzzer's bytes into settings and into splits of the input. A zero byte always means the defaults.

use std::sync::LazyLock;

use toolgate_core::gateway::Settings;
use toolgate_core::{Api, Dialect, ParserOptions, ToolChoice, Tools};

/// Separates the steps of a script. No UTF-8 text holds it.
pub const STEP: u8 = 0xff;
/// Separates the parts of a text.
pub const PART: char = '\x01';

pub const UPSTREAM_KEY: &str = "sk-upstream-5f1c0a9e77d24b36";
/// The lowest cap that a gateway allows.
pub const GATEWAY_CAP: usize = 4;

pub const TOOLS_JSON: &str = include_str!("../../fixtures/tools.json");
pub static TOOLS: LazyLock<Tools> = LazyLock::new(|| Tools::from_json(TOOLS_JSON).unwrap());

pub fn pick<T: Clone>(byte: u8, choices: &[T]) -> T {
    choices[usize::from(byte) % choices.len()].clone()
}

pub fn bit(byte: u8, position: u8) -> bool {
    byte >> position & 1 == 1
}

pub fn options(flags: u8, limits: u8) -> ParserOptions {
    let named = ToolChoice::Named("Bash".into());
    let mut options = ParserOptions::default();
    options.tool_choice = pick(
        flags,
        &[
            ToolChoice::Auto,
            ToolChoice::Required,
            named,
            ToolChoice::None,
        ],
    );
    options.text_calls = !bit(flags, 2);
    options.json_output = bit(flags, 3);
    if bit(flags, 4) {
        options.stop_sequences = vec!["STOP".into(), "\n\n[".into(), "é!".into()];
    }
    if bit(flags, 5) {
        options.set_tool_results(vec![
            r#"{"name": "Bash", "arguments": {"command": "ls"}}"#.into(),
        ]);
    }
    options.max_calls = pick(limits, &[options.max_calls, 1, 2, 4]);
    options.max_depth = pick(limits >> 2, &[options.max_depth, 4]);
    options.max_held_bytes = pick(limits >> 3, &[options.max_held_bytes, 300]);
    options
}

/// The client's API and the gateway's settings.
pub fn route(byte: u8) -> (Api, Settings) {
    let api = pick(byte & 3, &[Api::Messages, Api::Chat, Api::Responses]);
    let dialect = pick(
        byte >> 2 & 3,
        &[Dialect::OpenAi, Dialect::Qwen, Dialect::Anthropic],
    );
    let settings = Settings::from_pairs(&[
        // With no hand-over, every call that the client gets must have passed the gate.
        ("HAND_OVER", "false"),
        ("UPSTREAM_URL", "http://127.0.0.1:8080"),
        ("UPSTREAM_API_KEY", UPSTREAM_KEY),
        ("UPSTREAM_DIALECT", dialect.as_str()),
        ("TOOL_MODE", pick(byte >> 4, &["", "prompt"])),
        ("PARALLEL_TOOL_CALLS", pick(byte >> 5, &["true", "false"])),
        ("MAX_FRAME_BYTES", pick(byte >> 6, &["", "1KiB"])),
        ("AGENT_TURN_MAX_TOOL_CALLS", &GATEWAY_CAP.to_string()),
    ]);
    (api, settings.unwrap())
}

/// Pieces of 1 to `seed + 1` bytes, so that seed 0 feeds byte by byte.
pub fn split_bytes(mut bytes: &[u8], seed: u8) -> Vec<&[u8]> {
    lengths(seed)
        .map_while(|length| bytes.split_off(..length.min(bytes.len().max(1))))
        .collect()
}

/// As [`split_bytes`], but never inside a character.
pub fn split_text(mut text: &str, seed: u8) -> Vec<&str> {
    let next = |length| {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(length));
        text = rest;
        if piece.is_empty() { None } else { Some(piece) }
    };
    lengths(seed).map_while(next).collect()
}

fn lengths(seed: u8) -> impl Iterator<Item = usize> {
    random(seed.into()).map(move |number| number % (usize::from(seed) + 1) + 1)
}

/// 16-bit numbers that follow from `seed` alone, so that a finding repeats.
pub fn random(seed: u32) -> impl Iterator<Item = usize> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    std::iter::successors(next(&seed), next).map(|state| (state >> 16) as usize)
}
