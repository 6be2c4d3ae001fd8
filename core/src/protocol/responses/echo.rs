//! The members of a response object that repeat the request, in the forms that the Open Responses
//! schema requires. It uses only `json` and `write`.

use toolgate_parser::json::walk;

use crate::base::write::{NULL, ToJson, list, members, object, one_line};
use crate::json::Object;

/// The members that can be large. A keep-alive has these in their place.
pub(super) const NO_PROMPT: &[u8] = br#","instructions":null,"tools":[]"#;

/// `instructions` and `tools`. The schema knows only function tools.
pub(super) fn prompt(request: &Object) -> Vec<u8> {
    let tools = walk::items(request.get("tools").unwrap_or_default());
    let tools: Vec<Vec<u8>> = tools.filter_map(function_tool).collect();
    let members = members! {
        "instructions": string_or(request.get("instructions"), NULL),
        "tools": list(tools.iter()),
    };
    one_line(members).to_bytes()
}

/// All the other members that repeat the request.
pub(super) fn settings(request: &Object, is_stored: bool) -> Vec<u8> {
    let number = |key, default: &'static [u8]| {
        let given = request.get(key).filter(|json| json.parse::<f64>().is_ok());
        given.map_or(default, str::as_bytes)
    };
    let count = |key| request.get(key).and_then(|json| json.parse::<u64>().ok());
    let count_or_null = |key| count(key).map_or(NULL.to_vec(), |count| count.to_bytes());
    let members = members! {
        "previous_response_id": string_or(request.get("previous_response_id"), NULL),
        "tool_choice": tool_choice(request.get("tool_choice").unwrap_or_default()),
        "truncation": one_of(request.get("truncation"), &["auto"]).unwrap_or(br#""disabled""#),
        "parallel_tool_calls": request.get("parallel_tool_calls") != Some("false"),
        "text": text(request.get("text").unwrap_or_default()),
        "temperature": number("temperature", b"1"),
        "top_p": number("top_p", b"1"),
        "presence_penalty": number("presence_penalty", b"0"),
        "frequency_penalty": number("frequency_penalty", b"0"),
        "top_logprobs": count("top_logprobs").unwrap_or(0),
        "reasoning": request.get("reasoning").map_or(NULL.to_vec(), reasoning),
        "max_output_tokens": count_or_null("max_output_tokens"),
        "max_tool_calls": count_or_null("max_tool_calls"),
        "store": is_stored,
        "background": false,
        "service_tier": string_or(request.get("service_tier"), br#""default""#),
        "metadata": request.get("metadata").unwrap_or("{}").as_bytes(),
        "safety_identifier": string_or(request.get("safety_identifier"), NULL),
        "prompt_cache_key": string_or(request.get("prompt_cache_key"), NULL),
    };
    one_line(members).to_bytes()
}

fn function_tool(tool: &str) -> Option<Vec<u8>> {
    let tool = Object::parse(tool).filter(|tool| tool.is("function"))?;
    let parameters = tool.get("parameters").filter(|json| json.starts_with('{'));
    let strict = tool
        .get("strict")
        .filter(|json| matches!(*json, "true" | "false"));
    let echo = object! {
        "type": "function",
        "name": tool.string("name")?,
        "description": string_or(tool.get("description"), NULL),
        "parameters": parameters.map_or(NULL, str::as_bytes),
        "strict": strict.map_or(NULL, str::as_bytes),
    };
    Some(echo.to_bytes())
}

fn tool_choice(choice: &str) -> Vec<u8> {
    const MODES: &[&str] = &["none", "auto", "required"];
    const AUTO: &[u8] = br#""auto""#;
    let function = |tool| {
        let name = walk::text(tool, "name")?;
        Some(object! { "type": "function", "name": &*name }.to_bytes())
    };
    match walk::text(choice, "type").as_deref() {
        None => one_of(Some(choice), MODES).unwrap_or(AUTO).to_vec(),
        Some("allowed_tools") => {
            let tools = walk::items(walk::get(choice, "tools").unwrap_or_default());
            let tools: Vec<_> = tools.filter_map(function).collect();
            let mode = one_of(walk::get(choice, "mode"), MODES).unwrap_or(AUTO);
            object! { "type": "allowed_tools", "tools": list(tools.iter()), "mode": mode }
                .to_bytes()
        }
        Some(_) => function(choice).unwrap_or_else(|| "required".to_bytes()),
    }
}

fn text(text: &str) -> Vec<u8> {
    let given = walk::get(text, "format").unwrap_or_default();
    let format = match walk::text(given, "type").as_deref() {
        Some("json_object") => object! { "type": "json_object" }.to_bytes(),
        Some("json_schema") => object! {
            "type": "json_schema",
            "name": string_or(walk::get(given, "name"), b"\"\""),
            "description": string_or(walk::get(given, "description"), NULL),
            // The Open Responses schema allows nothing else here.
            "schema": NULL,
            "strict": walk::get(given, "strict") == Some("true"),
        }
        .to_bytes(),
        _ => object! { "type": "text" }.to_bytes(),
    };
    let verbosity = one_of(walk::get(text, "verbosity"), &["low", "medium", "high"]);
    object! { "format": format, "verbosity": verbosity }.to_bytes()
}

fn reasoning(given: &str) -> Vec<u8> {
    let effort = one_of(
        walk::get(given, "effort"),
        &["none", "low", "medium", "high", "xhigh"],
    );
    let summary = one_of(
        walk::get(given, "summary"),
        &["concise", "detailed", "auto"],
    );
    object! { "effort": effort.unwrap_or(NULL), "summary": summary.unwrap_or(NULL) }.to_bytes()
}

fn string_or<'a>(json: Option<&'a str>, default: &'a [u8]) -> &'a [u8] {
    json.filter(|json| json.starts_with('"'))
        .map_or(default, str::as_bytes)
}

/// `json`, if it is a string that is one of `words`.
fn one_of<'a>(json: Option<&'a str>, words: &[&str]) -> Option<&'a [u8]> {
    json.filter(|json| words.contains(&json.trim_matches('"')))
        .map(str::as_bytes)
}
