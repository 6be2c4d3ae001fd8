//! Reads a parser's options from JSON, for the C and Python bindings.

use serde::Deserialize;
use serde_json::Value;

use crate::{Dialect, Families, ParserOptions, Provisional, Stop, ToolChoice, Tools};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Options {
    dialect: Option<String>,
    tool_choice: Option<Value>,
    text_calls: Option<bool>,
    json_output: Option<bool>,
    max_calls: Option<usize>,
    max_held_bytes: Option<usize>,
    max_depth: Option<usize>,
    stop_sequences: Option<Vec<String>>,
    tool_results: Option<Vec<String>>,
    prompt_texts: Option<Vec<String>>,
    starts_in_reasoning: Option<bool>,
    family: Option<String>,
    families: Option<Value>,
    cut_repeats: Option<bool>,
    cut_prose: Option<bool>,
    check_schema: Option<bool>,
    provisional: Option<bool>,
    spans: Option<bool>,
}

/// No JSON, or blank text, gives the defaults.
pub fn read_options(json: Option<&str>, tools: &Tools) -> Result<(Dialect, ParserOptions), String> {
    let given: Options = match json
        .unwrap_or_default()
        .trim_start_matches('\u{feff}')
        .trim()
    {
        "" => Options::default(),
        json => serde_json::from_str(json).map_err(|error| error.to_string())?,
    };
    let dialect = given
        .dialect
        .map_or(Ok(Dialect::OpenAi), |name| name.parse());
    let mut options = ParserOptions::default();
    if let Some(choice) = given.tool_choice {
        options.tool_choice = tool_choice(&choice, tools)?;
    }
    options.text_calls = given.text_calls.unwrap_or(options.text_calls);
    options.json_output = given.json_output.unwrap_or(options.json_output);
    options.starts_in_reasoning = given
        .starts_in_reasoning
        .unwrap_or(options.starts_in_reasoning);
    options.cut_repeats = given.cut_repeats.unwrap_or(options.cut_repeats);
    options.cut_prose = given.cut_prose.unwrap_or(options.cut_prose);
    options.check_schema = given.check_schema.unwrap_or(options.check_schema);
    options.spans = given.spans.unwrap_or(options.spans);
    if given.provisional == Some(true) {
        options.provisional = Provisional::Arguments;
    }
    if let Some(file) = given.families {
        options.families = families(file).map_err(|error| format!("families: {error}"))?;
    }
    if let Some(name) = given.family {
        let narrowed = options.families.only(&name);
        options.families = narrowed.map_err(|error| format!("family: {error}"))?;
    }
    options.max_calls = limit("max_calls", given.max_calls, options.max_calls)?;
    options.max_held_bytes = limit(
        "max_held_bytes",
        given.max_held_bytes,
        options.max_held_bytes,
    )?;
    options.max_depth = limit("max_depth", given.max_depth, options.max_depth)?;
    options.stop_sequences = given.stop_sequences.unwrap_or_default();
    if let Some(results) = given.tool_results {
        options.set_tool_results(results);
    }
    if let Some(texts) = given.prompt_texts {
        options.set_prompt_texts(texts);
    }
    Ok((
        dialect.map_err(|error| format!("dialect {error}"))?,
        options,
    ))
}

/// Why a model that is fed as text has stopped.
pub fn read_stop(name: &str) -> Result<Stop, String> {
    match name {
        "end_turn" => Ok(Stop::EndTurn),
        "max_tokens" => Ok(Stop::MaxTokens),
        "refusal" => Ok(Stop::Refusal),
        other => Err(format!(
            "stop {other:?} is not end_turn, max_tokens or refusal"
        )),
    }
}

/// Takes a file of families as its text or as its JSON.
fn families(file: Value) -> Result<Families, crate::Error> {
    match file {
        Value::String(text) => Families::from_json(&text),
        json => Families::from_json(&json.to_string()),
    }
}

fn limit(name: &str, given: Option<usize>, default: usize) -> Result<usize, String> {
    match given {
        Some(0) => Err(format!("{name} must be at least 1")),
        given => Ok(given.unwrap_or(default)),
    }
}

/// Takes the field as any of the three client APIs writes it, so that a host can pass it on.
fn tool_choice(choice: &Value, tools: &Tools) -> Result<ToolChoice, String> {
    let name = choice["name"]
        .as_str()
        .or(choice["function"]["name"].as_str());
    match (name, choice.as_str().or(choice["type"].as_str())) {
        (Some(name), _) if tools.iter().any(|tool| tool.name() == name) => {
            Ok(ToolChoice::Named(name.into()))
        }
        (Some(name), _) => Err(format!(
            "tool_choice names {name:?}, which is not among the tools"
        )),
        (_, Some("auto")) => Ok(ToolChoice::Auto),
        (_, Some("none")) => Ok(ToolChoice::None),
        (_, Some("required" | "any")) => Ok(ToolChoice::Required),
        _ => Err(format!(
            r#"tool_choice {choice} is not "auto", "none", "required" or {{"name": "..."}}"#
        )),
    }
}
