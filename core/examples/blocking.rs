//! A small agent with no async anywhere: `Run` over a blocking HTTP client.
//!
//! ```text
//! UPSTREAM_URL=http://127.0.0.1:8080/v1 cargo run -p toolgate-core --example blocking -- \
//!     MODEL "What does Cargo.toml say?" [HISTORY_FILE]
//! ```
//!
//! Settings come from the gateway's variables. The model may list and read files below the current
//! folder. For an https upstream, turn on ureq's `rustls` feature.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs, thread};

use serde_json::{Value, json};
use toolgate_core::Time;
use toolgate_core::gateway::Settings;
use toolgate_core::http::{Headers, Request};
use toolgate_core::run::{Action, Dispatch, History, Outcome, Run, RunOptions};

/// A blocked read cannot heed the run's deadline, so the HTTP client has a limit of its own.
const ROUND_LIMIT: Duration = Duration::from_secs(600);

fn main() -> ExitCode {
    answer()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn answer() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let (model, question) = arguments
        .next()
        .zip(arguments.next())
        .ok_or("give MODEL QUESTION [HISTORY_FILE]")?;
    let file = arguments.next().map(PathBuf::from);
    let settings = Settings::from_lookup(|variable| env::var(variable).ok())?;

    let mut history = match &file {
        Some(file) if file.exists() => History::from_json(&fs::read_to_string(file)?)?,
        _ => History::default(),
    };
    history.push_user(&question);
    let seed = RandomState::new().hash_one(());
    let mut run = Run::new(
        &request(&model),
        history,
        &settings,
        RunOptions::default(),
        seed,
        now(),
    )?;
    let outcome = drive(&mut run);

    // However the run ended, this is safe to store and to go on from.
    if let Some(file) = file {
        let draft = file.with_added_extension("new");
        fs::write(&draft, run.history().to_json())?;
        fs::rename(draft, file)?;
    }
    match outcome? {
        Outcome::Answered { text, .. } => println!("{text}"),
        Outcome::Failed(error) => return Err(error.into()),
        other => return Err(format!("the run stopped with no answer: {other:?}").into()),
    }
    Ok(())
}

fn drive(run: &mut Run) -> Result<Outcome, toolgate_core::Error> {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0);
    let client: ureq::Agent = config.timeout_global(Some(ROUND_LIMIT)).build().into();
    let mut upstream = None;
    let mut buffer = [0; 16 << 10];
    loop {
        while let Some(action) = run.poll_action() {
            match action {
                Action::Send(request) => match send(&client, request) {
                    Ok((status, headers, body)) => {
                        upstream = Some(body);
                        run.handle_upstream_head(status, &headers, now());
                    }
                    Err(error) => run.handle_upstream_failure(&error.to_string(), now()),
                },
                Action::CloseUpstream => upstream = None,
                Action::Dispatch(call) => {
                    let result = use_tool(&call).map_err(|error| error.to_string());
                    run.handle_result(&call.id, result.as_deref().map_err(String::as_str), now())?;
                }
                Action::Entry(entry) => eprintln!("{:>9}  {}", entry.kind, entry.text),
                Action::Done(outcome) => return Ok(outcome),
                _ => {}
            }
        }
        let wait = run.poll_wait();
        let read = match &mut upstream {
            Some(body) if wait.upstream => Some(body.read(&mut buffer)),
            _ => None,
        };
        match read {
            Some(Ok(0)) => run.handle_upstream_end(now()),
            Some(Ok(count)) => run.handle_upstream_bytes(&buffer[..count], now()),
            Some(Err(error)) => run.handle_upstream_failure(&error.to_string(), now()),
            None => {
                thread::sleep(wait.deadline.unwrap_or_default().since(now()));
                run.handle_timeout(now());
            }
        }
    }
}

fn send(
    client: &ureq::Agent,
    request: Request,
) -> Result<(u16, Headers, impl Read + use<>), ureq::Error> {
    let start = ureq::http::Request::builder()
        .method(request.method)
        .uri(&request.url);
    let head = request
        .headers
        .iter()
        .fold(start, |head, (name, value)| head.header(name, value));
    let (head, body) = client.run(head.body(request.body)?)?.into_parts();
    let headers = head
        .headers
        .iter()
        .filter_map(|(name, value)| Some((name, value.to_str().ok()?)));
    Ok((head.status.as_u16(), headers.collect(), body.into_reader()))
}

fn now() -> Time {
    Time::default()
        + SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
}

fn request(model: &str) -> String {
    let schema =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let tools = json!([
        {"name": "list", "description": "Lists a folder. The current one is \".\".", "input_schema": schema},
        {"name": "read", "description": "Reads a text file.", "input_schema": schema},
    ]);
    json!({"model": model, "max_tokens": 1024, "tools": tools}).to_string()
}

fn use_tool(call: &Dispatch) -> io::Result<String> {
    let arguments: Value = serde_json::from_str(&call.arguments)?;
    let path = Path::new(arguments["path"].as_str().unwrap_or_default()).canonicalize()?;
    if !path.starts_with(Path::new(".").canonicalize()?) {
        return Err(io::Error::other("that path is outside the current folder"));
    }
    match call.name.as_str() {
        "list" => fs::read_dir(path)?
            .map(|entry| Ok(format!("{}\n", entry?.file_name().display())))
            .collect(),
        _ => fs::read_to_string(path),
    }
}
