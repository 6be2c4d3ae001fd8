//! Turns almost-JSON into the JSON that the model meant, or refuses.
//!
//! `reader` finds one way to read the text's structure, and `escapes` rewrites each string in it.
//! Where unescaped quotes were taken as data, `rivals` and `quotes` refuse the result if the text
//! could also be read in another way. It may use the rest of `json`, and `types`.

mod escapes;
mod quotes;
mod reader;
mod rivals;
#[cfg(test)]
mod tests;

pub(crate) use quotes::{ends_where_a_quote_opens, may_go_on};
use reader::{Quotes, Token, TokenKind};
use rivals::Rivals;

use super::{is_valid, trim};
use crate::types::event::Repair;

/// How many stray closing brackets may follow a value.
pub(crate) const MAX_DEBRIS: usize = 8;

/// What becomes of a text that lacks only its last closing braces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MissingBraces {
    Refuse,
    /// The block's closer follows, which shows that the model finished.
    Add,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Repaired {
    pub(crate) json: String,
    pub(crate) repairs: Vec<Repair>,
}

/// Why a text was not repaired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// It could be the start of something longer.
    Unfinished,
    Invalid,
    TooDeep,
    /// It has two readings, for this reason.
    Ambiguous(&'static str),
}

impl Refusal {
    pub(crate) fn describe(self, max_depth: usize) -> String {
        match self {
            Self::Unfinished => "the JSON is not closed".into(),
            Self::Invalid => "the JSON is not valid".into(),
            Self::TooDeep => {
                format!("the JSON is nested deeper than {max_depth} levels (MAX_JSON_DEPTH)")
            }
            Self::Ambiguous(reason) => format!("the JSON has two readings: {reason}"),
        }
    }
}

/// Reads `text` as one JSON value. Valid JSON comes back as it is, without the whitespace around it.
pub(crate) fn read(
    text: &str,
    braces: MissingBraces,
    max_depth: usize,
) -> Result<Repaired, Refusal> {
    let text = trim(text);
    if is_valid(text, max_depth) {
        return Ok(Repaired {
            json: text.to_owned(),
            repairs: Vec::new(),
        });
    }
    let reading = match reader::read(text, Quotes::End, braces, max_depth) {
        Err(Refusal::Invalid) => match reader::read(text, Quotes::MayBeData, braces, max_depth) {
            // Any string could go on past a quote, so only the text's end says whether it stopped short.
            Err(Refusal::Invalid | Refusal::Unfinished) if text.ends_with('}') => {
                Err(Refusal::Invalid)
            }
            Err(Refusal::Invalid) => Err(Refusal::Unfinished),
            reading => reading,
        },
        reading => reading,
    };
    rewrite(text, reading?)
}

/// Repairs the arguments of a call in a stored history. `None` when they are not a JSON object even after repair.
pub fn repair_object(arguments: &str) -> Option<String> {
    let repaired = read(
        arguments,
        MissingBraces::Refuse,
        crate::default_limit!(depth),
    )
    .ok()?;
    if !repaired.json.starts_with('{') {
        return None;
    }
    Some(repaired.json)
}

/// Copies `text`, putting JSON in place of each token that is not.
fn rewrite(text: &str, tokens: Vec<Token>) -> Result<Repaired, Refusal> {
    let mut out = Repaired {
        json: String::with_capacity(text.len() + 16),
        repairs: Vec::new(),
    };
    let mut copied = 0;
    let mut rivals = Rivals::default();
    for Token { span, kind } in tokens {
        out.json.push_str(&text[copied..span.start]);
        copied = span.end;
        match kind {
            TokenKind::Replace(json, repair) => {
                out.json.push_str(json);
                out.repairs.push(repair);
            }
            TokenKind::String {
                inside,
                style,
                site,
            } => {
                let written = &text[inside];
                let rewritten = escapes::rewrite(written, style, &mut out.repairs)?;
                if let Some(site) = site {
                    let verdict =
                        rivals.check(site, written, &rewritten.json, rewritten.inner_quotes);
                    verdict.map_err(Refusal::Ambiguous)?;
                }
                out.json.push_str(&rewritten.json);
            }
        }
    }
    out.json.push_str(&text[copied..]);
    out.repairs.sort_unstable();
    out.repairs.dedup();
    Ok(out)
}
