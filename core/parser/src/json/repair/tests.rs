use Repair::*;

use super::*;

fn repaired(text: &str, braces: MissingBraces) -> (String, Vec<Repair>) {
    let Repaired { json, repairs } =
        read(text, braces, 8).unwrap_or_else(|refusal| panic!("{text}: {refusal:?}"));
    (json, repairs)
}

/// What becomes of `inside`, written between quotes as an object's only value.
fn value(inside: &str) -> Result<String, Refusal> {
    let json = read(&format!(r#"{{"a": "{inside}"}}"#), MissingBraces::Refuse, 8)?.json;
    let object: std::collections::BTreeMap<String, String> = serde_json::from_str(&json).unwrap();
    assert_eq!(object.len(), 1, "{json}");
    Ok(object["a"].clone())
}

#[test]
fn each_repair_changes_only_its_fault_and_is_named() {
    let cases: &[(&str, &str, &[Repair])] = &[
        (
            " {\"b\": 1.50, \"a\": \"\\u00e9\\/\"}\n",
            r#"{"b": 1.50, "a": "\u00e9\/"}"#,
            &[],
        ),
        (
            "{\"a\": \"1\n\t\r\u{1b}\"}",
            r#"{"a": "1\n\t\r\u001b"}"#,
            &[ControlCharacters],
        ),
        (
            r#"{"a": "\d\b\f", "b": "\b"}"#,
            r#"{"a": "\\d\\b\\f", "b": "\b"}"#,
            &[InvalidEscapes],
        ),
        (
            r#"{a: 1, b_2": [], имя : null}"#,
            r#"{"a": 1, "b_2": [], "имя" : null}"#,
            &[BareKeys],
        ),
        (
            r#"{"a": true && 7z x", "b": é"}"#,
            r#"{"a": "true && 7z x", "b": "é"}"#,
            &[LostOpeningQuote],
        ),
        (
            r#"{"a": None of it"}"#,
            r#"{"a": "None of it"}"#,
            &[LostOpeningQuote],
        ),
        (
            r#"{"a": True x", "b": False y"}"#,
            r#"{"a": "True x", "b": "False y"}"#,
            &[LostOpeningQuote],
        ),
        (
            r#"{'a': ['it\'s "x']}"#,
            r#"{"a": ["it's \"x"]}"#,
            &[SingleQuotes],
        ),
        (
            r#"{"a": [True, False , None], "b": "True"}"#,
            r#"{"a": [true, false , null], "b": "True"}"#,
            &[PythonLiterals],
        ),
        (
            r#"{"a": [-1.5e+3, ], "b": {},}"#,
            r#"{"a": [-1.5e+3 ], "b": {}}"#,
            &[TrailingCommas],
        ),
        (
            r#"{"a": "x "y" z", "b": "say "hi""}"#,
            r#"{"a": "x \"y\" z", "b": "say \"hi\""}"#,
            &[InnerQuotes],
        ),
        (
            r#"{"a": ["x "y"", 5]}"#,
            r#"{"a": ["x \"y\"", 5]}"#,
            &[InnerQuotes],
        ),
        (
            r#"{"a": "5" nail", "b": 2, "c": ["x"]}"#,
            r#"{"a": "5\" nail", "b": 2, "c": ["x"]}"#,
            &[InnerQuotes],
        ),
        (
            r#"{"a": "x "y\" z", b: 1}"#,
            r#"{"a": "x \"y\" z", "b": 1}"#,
            &[BareKeys, InnerQuotes],
        ),
        (
            r#"{"a": "x \"y" z", b: 1}"#,
            r#"{"a": "x \"y\" z", "b": 1}"#,
            &[BareKeys, InnerQuotes],
        ),
        (r#"{"a": 1} }]}}}}}}"#, r#"{"a": 1}"#, &[Debris]),
        (
            "{a: \"x \"\\d\"\n\", b: 'y', c: None,}",
            r#"{"a": "x \"\\d\"\n", "b": "y", "c": null}"#,
            &[
                ControlCharacters,
                InvalidEscapes,
                BareKeys,
                SingleQuotes,
                PythonLiterals,
                TrailingCommas,
                InnerQuotes,
            ],
        ),
    ];
    for &(text, json, repairs) in cases {
        assert_eq!(
            repaired(text, MissingBraces::Refuse),
            (json.to_owned(), repairs.to_vec()),
            "{text}"
        );
    }
}

#[test]
fn only_a_closer_proves_a_missing_brace() {
    let text = r#"{"a": {"b": "c""#;
    assert_eq!(
        repaired(text, MissingBraces::Add),
        (format!("{text}}}}}"), vec![MissingBrace])
    );
    assert_eq!(
        read(text, MissingBraces::Refuse, 8),
        Err(Refusal::Unfinished)
    );
    for more_than_a_brace in [
        r#"{"a": "b"#,
        r#"{"a": [1"#,
        r#"{"a": 1,"#,
        r#"{"a":"#,
        r#"{"a""#,
        "{",
    ] {
        assert_eq!(
            read(more_than_a_brace, MissingBraces::Add, 8),
            Err(Refusal::Unfinished),
            "{more_than_a_brace}"
        );
    }
}

#[test]
fn a_drive_path_keeps_every_backslash() {
    for path in [
        r"C:\Users\new\todo.txt",
        r"d:\new\Program Files\runtime\u1234",
        r"type C:\Users\new | sort",
        r"C:\R&D\new",
    ] {
        assert_eq!(value(path).as_deref(), Ok(path));
    }
    assert_eq!(
        value(r#"dir \"C:\Users\new\""#).as_deref(),
        Ok(r#"dir "C:\Users\new""#)
    );
}

#[test]
fn a_valid_escape_is_refused_in_a_string_that_was_not_escaped() {
    for inside in [
        r"src\utils\new.py",
        r"\alpha \neq \theta",
        r#"M\"uller \cite"#,
        r"\\server\share",
        r"grep \d f\necho Plan B:\nmake",
        r"cd C:\Users\me\n",
        r"type C:\Users\new | sort\n",
        "puts(\"Hello\\n\");\n",
        "s = \"\\\\\";\n",
        "printf 'a\\n'\nls",
        r#"grep "\bword""#,
        r#"say "\frac""#,
    ] {
        assert!(
            matches!(value(inside), Err(Refusal::Ambiguous(_))),
            "{inside}"
        );
    }
    assert!(
        read(
            r#"{"a": "C:\Users", "b": "C:\temp"}"#,
            MissingBraces::Refuse,
            8
        )
        .is_err()
    );
    assert_eq!(
        value(r#"say "a"\n\tb\\"#).as_deref(),
        Ok("say \"a\"\n\tb\\")
    );
    assert_eq!(value("a\n\\\"b\\\"\\t").as_deref(), Ok("a\n\"b\"\t"));
}

#[test]
fn another_languages_literals_are_not_data() {
    for literals in [
        "\"\"\"x = 1\n\"\"\"",
        r#""""""""Doc.""" x""""#,
        r#""a" + "b" +"c""#,
        "\"a\"\n  \"b\"",
        "\"a\" \\\n  \"b\"",
        r#""ls"，"b"："c""#,
        r#""ls", "b"："c""#,
        r#"r"a""#,
        r#"“ls""#,
    ] {
        assert!(
            read(&format!(r#"{{"a": {literals}}}"#), MissingBraces::Refuse, 8).is_err(),
            "{literals}"
        );
    }
    for file in [
        r#""""Doc.""" import x"#,
        r#""""Doc.""""#,
        r#""a" + "b""#,
        r#"cut -d"," -f1"#,
    ] {
        assert_eq!(value(file).as_deref(), Ok(file));
    }
}

#[test]
fn quotes_that_have_one_reading_are_data() {
    for inside in [
        r#"echo '{"a":{"b":"c"}}' > x"#,
        r#"curl -d '{"a": "x", "b": 2}' url"#,
        r#"const u = { name: "a", role: "b" };"#,
        r#"case "a", "b": return"#,
        r#"x = {"a": "b", 'c': 1}; y = {"a": "b", "c": 'd'}; z"#,
        r#"print(k + ": " + v, "}")"#,
        r#"echo '"" "x' y"#,
        r#"join ", and "more"#,
        r#"echo "a"b"c" "d"": e""#,
        r#"x "y", "c": 'd', "e": "z""#,
        r#"cd "$(dirname "$0")""#,
        r#"echo 5" nail"#,
        r#"a 27""#,
        r#"it's "5" or 6" long"#,
        r#"say hi" there"#,
        r#"sed 's/"//g' "a b""#,
        r#"echo "it's" | tr -d '"'"#,
        r#"awk -F'"' '{print $2}'"#,
        r#"echo "a 'b" 5" c"#,
    ] {
        assert_eq!(value(inside).as_deref(), Ok(inside));
    }
    assert_eq!(
        value(r#"echo \"a\" "b" \"c" d"#).as_deref(),
        Ok(r#"echo "a" "b" "c" d"#)
    );
    assert_eq!(
        value(r#"echo "a \\" b""#).as_deref(),
        Ok(r#"echo "a \" b""#)
    );
    assert_eq!(value(r#"echo \\"a"#).as_deref(), Ok(r#"echo \"a"#));
}

#[test]
fn two_readings_are_refused() {
    for text in [
        r#"{"a": "it\'s"}"#,
        r#"{"a": "grep "my file.log"}"#,
        r#"{"a": "grep 'x' "John's"}"#,
        r#"{"a": "it's "John's"}"#,
        r#"{"a": "echo 'a "b"}"#,
        r#"{"a": "git commit -m"fix"}"#,
        r#"{"a": "tr '\\' "a 'b"}"#,
        r#"{"a": "grep 'x' "a 'b'"}"#,
        r#"{"a": "cd "$(dirname "$0")"}"#,
        r#"{"a": "echo "a \\" b"}"#,
        r#"{"a": "the dogs' "bowl 'x'"}"#,
        r#"{"a": "head -5"my file"}"#,
        r#"{"a": "cut -d" "}"#,
        r#"{"a": "ls""}"#,
        r#"{"a": "$HOME/bin" --version"}"#,
        r#"{"a": "echo '{"name": "a", "b": "c"}'"}"#,
        r#"{"a": "5" nail", "b": "c"}"#,
        r#"{"a": "echo "a \"b\"""}"#,
        r#"{"a": "ls" "b": "c"}"#,
        r#"{"a": "ls " "b_c" : "."}"#,
        r#"{"a": "ls", "b": 5s, "c": "d"}"#,
        r#"{"a": "ls"}{"a": "pwd"}"#,
        r#"{a: "ls" b: "c"}"#,
        r#"{a: "ls"; b:"/c"}"#,
        r#"{"a": ["x" "é"]}"#,
        r#"{"a": ["sh", "echo "hi" | cut -d"," -f1"]}"#,
        r#"{"a": ["cut -d"," -f1 "my file""]}"#,
    ] {
        let outcome = read(text, MissingBraces::Add, 8);
        assert!(
            matches!(outcome, Err(Refusal::Ambiguous(_))),
            "{text}: {outcome:?}"
        );
    }
}

#[test]
fn broken_text_is_told_from_unfinished_text() {
    for text in [
        r#"{"a": }"#,
        r#"{"a" 1}"#,
        r#"{"a": ls, "b": "c"}"#,
        r#"{: 1}"#,
        r#"{"a": [x"]}"#,
        r#"{"a": 1}}}}}}}}}}"#,
        r#"{"a": [1}}"#,
        "'a'}",
    ] {
        assert_eq!(
            read(text, MissingBraces::Refuse, 8),
            Err(Refusal::Invalid),
            "{text}"
        );
    }
    for text in [
        r#"{"a": "rm -rf /tmp/bu"#,
        r#"{"a": "x "y" z"#,
        r#"{"a": {"b": 1}"#,
        r#"{"a": "${b}"#,
        r#"{"a": "\"#,
    ] {
        assert_eq!(
            read(text, MissingBraces::Refuse, 8),
            Err(Refusal::Unfinished),
            "{text}"
        );
    }
}

#[test]
fn nesting_has_one_limit_for_strict_and_loose_text() {
    assert!(read("{a: [[1]]}", MissingBraces::Refuse, 3).is_ok());
    assert_eq!(
        read("{a: [[[1]]]}", MissingBraces::Refuse, 3),
        Err(Refusal::TooDeep)
    );
    assert_eq!(
        read(r#"{"a": [[[1]]]}"#, MissingBraces::Refuse, 3),
        Err(Refusal::TooDeep)
    );
    assert!(Refusal::TooDeep.describe(3).contains("3 levels"));
}

#[test]
fn a_search_with_too_many_readings_gives_up() {
    let text = format!("{{\"a\": [{}\"x\"}}", r#""x", "#.repeat(200));
    assert_eq!(
        read(&text, MissingBraces::Refuse, 8),
        Err(Refusal::Ambiguous(
            "its quotes can be read in too many ways"
        ))
    );
    assert_eq!(
        value(&r#"f("a", "b"); "#.repeat(5000)).map(|value| value.len()),
        Ok(65_000)
    );
}

#[test]
fn a_value_that_leaves_something_open_may_go_on() {
    for json in [
        r#"{"a": {"b": "print("}}"#,
        r#"{"a": "x = \"y"}"#,
        r#"{"a": "f({x}) {y"} "#,
    ] {
        assert!(may_go_on(json), "{json}");
    }
    for json in [
        r#"{"a": "ls"}"#,
        r#"{"a": 1 }"#,
        r#"{"a": "\"{", "b": "\"{}\" \\"}"#,
    ] {
        assert!(!may_go_on(json), "{json}");
    }
}
