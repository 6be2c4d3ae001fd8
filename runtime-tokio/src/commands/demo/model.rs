//! A model server that plays one scene, and records how much of it was sent before the gateway
//! closed the connection.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use toolgate_core::Dialect;

use super::scenes::{Scene, SceneStep};

pub(super) const NAME: &str = "faulty-model";
const CHARS_PER_DELTA: usize = 6;
/// Simulates the time that a model takes. Without it, the whole scene would be sent before the
/// gateway could cut it.
const PAUSE_PER_STEP: Duration = Duration::from_millis(10);

type ScriptedBody = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

pub(super) struct ScriptedModel {
    pub(super) address: SocketAddr,
    dialect: Dialect,
    rounds: Vec<Vec<SceneStep>>,
    /// How many steps were sent in each round so far.
    sent: Mutex<Vec<usize>>,
}

impl ScriptedModel {
    pub(super) async fn start(scene: &Scene) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let model = Arc::new(Self {
            address: listener.local_addr()?,
            dialect: scene.dialect,
            rounds: scene.rounds.clone(),
            sent: Mutex::default(),
        });
        tokio::spawn(Arc::clone(&model).serve(listener));
        Ok(model)
    }

    /// What was sent, as lines of text.
    pub(super) async fn transcript(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (round, (steps, &sent)) in self
            .rounds
            .iter()
            .zip(self.sent.lock().await.iter())
            .enumerate()
        {
            if round > 0 {
                lines.push("(asked again)".into());
            }
            lines.extend(steps.iter().take(sent).map(describe));
            if sent < steps.len() {
                lines.push(format!("(closed after {sent} of {})", steps.len()));
            }
        }
        lines
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            let model = Arc::clone(&self);
            let service = service_fn(move |request| Arc::clone(&model).answer(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> hyper::Result<Response<ScriptedBody>> {
        let (head, body) = request.into_parts();
        body.collect().await?;
        let whole = |json: Value| stream::iter([json.to_string()]).boxed();
        let pieces = match head.uri.path().rsplit('/').next() {
            Some("completions") => self.round().await,
            Some("new") => whole(json!({"success": true, "data": {"id": "chat-1"}})),
            _ => whole(json!({"data": [{"id": NAME, "info": {"meta": {"chat_type": ["t2t"]}}}]})),
        };
        Ok(Response::new(StreamBody::new(
            pieces.map(|piece| Ok(Frame::data(piece.into()))).boxed(),
        )))
    }

    async fn round(self: Arc<Self>) -> BoxStream<'static, String> {
        let round = {
            let mut sent = self.sent.lock().await;
            sent.push(0);
            sent.len() - 1
        };
        let steps = self.rounds.get(round).cloned().unwrap_or_default();
        let ending = ending(self.dialect);
        let send = move |step: SceneStep| {
            let model = Arc::clone(&self);
            async move {
                tokio::time::sleep(PAUSE_PER_STEP).await;
                model.sent.lock().await[round] += 1;
                deltas(&step)
                    .into_iter()
                    .map(|delta| frame(model.dialect, delta))
                    .collect()
            }
        };
        stream::iter(steps)
            .then(send)
            .chain(stream::iter([ending]))
            .boxed()
    }
}

fn describe(step: &SceneStep) -> String {
    match step {
        SceneStep::Text(text) => text.trim_end().to_owned(),
        SceneStep::Snapshot { name, arguments } => format!("function_call {name} {arguments}"),
        SceneStep::NoSuchTool(name) => format!("function result: {}", refusal(name)),
    }
}

fn refusal(name: &str) -> String {
    format!("Tool {name} does not exists.")
}

fn deltas(step: &SceneStep) -> Vec<Value> {
    match step {
        SceneStep::Text(text) => {
            let characters: Vec<char> = text.chars().collect();
            characters
                .chunks(CHARS_PER_DELTA)
                .map(|piece| json!({"content": String::from_iter(piece)}))
                .collect()
        }
        SceneStep::Snapshot { name, arguments } => {
            vec![json!({"function_call": {"name": name, "arguments": arguments}})]
        }
        SceneStep::NoSuchTool(name) => {
            vec![json!({"role": "function", "name": name, "content": refusal(name)})]
        }
    }
}

fn frame(dialect: Dialect, mut delta: Value) -> String {
    if dialect == Dialect::Qwen {
        delta["phase"] = "answer".into();
    }
    format!(
        "data: {}\n\n",
        json!({"choices": [{"index": 0, "delta": delta}]})
    )
}

fn ending(dialect: Dialect) -> String {
    match dialect {
        Dialect::Qwen => frame(dialect, json!({"status": "finished"})),
        _ => format!(
            "data: {}\n\ndata: [DONE]\n\n",
            json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        ),
    }
}
