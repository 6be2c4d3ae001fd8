//! The scenes of the demo, each a model server's reply with one common fault.

use toolgate_core::Dialect;

/// One turn: a fault, and what the model server sends in each round.
pub(super) struct Scene {
    pub(super) title: &'static str,
    pub(super) dialect: Dialect,
    pub(super) rounds: Vec<Vec<SceneStep>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum SceneStep {
    Text(String),
    /// A Qwen frame with all of a native call's arguments so far.
    Snapshot {
        name: &'static str,
        arguments: &'static str,
    },
    /// The result frame by which Qwen's platform says that a client's tool does not exist.
    NoSuchTool(&'static str),
}

pub(super) fn all() -> Vec<Scene> {
    let scene = |title, rounds| Scene {
        title,
        dialect: Dialect::OpenAi,
        rounds,
    };
    let bash = |command: &str| {
        block(&format!(
            r#"{{"name":"Bash","arguments":{{"command":"{command}"}}}}"#
        ))
    };
    let read = |path| {
        block(&format!(
            r#"{{"name":"Read","arguments":{{"path":"src/{path}.rs"}}}}"#
        ))
    };
    let narration = SceneStep::Text("I will read the five modules first.\n".into());
    let narrated = [narration]
        .into_iter()
        .chain(["lex", "parse", "check", "emit", "main"].map(read))
        .collect();
    let stray_brace = block(r#"{"name":"Read","arguments":{"path":"Cargo.toml"}}}"#);
    let cut_off = SceneStep::Text(
        "[TOOL CALL]\n{\"name\":\"Bash\",\"arguments\":{\"command\":\"rm -rf ./bu".into(),
    );
    vec![
        Scene {
            title: "Native calls, which the platform says do not exist (Qwen web)",
            dialect: Dialect::Qwen,
            rounds: vec![refused_native_calls()],
        },
        scene(
            "Five calls written as text, after a line of narration",
            vec![narrated],
        ),
        scene(
            "Quotes inside a command, left unescaped",
            vec![vec![bash(r#"grep -n "fn main" src/*.rs"#)]],
        ),
        scene("A stray brace after the call", vec![vec![stray_brace]]),
        scene(
            "The same call, 531 times",
            vec![vec![bash("git push"); 531]],
        ),
        scene(
            "A call that is cut off is never completed",
            vec![vec![cut_off], vec![bash("rm -rf ./build/tmp")]],
        ),
    ]
}

fn block(payload: &str) -> SceneStep {
    SceneStep::Text(format!("[TOOL CALL]\n{payload}\n[END TOOL CALL]\n"))
}

fn refused_native_calls() -> Vec<SceneStep> {
    let snapshot = |name, arguments| SceneStep::Snapshot { name, arguments };
    vec![
        snapshot("Bash", r#"{"command":"car"#),
        snapshot("Bash", r#"{"command":"cargo test"}"#),
        snapshot("Bash", r#"{"command":"cargo test"}"#),
        snapshot("Read", r#"{"path":"README.md"}"#),
        snapshot("Read", r#"{"path":"README.md"}"#),
        SceneStep::NoSuchTool("Bash"),
        SceneStep::NoSuchTool("Read"),
        SceneStep::Text("Sorry, those tools are not available to me.".into()),
    ]
}
