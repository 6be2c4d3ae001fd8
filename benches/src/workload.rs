//! One round's bytes, and what a parser must make of them.

use serde_json::Value;

use crate::{Content, Shape, TOOL, size_name, tokens};

const TOKEN_BYTES: usize = 4;

/// Snapshots repeat the arguments, so at one for each token a 1 MiB call would be a stream of 128 GiB.
const SNAPSHOTS: usize = 256;

/// What a parser delivered.
#[derive(Debug, Default)]
pub struct Output {
    /// The prose.
    pub text: String,
    /// Each call's name and arguments.
    pub calls: Vec<(String, String)>,
}

impl Output {
    /// Whether both have the same prose and calls, however the arguments' JSON is spaced.
    pub fn matches(&self, other: &Self) -> bool {
        let calls = |output: &Self| -> Vec<(String, Option<Value>)> {
            output
                .calls
                .iter()
                .map(|(name, json)| (name.clone(), serde_json::from_str(json).ok()))
                .collect()
        };
        self.text == other.text && calls(self) == calls(other)
    }
}

/// A response's body, which arrives one frame to a read, as it does from a model that is generating.
#[derive(Debug)]
pub struct Workload {
    /// `content/size/shape`.
    pub name: String,
    /// What the model says.
    pub content: Content,
    /// How the server frames it.
    pub shape: Shape,
    /// The whole body.
    pub body: Vec<u8>,
    /// What a parser must deliver.
    pub expected: Output,
    frame_ends: Vec<usize>,
}

impl Workload {
    /// What each workload is made from: prose in every shape, and calls of 1 KiB, 100 KiB and 1 MiB.
    pub fn all() -> Vec<(Content, usize, Shape)> {
        let mut all = Vec::from(Shape::ALL.map(|shape| (Content::Prose, 16 << 10, shape)));
        for content in [
            Content::Json,
            Content::Xml,
            Content::Deltas,
            Content::Snapshots,
        ] {
            let shapes: &[Shape] = match content {
                Content::Snapshots => &[Shape::Qwen],
                Content::Deltas => &[Shape::OpenAi, Shape::LlamaCpp, Shape::Usage, Shape::Padding],
                _ => &Shape::ALL,
            };
            for (at, &shape) in shapes.iter().enumerate() {
                // Growth with size does not depend on the envelope, so one shape shows it.
                let sizes: &[usize] = if at == 0 {
                    &[1 << 10, 100 << 10, 1 << 20]
                } else {
                    &[1 << 10]
                };
                all.extend(sizes.iter().map(|&bytes| (content, bytes, shape)));
            }
        }
        all
    }

    /// The name that [`new`](Self::new) would give, without building the stream.
    pub fn name(content: Content, bytes: usize, shape: Shape) -> String {
        format!("{}/{}/{}", content.name(), size_name(bytes), shape.name())
    }

    /// About `bytes` bytes of `content` in 4-byte tokens.
    pub fn new(content: Content, bytes: usize, shape: Shape) -> Self {
        let (generated, expected) = content.generate(bytes);
        let name = Self::name(content, bytes, shape);
        let mut workload = Self {
            name,
            content,
            shape,
            expected,
            body: Vec::new(),
            frame_ends: Vec::new(),
        };
        let deltas = deltas(content, &generated);
        workload.push(&shape.opening());
        for (number, members) in deltas.iter().enumerate() {
            workload.push(&shape.frame(number + 1, members, None));
        }
        let reason = if content == Content::Deltas {
            "tool_calls"
        } else {
            "stop"
        };
        workload.push(&shape.frame(deltas.len(), r#""content":"""#, Some(reason)));
        if shape != Shape::Qwen {
            workload.push("[DONE]");
        }
        workload
    }

    /// The body, frame by frame.
    pub fn reads(&self) -> impl Iterator<Item = &[u8]> {
        self.frame_ends.iter().scan(0, |start, &end| {
            Some(&self.body[std::mem::replace(start, end)..end])
        })
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.frame_ends.len()
    }

    fn push(&mut self, data: &str) {
        self.body
            .extend_from_slice(format!("data: {data}\n\n").as_bytes());
        self.frame_ends.push(self.body.len());
    }
}

/// The members of each frame's `delta` object.
fn deltas(content: Content, generated: &str) -> Vec<String> {
    let quoted = || tokens(generated, TOKEN_BYTES).into_iter().map(Value::from);
    match content {
        Content::Prose | Content::Json | Content::Xml => quoted()
            .map(|token| format!(r#""content":{token}"#))
            .collect(),
        Content::Deltas => {
            let opening = format!(
                r#""tool_calls":[{{"index":0,"id":"call_1","type":"function","function":{{"name":"{TOOL}","arguments":""}}}}]"#
            );
            let piece = |token| {
                format!(r#""tool_calls":[{{"index":0,"function":{{"arguments":{token}}}}}]"#)
            };
            std::iter::once(opening)
                .chain(quoted().map(piece))
                .collect()
        }
        Content::Snapshots => {
            let snapshot = |number: usize| {
                let end = generated.ceil_char_boundary(generated.len() * number / SNAPSHOTS);
                let arguments = Value::from(&generated[..end]);
                format!(
                    r#""content":"","function_call":{{"name":"{TOOL}","arguments":{arguments}}}"#
                )
            };
            // Qwen sends the last one twice.
            (1..=SNAPSHOTS).chain([SNAPSHOTS]).map(snapshot).collect()
        }
    }
}
