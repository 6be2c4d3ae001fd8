use super::*;
use crate::Dialect;
use crate::settings::Profile;

use toolgate_parser::internal::hooks::end;

fn on(dialect: Dialect, had_content: bool) -> Situation<'static> {
    let means_silence = Profile::of(dialect, "").means_silence;
    Situation {
        had_content,
        means_silence,
        has_answer: false,
        lacks_tool: false,
        sign: None,
        can_take: &|_| true,
    }
}

fn decide_on(dialect: Dialect, attempts: &mut Attempts, end: &End) -> &'static str {
    match attempts.decide(Ok(end.clone()), on(dialect, true)) {
        Decision::Accept(_) | Decision::Spent(_, Ok(_)) => "accept",
        Decision::Resume => "resume",
        Decision::Retry(..) => "retry",
        Decision::Resend(..) => "resend",
        Decision::Adapt(..) => "adapt",
        Decision::Move(_) => "move",
        Decision::GiveUp(_) | Decision::Spent(_, Err(_)) => "give up",
    }
}

fn decide(attempts: &mut Attempts, end: &End) -> &'static str {
    decide_on(Dialect::OpenAi, attempts, end)
}

#[test]
fn each_reason_gets_its_retries() {
    let table: &[(Dialect, usize, &[RetryReason], &[&str])] = &[
        (
            Dialect::OpenAi,
            3,
            &[ToolError; 3],
            &["retry", "retry", "give up"],
        ),
        (Dialect::OpenAi, 2, &[Required; 2], &["retry", "give up"]),
        (Dialect::OpenAi, 1, &[ToolError], &["give up"]),
        (
            Dialect::OpenAi,
            3,
            &[Empty; 3],
            &["retry", "retry", "accept"],
        ),
        (Dialect::Anthropic, 3, &[Empty], &["accept"]),
        (Dialect::Qwen, 2, &[ProseWithTools; 2], &["retry", "accept"]),
        (
            Dialect::Qwen,
            9,
            &[Intercepted, MalformedProtocol],
            &["retry", "accept"],
        ),
        (
            Dialect::Qwen,
            9,
            &[ThoughtToolCall, ToolError, Intercepted],
            &["retry", "retry", "accept"],
        ),
        (
            Dialect::Qwen,
            2,
            &[ToolError, MalformedProtocol],
            &["retry", "accept"],
        ),
    ];
    for (dialect, limit, reasons, expected) in table {
        let mut attempts = Attempts::new(*limit);
        let decided: Vec<_> = reasons
            .iter()
            .map(|reason| decide_on(*dialect, &mut attempts, &end(Stop::EndTurn, Some(*reason))))
            .collect();
        assert_eq!(decided, *expected, "{dialect} {limit} {reasons:?}");
    }
}

#[test]
fn a_call_a_token_limit_and_a_refusal_stand_whatever_else_is_wrong() {
    for stop in [Stop::ToolUse, Stop::MaxTokens, Stop::Refusal] {
        assert_eq!(
            decide(&mut Attempts::new(3), &end(stop, Some(ToolError))),
            "accept"
        );
    }
    assert_eq!(
        decide(&mut Attempts::new(3), &end(Stop::EndTurn, None)),
        "accept"
    );
}

#[test]
fn a_pause_is_resumed_eight_times_and_costs_no_attempt() {
    let mut attempts = Attempts::new(2);
    for _ in 0..8 {
        assert_eq!(
            decide(&mut attempts, &end(Stop::Pause, Some(Empty))),
            "resume"
        );
    }
    assert_eq!(
        decide(&mut attempts, &end(Stop::Pause, Some(Required))),
        "accept"
    );
    assert_eq!(
        decide(&mut attempts, &end(Stop::EndTurn, Some(ToolError))),
        "retry"
    );
}

#[test]
fn the_retries_left_are_known_before_each_round() {
    let mut attempts = Attempts::new(3);
    for expected in [RetriesLeft::All, RetriesLeft::NotShared] {
        assert_eq!(attempts.retries_left(), expected);
        let reason = if expected == RetriesLeft::All {
            Intercepted
        } else {
            ToolError
        };
        assert_eq!(
            decide(&mut attempts, &end(Stop::EndTurn, Some(reason))),
            "retry"
        );
    }
    assert_eq!(attempts.retries_left(), RetriesLeft::None);
}

#[test]
fn giving_up_names_the_reason_and_is_final() {
    let last = end(Stop::EndTurn, Some(ToolError));
    let Decision::Spent(_, Err(error)) =
        Attempts::new(1).decide(Ok(last), on(Dialect::OpenAi, true))
    else {
        panic!()
    };
    assert!(
        error.message.ends_with("(1); tool_error: the detail"),
        "{error}"
    );
    assert!(error.permanent);
}

#[test]
fn only_a_connection_lost_before_any_content_is_resent() {
    let lost = Error::new(ErrorKind::Disconnected, "reset");
    let mut attempts = Attempts::new(3);
    let mut delay = |error: &Error, had_content| match attempts
        .decide(Err(error.clone()), on(Dialect::OpenAi, had_content))
    {
        Decision::Resend(_, delay) => Some(delay),
        _ => None,
    };
    assert_eq!(delay(&lost, true), None);
    assert_eq!(delay(&Error::new(ErrorKind::Upstream, "500"), false), None);
    assert_eq!(delay(&lost, false), Some(Duration::ZERO));
    assert_eq!(delay(&lost, false), Some(RESEND_DELAY));
    assert_eq!(delay(&lost, false), None);
}
