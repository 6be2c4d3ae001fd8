//! An answer in words that ends with a call's JSON and no markup.

use serde_json::json;
use toolgate_core::Api;

use crate::support::{APIS, Host, bash};

const LS: &str = r#"{"name": "Bash", "arguments": {"command": "ls"}}"#;

#[test]
fn prose_that_ends_in_a_bare_call_gets_one_retry_and_is_no_call() {
    let tricky = r#"{"name": "Bash", "arguments": {"command": "echo \"}{\" \\"}}"#;
    for text in [
        format!("I will list the {{files, \"all.\n\n{LS}"),
        format!("Next: {tricky}\r\n"),
        format!("Now the listing.\n[{LS}]"),
    ] {
        for api in APIS {
            let mut host = Host::new(&[]);
            host.upstream.split = 3;
            host.upstream
                .script(json!([[{ "text": text }], [{ "text": bash("ls") }]]));
            assert_eq!(host.turn(api, true).commands(), ["ls"], "{text}");
            assert_eq!(host.retries(), ["unknown_call_format"]);

            host.upstream.script(json!([[{ "text": text }]]));
            let answer = host.turn(api, false);
            assert_eq!((answer.text.trim(), answer.calls.len()), (text.trim(), 0));
            assert_eq!(host.upstream.requests.len(), 2);
        }
    }
}

#[test]
fn other_json_at_the_end_of_an_answer_is_no_sign() {
    for text in [
        r#"The record is {"name": "Ann", "arguments": {}}"#.to_owned(),
        r#"The tool is {"name": "Bash", "description": "Runs.", "parameters": {"type": "object"}}"#
            .to_owned(),
        format!("A call looks like {LS}, as you see."),
        "The end ]}".to_owned(),
    ] {
        let mut host = Host::new(&[]);
        host.upstream.script(json!([[{ "text": text }]]));
        assert_eq!(host.turn(Api::Chat, false).text, text);
        assert_eq!(host.upstream.requests.len(), 1, "{text}");
    }
}
