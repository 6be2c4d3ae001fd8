//! Reads one family from its row of a table, and validates it. It uses `pattern` and `types`.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::form::{Form, WrittenForm};
use super::pattern::{Pattern, Placeholder};
use crate::types::event::Format;

const VERSION: u64 = 1;

/// How the arguments of a call are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grammar {
    /// An object, or a list of them.
    Json,
    /// Raw values between tags.
    Tags,
    /// Raw values in elements that are named for their keys, and that nest.
    Elements,
    /// An object with bare keys, and raw strings between a token.
    Quoted,
    Python,
}

/// The markers on each side of something.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pair {
    pub(crate) open: Pattern,
    pub(crate) close: Pattern,
}

/// `docs/families.md` describes each field.
#[derive(Clone, Debug)]
pub(crate) struct Family {
    pub(crate) name: String,
    pub(crate) format: Format,
    /// `None` for a row that has only markers of reasoning.
    pub(crate) grammar: Option<Grammar>,
    pub(crate) section: Pair,
    pub(crate) call: Pair,
    pub(crate) value: Pair,
    pub(crate) quote: Pattern,
    pub(crate) reasoning: Pair,
    pub(crate) answer: Pair,
    pub(crate) framing: Pattern,
    pub(crate) message_end: Pattern,
    pub(crate) trailer: Pattern,
    pub(crate) is_list: bool,
    pub(crate) pads: bool,
    pub(crate) has_cdata: bool,
    pub(crate) is_whole_answer: bool,
    pub(crate) writes: Option<Form>,
    pub(crate) is_built_in: bool,
    pub(crate) example: Option<String>,
    /// The byte that every marker inside a call's raw text starts with.
    pub(crate) tag_start: u8,
}

pub(super) type Row = Map<String, Value>;

/// The rows of a table. A row inherits the fields of the row that it is `like`, which is an earlier
/// one or one of `known`.
pub(super) fn rows(json: &str, known: &[Row]) -> Result<Vec<Row>, String> {
    #[derive(Deserialize)]
    #[serde(
        deny_unknown_fields,
        expecting = "an object with `version` and `families`"
    )]
    struct WrittenTable {
        version: u64,
        families: Vec<Row>,
    }
    let table: WrittenTable = serde_json::from_str(json).map_err(|error| error.to_string())?;
    if table.version != VERSION {
        return Err(format!(
            "version: it is {}, and this toolgate reads version {VERSION}",
            table.version
        ));
    }
    let mut rows: Vec<Row> = Vec::new();
    for (at, mut row) in table.families.into_iter().enumerate() {
        if let Some(like) = row.remove("like") {
            let model = rows
                .iter()
                .chain(known)
                .find(|other| other.get("name") == Some(&like));
            let model =
                model.ok_or_else(|| format!("families[{at}].like: no family is named {like}"))?;
            let shared = model.iter().filter(|(field, _)| {
                !["name", "format", "seen", "example", "writes"].contains(&field.as_str())
            });
            row = shared
                .map(|(field, value)| (field.clone(), value.clone()))
                .chain(row)
                .collect();
        }
        rows.push(row);
    }
    Ok(rows)
}

/// Takes a row's fields one by one, so that an error can name its field.
struct RowReader(Row);

impl RowReader {
    fn field<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, String> {
        let value = self.0.remove(name).map(serde_json::from_value).transpose();
        value
            .map(Option::unwrap_or_default)
            .map_err(|error| format!("{name}: {error}"))
    }

    /// Its name may be in any letter case, like the values of the config file.
    fn grammar(&mut self) -> Result<Option<Grammar>, String> {
        if let Some(serde_json::Value::String(name)) = self.0.get_mut("grammar") {
            name.make_ascii_lowercase();
        }
        self.field("grammar")
    }

    fn pattern(&mut self, name: &str) -> Result<Pattern, String> {
        Pattern::parse(&self.field::<String>(name)?).map_err(|problem| format!("{name}: {problem}"))
    }

    fn pair(&mut self, name: &str) -> Result<Pair, String> {
        let [open, close] = self
            .field::<[String; 2]>(name)?
            .map(|text| Pattern::parse(&text));
        let named = |side: usize| move |problem| format!("{name}[{side}]: {problem}");
        Ok(Pair {
            open: open.map_err(named(0))?,
            close: close.map_err(named(1))?,
        })
    }
}

impl Family {
    /// An error starts with the name of the bad field. The name of a `built_in` row is also its format.
    pub(super) fn from_row(row: Row, built_in: bool) -> Result<Self, String> {
        let mut row = RowReader(row);
        let name: String = row.field("name")?;
        let format = match row.field("format")? {
            Some(format) => format,
            None if built_in => {
                serde_json::from_value(name.as_str().into()).unwrap_or(Format::Custom)
            }
            None => Format::Custom,
        };
        let mut family = Self {
            format,
            grammar: row.grammar()?,
            section: row.pair("section")?,
            call: row.pair("call")?,
            value: row.pair("value")?,
            quote: row.pattern("quote")?,
            reasoning: row.pair("reasoning")?,
            answer: row.pair("answer")?,
            framing: row.pattern("framing")?,
            message_end: row.pattern("message_end")?,
            trailer: row.pattern("trailer")?,
            is_list: row.field("list")?,
            pads: row.field("pads")?,
            has_cdata: row.field("cdata")?,
            is_whole_answer: row.field("whole_answer")?,
            example: row.field("example")?,
            writes: None,
            is_built_in: built_in,
            tag_start: 0,
            name,
        };
        if let Some(written) = row.field::<Option<WrittenForm>>("writes")? {
            family.writes = Some(Form::read(written, family.is_whole_answer)?);
        }
        // These two are for the docs alone.
        let _: (String, bool) = (row.field("models")?, row.field("seen")?);
        if let Some(field) = row.0.keys().next() {
            return Err(format!("{field}: a family has no such field"));
        }
        family.check()?;
        family.tag_start = family.common_start()?;
        Ok(family)
    }

    /// A row of the same name with no markers, which matches nothing.
    pub(super) fn without_markers(&self) -> Self {
        Self {
            name: self.name.clone(),
            format: self.format,
            grammar: None,
            section: Pair::default(),
            call: Pair::default(),
            value: Pair::default(),
            quote: Pattern::default(),
            reasoning: Pair::default(),
            answer: Pair::default(),
            framing: Pattern::default(),
            message_end: Pattern::default(),
            trailer: Pattern::default(),
            is_whole_answer: false,
            writes: None,
            example: None,
            ..*self
        }
    }

    /// The markers that may stand anywhere in prose.
    pub(super) fn openers(&self) -> [&Pattern; 8] {
        let Self {
            section,
            call,
            reasoning,
            answer,
            framing,
            message_end,
            ..
        } = self;
        [
            &section.open,
            &call.open,
            &reasoning.open,
            &reasoning.close,
            &answer.open,
            &answer.close,
            framing,
            message_end,
        ]
    }

    pub(crate) fn markers_of_calls_and_reasoning(&self) -> impl Iterator<Item = &Pattern> {
        let pairs = [&self.section, &self.call, &self.value, &self.reasoning];
        pairs
            .into_iter()
            .flat_map(|pair| [&pair.open, &pair.close])
            .chain([&self.quote, &self.framing])
    }

    /// The markers that are dropped after a block.
    pub(crate) fn trailers(&self) -> [&Pattern; 3] {
        [&self.call.close, &self.section.close, &self.trailer]
    }

    fn check(&self) -> Result<(), String> {
        use Grammar::*;
        let is = |grammars: &[Grammar]| {
            self.grammar
                .is_some_and(|grammar| grammars.contains(&grammar))
        };
        let has_tags = is(&[Tags, Elements]);
        let is_raw = is(&[Tags, Elements, Quoted]);
        let mut opener_bytes = self
            .openers()
            .into_iter()
            .flat_map(Pattern::first_bytes)
            .flatten();
        let others = self
            .openers()
            .into_iter()
            .skip(2)
            .chain(self.trailers())
            .chain([&self.section.open]);
        let faults = [
            (self.name.is_empty(), "name: it is missing"),
            (
                self.grammar.is_none() && !self.call.open.is_absent(),
                "grammar: it is missing",
            ),
            (
                self.is_whole_answer && !is(&[Json, Python]),
                "whole_answer: it needs the grammar json or python",
            ),
            (
                self.grammar.is_some() && !self.is_whole_answer && self.call.open.is_absent(),
                "call: it is missing",
            ),
            (
                is_raw && !self.call.open.has(Placeholder::Name),
                "call[0]: it needs {name}",
            ),
            (
                is_raw && self.call.close.is_absent(),
                "call[1]: a call of raw values needs its closer",
            ),
            (
                has_tags && !self.value.open.has(Placeholder::Key),
                "value[0]: it needs {key}",
            ),
            (
                has_tags && self.value.close.is_absent(),
                "value[1]: it is missing",
            ),
            (
                is(&[Quoted]) && self.quote.is_absent(),
                "quote: it is missing",
            ),
            (
                !self.reasoning.open.is_absent() && self.reasoning.close.is_absent(),
                "reasoning[1]: it is missing",
            ),
            (
                !self.is_whole_answer && self.call.open.first_bytes().eq([None]),
                "call[0]: it must start with a marker, unless the call is the whole answer",
            ),
            (
                opener_bytes.any(|byte| b"`\\\"".contains(&byte)),
                "a marker must not start with a backtick, a backslash or a quote",
            ),
            (
                self.reasoning
                    .close
                    .first_bytes()
                    .flatten()
                    .any(|byte| byte.is_ascii_alphanumeric()),
                "reasoning[1]: it must start with a mark, such as <",
            ),
            (
                others
                    .flat_map(Pattern::first_bytes)
                    .any(|byte| byte.is_none()),
                "a marker other than call[0] must start with text of its own",
            ),
        ];
        match faults.into_iter().find(|(holds, _)| *holds) {
            Some((_, fault)) => Err(fault.into()),
            None => Ok(()),
        }
    }

    /// The byte that all the markers inside a call start with, for grammars with raw values.
    fn common_start(&self) -> Result<u8, String> {
        if !matches!(
            self.grammar,
            Some(Grammar::Tags | Grammar::Elements | Grammar::Quoted)
        ) {
            return Ok(0);
        }
        let inner = [
            &self.call.close,
            &self.value.open,
            &self.value.close,
            &self.quote,
        ];
        let mut bytes = inner.into_iter().flat_map(Pattern::first_bytes);
        bytes
            .next()
            .flatten()
            .filter(|&first| {
                !first.is_ascii_alphanumeric() && bytes.all(|byte| byte == Some(first))
            })
            .ok_or_else(|| {
                "value: it, quote and call[1] must all start with the same mark, such as <".into()
            })
    }
}
