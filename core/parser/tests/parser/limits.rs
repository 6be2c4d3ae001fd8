//! Input past a limit is refused with a message that names it, and hostile input stays cheap.

use toolgate_parser::{Cut, Verdict};

use crate::support::*;

fn small() -> Setup {
    setup()
        .left_open()
        .with(|options| options.max_held_bytes = 200)
}

#[test]
fn whatever_is_held_has_a_limit() {
    let many = |frame: serde_json::Value| vec![frame; 50];
    for outcome in [
        small().bytes(&[b'x'; 201]),
        small().read(&format!("[TOOL CALL]{{\"name\": \"{}", "x".repeat(200))),
        small().read(&" ".repeat(201)),
        small().read(&block(
            "Bash",
            &format!("{{\"command\": \"{}\"}}", "é".repeat(100)),
        )),
        small().frames(
            &[
                vec![thought("<function=Bash><parameter=command>")],
                many(thought("12345")),
            ]
            .concat(),
        ),
        small().frames(
            &[
                vec![fragment(0, "", "Bash", "{\"")],
                many(fragment(0, "", "", "12345")),
            ]
            .concat(),
        ),
    ] {
        assert!(
            outcome
                .error()
                .message
                .contains("200 bytes (MAX_FRAME_BYTES)"),
            "{outcome:?}"
        );
    }
    assert_eq!(
        small()
            .frames(&[fragment(0, "", "Bash", "x".repeat(60))])
            .events,
        []
    );
    assert_eq!(small().read(&"prose ".repeat(100)).text().len(), 600);
    assert_eq!(small().read(&" ".repeat(200)).events, []);
}

#[test]
fn nesting_is_refused_as_soon_as_it_is_too_deep() {
    let nested = |depth: usize| {
        format!(
            r#"{{"a": {}{}}}"#,
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    assert_eq!(
        setup()
            .frames(&[fragment(0, "", "ListTasks", nested(128)), finish("stop")])
            .calls()
            .len(),
        1
    );
    let outcome = setup()
        .left_open()
        .frames(&[fragment(0, "", "ListTasks", &nested(129)[..135])]);
    assert!(
        outcome.rejections()[0]
            .detail
            .contains("128 levels (MAX_JSON_DEPTH)")
    );
    let outcome = setup()
        .left_open()
        .read(&format!("[TOOL CALL]{{\"a\": {}", "[".repeat(500)));
    assert_eq!(
        (outcome.cut(), outcome.verdicts()),
        (Some(Cut::Rejected), vec![Verdict::InvalidArguments])
    );
}

/// Each of these would take minutes if a part of the parser read its text again for each delta.
#[test]
fn long_hostile_text_is_read_to_its_end() {
    let broken = "<tool_call>{\"name\": \"Bash\", \"arguments\": {\"command\": \"\n";
    for (start, unit) in [
        ("", "[TOOL CAL"),
        ("", "`"),
        ("", "<tool_call "),
        ("a\n", "{\"name\":\"Bash\",\"arguments\":{\"x\":\"y\n"),
        (broken, "}</tool_call> "),
        (broken, "<"),
        (broken, " "),
        (broken, "\", \"a\": \""),
        ("{\"name\": \"Bash\", \"arguments\": {'a'", "\n"),
        ("{\"name\": \"Bash\", \"arguments\": {'a'", " \n"),
        (
            "<function=Bash><parameter=command>",
            "</parameter> <parameter=x> </function>x",
        ),
        ("<function=Bash><parameter=command>", "<parameter=x>"),
        ("<|tool_call>call:Bash{a:", "<|\"|>"),
        ("[Bash(command=", "'\\"),
    ] {
        let text = start.to_owned() + &unit.repeat(100_000 / unit.len());
        let outcome = setup().read_in(&text, &[16]);
        assert_eq!(outcome.calls().len(), 0, "{unit}");
        assert!(outcome.end().usage.output_tokens > 0);
    }
}

/// Each of these would take minutes if the cost were the request's size times the answer's.
#[test]
fn a_large_request_does_not_slow_each_part_of_the_answer() {
    const COUNT: usize = 30_000;
    let numbered = |make: &dyn Fn(usize) -> String| (0..COUNT).map(make).collect::<Vec<_>>();

    let prose = "a".repeat(10 * COUNT);
    for sequences in [
        numbered(&|number| format!("aa{number}")),
        vec![prose[COUNT..].to_owned() + "b"],
    ] {
        let setup = setup().with(|options| options.stop_sequences = sequences);
        assert_eq!(setup.read_in(&prose, &[8]).text(), prose);
    }

    let quoted = numbered(&|number| block("Bash", &echo(number)) + "\n");
    let outcome = setup()
        .with(|options| options.set_tool_results(quoted.clone()))
        .read_in(&quoted.concat(), &[64]);
    assert_eq!(
        (outcome.text(), outcome.calls().len()),
        (quoted.concat(), 0)
    );

    let keys = numbered(&|number| format!(r#""k{number}""#));
    let object = |value: &str| format!("{{{}:{value}}}", keys.join(&format!(":{value},")));
    let schema = format!(
        r#"{{"Wide": {{"properties": {}, "required": [{}]}}}}"#,
        object("{}"),
        keys.join(",")
    );
    let outcome = setup()
        .tools(&schema)
        .read_in(&block("Wide", &object("1")), &[64]);
    assert_eq!(outcome.arguments(), [object("1")]);

    let numbers = numbered(&|number| number.to_string());
    let schema = format!(
        r#"{{"Pick": {{"properties": {{"a": {{"items": {{"enum": [{}]}}}}}}}}}}"#,
        numbers.join(",")
    );
    let picked = |item: &str| format!(r#"{{"a": [{}]}}"#, vec![item; COUNT].join(","));
    assert_eq!(
        setup()
            .tools(&schema)
            .read_in(&block("Pick", &picked("\"7\"")), &[64])
            .arguments(),
        [picked("7")]
    );

    let examples =
        numbered(&|number| format!("Or:\n{{\"name\": \"x{number}\", \"arguments\": {{}}}}\n"))
            .concat();
    assert_eq!(
        setup()
            .tools(&object("{}"))
            .read_in(&examples, &[64])
            .text(),
        examples
    );
}

/// Each of these would take minutes if a fragment made its call be read again.
#[test]
fn long_hostile_native_arguments_are_read_to_their_end() {
    let (spaces, doubtful) = (" ".repeat(50), r#"{"command": "echo "}"#);
    for (start, expected) in [("", "{}"), ("{}", "{}"), (doubtful, doubtful)] {
        let mut frames = vec![fragment(0, "a", "ListTasks", start)];
        frames.extend(vec![fragment(0, "a", "ListTasks", spaces.as_str()); 20_000]);
        frames.push(finish("stop"));
        assert_eq!(setup().frames(&frames).arguments(), [expected], "{start}");
    }
    let placeholders = "{} { }".repeat(500_000) + LS;
    assert_eq!(
        setup()
            .frames(&[fragment(0, "a", "Bash", placeholders), finish("stop")])
            .arguments(),
        [LS]
    );
}
