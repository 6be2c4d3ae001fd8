use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolgate_parser::*;

pub(crate) const TOOLS: &str = include_str!("../../../../fixtures/tools.json");
pub(crate) const LS: &str = r#"{"command": "ls"}"#;

/// A round's events, with the cuts between pieces of text taken out.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outcome {
    pub(crate) events: Vec<Event<'static>>,
}

impl Outcome {
    pub(crate) fn drain(&mut self, parser: &mut Parser) {
        while let Some(event) = parser.poll() {
            match (self.events.last_mut(), event) {
                (Some(Event::Text(all)), Event::Text(more)) => all.to_mut().push_str(&more),
                (Some(Event::Reasoning(all)), Event::Reasoning(more)) => {
                    all.to_mut().push_str(&more)
                }
                (_, event) => self.events.push(event.into_owned()),
            }
        }
    }

    fn all<'a, T, C: FromIterator<T>>(
        &'a self,
        pick: impl FnMut(&'a Event<'static>) -> Option<T>,
    ) -> C {
        self.events.iter().filter_map(pick).collect()
    }

    pub(crate) fn text(&self) -> String {
        self.all(|event| {
            if let Event::Text(text) = event {
                Some(&**text)
            } else {
                None
            }
        })
    }

    pub(crate) fn reasoning(&self) -> String {
        self.all(|event| {
            if let Event::Reasoning(text) = event {
                Some(&**text)
            } else {
                None
            }
        })
    }

    pub(crate) fn calls(&self) -> Vec<&Call> {
        self.all(|event| {
            if let Event::Call(call) = event {
                Some(call)
            } else {
                None
            }
        })
    }

    pub(crate) fn arguments(&self) -> Vec<&str> {
        self.calls()
            .iter()
            .map(|call| call.arguments.as_str())
            .collect()
    }

    pub(crate) fn values(&self) -> Vec<Value> {
        self.arguments()
            .iter()
            .map(|json| serde_json::from_str(json).unwrap())
            .collect()
    }

    pub(crate) fn rejections(&self) -> Vec<&Rejection> {
        self.all(|event| {
            if let Event::Rejected(rejection) = event {
                Some(rejection)
            } else {
                None
            }
        })
    }

    pub(crate) fn verdicts(&self) -> Vec<Verdict> {
        self.rejections()
            .iter()
            .map(|rejection| rejection.verdict)
            .collect()
    }

    pub(crate) fn cut(&self) -> Option<Cut> {
        self.events.iter().find_map(|event| {
            if let Event::Cut(cut) = event {
                Some(*cut)
            } else {
                None
            }
        })
    }

    pub(crate) fn end(&self) -> &End {
        match self.events.last() {
            Some(Event::End(end)) => end,
            _ => panic!("no end: {self:?}"),
        }
    }

    /// The arguments of each call that was left out, and why it was.
    pub(crate) fn left_out(&self) -> Vec<(&str, LeftOutReason)> {
        let calls = self.end().summary.left_out.iter();
        calls.map(|call| (&*call.arguments, call.reason)).collect()
    }

    pub(crate) fn fault(&self) -> Option<RetryReason> {
        self.end().fault.as_ref().map(|fault| fault.reason)
    }

    pub(crate) fn error(&self) -> &Error {
        match self.events.last() {
            Some(Event::Failed(error)) => error,
            _ => panic!("no failure: {self:?}"),
        }
    }
}

/// How a parser is made, and how its input ends.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) dialect: Dialect,
    pub(crate) tools: Tools,
    pub(crate) options: ParserOptions,
    /// `None` leaves the stream open.
    pub(crate) stop: Option<Stop>,
}

pub(crate) fn setup() -> Setup {
    static PARSED: std::sync::LazyLock<Tools> =
        std::sync::LazyLock::new(|| Tools::from_json(TOOLS).unwrap());
    Setup {
        dialect: Dialect::OpenAi,
        tools: PARSED.clone(),
        options: ParserOptions::default(),
        stop: Some(Stop::EndTurn),
    }
}

/// What `answer` gives with the usual setup.
pub(crate) fn read(answer: &str) -> Outcome {
    setup().read(answer)
}

pub(crate) fn block(name: &str, arguments: &str) -> String {
    format!("[TOOL CALL]\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n[END TOOL CALL]")
}

pub(crate) fn echo(number: usize) -> String {
    format!(r#"{{"command": "echo {number}"}}"#)
}

/// An OpenAI frame with one fragment of a call.
pub(crate) fn fragment(
    index: impl Into<Value>,
    id: &str,
    name: &str,
    arguments: impl Into<Value>,
) -> Value {
    let (index, arguments) = (index.into(), arguments.into());
    delta(
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
    )
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

pub(crate) fn content(text: &str) -> Value {
    delta(json!({"content": text}))
}

pub(crate) fn thought(text: &str) -> Value {
    delta(json!({"reasoning_content": text}))
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

pub(crate) fn body(frames: &[Value]) -> String {
    frames
        .iter()
        .map(|frame| format!("data: {frame}\n\n"))
        .collect()
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// `text` in pieces of `sizes` characters, taken in turn.
pub(crate) fn pieces<'a>(mut text: &'a str, sizes: &[usize]) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    for &size in sizes.iter().cycle() {
        if text.is_empty() {
            break;
        }
        let (piece, rest) = text.split_at(
            text.char_indices()
                .nth(size)
                .map_or(text.len(), |(at, _)| at),
        );
        pieces.push(piece);
        text = rest;
    }
    pieces
}

impl Setup {
    pub(crate) fn with(mut self, change: impl FnOnce(&mut ParserOptions)) -> Self {
        change(&mut self.options);
        self
    }

    pub(crate) fn tools(self, json: &str) -> Self {
        Self {
            tools: Tools::from_json(json).unwrap(),
            ..self
        }
    }

    pub(crate) fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    pub(crate) fn stop(self, stop: Stop) -> Self {
        Self {
            stop: Some(stop),
            ..self
        }
    }

    pub(crate) fn left_open(self) -> Self {
        Self { stop: None, ..self }
    }

    pub(crate) fn parser(&self) -> Parser {
        Parser::new(self.dialect, self.tools.clone(), self.options.clone())
    }

    /// Reads `answer` whole and in small pieces, which must agree.
    pub(crate) fn read(&self, answer: &str) -> Outcome {
        let whole = self.read_in(answer, &[usize::MAX]);
        for size in [1, 3] {
            assert_eq!(
                self.read_in(answer, &[size]),
                whole,
                "{answer:?} in pieces of {size}"
            );
        }
        whole
    }

    pub(crate) fn read_in(&self, answer: &str, sizes: &[usize]) -> Outcome {
        let (mut parser, mut outcome) = (self.parser(), Outcome::default());
        for piece in pieces(answer, sizes) {
            parser.feed_text(piece);
            outcome.drain(&mut parser);
        }
        if let Some(stop) = &self.stop {
            parser.finish_with(stop.clone());
        }
        outcome.drain(&mut parser);
        outcome
    }

    pub(crate) fn frames(&self, frames: &[Value]) -> Outcome {
        self.bytes(body(frames).as_bytes())
    }

    /// Reads a response's body whole and byte by byte, which must agree.
    pub(crate) fn bytes(&self, body: &[u8]) -> Outcome {
        let whole = self.bytes_in(body, body.len().max(1));
        assert_eq!(self.bytes_in(body, 1), whole);
        whole
    }

    pub(crate) fn bytes_in(&self, body: &[u8], size: usize) -> Outcome {
        let (mut parser, mut outcome) = (self.parser(), Outcome::default());
        for read in body.chunks(size) {
            parser.feed(read);
            outcome.drain(&mut parser);
        }
        if self.stop.is_some() {
            parser.finish();
        }
        outcome.drain(&mut parser);
        outcome
    }
}
