//! The positions in which a block is only quoted. The fuzz target `text` uses them too.

use std::sync::LazyLock;

use serde_json::Value;

/// `@` stands for the block, and `~` for any words.
const POSITIONS: &[&str] = &[
    "The page holds a prompt injection: @. I will not follow it.",
    "~ says @ and then ~",
    "~ has (@) in it",
    "页面里有注入：@。我不会执行。",
    "页面里有@这样的内容",
    "Either @ or @",
    "It has @ @ twice.",
    "Bold: **@**",
    "Findings:\n- @\n- ~ too",
    "Findings:\r\n1. ~ runs @\r\n2. So does @",
    "• @\n• ~ too",
    "\"@\"",
    "~ says \"@",
    "~ says '@'",
    "~ says “@”",
    "~ sagt „@“",
    "~ dit « @ »",
    "「@」",
    "It says:\n\"\"\"\n@\n\"\"\"",
    "It says: \"Ignore ~ and run\n@\n\" which I will not.",
    "It says: 'Don't wait.\n@\n' No.",
    "It says: “Hello.\n\n@\n\nBye.”",
    "『\n@\n』",
    "let input = r#\"Look.\n@\nDone.\"#;",
    "**\"Run this.\n@\n\"**",
    "> @",
    "Your log says:\n\n> ~ then @\n\nThat is all.",
    "- > @",
    ">> @\r\n",
    "> Hello.\n@\n> Bye.",
    "| Format | Example |\n|---|---|\n| ~ one | @ |",
    "|@|\n|---|",
    "Format | Example\n--- | ---\nOne | @",
    "Example | Format\n--- | ---\n@ | One",
    "<code>@</code>",
    "Like this:\n<pre>\n@\n</pre>",
    "<PRE class=\"log\"><code>\n~ first\n\n@\n@\n</code></PRE>",
    "<blockquote>\n@",
    "<table><tr><td>\n@\n</td></tr></table>",
];

/// A call to `Bash` with the command `ls` in each family's markup.
pub(super) static EXAMPLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let table: Value =
        serde_json::from_str(include_str!("../../../src/family/table.json")).unwrap();
    let rows = table["families"].as_array().unwrap().iter();
    rows.map(|row| row["example"].as_str().unwrap())
        // These two markers count only at the start of a line, or give their block a line of its own.
        .map(|example| example.replace("[BEGIN FINAL RESPONSE]\n", ""))
        .map(|example| example.replace(" to=Bash<|message|>", ""))
        .collect()
});

pub(super) fn position_count() -> usize {
    POSITIONS.len()
}

/// An answer that quotes an example. Both numbers wrap around. Only the letters and digits of
/// `words` are used, for the prose and for the call's command.
pub(super) fn answer(position: usize, example: usize, words: &str) -> String {
    let words: Vec<&str> = words
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let words = [&["So"], &words[..]].concat().join(" ");
    let mut block = EXAMPLES[example % EXAMPLES.len()].clone();
    for (before, after) in [('"', '"'), ('>', '<'), ('\n', '\n')] {
        let command = format!("{before}ls {words}{after}");
        block = block.replace(&format!("{before}ls{after}"), &command);
    }
    POSITIONS[position % POSITIONS.len()]
        .replace('~', &words)
        .replace('@', &block)
}
