//! Lays two columns of text side by side, within 100 columns.

const WIDTHS: [usize; 2] = [53, 42];
const INDENT: &str = "  ";

pub(super) fn side_by_side(sides: &[(&str, Vec<String>); 2]) -> String {
    let [left, right] = [0, 1].map(|side| column(sides[side].0, &sides[side].1, WIDTHS[side]));
    let row = |at: usize| {
        let [left, right] = [&left, &right].map(|lines| lines.get(at).map_or("", String::as_str));
        format!("{INDENT}{left:width$} | {right}", width = WIDTHS[0])
            .trim_end()
            .to_owned()
            + "\n"
    };
    (0..left.len().max(right.len())).map(row).collect()
}

pub(super) fn footnotes(notes: &[String]) -> String {
    let lines = notes
        .iter()
        .flat_map(|note| wrap(note, WIDTHS.iter().sum()));
    lines.map(|line| format!("{INDENT}> {line}\n")).collect()
}

fn column(heading: &str, paragraphs: &[String], width: usize) -> Vec<String> {
    let body = paragraphs
        .iter()
        .flat_map(|paragraph| wrap(paragraph, width));
    [heading.to_owned(), "-".repeat(width)]
        .into_iter()
        .chain(body)
        .collect()
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(text, width)
        .into_iter()
        .map(Into::into)
        .collect()
}
