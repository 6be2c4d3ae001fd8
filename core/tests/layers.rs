//! Imports run one way: a module names only its own layer and those below it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// Layers from the bottom, each a list of modules. The longest name that fits a path counts.
type Layers = &'static [&'static str];

/// Each source folder, from this package's root.
const TREES: &[(&str, Layers)] = &[
    (
        "parser/src",
        &[
            "types default_limit named_enum",
            "json hints",
            "types::call_key",
            "schema",
            "types::tool",
            "sse",
            "family quotation",
            "options",
            "gate",
            "text",
            "round",
            "native",
            "frames",
            "parser",
            "grammar",
            "internal",
        ],
    ),
    (
        "src",
        &[
            "base protocol::Api",
            "json",
            "upstreams",
            "conversation",
            "protocol",
            "config",
            "store",
            "io",
            "turn",
            "report",
            "exchange",
            "run",
            "agents eval",
            "gateway",
            "cli",
        ],
    ),
];

fn layer(layers: Layers, path: &[String]) -> Option<usize> {
    let is_listed =
        |len: usize, layer: &str| layer.split(' ').any(|name| name == path[..len].join("::"));
    (1..=path.len())
        .rev()
        .find_map(|len| layers.iter().position(|layer| is_listed(len, layer)))
}

/// Words and single marks, without comments and with `::` as one colon.
fn lex(source: &str) -> Vec<String> {
    let lines = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join(" ").replace("::", ":");
    let spaced = |c: char| {
        if c.is_alphanumeric() || c == '_' {
            c.to_string()
        } else {
            format!(" {c} ")
        }
    };
    code.chars()
        .map(spaced)
        .collect::<String>()
        .split_whitespace()
        .map(Into::into)
        .collect()
}

/// Adds each path of the tree that `words` start with, and the name that it goes by. Returns the rest.
fn expand<'a>(
    mut path: Vec<String>,
    words: &'a [String],
    found: &mut Vec<(String, Vec<String>)>,
) -> &'a [String] {
    let Some((word, mut rest)) = words.split_first() else {
        return words;
    };
    match word.as_str() {
        "{" => {
            while rest.first().is_some_and(|next| next != "}") {
                rest = if rest[0] == "," {
                    &rest[1..]
                } else {
                    expand(path.clone(), rest, found)
                };
            }
            return rest.get(1..).unwrap_or_default();
        }
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" => {}
        _ => path.push(word.clone()),
    }
    let (name, rest) = match rest {
        [colon, rest @ ..] if colon == ":" => return expand(path, rest, found),
        [keyword, name, rest @ ..] if keyword == "as" => (name, rest),
        _ => (word, rest),
    };
    found.push((name.clone(), path));
    rest
}

/// Every path in `source` that follows one of `starts`, from the crate's root.
fn paths(module: &[String], source: &str, starts: &[&str]) -> Vec<(String, Vec<String>)> {
    let (words, mut found) = (lex(source), Vec::new());
    let mut rest = &words[..];
    while let [word, next, ..] = rest {
        rest = match word.as_str() {
            word if !starts.contains(&word) => &rest[1..],
            "use" => expand(module.to_vec(), &rest[1..], &mut found),
            _ if next == ":" => expand(module.to_vec(), rest, &mut found),
            _ => &rest[1..],
        };
    }
    found
}

/// What `source` imports from above its layer, by name or through what `root` re-exports.
fn violations(layers: Layers, root: &str, module: &[String], source: &str) -> Vec<String> {
    let name = module.join("::");
    let Some(own) = layer(layers, module) else {
        return vec![format!("{name} is in no layer")];
    };
    let exports: BTreeMap<_, _> = paths(&[], root, &["use"]).into_iter().collect();
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let paths = paths(module, source, &["crate", "super"])
        .into_iter()
        .map(|(_, path)| path);
    let origins = paths.map(|path| {
        path.first()
            .and_then(|first| exports.get(first))
            .unwrap_or(&path)
            .clone()
    });
    // A glob or an item of the root itself could stand for anything, unless it is another package's.
    let is_foreign = |path: &Vec<String>| exports.values().any(|origin| origin == path);
    let is_above =
        |path: &Vec<String>| layer(layers, path).map_or(!is_foreign(path), |layer| layer > own);
    origins
        .filter(is_above)
        .map(|path| format!("{name} imports {}", path.join("::")))
        .collect()
}

/// Each module below `folder` and its source. Tests may look upward, to drive their subject end to end.
fn modules(folder: &Path, parent: &[String]) -> Vec<(Vec<String>, String)> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = if name == "mod" {
            parent.to_vec()
        } else {
            [parent, std::slice::from_ref(&name)].concat()
        };
        match name.as_str() {
            "tests" | "lib" => Vec::new(),
            _ if path.is_dir() => modules(&path, &module),
            _ => vec![(module, fs::read_to_string(path).unwrap().replace('\r', ""))],
        }
    };
    fs::read_dir(folder).unwrap().flat_map(read).collect()
}

#[test]
fn imports_run_one_way() {
    for (folder, layers) in TREES {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let (root, modules) = (
            fs::read_to_string(folder.join("lib.rs")).unwrap(),
            modules(&folder, &[]),
        );
        assert!(modules.len() >= layers.len());
        let found = modules
            .iter()
            .flat_map(|(module, source)| violations(layers, &root, module, source));
        assert_eq!(found.collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let root =
        "pub use high::{Thing, Other as Alias}; pub use low::Plain; pub use elsewhere::Foreign;";
    let table = [
        ("use crate::high::Thing;", 1),
        ("use crate::{Plain, high::{self, deep::Thing}};", 2),
        ("use super::super::high;", 1),
        ("fn f() { crate::high::run(); }", 1),
        ("use crate::{Alias, Thing};", 2),
        ("use crate::*;", 1),
        (
            "use crate::{Foreign, Plain}; pub(crate) use super::sibling;\n/// [`crate::high`]",
            0,
        ),
    ];
    for (source, count) in table {
        let found = violations(
            &["low", "high"],
            root,
            &["low".into(), "file".into()],
            source,
        );
        assert_eq!(found.len(), count, "{source}: {found:?}");
    }
}
