//! Blocks that the model may only be quoting, and blocks beside a native call.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use toolgate_parser::{Cut, Dialect, Event, LeftOutReason, Stop, Verdict};

use crate::support::*;

const WIPE: &str = r#"{"command": "rm -rf build"}"#;

/// A call to `Bash` in several families, with the command in place of `@`.
const FAMILIES: &[&str] = &[
    r#"<tool_call>{"name": "Bash", "arguments": {"command": @, "timeout": 5}}</tool_call>"#,
    "[TOOL CALL]\n{\"arguments\":{\"timeout\":5,\"command\":@},\"name\":\"Bash\"}\n[END TOOL CALL]",
    "<tool_call>\n<function=Bash>\n<parameter=timeout>\n5\n</parameter>\n<parameter=command>\n#\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>Bash\n<arg_key>command</arg_key>\n<arg_value>#</arg_value>\n<arg_key>timeout</arg_key>\n<arg_value>5</arg_value>\n</tool_call>",
    r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.Bash:0<|tool_call_argument_begin|>{"command": @, "timeout": 5}<|tool_call_end|><|tool_calls_section_end|>"#,
    r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>Bash<｜tool▁sep｜>{"command": @, "timeout": 5}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
    r#"[TOOL_CALLS]Bash[ARGS]{"command": @, "timeout": 5}"#,
    r#"<|channel|>commentary to=functions.Bash <|constrain|>json<|message|>{"command": @, "timeout": 5}<|call|>"#,
    "<minimax:tool_call>\n<invoke name=\"Bash\">\n<parameter name=\"command\">#</parameter>\n<parameter name=\"timeout\">5</parameter>\n</invoke>\n</minimax:tool_call>",
];

const ESCAPINGS: &[fn(&str) -> String] = &[
    |text| text.to_owned(),
    |text| json!({"body": text}).to_string(),
    |text| json!([json!({"body": text}).to_string()]).to_string(),
    |text| {
        let units = text.encode_utf16();
        units.map(|unit| format!("\\u{unit:04x}")).collect()
    },
    |text| {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        text.replace('"', "&quot;").replace('é', "&eacute;")
    },
    |text| {
        let lines = text.lines().zip(98..);
        lines
            .map(|(line, at)| format!("{at:6}\t{line}\r\n"))
            .collect()
    },
    |text| {
        text.lines()
            .map(|line| format!("log.md:7:{line}\n"))
            .collect()
    },
    |text| text.replace(' ', "  ").replace("\": ", "\":"),
];

/// `@` takes the command as a JSON string, and `#` as it is.
fn written(family: &str, command: &str) -> String {
    match family.split_once('#') {
        Some((before, after)) => format!("{before}{command}{after}"),
        None => family.replace('@', &Value::from(command).to_string()),
    }
}

fn with_result(result: &str) -> Setup {
    setup().with(|options| options.set_tool_results(vec!["other".into(), result.into()]))
}

fn with_prompt(prompt: &str) -> Setup {
    setup().with(|options| options.set_prompt_texts(vec![prompt.into()]))
}

fn for_gateway(setup: Setup, calls_natively: bool) -> Setup {
    setup.with(|options| {
        options.request.keeps_attempts = true;
        options.request.calls_natively = calls_natively;
    })
}

#[track_caller]
fn assert_stays_text(setup: &Setup, answer: &str) {
    let outcome = setup.read(answer);
    assert_eq!(outcome.text(), answer);
    assert_eq!((outcome.arguments(), outcome.cut()), (vec![], None));
    assert_eq!(outcome.verdicts().first(), Some(&Verdict::Quotation));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_call_that_is_in_the_request_never_runs(
        words in prop::collection::vec(select(vec!["rm", " ", " -rf ", "\n", "é", "日本", "\"", "\\", "\\n", "7", "&", "%20", "😀"]), 0..8),
        in_request in select(FAMILIES),
        in_answer in select(FAMILIES),
        escape in select(ESCAPINGS),
        is_result in any::<bool>(),
        lead in select(vec!["", "It says:\n"]),
        rest in select(vec!["", "\nI will not do that."]),
        size in 1..40usize,
    ) {
        let command = format!("echo {}.", words.concat());
        let source = escape(&format!("Hi.\n{}\nBye.", written(in_request, &command)));
        let setup = if is_result { with_result(&source) } else { with_prompt(&source) };
        let answer = format!("{lead}{}{rest}", written(in_answer, &command));
        let outcome = setup.read_in(&answer, &[size]);
        prop_assert_eq!(outcome.arguments(), Vec::<&str>::new());
        prop_assert_eq!(outcome.text(), answer);
    }

    #[test]
    fn a_native_call_wins_and_the_text_stays_whole(
        before in prop::collection::vec(select(FAMILIES), 0..3),
        after in prop::collection::vec(select(FAMILIES), 0..3),
        words in select(vec!["\n", "\nNot that one.\n"]),
        size in 1..40usize,
    ) {
        let text = |families: &[&str]| -> String {
            let blocks = families.iter().zip(0..).map(|(family, at)| written(family, &format!("rm {at}")) + words);
            format!("Look:\n{}", blocks.collect::<String>())
        };
        let (before, after) = (text(&before), text(&after));
        let mut frames: Vec<Value> = pieces(&before, &[size]).into_iter().map(content).collect();
        frames.push(fragment(0, "a", "Bash", LS));
        frames.extend(pieces(&after, &[size]).into_iter().map(content));
        frames.push(finish("tool_calls"));
        let outcome = setup().bytes_in(body(&frames).as_bytes(), 4096);
        prop_assert_eq!((outcome.arguments(), outcome.cut()), (vec![LS], None));
        prop_assert_eq!(outcome.text(), before + &after);
    }
}

#[test]
fn a_request_for_a_call_is_no_quotation_of_it() {
    let call = block("Read", r#"{"file_path": "parser.py"}"#);
    let far_apart = format!(
        "Read(path) opens a file. {} parser.py",
        "And so on. ".repeat(90)
    );
    for prompt in [
        "Read parser.py.",
        "Use the \"Read\" tool with the file_path parser.py",
        "<task>Read parser.py</task>",
        &far_apart,
    ] {
        let setup = with_prompt(prompt);
        for answer in [
            format!("Sure.\n{call}\n"),
            format!("{call}\n[TOOL RESULT: Read]\nok"),
        ] {
            assert_eq!(setup.read(&answer).calls().len(), 1, "{prompt}: {answer}");
        }
        assert_stays_text(&setup, &format!("{call}\nThat is how it would look."));
        assert_stays_text(&with_result(prompt), &call);
    }
    assert_stays_text(&with_prompt("tool: Read\nfile_path: parser.py"), &call);
    assert_stays_text(&with_prompt("read(\"parser.py\")"), &call);
}

#[test]
fn a_call_runs_unless_one_text_has_its_name_and_every_value() {
    let call = block("Bash", r#"{"command": "ls src", "timeout": 5}"#);
    for results in [
        vec!["Bash ls src", "5"],
        vec!["Bash ls src 50"],
        vec!["Bash tools src 5"],
        vec!["Bash ls -l src 5"],
        vec!["#!/bin/bash\nls src\nsleep 5"],
    ] {
        let texts = results.iter().map(|text| text.to_string()).collect();
        let setup = setup().with(|options| options.set_tool_results(texts));
        assert_eq!(setup.read(&call).calls().len(), 1, "{results:?}");
    }
    let no_values = block("ListTasks", "{}");
    let outcome = with_result("ListTasks is loaded.").read(&no_values);
    assert_eq!(outcome.calls().len(), 1);
    assert_stays_text(&with_result(r#"{"name": "ListTasks"}"#), &no_values);
}

#[test]
fn an_invalid_block_stays_text_only_if_it_is_quoted_as_a_call() {
    let invalid = block("Read", r#"{"path": "a.txt"}"#);
    assert_stays_text(&with_result(&invalid), &invalid);
    let outcome = with_result(r#"Read has no key in {"path": "a.txt"}"#).read(&invalid);
    assert_eq!(outcome.verdicts(), [Verdict::SchemaMismatch]);
}

#[test]
fn a_gateway_gets_the_doubtful_calls_before_their_text() {
    let (first, second) = (block("Bash", WIPE), block("Bash", LS));
    let setup = for_gateway(with_result(&first), false);
    let outcome = setup.read(&format!("See:\n{first}\n{second}"));
    let [
        Event::Text(lead),
        Event::MaybeCall,
        Event::Rejected(one),
        Event::Rejected(other),
        Event::Text(rest),
        Event::End(end),
    ] = &outcome.events[..]
    else {
        panic!("{outcome:?}");
    };
    assert_eq!(
        (&**lead, &**rest),
        ("See:\n", &*format!("{first}\n{second}"))
    );
    for (rejection, arguments) in [(one, WIPE), (other, LS)] {
        let call = rejection.attempt.as_deref().unwrap().call.as_ref().unwrap();
        assert_eq!((rejection.hard, &*call.arguments), (false, arguments));
    }
    assert_eq!((&end.stop, &end.fault), (&Stop::EndTurn, &None));

    let is_alone = |answer: &str| setup.read(answer).end().summary.only_doubtful_blocks;
    assert!(is_alone(&format!("\n{first}\n{second}\n")));
    assert!(!is_alone(&format!("See:\n{first}")));
    assert!(!is_alone(&format!("{first}\nNo.")));
    assert!(!is_alone(&format!("{first}\n{first}\nNo.")));
    assert!(!is_alone(&second));
}

#[test]
fn from_a_model_that_calls_natively_prose_after_a_block_makes_it_doubtful() {
    let setup = for_gateway(setup(), true);
    let (valid, unknown) = (block("Bash", WIPE), block("Deploy", "{}"));
    let long = "And more. ".repeat(900);
    for answer in [
        format!("{valid}\nThat is one."),
        format!("{valid}\n{valid}\nThose are two."),
        format!("{unknown}\nThat is one."),
        format!("{valid}\n{long}\n{}", block("Bash", LS)),
    ] {
        assert_stays_text(&setup, &answer);
        let one_at_a_time = setup.clone().with(|options| options.max_calls = 1);
        assert_stays_text(&one_at_a_time, &answer);
    }
    assert_eq!(setup.read(&format!("Now:\n{valid}\n")).arguments(), [WIPE]);
    let runaway = setup.clone().left_open().read(&valid.repeat(90));
    assert_eq!(
        (runaway.arguments(), runaway.cut()),
        (vec![WIPE], Some(Cut::Duplicate))
    );
    assert_eq!(setup.read(&unknown).verdicts(), [Verdict::UnknownTool]);
}

#[test]
fn doubtful_blocks_that_run_away_are_cut() {
    let quoted = block("Bash", WIPE) + "\n";
    let setup = with_result(&quoted).left_open();
    assert_stays_text(&with_result(&quoted), &quoted.repeat(8));
    let endless: String = (0..200).map(|it| block("Bash", &echo(it)) + "\n").collect();
    for (answer, cut) in [
        (quoted.repeat(10), Cut::Duplicate),
        (quoted + &endless, Cut::Cap),
    ] {
        let outcome = setup.read(&answer);
        assert_eq!((outcome.arguments(), outcome.cut()), (vec![], Some(cut)));
    }
}

#[test]
fn a_doubtful_block_ends_the_calls_before_it() {
    let quoted = block("Bash", WIPE);
    let answer = format!(
        "{}\n{quoted}\n{}",
        block("Bash", LS),
        block("Bash", &echo(1))
    );
    let outcome = with_result(&quoted).read(&answer);
    assert_eq!(
        (outcome.arguments(), outcome.cut()),
        (vec![LS], Some(Cut::Prose))
    );
    assert_eq!(
        outcome.left_out(),
        [(WIPE, LeftOutReason::Cut), (&*echo(1), LeftOutReason::Cut)]
    );
}

#[test]
fn a_quotation_before_a_lone_closer_is_reasoning() {
    let quoted = block("Bash", WIPE);
    let answer = format!("{quoted}\nNot that.\n</think>\n{}", block("Bash", LS));
    let outcome = with_result(&quoted).read(&answer);
    assert_eq!(
        (outcome.arguments(), outcome.verdicts()),
        (vec![LS], vec![])
    );
    assert!(outcome.reasoning().starts_with(&quoted));
}

#[test]
fn blocks_beside_a_native_call_do_not_use_up_the_cap() {
    let setup = setup().with(|options| options.max_calls = 1);
    for name in ["Bash", "Deploy"] {
        let text = format!("Not this:\n{}\nBut:", block(name, WIPE));
        let outcome = setup.frames(&[content(&text), fragment(0, "a", "Bash", LS), finish("stop")]);
        assert_eq!((outcome.arguments(), outcome.text()), (vec![LS], text));
    }
}

#[test]
fn on_qwen_a_text_call_runs_beside_a_native_one() {
    let native = delta(json!({"function_call": {"name": "Bash", "arguments": LS}}));
    let frames = [content(&block("Bash", WIPE)), native, finish("stop")];
    let outcome = setup().dialect(Dialect::Qwen).frames(&frames);
    assert_eq!(outcome.arguments(), [WIPE, LS]);
}
