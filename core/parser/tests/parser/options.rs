//! What a host that knows its model can tell the parser.

use serde_json::Value;
use toolgate_parser::*;

use crate::support::*;

fn hermes(name: &str, arguments: &str) -> String {
    format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>")
}

fn in_reasoning() -> Setup {
    setup().with(|options| options.starts_in_reasoning = true)
}

fn unsure() -> Setup {
    setup().with(|options| options.request.may_start_in_reasoning = true)
}

fn of_family(names: &str) -> Setup {
    setup().with(|options| options.families = Families::default().only(names).unwrap())
}

/// Each built-in row's name and example.
fn rows() -> Vec<[String; 2]> {
    let table: Value = serde_json::from_str(include_str!("../../src/family/table.json")).unwrap();
    let rows = table["families"].as_array().unwrap().iter();
    rows.map(|row| ["name", "example"].map(|field| row[field].as_str().unwrap().to_owned()))
        .collect()
}

/// The events' kinds in order, with the text of prose and the arguments of calls.
fn story(outcome: &Outcome) -> Vec<&str> {
    let told = outcome.events.iter().map(|event| match event {
        Event::Text(text) | Event::Reasoning(text) => text.trim(),
        Event::Call(call) => &call.arguments,
        Event::Rejected(_) => "rejected",
        Event::Cut(_) => "cut",
        _ => "",
    });
    told.filter(|it| !it.is_empty()).collect()
}

#[test]
fn a_reply_that_starts_in_reasoning_is_reasoning_up_to_any_familys_closer() {
    let thought = format!("Is `</think>` a tag? Maybe\n{}\nNo.", hermes("Bash", LS));
    for setup in [in_reasoning(), unsure()] {
        for (opener, closer) in [
            ("", "</think>\n\n"),
            ("<think>", "</think>\r\n\r\n"),
            ("", "[/THINK]"),
            ("", "</seed:think>"),
            ("", "<channel|>"),
            ("", "[BEGIN FINAL RESPONSE]\n"),
            ("", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ] {
            let outcome = setup.read(&format!("{opener}{thought}{closer}Hello."));
            assert_eq!(story(&outcome), [&thought, "Hello."], "{closer}");
            assert_eq!(outcome.text(), "Hello.");
            if opener.is_empty() {
                assert_eq!(outcome.end().summary.started_in_reasoning, Some(true));
            }
        }
        let outcome = setup.read(&format!("Look.</think>{}", hermes("Bash", LS)));
        assert_eq!(story(&outcome), ["Look.", LS]);
    }
}

#[test]
fn reasoning_that_is_never_closed_is_an_answer_only_if_the_host_was_unsure() {
    let sure = in_reasoning().left_open().read("Let me see");
    assert_eq!((&*sure.reasoning(), &*sure.text()), ("Let me see", ""));
    let call = format!("Look.\n{}", hermes("Bash", LS));
    let channel = in_reasoning().read(&call).calls()[0].channel;
    assert_eq!(channel, Channel::Reasoning(Format::Hermes));

    assert_eq!(unsure().left_open().read("Let me see").events, []);
    for answer in ["Hello <", &call] {
        assert_eq!(unsure().read(answer), read(answer));
    }
    let long = "word ".repeat(4000);
    assert_eq!(unsure().left_open().read(&long).text(), long);
}

#[test]
fn a_reply_that_starts_with_an_opener_is_not_held_for_a_closer() {
    let open = unsure().left_open().read("\n<think>Let me see");
    assert_eq!(open.reasoning(), "Let me see");
    let call = hermes("Bash", r#"{"command": "echo </think>"}"#);
    for answer in [&*call, "<think>Look.</think>Hello.", "<thi", "[1] Hello."] {
        assert_eq!(unsure().read(answer), read(answer));
    }
}

#[test]
fn a_server_that_takes_the_reasoning_out_itself_keeps_its_answer() {
    let frames = [thought("Look."), content("Hello."), finish("stop")];
    for setup in [in_reasoning(), unsure()] {
        assert_eq!(story(&setup.frames(&frames)), ["Look.", "Hello."]);
    }
}

#[test]
fn each_family_reads_its_own_example() {
    for [name, example] in rows() {
        let outcome = of_family(&name).read(&example);
        assert_eq!(outcome.values(), read(&example).values(), "{name}");
        assert_eq!(outcome.text().trim(), "", "{name}");
    }
}

#[test]
fn another_familys_markup_stays_text() {
    for family in ["kimi", "gemma", "longcat"] {
        for [name, example] in rows() {
            let outcome = of_family(family).read(&example);
            if name != family && !example.starts_with("<think>") {
                assert_eq!(story(&outcome), [example.trim()], "{name} as {family}");
            }
        }
    }
    let bare = r#"{"name": "Bash", "arguments": {"command": "ls"}}"#;
    for answer in [
        bare,
        &format!("{bare}\n[END TOOL CALL]"),
        &block("Bash", LS),
    ] {
        assert_eq!(story(&of_family("hermes").read(answer)), [answer]);
    }
    assert_eq!(story(&of_family(" Hermes, bare_json").read(bare)), [LS]);
}

#[test]
fn a_hint_never_teaches_a_form_that_would_not_be_read() {
    let hint = |family| {
        let outcome = of_family(family).read(r#"<function=Bash> command="ls" </function>"#);
        outcome.end().fault.clone().unwrap().hint
    };
    assert!(hint("hermes").contains("<tool_call>") && !hint("kimi").contains("<tool_call>"));
}

#[test]
fn think_counts_for_a_family_with_no_markers_of_its_own() {
    let answer = "<think>Look.</think>Hello.";
    assert_eq!(story(&of_family("glm").read(answer)), ["Look.", "Hello."]);
    assert_eq!(story(&of_family("mistral").read(answer)), [answer]);
}

#[test]
fn an_unknown_family_is_an_error_that_lists_the_known_ones() {
    let error = Families::default().only("qwen").unwrap_err().message;
    assert!(error.contains("\"qwen\"") && error.contains("qwen_coder"));
}

#[test]
fn a_repeat_that_does_not_cut_is_a_call_until_the_cap() {
    let setup = setup().with(|options| options.cut_repeats = false);
    let call = hermes("Bash", LS);
    assert_eq!(story(&setup.read(&call.repeat(3))), [LS; 3]);
    let endless = setup.read(&call.repeat(30));
    assert_eq!((endless.calls().len(), endless.cut()), (24, Some(Cut::Cap)));

    let mut frames: Vec<_> = (0..12).map(|at| fragment(at, "", "Bash", LS)).collect();
    frames.push(finish("tool_calls"));
    assert_eq!(story(&setup.frames(&frames)), [LS; 12]);
}

#[test]
fn prose_that_does_not_cut_goes_out_in_order_with_the_calls() {
    let setup = setup().with(|options| options.cut_prose = false);
    let (first, second) = (hermes("Bash", LS), hermes("Bash", &echo(2)));
    let long = "Très long. ".repeat(1500);
    for between in ["And then:", long.trim()] {
        let outcome = setup.read(&format!("One.\n{first}\n{between}\n{second}\nDone."));
        assert_eq!(story(&outcome), ["One.", LS, between, &echo(2), "Done."]);
        assert_eq!(outcome.end().stop, Stop::ToolUse);
    }
    let thinks = setup.read(&format!("{first}\n<think>More.</think>\n{second}"));
    assert_eq!(story(&thinks), [LS, "More.", &echo(2)]);
    let repeats = setup.read(&format!("{first}\nAgain:\n{first}\nDone."));
    assert_eq!(story(&repeats), ["rejected", LS, "Again:", "cut"]);
    let muses = setup.read(&format!("{first}\nOr not.</think>Hello."));
    assert_eq!((muses.calls().len(), &*muses.text()), (0, "Hello."));
}

#[test]
fn the_whole_schema_is_checked_on_request() {
    let tools = r#"{"Set": {"properties": {"mode": {"enum": ["fast", "slow"]},
        "level": {"maximum": 3}, "tag": {"pattern": "^v"}}}}"#;
    let lenient = setup().tools(tools);
    let strict = lenient.clone().with(|options| options.check_schema = true);
    for arguments in [r#"{"mode": "quick"}"#, r#"{"level": 4}"#] {
        assert_eq!(story(&lenient.read(&hermes("Set", arguments))), [arguments]);
        let native = strict.frames(&[fragment(0, "a", "Set", arguments), finish("tool_calls")]);
        for outcome in [strict.read(&hermes("Set", arguments)), native] {
            assert_eq!(outcome.verdicts(), [Verdict::SchemaMismatch]);
            assert_eq!(outcome.fault(), Some(RetryReason::ToolError));
        }
    }
    let repaired = strict.read(&hermes("Set", r#"{"mode": "Fast"}"#));
    assert_eq!(story(&repaired), [r#"{"mode": "fast"}"#]);
    let pattern = strict.read(&hermes("Set", r#"{"tag": "x"}"#));
    assert_eq!(pattern.calls().is_empty(), cfg!(feature = "regex"));
}

#[test]
fn every_rejection_has_what_the_model_wrote() {
    let raw = |outcome: Outcome| outcome.rejections()[0].raw.clone();
    let call = hermes("Bash", LS);
    for answer in [
        hermes("Deploy", LS),
        hermes("Bash", "{}"),
        call[..45].into(),
    ] {
        assert_eq!(raw(read(&answer)), answer);
    }
    assert_eq!(raw(read(&call.repeat(2))), call);
    let quoting = setup().with(|options| options.set_tool_results(vec![call.clone()]));
    assert_eq!(raw(quoting.read(&call)), call);
    let native = [
        fragment(0, "a", "Bash", "{'path': 1}"),
        finish("tool_calls"),
    ];
    assert_eq!(raw(setup().frames(&native)), "{'path': 1}");
    let cut_off = [fragment(0, "a", "Bash", &LS[..8]), finish("length")];
    assert_eq!(raw(setup().frames(&cut_off)), &LS[..8]);
}
