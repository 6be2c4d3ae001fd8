//! The doctor's findings, in plain words.

use super::probe::ProbeResult;
use crate::agents::recipe::known::BUILT_IN;
use crate::agents::shell;
use crate::config::UPSTREAM_DIALECT;
use crate::upstreams::{MODEL_LIST, Model, ModelServer};
use crate::{Channel, ToolMode};

const MODELS_SHOWN: usize = 20;

pub(super) const OK: &str = "ok";
pub(super) const WARN: &str = "warn";
pub(super) const FAIL: &str = "FAIL";

/// One line. It may quote the upstream, so control characters are taken out.
pub(super) fn finding(mark: &str, topic: &str, words: &str) -> String {
    format!("{mark:<5} {topic:<13} {words}").replace(char::is_control, " ")
}

pub(super) fn models(listed: &[Model]) -> String {
    let describe = |model: &Model| match model.context_window {
        Some(window) => format!("{} ({window} tokens)", model.id),
        None => model.id.clone(),
    };
    let mut names: Vec<String> = listed.iter().take(MODELS_SHOWN).map(describe).collect();
    if listed.len() > MODELS_SHOWN {
        names.push(format!("and {} more", listed.len() - MODELS_SHOWN));
    }
    match listed {
        [] => finding(WARN, "models", "the server lists none"),
        _ => finding(OK, "models", &names.join(", ")),
    }
}

pub(super) fn window(model: &Model) -> String {
    let id = &model.id;
    let Some(window) = model.context_window else {
        let words = format!(
            "the server gives no size for {id}: pass --context-window, so that agents compact in time"
        );
        return finding(WARN, "context", &words);
    };
    let cramped = BUILT_IN.iter().filter(|agent| window < agent.min_window);
    let names: Vec<&str> = cramped.map(|agent| agent.title.as_str()).collect();
    if names.is_empty() {
        return finding(OK, "context", &format!("{id} has {window} tokens"));
    }
    let who = if names.len() > BUILT_IN.len() / 2 {
        "most agents".into()
    } else {
        names.join(" or ")
    };
    let words = format!(
        "{id} has {window} tokens, too few for {who}: raise it on the server, to 65536 if you can"
    );
    finding(WARN, "context", &words)
}

/// A line for each fact that is known of the model, with its source.
pub(super) fn facts(upstream: &ModelServer, model: &Model) -> Vec<String> {
    let mut lines = Vec::new();
    for fact in upstream.facts_in_force(&model.id) {
        let value = match fact.value.as_bool() {
            Some(true) => "yes".into(),
            Some(false) => "no".into(),
            None => fact.value.to_string(),
        };
        let source = if fact.source == MODEL_LIST {
            "model list"
        } else {
            fact.source
        };
        let name = fact.name.replace('_', " ");
        lines.push(finding(OK, "fact", &format!("{name}: {value} ({source})")));
    }
    lines
}

pub(super) fn outcome(topic: &str, mode: ToolMode, outcome: &ProbeResult) -> String {
    let (mark, words) = match outcome {
        ProbeResult::Called(Channel::Text(format) | Channel::Reasoning(format))
            if mode == ToolMode::Native =>
        {
            let words = format!(
                "the server left the call in the text ({format} format); toolgate recovers it"
            );
            (OK, words)
        }
        ProbeResult::Called(_) => (OK, "the model made the test call".into()),
        ProbeResult::Looped => (
            OK,
            "the server took the model's own call back, with its result".into(),
        ),
        ProbeResult::Refused(rejection) => (
            WARN,
            format!(
                "the model's call was refused ({}): {}",
                rejection.verdict, rejection.detail
            ),
        ),
        ProbeResult::ToolsDropped => (
            WARN,
            "no call: the model's chat template seems to leave the tools out; use --tools prompt"
                .into(),
        ),
        ProbeResult::OutOfTokens => (
            WARN,
            "no call: the model ran out of tokens before it answered".into(),
        ),
        ProbeResult::Talked(text) => (WARN, format!("no call: the model answered {text:?}")),
        ProbeResult::Failed(error) => (FAIL, error.message.clone()),
    };
    finding(mark, topic, &words)
}

/// The quirks that the model list and the turns have shown.
pub(super) fn lesson(upstream: &ModelServer, model: &Model) -> String {
    match upstream.quirks_for(&model.id) - upstream.profile.quirks {
        learnt if learnt.is_empty() => finding(
            OK,
            "learnt",
            "nothing: the server takes requests as they are",
        ),
        learnt => finding(
            OK,
            "learnt",
            &format!("{learnt} (a gateway learns the same; set --upstream-quirks to keep it)"),
        ),
    }
}

/// The command that starts an agent with what was found to work.
pub(super) fn advice(
    upstream: &ModelServer,
    name: &str,
    model: &Model,
    mode: ToolMode,
    channel: Channel,
) -> String {
    let query = if upstream.query.is_some() {
        "?QUERY"
    } else {
        ""
    };
    let mut flags = vec![("--upstream", format!("{}{query}", upstream.url))];
    if Some(upstream.dialect.as_str()) != UPSTREAM_DIALECT.default {
        flags.push(("--dialect", upstream.dialect.to_string()));
    }
    flags.push(("--tools", mode.to_string()));
    if needs_text_calls(upstream, mode, channel) {
        flags.push(("--text-calls", "true".into()));
    }
    if upstream.context_window.is_some() || model.context_window.is_none() {
        flags.push((
            "--context-window",
            model
                .context_window
                .map_or("TOKENS".into(), |window| window.to_string()),
        ));
    }
    flags.push(("--model", name.replace(char::is_control, "")));
    let words: Vec<String> = flags
        .into_iter()
        .flat_map(|(flag, value)| [flag.into(), value])
        .collect();
    let key = if upstream.key.is_some() {
        ", with UPSTREAM_API_KEY set"
    } else {
        ""
    };
    format!(
        "\nStart an agent (`toolgate launch --help` lists them){key}:\n\n  toolgate launch claude {}",
        shell::join(&words)
    )
}

/// What to change in the config file.
pub(super) fn config_advice(upstream: &ModelServer, mode: ToolMode, channel: Channel) -> String {
    let add = |line: &str| {
        finding(
            WARN,
            "config",
            &format!("add {line} to [upstreams.{}]", upstream.name),
        )
    };
    if needs_text_calls(upstream, mode, channel) && !upstream.reads_text_calls() {
        add("text_calls = true")
    } else if mode == upstream.tool_mode {
        finding(OK, "config", "it works as it is")
    } else {
        add(&format!("tools = \"{mode}\""))
    }
}

fn needs_text_calls(upstream: &ModelServer, mode: ToolMode, channel: Channel) -> bool {
    channel != Channel::Native && !upstream.profile.leaks_calls && mode == ToolMode::Native
}

pub(super) const NO_CALL: &str =
    "\nNo test call got through. Choose a model that was trained to call tools.";
