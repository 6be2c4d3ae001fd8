//! Extracts the message and the codes from an error body, wherever its server puts them.

use serde_json::Value;

const MAX_MESSAGE_CHARS: usize = 2000;
const MAX_DETAIL_BYTES: usize = 16 << 10;

const MESSAGES: &[&str] = &[
    "/error/message", // OpenAI, Anthropic, llama.cpp, vLLM
    "/error/details", // Qwen, in a frame
    "/error",         // Ollama, LM Studio
    "/data/details",  // Qwen
    "/message",       // SGLang, older vLLM, DashScope
    "/detail",        // FastAPI
];
const CODES: &[&str] = &[
    "/error/code",
    "/error/type",
    "/error/status",
    "/error/details/error_code",
    "/data/code",
    "/code",
    "/type",
];

/// The HTTP status that each error code implies, for an error that came with 200. Codes are
/// compared without case and punctuation.
const STATUSES: &[(&str, u16)] = &[
    ("ratelimit", 429),
    ("throttling", 429),
    ("quota", 429),
    ("toomanyrequests", 429),
    ("overloaded", 529),
    ("unavailable", 503),
    ("timeout", 504),
    ("unauthorized", 401),
    ("authentication", 401),
    ("invalidapikey", 401),
    ("billing", 402),
    ("permission", 403),
    ("forbidden", 403),
    ("notfound", 404),
    ("toolarge", 413),
    ("invalidrequest", 400),
    ("invalidinput", 400),
    ("invalidparameter", 400),
    ("badrequest", 400),
    ("datainspectionfailed", 400),
];

/// The codes and, in lower case, the openings of messages by which servers say that credit is spent.
const CREDIT_CODES: &[&str] = &[
    "insufficientquota",
    "insufficientbalance",
    "enforcedspendlimitreached",
    "billinghardlimitreached",
    "insufficientuserquota", // One API
    "budgetexceeded",        // LiteLLM
    "arrearage",             // DashScope
    "exceededcurrentquota",  // Moonshot
];
const CREDIT_WORDS: &[&str] = &[
    "your credit balance is too low", // Anthropic, with a 400
    "credit balance is too low",
    "insufficient credit",
    "insufficient balance",
    "insufficient funds",
    "you have reached your specified", // Anthropic's usage limits, with a 400
    "budget has been exceeded",
    "余额不足",
];
/// The same anywhere in the message of a 403, which is about the account and does not quote the prompt.
const FORBIDDEN_CREDIT_WORDS: &[&str] = &[
    "key limit exceeded", // OpenRouter
    "available credits",  // xAI
    "any credits",
    "out of credits",
    "spending limit",
    "balance is insufficient", // SiliconFlow
    "insufficient balance",
    "not enough balance",
    "余额不足",
];
const RATE_LIMIT_CODES: &[&str] = &[
    "ratelimit",
    "toomanyrequests",
    "throttling",
    "resourceexhausted",
    "capacityexceeded",
];
const RATE_LIMIT_WORDS: &[&str] = &[
    "rate limit reached",
    "rate limit exceeded",
    "too many requests",
];

/// Marks of Alibaba's and Cloudflare's checks for a human, in lower case.
const CHALLENGES: &[&str] = &[
    "fail_sys_user_validate",
    "rgv587",
    "_____tmd_____",
    "aliyun_waf",
    "x5secdata",
    "cf_chl_opt",
];

#[derive(Debug, Default)]
pub(super) struct Report {
    /// One line of bounded length.
    pub(super) message: String,
    pub(super) challenge: bool,
    pub(super) wait_hours: Option<f64>,
    /// The body, if it has the shape of an Anthropic error.
    pub(super) anthropic_body: Option<Box<str>>,
    body: Value,
}

impl Report {
    pub(super) fn read(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim();
        // Some servers frame an error as an event, whatever the status.
        let json = text
            .lines()
            .find_map(|line| line.strip_prefix("data:"))
            .unwrap_or(text);
        let body = match serde_json::from_str(json).unwrap_or_default() {
            Value::Array(errors) => errors.into_iter().next().unwrap_or_default(),
            body => body,
        };
        let string = |at: &str| {
            body.pointer(at)?
                .as_str()
                .filter(|text| !text.trim().is_empty())
        };
        let words = MESSAGES.iter().find_map(|at| string(at));
        let message = match (words, string("/error/metadata/raw")) {
            // OpenRouter says only "Provider returned error", and quotes the provider here.
            (Some(words), Some(raw)) => tidy(&format!("{words}: {raw}")),
            // OpenAI may name the member at fault only here.
            (Some(words), None) => {
                match string("/error/param").filter(|param| !words.contains(param)) {
                    Some(param) => tidy(&format!("{words} (in {param})")),
                    None => tidy(words),
                }
            }
            (None, _) => tidy(&describe_page(text).unwrap_or_else(|| text.to_owned())),
        };
        let is_anthropic =
            string("/type") == Some("error") && string("/error/type").is_some() && words.is_some();
        let wait = body
            .pointer("/data/num")
            .or_else(|| body.pointer("/error/num"));
        let mut report = Self {
            message,
            wait_hours: wait
                .and_then(|hours| hours.as_f64().or_else(|| hours.as_str()?.parse().ok())),
            ..Self::default()
        };
        if is_anthropic && json.trim_start().starts_with('{') {
            report.anthropic_body = Some(json.trim().into());
        }
        // A validation error may quote a prompt that contains these marks. So if the body has an
        // error message, only its code is searched.
        let worded = words.is_some();
        report.body = body;
        let lower = if worded {
            String::new()
        } else {
            text.to_ascii_lowercase()
        };
        report.challenge = CHALLENGES.iter().any(|mark| lower.contains(mark))
            || ["failsysuservalidate", "rgv587", "captcha"]
                .iter()
                .any(|code| report.has_code(code));
        report
    }

    /// The object that holds the message, if the body has the shape of a chat server's error.
    pub(super) fn details(&self) -> Option<Box<str>> {
        let error = self.body.get("error").unwrap_or(&self.body);
        if self.anthropic_body.is_some() || !error.get("message")?.is_string() {
            return None;
        }
        Some(error.to_string().into_boxed_str()).filter(|json| json.len() <= MAX_DETAIL_BYTES)
    }

    /// The message as it came.
    pub(super) fn words(&self) -> Option<&str> {
        MESSAGES.iter().find_map(|at| self.text(at))
    }

    pub(super) fn text(&self, at: &str) -> Option<&str> {
        self.body.pointer(at)?.as_str()
    }

    pub(super) fn number(&self, at: &str) -> Option<u64> {
        self.body.pointer(at)?.as_u64()
    }

    /// Whether a code or type holds `letters`, once its case and punctuation are dropped.
    pub(super) fn has_code(&self, letters: &str) -> bool {
        self.codes().filter_map(Value::as_str).any(|code| {
            code.replace(|c: char| !c.is_ascii_alphanumeric(), "")
                .to_ascii_lowercase()
                .contains(letters)
        })
    }

    pub(super) fn implied_status(&self) -> Option<u16> {
        let as_status = |code: &Value| {
            let number = code.as_u64().or_else(|| code.as_str()?.parse().ok())?;
            u16::try_from(number)
                .ok()
                .filter(|status| (400..600).contains(status))
        };
        let named = || {
            STATUSES
                .iter()
                .find(|(code, _)| self.has_code(code))
                .map(|&(_, status)| status)
        };
        self.codes().find_map(as_status).or_else(named)
    }

    /// Whether the account's credit is spent. Unlike a rate limit, that does not pass with time.
    pub(super) fn is_out_of_credit(&self, status: u16) -> bool {
        let words = self.message.to_ascii_lowercase();
        status == 402
            || status == 403 && FORBIDDEN_CREDIT_WORDS.iter().any(|it| words.contains(it))
            || CREDIT_CODES.iter().any(|code| self.has_code(code))
            || self.opens_with(CREDIT_WORDS)
    }

    pub(super) fn is_rate_limit(&self) -> bool {
        RATE_LIMIT_CODES.iter().any(|code| self.has_code(code)) || self.opens_with(RATE_LIMIT_WORDS)
    }

    /// Only the message's start is looked at, since the rest of it may quote the prompt.
    fn opens_with(&self, phrases: &[&str]) -> bool {
        let words = self.message.to_ascii_lowercase();
        phrases.iter().any(|phrase| words.starts_with(phrase))
    }

    fn codes(&self) -> impl Iterator<Item = &Value> {
        CODES.iter().filter_map(|at| self.body.pointer(at))
    }
}

/// Describes an HTML error page, such as a proxy's, by its title. `None` if `text` is not HTML.
fn describe_page(text: &str) -> Option<String> {
    if !text.starts_with('<') {
        return None;
    }
    let title = text
        .split_once("<title>")
        .and_then(|(_, rest)| rest.split_once("</title>"));
    Some(title.map_or_else(
        || "a web page".into(),
        |(title, _)| format!("a web page titled \"{}\"", title.trim()),
    ))
}

/// Makes an upstream's message safe for a log line or a terminal: one line of bounded length.
pub fn tidy(text: &str) -> String {
    let mut characters = text
        .trim()
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(MAX_MESSAGE_CHARS).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}
