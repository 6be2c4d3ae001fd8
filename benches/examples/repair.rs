//! Repairs the call's arguments on standard input, with `toolgate` or with `jsonrepair`, and prints
//! nothing for a refusal. `repair.py` runs it.

use std::error::Error;

use serde_json::json;
use toolgate_core::{Dialect, Event, Parser, ParserOptions, Tools};

const TOOLS: &str =
    r#"{"Write": {"properties": {"file_path": {}, "content": {}}, "required": ["content"]}}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = std::io::read_to_string(std::io::stdin())?;
    let repaired = if std::env::args().any(|argument| argument == "jsonrepair") {
        jsonrepair::repair_json(&arguments, &jsonrepair::Options::default()).ok()
    } else {
        through_the_gate(&arguments, Tools::from_json(TOOLS)?)
    };
    print!("{}", repaired.unwrap_or_default());
    Ok(())
}

fn through_the_gate(arguments: &str, tools: Tools) -> Option<String> {
    let call = json!({"function": {"name": "Write", "arguments": arguments}});
    let frame = json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]});
    let mut parser = Parser::new(Dialect::OpenAi, tools, ParserOptions::default());
    parser.feed(format!("data: {frame}\n\ndata: [DONE]\n\n").as_bytes());
    match parser.poll()? {
        Event::Call(call) => Some(call.arguments),
        _ => None,
    }
}
