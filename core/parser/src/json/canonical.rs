//! Writes equal JSON values in one spelling, so that they can be compared as text. It uses `walk`.

use super::string;
use super::walk::{Tokens, tokens};

/// `json` with keys sorted, no whitespace and one way to escape. It must be valid and of bounded depth.
pub(crate) fn canonical(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    write_next(&mut tokens(json), &mut out);
    out
}

/// Writes the next value or key. False at a closing bracket.
fn write_next(tokens: &mut Tokens<'_>, out: &mut String) -> bool {
    match tokens.find(|token| !matches!(*token, "," | ":")) {
        None | Some("}" | "]") => return false,
        Some("[") => write_array(tokens, out),
        Some("{") => write_object(tokens, out),
        Some(scalar) => match string::decode(scalar) {
            Some(text) => out.push_str(&string::encode(&text)),
            None => out.push_str(scalar),
        },
    }
    true
}

fn write_array(tokens: &mut Tokens<'_>, out: &mut String) {
    out.push('[');
    while write_next(tokens, out) {
        out.push(',');
    }
    out.push(']');
}

fn write_object(tokens: &mut Tokens<'_>, out: &mut String) {
    let mut members = Vec::new();
    let mut member = String::new();
    while write_next(tokens, &mut member) {
        member.push(':');
        write_next(tokens, &mut member);
        members.push(std::mem::take(&mut member));
    }
    members.sort_unstable();
    out.push('{');
    out.push_str(&members.join(","));
    out.push('}');
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn spelling_and_key_order_do_not_matter() {
        assert_eq!(
            canonical(r#"{ "b": [1, {"y": null, "x": "\u0041"}], "\u0061": {} }"#),
            canonical(r#"{"a":{},"b":[1,{"x":"A","y":null}]}"#)
        );
    }

    #[test]
    fn values_and_item_order_do() {
        let different = [
            "[1,2]",
            "[2,1]",
            "[12]",
            "[[1],2]",
            "[[1,2]]",
            r#"["1",2]"#,
            r#"["a b"]"#,
            r#"["ab"]"#,
            "{}",
            "[]",
        ];
        let forms: std::collections::BTreeSet<_> =
            different.iter().map(|json| canonical(json)).collect();
        assert_eq!(forms.len(), different.len());
    }
}
