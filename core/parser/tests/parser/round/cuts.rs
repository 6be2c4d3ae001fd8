//! The runaway cut, the cap, and what a round's end reports.

use toolgate_parser::{Cut, RetryReason, Stop, ToolChoice, Verdict};

use crate::support::*;

fn blocks(count: usize) -> String {
    (0..count)
        .map(|number| block("Bash", &echo(number)) + "\n")
        .collect()
}

fn capped(cap: usize) -> Setup {
    setup().left_open().with(|options| options.max_calls = cap)
}

#[test]
fn the_first_signal_after_a_text_call_cuts_the_round() {
    for (rest, cut) in [
        (
            block("bash", r#"{ "command":"echo \u0030" }"#),
            Cut::Duplicate,
        ),
        (block("Read", "{}"), Cut::Rejected),
        (".".into(), Cut::Prose),
        ("<think> x".into(), Cut::Think),
    ] {
        for lead in ["", "Lead.\n"] {
            let outcome =
                setup()
                    .left_open()
                    .read(&format!("{lead}{}{rest}{}", blocks(1), blocks(80)));
            let cut = if cut == Cut::Think && !lead.is_empty() {
                Cut::Prose
            } else {
                cut
            };
            assert_eq!(
                (
                    outcome.cut(),
                    outcome.calls().len(),
                    outcome.text().as_str()
                ),
                (Some(cut), 1, lead)
            );
            assert_eq!(
                (&outcome.end().stop, outcome.fault()),
                (&Stop::ToolUse, None)
            );
        }
    }
    assert_eq!(
        setup()
            .frames(&[content(&blocks(1)), thought(" \n"), finish("stop")])
            .cut(),
        None
    );
}

#[test]
fn reasoning_settles_a_block_that_lacks_its_closer() {
    let open = r#"[TOOL CALL]{"name": "Bash", "arguments": {"command": "ls"}}"#;
    let outcome = setup()
        .left_open()
        .frames(&[content(open), thought(" Next")]);
    assert_eq!(
        (outcome.arguments(), outcome.cut(), outcome.reasoning()),
        (vec![LS], Some(Cut::Think), " ".into())
    );
}

#[test]
fn the_cap_cuts_when_one_call_more_begins() {
    assert_eq!(capped(5).read(&blocks(5)).cut(), None);
    let outcome = capped(5).read(&format!("{}[TOOL CALL]{{\"", blocks(5)));
    assert_eq!((outcome.cut(), outcome.calls().len()), (Some(Cut::Cap), 5));
}

#[test]
fn every_kind_of_block_counts_toward_the_cap() {
    let item = |number| format!("{{\"name\": \"Bash\", \"arguments\": {}}}", echo(number));
    let many = |write: &dyn Fn(usize) -> String| (0..6).map(write).collect::<String>();
    for (answer, calls) in [
        (many(&|n| format!("{}\n[END TOOL CALL]\n", item(n))), 5),
        (format!("[TOOL_CALLS][{}", many(&|n| item(n) + ", ")), 5),
        (
            format!("[{}", many(&|n| format!("Bash(command='{n}'), "))),
            5,
        ),
        (format!("Lead.\n{}", many(&|_| block("Deploy", "{}"))), 0),
        (format!("<think>{}", blocks(6)), 0),
        (format!("<think>{}</think>{}", blocks(2), blocks(4)), 3),
    ] {
        let outcome = capped(5).read(&answer);
        assert_eq!(
            (outcome.cut(), outcome.calls().len()),
            (Some(Cut::Cap), calls),
            "{answer}"
        );
    }
}

#[test]
fn a_list_of_one_call_more_than_the_cap_is_cut() {
    let outcome = capped(1).read("[Bash(command='a'), Bash(command='b')]");
    assert_eq!((outcome.cut(), outcome.calls().len()), (Some(Cut::Cap), 1));
}

#[test]
fn a_failed_first_block_cuts_the_round_and_gets_a_hint() {
    for (call, verdict, words) in [
        (
            block("Deploy", "{}"),
            Verdict::UnknownTool,
            ["\"Deploy\"", "unknown_tool", "Bash, Edit"],
        ),
        (
            block("Edit", r#"{"file_path": "a"}"#),
            Verdict::SchemaMismatch,
            ["\"Edit\"", "old_string, new_string", "every required"],
        ),
        (
            block("Bash", r#"{"command": "it\'s"}"#),
            Verdict::InvalidArguments,
            ["\"Bash\"", "two readings", "for a backslash"],
        ),
    ] {
        let outcome = setup().left_open().read(&(call + &blocks(1)));
        assert_eq!(
            (outcome.cut(), outcome.verdicts(), outcome.text()),
            (Some(Cut::Rejected), vec![verdict], String::new())
        );
        let fault = outcome.end().fault.as_ref().unwrap();
        assert_eq!(fault.reason, RetryReason::ToolError);
        assert!(
            words.iter().all(|word| fault.hint.contains(word)),
            "{}",
            fault.hint
        );
    }
}

#[test]
fn a_hint_fits_its_fault_and_stays_short() {
    let hint = |setup: Setup, answer: &str| setup.read(answer).end().fault.clone().unwrap().hint;
    let twice = "<function=Bash><parameter=a>1</parameter><parameter=a>2</parameter></function>";
    assert!(!hint(setup(), twice).contains("JSON"));
    let tools: Vec<String> = (0..70)
        .map(|number| format!(r#"{{"name": "t{number}"}}"#))
        .collect();
    let many = hint(
        setup().tools(&format!("[{}]", tools.join(","))),
        &block("Deploy", "{}"),
    );
    assert!(
        many.contains("t63, and the others that you were given."),
        "{many}"
    );
}

#[test]
fn the_tool_choice_comes_first_among_faults() {
    let named = setup().with(|options| options.tool_choice = ToolChoice::Named("Read".into()));
    let outcome = named.read(&blocks(1));
    assert_eq!(
        (outcome.verdicts(), outcome.fault()),
        (vec![Verdict::UnknownTool], Some(RetryReason::Required))
    );
    assert!(
        outcome
            .end()
            .fault
            .as_ref()
            .unwrap()
            .hint
            .contains("reply: Read.")
    );
    let required = setup().with(|options| options.tool_choice = ToolChoice::Required);
    assert_eq!(required.read(&blocks(1)).fault(), None);
    assert_eq!(required.clone().tools("[]").read("Hi.").fault(), None);
    for stop in [Stop::MaxTokens, Stop::Refusal] {
        let outcome = required.clone().stop(stop.clone()).read("[TOOL CALL]{\"na");
        assert_eq!((&outcome.end().stop, outcome.fault()), (&stop, None));
    }
}

#[test]
fn a_tool_stop_needs_a_call() {
    assert_eq!(
        setup().stop(Stop::ToolUse).read("Hi.").end().stop,
        Stop::EndTurn
    );
    assert_eq!(
        setup().stop(Stop::MaxTokens).read(&blocks(1)).end().stop,
        Stop::ToolUse
    );
}

#[test]
fn the_estimate_counts_prose_reasoning_and_arguments() {
    let (call, arguments) = (block("Bash", LS), echo(1));
    let frames = [
        thought("12345"),
        content("123456"),
        fragment(0, "", "Bash", &*arguments),
        content(&call),
        finish("stop"),
    ];
    let usage = setup().frames(&frames).end().usage;
    assert_eq!(
        (usage.output_tokens, usage.estimated),
        ((11 + arguments.len() + call.len()).div_ceil(4) as u64, true)
    );
}

#[test]
fn the_cap_cuts_once_the_last_interleaved_call_may_be_whole() {
    let mut frames = vec![
        fragment(0, "a", "Bash", r#"{"command": "#),
        fragment(1, "b", "Bash", "{"),
    ];
    assert_eq!(capped(1).frames(&frames).cut(), None);
    frames.push(fragment(0, "", "", r#""say "hi""}"#));
    let outcome = capped(1).frames(&frames);
    assert_eq!(
        (outcome.cut(), outcome.arguments()),
        (Some(Cut::Cap), vec![r#"{"command": "say \"hi\""}"#])
    );
}
