//! `toolgate demo`: runs the real gateway on loopback, between a scripted faulty model server and a
//! client, and prints what each side saw. It uses only the public API.

mod model;
mod scenes;
mod table;

use std::net::SocketAddr;
use std::process::ExitCode;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use toolgate::{Server, Settings};
use toolgate_host::Error;

use self::model::ScriptedModel;
use self::scenes::Scene;
use super::output::print;

const RUN: &str = "demo";
const INTRODUCTION: &str = "\
Each turn below goes through the real gateway on loopback. The model server is a script with a
common fault, and the client speaks the Anthropic API.\n";
const NEXT_STEP: &str =
    "\nWith a model of your own: toolgate serve --upstream http://127.0.0.1:8080/v1\n";

pub(crate) async fn run() -> Result<ExitCode, Error> {
    print(INTRODUCTION)?;
    for (number, scene) in (1..).zip(scenes::all()) {
        let played = play(&scene)
            .await
            .map_err(|error| Error::caused(scene.title, &*error))?;
        print(&format!("\n{number}. {}\n{played}", scene.title))?;
    }
    print(NEXT_STEP)?;
    Ok(ExitCode::SUCCESS)
}

async fn play(scene: &Scene) -> Result<String, Box<dyn std::error::Error>> {
    let model = ScriptedModel::start(scene).await?;
    let settings = Settings::from_pairs(&[
        ("UPSTREAM_URL", &format!("http://{}", model.address)),
        ("UPSTREAM_DIALECT", scene.dialect.as_str()),
        ("LISTEN_ADDRESS", "127.0.0.1:0"),
    ])?;
    let server = Server::bind(settings).await?;
    let address = server.address();
    let (stop, stopped) = oneshot::channel::<()>();
    let serving = server.serve(async { stopped.await.unwrap_or_default() });
    let asking = async {
        let _stop_when_done = stop;
        ask(address).await
    };
    let (reply, run) = tokio::join!(asking, serving).0?;
    let sides = [
        ("The model server sent", model.transcript().await),
        ("The client got", delivered(&reply)),
    ];
    Ok(table::side_by_side(&sides) + &table::footnotes(&interventions(&run)))
}

/// Sends one turn. Returns the reply and the run's timeline.
async fn ask(gateway: SocketAddr) -> Result<(Value, Value), Box<dyn std::error::Error>> {
    let tool = |name, key: &str| {
        let schema =
            json!({"type": "object", "properties": {key: {"type": "string"}}, "required": [key]});
        json!({"name": name, "input_schema": schema})
    };
    let request = json!({
        "model": model::NAME,
        "max_tokens": 32_000,
        "messages": [{"role": "user", "content": "Carry on with the task."}],
        "tools": [tool("Bash", "command"), tool("Read", "path")],
    });
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()?;
    let turn = client
        .post(format!("http://{gateway}/v1/messages"))
        .header("content-type", "application/json");
    let turn = turn.header("x-session-id", RUN).body(request.to_string());
    let reply = turn.send().await?.error_for_status()?.bytes().await?;
    let run = client
        .get(format!("http://{gateway}/api/run-progress/{RUN}"))
        .send()
        .await?
        .bytes()
        .await?;
    Ok((
        serde_json::from_slice(&reply)?,
        serde_json::from_slice(&run)?,
    ))
}

fn delivered(reply: &Value) -> Vec<String> {
    let blocks = items(&reply["content"]).map(|block| match text(&block["type"]) {
        "tool_use" => format!("call {} {}", text(&block["name"]), block["input"]),
        _ => format!("text {}", text(&block["text"]).trim()),
    });
    blocks
        .chain([format!("stop {}", text(&reply["stop_reason"]))])
        .collect()
}

fn interventions(run: &Value) -> Vec<String> {
    let notable = items(&run["entries"])
        .filter(|entry| matches!(text(&entry["kind"]), "repair" | "retry" | "cut"));
    notable
        .map(|entry| format!("{}: {}", text(&entry["kind"]), text(&entry["text"])))
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
