//! Each way of turning a round's bytes into prose and calls.
//!
//! A peer is told which format to expect; toolgate looks for all of them. Tools are prepared outside
//! the timed part, and a parser is made inside it, once for each round.

use dynamo_parsers::tool_calling::jail::{Annotated, apply_tool_calling_jail};
use dynamo_protocols::types::{ChatCompletionMessageContent, CreateChatCompletionStreamResponse};
use futures::executor::block_on;
use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use sse_core::SseDecoder;
use toolgate_benches::{Content, Output, SCHEMA, TOOL, Workload};

use crate::frames::decode;

pub type Reads = Box<dyn Iterator<Item = &'static [u8]> + Send>;
pub type Pipeline = Box<dyn Fn(Reads) -> Output>;

/// Gives `None` for a stream that it has no parser for.
type Prepare = fn(&Workload) -> Option<Pipeline>;

pub const PIPELINES: [(&str, Prepare); 5] = [
    ("toolgate", toolgate),
    ("sse-core + serde_json", frames_only),
    ("+ tool-parser", tool_parser),
    ("+ dynamo-parsers", dynamo),
    ("+ dynamo-parsers-v2", dynamo_v2),
];

fn toolgate(workload: &Workload) -> Option<Pipeline> {
    let dialect = workload.shape.dialect();
    let tools = toolgate_benches::tools();
    Some(Box::new(move |reads| {
        toolgate_benches::parse(dialect, &tools, reads)
    }))
}

/// Joins prose and native arguments, and checks nothing. A call written as text stays text.
fn frames_only(_: &Workload) -> Option<Pipeline> {
    Some(Box::new(|reads| {
        let mut decoder = SseDecoder::new();
        let mut output = Output::default();
        for read in reads {
            decode(&mut decoder, read, |delta| {
                output.text.push_str(&delta.content);
                if let Some([call]) = delta.tool_calls {
                    add_call_piece(&mut output, call.function.name, &call.function.arguments);
                }
            });
        }
        output
    }))
}

fn tool_parser(workload: &Workload) -> Option<Pipeline> {
    let tool = json!({"type": "function", "function": {"name": TOOL, "parameters": schema()}});
    let tools: [openai_protocol::common::Tool; 1] =
        [serde_json::from_value(tool).expect("the tool is valid")];
    let create: fn() -> Box<dyn tool_parser::ToolParser> = match workload.content {
        Content::Prose | Content::Json => || Box::new(tool_parser::QwenParser::new()),
        Content::Xml => || Box::new(tool_parser::parsers::QwenXmlParser::new()),
        Content::Deltas | Content::Snapshots => return None,
    };
    // Making one compiles regular expressions, so its users keep a pool and reset them.
    let parser = std::cell::RefCell::new(create());
    Some(Box::new(move |reads| {
        let mut decoder = SseDecoder::new();
        let mut output = Output::default();
        let mut parser = parser.borrow_mut();
        parser.reset();
        for read in reads {
            decode(&mut decoder, read, |delta| {
                let result = parser
                    .parse_incremental(&delta.content, &tools)
                    .now_or_never();
                let Some(Ok(result)) = result else { return };
                output.text.push_str(&result.normal_text);
                for call in result.calls {
                    add_call_piece(&mut output, call.name.as_deref(), &call.parameters);
                }
            });
        }
        output.text.push_str(&parser.take_unstreamed_normal_text());
        for call in parser.get_unstreamed_tool_args().unwrap_or_default() {
            add_call_piece(&mut output, call.name.as_deref(), &call.parameters);
        }
        output
    }))
}

fn dynamo(workload: &Workload) -> Option<Pipeline> {
    let format = match workload.content {
        Content::Prose | Content::Json => "hermes",
        Content::Xml => "qwen3_coder",
        Content::Deltas | Content::Snapshots => return None,
    };
    let tool = dynamo_parsers::ToolDefinition {
        name: TOOL.into(),
        parameters: Some(schema()),
        strict: None,
    };
    // It takes whole chunks. Empty strings make the cheapest one that can be given to it.
    let blank = json!({"id": "", "object": "", "model": "", "created": 0, "choices": [{"index": 0, "delta": {}}]});
    let blank: CreateChatCompletionStreamResponse =
        serde_json::from_value(blank).expect("the chunk is valid");
    Some(Box::new(move |reads| {
        let mut decoder = SseDecoder::new();
        let blank = blank.clone();
        let chunks = reads.map(move |read| {
            let mut chunk = blank.clone();
            decode(&mut decoder, read, |delta| {
                chunk.choices[0].delta.content =
                    Some(ChatCompletionMessageContent::Text(delta.content.into()));
            });
            Annotated {
                data: Some(chunk),
                id: None,
                event: None,
                comment: None,
                error: None,
            }
        });
        let tools = Some(vec![tool.clone()]);
        let jailed = apply_tool_calling_jail(
            Some(format.into()),
            None,
            tools,
            false,
            stream::iter(chunks),
        );
        block_on(jailed.fold(Output::default(), async |mut output, chunk| {
            for choice in chunk.data.into_iter().flat_map(|chunk| chunk.choices) {
                if let Some(ChatCompletionMessageContent::Text(text)) = choice.delta.content {
                    output.text.push_str(&text);
                }
                for call in choice
                    .delta
                    .tool_calls
                    .into_iter()
                    .flatten()
                    .filter_map(|call| call.function)
                {
                    add_call_piece(
                        &mut output,
                        call.name.as_deref(),
                        &call.arguments.unwrap_or_default(),
                    );
                }
            }
            output
        }))
    }))
}

fn dynamo_v2(workload: &Workload) -> Option<Pipeline> {
    if !matches!(workload.content, Content::Prose | Content::Xml) {
        return None;
    }
    let tools = [dynamo_parsers_v2::Tool {
        name: TOOL.into(),
        description: None,
        parameters: schema(),
        strict: None,
    }];
    Some(Box::new(move |reads| {
        let mut parser = dynamo_parsers_v2::create_tool_parser_for_family("qwen3_coder", &tools)
            .expect("the family exists");
        let mut decoder = SseDecoder::new();
        let mut output = Output::default();
        let mut add = |result: dynamo_parsers_v2::ToolParseResult| {
            output.text.push_str(&result.normal_text);
            for call in result.calls {
                add_call_piece(&mut output, call.name.as_deref(), &call.arguments);
            }
        };
        for read in reads {
            decode(&mut decoder, read, |delta| {
                add(parser.push(&delta.content).unwrap_or_default())
            });
        }
        add(parser.finish().unwrap_or_default());
        output
    }))
}

/// A name opens a call, and arguments extend the open one.
fn add_call_piece(output: &mut Output, name: Option<&str>, arguments: &str) {
    output
        .calls
        .extend(name.map(|name| (name.to_owned(), String::new())));
    if let Some((_, so_far)) = output.calls.last_mut() {
        so_far.push_str(arguments);
    }
}

fn schema() -> Value {
    serde_json::from_str(SCHEMA).expect("the schema is JSON")
}
