//! Generates what the model says in each workload, and the output that a parser must give for it.

use serde_json::Value;

use crate::Output;

/// The one declared tool.
pub const TOOL: &str = "Write";

/// Its schema.
pub const SCHEMA: &str = r#"{"type":"object","required":["file_path","content"],
    "properties":{"file_path":{"type":"string"},"content":{"type":"string"}}}"#;

const PATH: &str = "src/report.rs";

/// Markdown as agents write it, with the brackets and backticks that a marker search must look at.
const PROSE: &str = "The test fails because `parse_header` reads past the end of the buffer when the \
    length is zero. I checked the two callers, and only the second one passes an empty slice.\n\n\
    - The \"naïve\" fix is a bounds check, as [the guide](docs/guide.md) suggests.\n\
    - A better one returns early — it also saves a copy whenever n < 8.\n\n\
    After that the suite should pass, and the log will say 完成 instead of timing out. ";

const SOURCE: &str = "/// Prints each línea of the report, or 没有 if there is none.\n\
    fn print_report(rows: &[Row], width: usize) -> Result<(), Error> {\n    \
        for (index, row) in rows.iter().enumerate() {\n        \
            let label = row.label.replace('\\t', \" \");\n        \
            if label.len() < width {\n            \
                println!(\"{index}: {label} = {}\", row.values[0]);\n        \
            }\n    \
        }\n    \
        Ok(())\n\
    }\n\n";

/// The kind of reply, and the way its call travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// An answer with no call.
    Prose,
    /// A call written as text, in the Hermes format.
    Json,
    /// A call written as text, in the Qwen3-Coder format.
    Xml,
    /// A native call whose arguments come in pieces.
    Deltas,
    /// A native call whose every frame repeats all the arguments so far.
    Snapshots,
}

impl Content {
    /// The name used in benchmark ids.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prose => "prose",
            Self::Json => "json",
            Self::Xml => "xml",
            Self::Deltas => "deltas",
            Self::Snapshots => "snapshots",
        }
    }

    /// What the model generates for about `bytes` bytes of prose or of file, and what must come out.
    pub fn generate(self, bytes: usize) -> (String, Output) {
        let file = source_code(bytes);
        let arguments = format!(
            r#"{{"file_path": "{PATH}", "content": {}}}"#,
            Value::from(file.as_str())
        );
        let generated = match self {
            Self::Prose => {
                let text = repeat_to(PROSE, bytes);
                return (
                    text.clone(),
                    Output {
                        text,
                        calls: Vec::new(),
                    },
                );
            }
            Self::Json => {
                format!(
                    "<tool_call>\n{{\"name\": \"{TOOL}\", \"arguments\": {arguments}}}\n</tool_call>"
                )
            }
            Self::Xml => format!(
                "<tool_call>\n<function={TOOL}>\n<parameter=file_path>\n{PATH}\n</parameter>\n\
                 <parameter=content>\n{file}\n</parameter>\n</function>\n</tool_call>"
            ),
            Self::Deltas | Self::Snapshots => arguments.clone(),
        };
        (
            generated,
            Output {
                text: String::new(),
                calls: vec![(TOOL.to_owned(), arguments)],
            },
        )
    }
}

/// About `bytes` bytes of source code, with quotes, backslashes, newlines and non-ASCII text.
pub fn source_code(bytes: usize) -> String {
    repeat_to(SOURCE, bytes)
}

/// The result ends in no whitespace, which some peers would trim.
fn repeat_to(text: &str, bytes: usize) -> String {
    let repeated = text.repeat(bytes.div_ceil(text.len()));
    repeated[..repeated.floor_char_boundary(bytes)]
        .trim_end()
        .to_owned()
}
