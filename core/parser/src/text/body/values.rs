//! Turns the raw values of a tag format into parameters. It decides which newlines belong to a value and
//! which to the format, and tracks the quotes that a value leaves open. It uses only the gate's types.

use std::ops::Range;

use crate::family::Family;
use crate::gate::{Arguments, Parameter, Written};
use crate::text::header::FENCE;

pub(super) const CDATA: (&str, &str) = ("<![CDATA[", "]]>");
/// So much of a line is searched for an open quote, which keeps time linear.
const MAX_LINE: usize = 512;

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub(super) key: String,
    written: Written,
    pub(super) span: Range<usize>,
    /// Its closing tag came.
    pub(super) closed: bool,
}

/// A value's text, without a newline on either side.
struct Trimmed<'a> {
    has_leading: bool,
    inside: &'a str,
    trailing: Option<&'a str>,
}

/// Follows the quotes and fences of a value as it grows.
#[derive(Clone, Debug, Default)]
pub(super) struct Quoting {
    start: usize,
    read_to: usize,
    fences: usize,
}

/// The arguments that `values` of `text` spell. `has_line_breaks` says that this call has a newline before
/// each tag.
pub(super) fn read(
    values: &[Value],
    text: &str,
    family: &Family,
    has_line_breaks: bool,
) -> Arguments {
    if values
        .iter()
        .any(|value| !value.closed && ends_in_stray_tag(&text[value.span.clone()], &value.key))
    {
        return Arguments::Broken("a parameter is closed by the wrong tag".into());
    }
    let pads = family.pads;
    let trimmed: Vec<Trimmed> = values.iter().map(|value| value.trimmed(text)).collect();
    let call_pads = trimmed.iter().any(|value| value.has_leading);
    let has_bare_value = trimmed
        .iter()
        .any(|value| !value.has_leading && value.trailing.is_none());
    let mut parameters = Vec::new();
    for (value, trimmed) in values.iter().zip(trimmed) {
        let Trimmed {
            has_leading,
            inside,
            trailing,
        } = trimmed;
        let whole = &text[value.span.clone()];
        let cdata = whole
            .strip_prefix(CDATA.0)
            .and_then(|rest| rest.strip_suffix(CDATA.1));
        let (text, has_doubtful_newline) = match (cdata, has_leading, trailing) {
            (Some(data), ..) if family.has_cdata => (data, false),
            (_, _, Some(newline)) if !pads && !value.closed && has_line_breaks => {
                let unindented = whole.trim_end_matches([' ', '\t']);
                (unindented.strip_suffix(newline).unwrap_or(whole), false)
            }
            _ if !pads => (whole, !value.closed && trailing.is_some()),
            (_, false, None) | (_, true, Some(_)) => (inside, false),
            // An empty value's two newlines may be written as one.
            (_, true, None) if inside.is_empty() => (inside, has_bare_value),
            (_, false, Some(_)) if value.closed && has_bare_value && !call_pads => (whole, false),
            _ => (inside, true),
        };
        parameters.push(Parameter {
            has_doubtful_newline,
            ..Parameter::new(&value.key, text, value.written)
        });
    }
    Arguments::Tagged(parameters)
}

/// As [`read`], when the last of `values` is unfinished and goes on to the end of `text`. The whitespace
/// at its end is left out, since that may be the format's.
pub(super) fn read_unfinished(
    values: &[Value],
    text: &str,
    family: &Family,
    has_line_breaks: bool,
) -> Arguments {
    let Some((last, whole)) = values.split_last() else {
        return Arguments::Truncated;
    };
    let mut arguments = read(whole, text, family, has_line_breaks);
    let mut start = text.get(last.span.start..).unwrap_or_default();
    if family.has_cdata && CDATA.0.starts_with(start) {
        return arguments;
    }
    if family.has_cdata
        && let Some(data) = start.strip_prefix(CDATA.0)
    {
        start = data.trim_end_matches([']', '>']);
    } else if family.pads {
        let after_newline = start.strip_prefix("\r\n").or(start.strip_prefix('\n'));
        start = after_newline.unwrap_or(start);
    }
    if let Arguments::Tagged(parameters) = &mut arguments {
        parameters.push(Parameter::new(&last.key, start.trim_end(), last.written));
    }
    arguments
}

/// Whether `value` ends in a closing tag that is named for its `key`, or that it did not open.
fn ends_in_stray_tag(value: &str, key: &str) -> bool {
    let Some((before, tag)) = value.trim_end().rsplit_once("</") else {
        return false;
    };
    let name = tag.trim_end_matches('>');
    let is_tag = !name.contains(|mark: char| mark.is_whitespace() || "<>\"'`".contains(mark));
    is_tag && (name == key || name.is_empty() || !before.contains(&format!("<{name}")))
}

impl Value {
    pub(super) fn new(key: &str, written: Written, start: usize) -> Self {
        Self {
            key: key.to_owned(),
            written,
            span: start..start,
            closed: false,
        }
    }

    fn trimmed<'a>(&self, text: &'a str) -> Trimmed<'a> {
        let value = &text[self.span.clone()];
        let newline = if value.starts_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let rest = value.strip_prefix(newline).unwrap_or(value);
        // The indentation before the next tag is not the value's.
        let unindented = if self.closed {
            rest
        } else {
            rest.trim_end_matches([' ', '\t'])
        };
        let before_trailing = unindented.strip_suffix(newline);
        Trimmed {
            has_leading: rest.len() < value.len(),
            inside: before_trailing.unwrap_or(rest),
            trailing: before_trailing.map(|_| newline),
        }
    }
}

impl Quoting {
    pub(super) fn of_value_at(start: usize) -> Self {
        Self {
            start,
            read_to: start,
            fences: 0,
        }
    }

    /// Whether a fence is open at `at`, or a quote or a backtick on its line.
    pub(super) fn is_open(&mut self, text: &str, at: usize) -> bool {
        let bytes = text.as_bytes();
        self.fences += memchr::memmem::find_iter(&bytes[self.read_to.min(at)..at], FENCE).count();
        self.read_to = self.read_to.max(at);
        let line = bytes[self.start..at]
            .iter()
            .rev()
            .take(MAX_LINE)
            .take_while(|&&byte| byte != b'\n');
        let is_odd = |mark| line.clone().filter(|&&byte| byte == mark).count() % 2 == 1;
        self.fences % 2 == 1
            || is_odd(b'"')
            || is_odd(b'`') && !bytes[..at].ends_with(FENCE.as_bytes())
    }
}
