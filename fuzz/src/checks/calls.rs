//! Checks that the calls of one round or reply are declared, whole and within the cap.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::input::TOOLS_JSON;

static SCHEMAS: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(TOOLS_JSON).unwrap());

/// Checks calls that must have passed the gate. `calls` are names and arguments.
pub fn check(calls: &[(String, String)], cap: usize) {
    check_whole(calls, cap);
    for (name, arguments) in calls {
        check_gate(name, arguments);
    }
}

/// Checks what holds even for calls that were handed over.
pub fn check_whole(calls: &[(String, String)], cap: usize) {
    assert!(
        calls.len() <= cap,
        "{} calls passed a cap of {cap}",
        calls.len()
    );
    for call in calls {
        assert!(
            is_object(&call.1),
            "the arguments are not a JSON object: {}",
            call.1
        );
        let times = calls.iter().filter(|other| *other == call).count();
        assert!(times <= 8, "{call:?} was delivered {times} times");
    }
}

fn check_gate(name: &str, arguments: &str) {
    let schema = SCHEMAS
        .get(name)
        .unwrap_or_else(|| panic!("{name:?} is not declared"));
    // A key with a lone surrogate is JSON, but no Rust string.
    let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(arguments) else {
        return;
    };
    for key in schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        let present = members.get(key).is_some_and(|value| value.get() != "null");
        assert!(present, "{name} lacks {key}: {arguments}");
    }
}

pub fn is_object(json: &str) -> bool {
    serde_json::from_str::<&RawValue>(json).is_ok_and(|value| value.get().starts_with('{'))
}
