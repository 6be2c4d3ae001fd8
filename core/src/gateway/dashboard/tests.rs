use std::collections::BTreeMap;

use super::*;

fn text(path: &str) -> &'static str {
    let (_, body) = asset(path).unwrap_or_else(|| panic!("{path} is not served"));
    str::from_utf8(body).unwrap()
}

/// What stands between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &str, close: char) -> Vec<&'a str> {
    text.split(open)
        .skip(1)
        .filter_map(|rest| rest.split(close).next())
        .collect()
}

/// Each message of a language, with the names of its placeholders.
fn messages(language: &str) -> BTreeMap<&'static str, Vec<&'static str>> {
    let lines = text(&format!("/dashboard/locales/{language}.js")).lines();
    let messages = lines.filter_map(|line| line.strip_prefix("  \"")?.split_once("\": "));
    let placeholders = |message| {
        let mut names = between(message, "{", '}');
        names.retain(|name| name.chars().all(char::is_alphabetic));
        names.sort_unstable();
        names.dedup();
        names
    };
    messages
        .map(|(key, message)| (key, placeholders(message)))
        .collect()
}

#[test]
fn serves_only_its_own_files() {
    let (headers, _) = asset("/").unwrap();
    assert_eq!(
        headers.get("content-type"),
        Some("text/html; charset=utf-8")
    );
    assert!(
        headers
            .get("content-security-policy")
            .unwrap()
            .starts_with("default-src 'none'")
    );
    for path in [
        "",
        "/app.js",
        "/dashboard/",
        "/dashboard/../mod.rs",
        "/v1/models",
    ] {
        assert!(asset(path).is_none(), "{path}");
    }
}

#[test]
fn every_link_and_import_is_served() {
    for name in between(text("/"), "=\"dashboard/", '"') {
        text(&format!("/dashboard/{name}"));
    }
    for (name, source) in FILES {
        let folder = name
            .rsplit_once('/')
            .map_or(String::new(), |(folder, _)| format!("{folder}/"));
        for import in between(source, " from \"", '"') {
            match import.strip_prefix("../") {
                Some(above) => text(&format!("/dashboard/{above}")),
                None => text(&format!(
                    "/dashboard/{folder}{}",
                    import.trim_start_matches("./")
                )),
            };
        }
    }
}

#[test]
fn no_script_turns_text_into_markup() {
    for (name, source) in FILES {
        for sink in [
            "innerHTML",
            "outerHTML",
            "insertAdjacentHTML",
            "document.write",
            "eval(",
        ] {
            assert!(!source.contains(sink), "{name} uses {sink}");
        }
    }
}

#[test]
fn every_language_has_every_message() {
    let english = messages("en");
    assert_eq!(messages("zh"), english);
    assert_eq!(messages("ru"), english);
    for (name, source) in FILES {
        for open in ["data-text=\"", "data-label=\"", " t(\"", "(t(\""] {
            for key in between(source, open, '"') {
                assert!(
                    english.contains_key(key),
                    "{name} uses the unknown message {key}"
                );
            }
        }
    }
}
