//! Quotes arguments for a POSIX shell.

/// `word` as one argument. Control characters are dropped, since a terminal would act on them.
pub(crate) fn quote(word: &str) -> String {
    let word = word.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,@%+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub(crate) fn join(words: &[String]) -> String {
    words
        .iter()
        .map(|word| quote(word))
        .collect::<Vec<_>>()
        .join(" ")
}
