//! Recognises each server's message for a full context window, and rewrites it in Anthropic's
//! wording, which makes agents compact their history.

use super::report::Report;

const CODES: &[&str] = &[
    "contextlengthexceeded",
    "exceedcontextsize",
    "contextwindowexceeded",
];

/// In lower case, like all the patterns here.
const PHRASES: &[&str] = &[
    "prompt is too long",                           // Anthropic
    "exceed context limit",                         // Anthropic
    "exceeds the available context size",           // llama.cpp
    "larger than the max context size",             // llama.cpp
    "maximum context length",                       // OpenAI, vLLM, SGLang, OpenRouter
    "model's context length",                       // vLLM, SGLang
    "longer than the maximum model length",         // vLLM
    "exceeds the maximum allowed length",           // SGLang
    "exceeds the context window",                   // OpenAI
    "exceeds the context length",                   // Ollama
    "context length of only",                       // LM Studio
    "greater than the context length",              // LM Studio
    "range of input length should be",              // DashScope
    "exceeds the maximum number of tokens allowed", // Gemini
    "exceeded model token limit",                   // Moonshot
    "longer than the context length",               // Ollama
    "context size has been exceeded",               // LM Studio
    "maximum prompt length is",                     // xAI
    "reduce the length of the messages",            // Groq
    "context window exceeds limit",                 // MiniMax
    "tokens + `max_new_tokens` must be",            // TGI, Together
    "input is too long",                            // Bedrock
    "prompt too long",                              // Ollama, Z.ai
    "prompt exceeds max length",                    // Z.ai
    "exceeds the maximum allowed input length",     // Poolside
    "but the configured context size is",           // DS4
    "context window exceeded",                      // LiteLLM
];

/// Copilot's words, which mean a full context only beside a count of tokens.
const PAST_LIMIT: [&str; 2] = ["exceeds the limit of", "token"];

/// In each list `#` stands for the number, and the first pattern that matches wins.
const WINDOW: &[&str] = &[
    "> # maximum",
    "context size (#",
    "context length is #",
    "context length is only #",
    "context length of #",
    "context length of only #",
    "context length (#",
    "model length of #",
    "allowed length (#",
    "configured limit of #",
    "tokens allowed (#",
    "token limit: #",
    "should be [1, #",
    "prompt length is #",
    "exceeds the limit of #",
    "`max_new_tokens` must be <= #",
    "allowed input length of #",
    "configured context size is #",
    "model with # maximum",
    "max input tokens=#",
    "> #",
];
const PROMPT: &[&str] = &[
    "too long: # tokens",
    "context limit: # +",
    "request (# tokens",
    "input (# tokens",
    "input length (#",
    "token count (#",
    "(length #",
    "# in the messages",
    "# in your prompt",
    "# input tokens",
    "# tokens from the input",
    "resulted in # tokens",
    "keep the first # tokens",
    "request contains # tokens",
    "token count of #",
    "# `inputs` tokens",
    "input length # exceeds",
    "prompt has # tokens",
    "prompt contains # tokens",
    "got=#",
];
const OUTPUT: &[&str] = &[
    "+ # >",
    "# in the completion",
    "# for the completion",
    "# tokens for the completion",
    "# output tokens",
    "# in the output",
    "is too large: #",
    "# `max_new_tokens`",
];
const TOTAL: &[&str] = &[
    "requested # tokens",
    "requested about # tokens",
    "total of # tokens",
    "(requested: #",
];

/// The message for an overflow, or `None` if the report is of something else.
pub(super) fn message(status: u16, report: &Report) -> Option<String> {
    let words = report.message.to_ascii_lowercase();
    // llama.cpp's slots share one cache. When parallel requests fill it, all of them get this 500,
    // however short they are. It refuses a prompt that is too long by itself with a 400.
    if status == 500 && words.contains("context size has been exceeded") {
        return None;
    }
    let is_past_limit =
        PAST_LIMIT.iter().all(|it| words.contains(it)) && !words.contains("_tokens");
    let is_worded = is_past_limit || PHRASES.iter().any(|phrase| words.contains(phrase));
    if !is_worded && !CODES.iter().any(|code| report.has_code(code)) {
        return None;
    }
    let find = |patterns: &[&str]| patterns.iter().find_map(|pattern| number(&words, pattern));
    let window = report.number("/error/n_ctx").or_else(|| find(WINDOW));
    let prompt = report
        .number("/error/n_prompt_tokens")
        .or_else(|| find(PROMPT));
    // OpenRouter gives only the total and its parts.
    let prompt = prompt.or_else(|| find(TOTAL)?.checked_sub(find(OUTPUT)?));
    let too_long =
        |tokens, window| format!("prompt is too long: {tokens} tokens > {window} maximum");
    Some(match (window, prompt, find(OUTPUT), find(TOTAL)) {
        // The prompt fits, but not together with `max_tokens`. When Claude Code reads the second
        // sentence it lowers `max_tokens`, and compacts only if too little would be left.
        (Some(window), Some(prompt), Some(output), total) if prompt < window => format!(
            "{}; input length and `max_tokens` exceed context limit: {prompt} + {output} > {window}",
            too_long(total.unwrap_or(prompt.saturating_add(output)), window)
        ),
        (Some(window), Some(tokens), ..) | (Some(window), None, _, Some(tokens)) => {
            too_long(tokens, window)
        }
        _ => format!("prompt is too long: {}", report.message),
    })
}

/// Finds `pattern` in `words`, and returns the number in the place of `#`. The number may contain
/// commas.
fn number(words: &str, pattern: &str) -> Option<u64> {
    let (before, after) = pattern.split_once('#')?;
    let mut rest = words;
    loop {
        let (passed, from_number) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
        let end = from_number
            .find(|c: char| !c.is_ascii_digit() && c != ',')
            .unwrap_or(from_number.len());
        let (digits, following) = from_number.split_at(end);
        let preceding = words.get(..words.len() - rest.len() + passed.len())?;
        if preceding.ends_with(before) && following.starts_with(after) {
            return digits.replace(',', "").parse().ok();
        }
        rest = following;
    }
}
