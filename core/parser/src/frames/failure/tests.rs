use serde_json::json;

use super::*;

fn answered(status: u16, body: &str) -> Error {
    from_status(status, body)
}

fn worded(message: &str) -> Error {
    answered(400, &json!({"error": {"message": message}}).to_string())
}

#[test]
fn llama_cpps_overflow_is_said_in_anthropics_words() {
    let error = answered(
        400,
        include_str!("../../../../../fixtures/captures/e1-context-overflow.body"),
    );
    assert_eq!(
        (error.kind, error.status),
        (ErrorKind::ContextOverflow, 400)
    );
    assert_eq!(
        error.message,
        "prompt is too long: 3031 tokens > 2048 maximum"
    );
}

#[test]
fn each_servers_overflow_gives_both_counts() {
    for message in [
        "prompt is too long: 9000 tokens > 8192 maximum",
        "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
        "This model's maximum context length is 8,192 tokens. However, your request has 9,000 input tokens.",
        "This model's maximum context length is 8192 tokens. However, you requested 9100 tokens (9000 in the \
         messages, 100 in the completion).",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens).",
        "This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens.",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
    ] {
        let error = worded(message);
        assert_eq!(error.kind, ErrorKind::ContextOverflow, "{message}");
        assert_eq!(
            error.message, "prompt is too long: 9000 tokens > 8192 maximum",
            "{message}"
        );
    }
}

#[test]
fn a_prompt_that_fits_is_told_to_ask_for_less_output() {
    for message in [
        "input length and `max_tokens` exceed context limit: 1000 + 8000 > 8192, decrease input length",
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens (1000 in the \
         messages, 8000 in the completion).",
        "'max_tokens' is too large: 8000. This model's maximum context length is 8192 tokens and your request \
         has 1000 input tokens (8000 > 8192 - 1000).",
        "Requested token count exceeds the model's maximum context length of 8192 tokens. You requested a \
         total of 9000 tokens: 1000 tokens from the input messages and 8000 tokens for the completion.",
        "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 1000 `inputs` tokens and 8000 `max_new_tokens`",
    ] {
        let expected = "prompt is too long: 9000 tokens > 8192 maximum; \
                        input length and `max_tokens` exceed context limit: 1000 + 8000 > 8192";
        assert_eq!(worded(message).message, expected, "{message}");
    }
}

#[test]
fn an_overflow_is_a_400_however_it_came() {
    let body = r#"{"error":{"message":"Too big.","code":"context_length_exceeded"}}"#;
    for error in [answered(500, body), answered(413, body), from_frame(body)] {
        assert_eq!(
            (error.status, error.message.as_str()),
            (400, "prompt is too long: Too big.")
        );
    }
}

#[test]
fn a_rate_limit_is_never_an_overflow() {
    let error = answered(
        429,
        r#"{"error":{"message":"prompt is too long for your tokens per minute"}}"#,
    );
    assert_eq!(error.kind, ErrorKind::RateLimited);
}

#[test]
fn the_words_are_found_in_every_shape() {
    for body in [
        r#"{"error":{"message":"no room"}}"#,
        r#"{"error":"no room"}"#,
        r#"{"object":"error","message":"no room"}"#,
        r#"{"detail":"no room"}"#,
        r#"[{"error":{"message":"no room"}}]"#,
        r#"{"success":false,"data":{"code":"X","details":"no room"}}"#,
        "\u{feff}data: {\"error\":{\"message\":\"no room\"}}\r\n\r\n",
        "no\u{1b}room\n",
    ] {
        assert_eq!(
            answered(500, body).message,
            "the upstream answered 500: no room",
            "{body}"
        );
    }
}

#[test]
fn a_page_is_known_by_its_title_and_long_words_are_cut() {
    let page = answered(
        502,
        "<html><head><title>Bad Gateway</title></head><body>...</body></html>",
    );
    assert_eq!(
        page.message,
        "the upstream answered 502: a web page titled \"Bad Gateway\""
    );
    assert!(worded(&"é".repeat(100_000)).message.chars().count() < 2100);
}

#[test]
fn a_frames_code_gives_the_status() {
    for (frame, status) in [
        (r#"{"error":{"code":503,"message":"m"}}"#, 503),
        (r#"{"error":{"code":"429","message":"m"}}"#, 429),
        (
            r#"{"type":"error","error":{"type":"overloaded_error","message":"m"}}"#,
            529,
        ),
        (
            r#"{"success":false,"data":{"code":"Unauthorized","details":"m"}}"#,
            401,
        ),
        (r#"{"error":{"code":200,"message":"m"}}"#, 502),
        ("", 502),
    ] {
        assert_eq!(from_frame(frame).status, status, "{frame}");
    }
}

#[test]
fn qwen_gives_its_wait_in_hours() {
    let error = from_frame(
        r#"{"success":false,"data":{"code":"RateLimited","details":"Used up.","num":3}}"#,
    );
    assert_eq!((error.status, error.retry_after), (429, Some(10_800)));
}

#[test]
fn a_challenge_is_reported_as_one() {
    for body in [
        r#"{"ret":["FAIL_SYS_USER_VALIDATE","RGV587_ERROR::SM"],"data":{"url":"https://example.com/punish"}}"#,
        r#"<!doctype html><meta name="aliyun_waf_aa" content="1">"#,
    ] {
        let error = from_frame(body);
        assert!(
            error.message.contains("verification challenge") && error.permanent,
            "{error}"
        );
    }
    assert_eq!(
        worded("unknown field aliyun_waf").kind,
        ErrorKind::InvalidRequest
    );
}

#[test]
fn spent_credit_is_not_worth_a_retry() {
    assert!(
        answered(
            429,
            r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#
        )
        .permanent
    );
    assert!(
        answered(
            429,
            r#"{"error":{"message":"m","code":"insufficient_quota"}}"#
        )
        .permanent
    );
    assert!(!answered(429, r#"{"error":{"message":"m"}}"#).permanent);
}

#[test]
fn an_anthropic_body_is_kept_unless_it_is_about_the_key() {
    let body = r#"{"type":"error","error":{"type":"x_error","message":"m"},"request_id":"req_1"}"#;
    assert_eq!(answered(400, body).original.as_deref(), Some(body));
    let refused = answered(401, body);
    assert!(refused.original.is_none() && refused.message.contains("UPSTREAM_API_KEY"));
}

#[test]
fn a_server_without_native_tools_gets_the_flag_that_helps() {
    assert!(
        worded("gemma3:1b does not support tools")
            .message
            .ends_with("--tools prompt)")
    );
}

#[test]
fn hosted_and_desktop_servers_have_more_words_for_an_overflow() {
    let openrouter = "This endpoint's maximum context length is 900 tokens. However, you requested about 1000 tokens \
                      (500 of text input, 100 of tool input, 400 in the output).";
    for (words, said) in [
        (
            "the prompt is longer than the context length",
            "prompt is too long: the prompt",
        ),
        (
            "Context size has been exceeded.",
            "prompt is too long: Context",
        ),
        (
            "This model's maximum prompt length is 900 but the request contains 950 tokens.",
            "950 tokens > 900 maximum",
        ),
        (
            "Please reduce the length of the messages or completion.",
            "prompt is too long: Please",
        ),
        (
            "invalid params, context window exceeds limit (2013)",
            "prompt is too long: invalid",
        ),
        (
            "Input is too long for requested model.",
            "prompt is too long: Input",
        ),
        (
            "prompt token count of 950 exceeds the limit of 900",
            "950 tokens > 900 maximum",
        ),
        ("Prompt exceeds max length", "prompt is too long: Prompt"),
        (
            "prompt too long; exceeded max context length by 50 tokens",
            "prompt is too long: prompt",
        ),
        (
            "Input length 950 exceeds the maximum allowed input length of 900 tokens.",
            "950 tokens > 900 maximum",
        ),
        (
            "Prompt has 950 tokens, but the configured context size is 900 tokens",
            "950 tokens > 900 maximum",
        ),
        (
            "Prompt contains 950 tokens and 0 draft tokens, too large for model with 900 maximum context length",
            "950 tokens > 900 maximum",
        ),
        (
            "Context Window exceeded for given call. Model=m-2, Max Input Tokens=900, Got=950",
            "950 tokens > 900 maximum",
        ),
        (openrouter, "exceed context limit: 600 + 400 > 900"),
    ] {
        assert!(worded(words).message.contains(said), "{}", worded(words));
    }
    assert_eq!(
        worded("the number of images exceeds the limit of 5").kind,
        ErrorKind::InvalidRequest
    );
}

#[test]
fn spent_credit_and_rate_limits_are_known_under_any_status() {
    let error = |status, message: &str, code: &str| {
        answered(
            status,
            &json!({"error": {"message": message, "code": code}}).to_string(),
        )
    };
    for (status, message, code, is_spent) in [
        (403, "Key limit exceeded (total limit)", "", true),
        (403, "Your team has used all available credits.", "", true),
        (403, "Sorry, your account balance is insufficient", "", true),
        (400, "Access denied.", "Arrearage", true),
        (400, "Over the limit.", "budget_exceeded", true),
        (
            400,
            "You have reached your specified API usage limits.",
            "",
            true,
        ),
        (400, "Invalid input: 'explain my spending limit'", "", false),
        (
            403,
            "This model is not available in your region.",
            "",
            false,
        ),
    ] {
        assert_eq!(
            error(status, message, code).is_out_of_credit,
            is_spent,
            "{message}"
        );
    }
    for (status, message, code) in [
        (403, "Too many requests", ""),
        (498, "Later.", "capacity_exceeded"),
    ] {
        assert_eq!(error(status, message, code).kind, ErrorKind::RateLimited);
    }
}
