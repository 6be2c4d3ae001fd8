//! What the gateway knows of a model's markup: its family, and whether a reply starts in reasoning.

use serde_json::{Value, json};
use toolgate_core::exchange::replay;
use toolgate_core::gateway::Settings;
use toolgate_core::{Api, Event, Families};

use crate::support::{ADMIN, APIS, Host, path};
use crate::upstreams::facts::{llama, props};
use crate::upstreams::quirks::chat;

const OPENS: &str = r"{%- if add_generation_prompt %}{{- 'assistant\n' }}{%- if enable_thinking is false %}
    {{- '<think>\n\n</think>\n\n' }}{%- else %}{{- '<think>\n' }}{%- endif %}{%- endif %}";
const ONLY_CLOSES: &str = r"{{ '<think>' + thoughts + '</think>' }}{%- if add_generation_prompt %}
    {%- if enable_thinking is false %}{{- '<think>\n\n</think>\n\n' }}{%- endif %}{%- endif %}";
const THOUGHT: &str = "Hm.</think>Hello.";
const HERMES: &str = r#"<tool_call>{"name": "Bash", "arguments": {"command": "ls"}}</tool_call>"#;
const MISTRAL: &str = r#"[TOOL_CALLS]Bash[ARGS]{"command": "pwd"}"#;

fn with_template(template: &str, settings: &[(&str, &str)]) -> Host {
    let mut answer = props(&[]);
    answer["chat_template"] = template.into();
    llama(settings, &answer)
}

fn script(host: &mut Host, texts: &[&str]) {
    let rounds: Vec<Value> = texts.iter().map(|it| json!([{ "text": it }])).collect();
    host.upstream.script(rounds.into());
}

/// The reasoning and the answer of a chat turn with no tools, whose rounds are `texts`.
fn reply(host: &mut Host, members: Value, texts: &[&str]) -> [String; 2] {
    script(host, texts);
    let mut request = chat(members);
    request.as_object_mut().unwrap().remove("tools");
    let reply = host.send(path(Api::Chat), &[ADMIN], &request).json();
    let message = &reply["choices"][0]["message"];
    ["reasoning_content", "content"].map(|key| message[key].as_str().unwrap_or_default().into())
}

#[test]
fn reasoning_that_the_template_opens_is_no_part_of_the_answer() {
    for api in APIS {
        for is_streamed in [false, true] {
            let mut host = with_template(OPENS, &[]);
            for _ in 0..2 {
                script(&mut host, &[THOUGHT]);
                assert_eq!(host.turn(api, is_streamed).text, "Hello.");
            }
        }
    }
    let mut host = with_template(OPENS, &[]);
    assert_eq!(reply(&mut host, json!({}), &[THOUGHT]), ["Hm.", "Hello."]);
    let mut host = with_template(ONLY_CLOSES, &[]);
    assert_eq!(reply(&mut host, json!({}), &[THOUGHT]), ["", "Hm.Hello."]);
}

#[test]
fn an_answer_with_no_reasoning_is_never_lost() {
    let mut host = with_template(OPENS, &[]);
    for _ in 0..2 {
        assert_eq!(reply(&mut host, json!({}), &["Hello."]), ["", "Hello."]);
    }

    let mut host = with_template(OPENS, &[]);
    reply(&mut host, json!({}), &[THOUGHT]);
    let thinking_off = json!({ "reasoning_effort": "none" });
    assert_eq!(reply(&mut host, thinking_off, &["Hello."]), ["", "Hello."]);
    assert_eq!(reply(&mut host, json!({}), &[THOUGHT]), ["Hm.", "Hello."]);
    // The server has been restarted with thinking off. That costs one round, once.
    assert_eq!(reply(&mut host, json!({}), &["Hi.", "Hello."])[1], "Hello.");
    assert_eq!(reply(&mut host, json!({}), &["Hello."]), ["", "Hello."]);
}

#[test]
fn a_server_that_marks_the_reasoning_streams_at_once_and_is_never_asked_twice() {
    for start in [
        json!({ "think": "Hm." }),
        json!({ "text": "<think>Hm.</think>" }),
    ] {
        let mut host = with_template(OPENS, &[]);
        let round = json!([start, { "text": "Hello.\n" }, { "sleep": 9 }, { "text": "</think>" }]);
        host.upstream.script(json!([round]));
        let mut session = host.open_turn(Api::Messages, true, &[ADMIN]);
        assert!(session.text().contains("Hello."), "{start}");
        host.finish(&mut session);
        assert_eq!(reply(&mut host, json!({}), &["Hi.", "No."]), ["", "Hi."]);
    }
}

#[test]
fn the_setting_overrides_the_template() {
    let mut host = Host::new(&[("STARTS_IN_REASONING", "true")]);
    assert_eq!(reply(&mut host, json!({}), &[THOUGHT]), ["Hm.", "Hello."]);
    assert_eq!(reply(&mut host, json!({}), &["Hi.", "Hello."])[1], "Hello.");
    let mut host = with_template(OPENS, &[("STARTS_IN_REASONING", "false")]);
    assert_eq!(reply(&mut host, json!({}), &[THOUGHT])[0], "");
}

#[test]
fn only_the_named_family_and_the_taught_form_are_calls() {
    let calls = |settings: &[(&str, &str)], text| {
        let mut host = Host::new(&[&[("MODEL_FAMILY", "mistral")], settings].concat());
        script(&mut host, &[text, text, text]);
        host.turn(Api::Messages, true).calls.len()
    };
    assert_eq!([MISTRAL, HERMES].map(|text| calls(&[], text)), [1, 0]);
    let by_prompt = [("TOOL_MODE", "prompt")];
    assert_eq!(
        [MISTRAL, HERMES].map(|text| calls(&by_prompt, text)),
        [1, 1]
    );

    let mut host = with_template("[TOOL_CALLS]", &[("MODEL_FAMILY", "hermes"), by_prompt[0]]);
    script(&mut host, &[MISTRAL; 3]);
    assert_eq!(host.turn(Api::Messages, true).commands(), ["pwd"]);
}

#[test]
fn a_config_file_with_an_unknown_family_is_refused() {
    let mut settings =
        Settings::from_pairs(&[("UPSTREAM_URL", "http://upstream.test/v1")]).unwrap();
    let file = "version = 1\n[upstreams.a]\nurl = 'http://upstream.test/v1'\nfamily = 'qwen'\n\
                [[routes]]\nmatch = '*'\nuse = ['a/m']";
    let error = settings.read_config(file, |_| None).unwrap_err().message;
    assert!(
        error.contains("upstreams.a.family") && error.contains("qwen_coder"),
        "{error}"
    );
}

#[test]
fn a_recording_carries_the_families_and_what_was_known_of_the_model() {
    let row = json!({"name": "acme", "grammar": "json", "call": ["<do {name}>", "</do>"]});
    let file = format!("\u{feff}{}", json!({"version": 1, "families": [row]}));
    let mut settings = Settings::from_pairs(&[
        ("UPSTREAM_URL", "http://upstream.test/v1"),
        ("API_KEY", "admin-secret,user-secret"),
        ("RECORD_DIR", "recordings"),
        ("MODEL_FAMILY", "acme"),
        ("STARTS_IN_REASONING", "true"),
    ])
    .unwrap();
    settings.families = Families::from_json(&file).unwrap();
    let mut host = Host::of(settings, &Default::default(), 1);
    let text = format!("Hm.</think>{HERMES}\n<do Bash>{{\"command\": \"pwd\"}}</do>");
    script(&mut host, &[&text]);
    host.turn(Api::Messages, true);

    let events = &replay(&host.recordings[0], None, None).unwrap().rounds[0].events;
    let [
        Event::Reasoning(thought),
        Event::Text(text),
        Event::Call(call),
        Event::End(_),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!((&**thought, text.trim()), ("Hm.", HERMES));
    assert_eq!(call.arguments, r#"{"command": "pwd"}"#);
}
