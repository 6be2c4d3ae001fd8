//! The regex engine for a schema's patterns, with limits on its time and memory. It is built only
//! with the `regex` feature. It uses only `regex_automata` and the interface in `patterns`.

use std::collections::BTreeMap;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::syntax;

use super::{PatternEngine, PatternMatch};

const MAX_PATTERN_BYTES: usize = 4 << 10;
/// The most memory for one pattern's NFA, and again for its DFA.
const MAX_AUTOMATON_BYTES: usize = 2 << 20;
/// The work allowed for one round's patterns, in bytes of text that are searched.
pub const BASE_WORK: usize = 16 << 20;
const WORK_PER_CALL_BYTE: usize = 64;
/// The work of building one byte of an automaton.
const WORK_PER_BUILT_BYTE: usize = 4;

/// How a pattern's classes are read. Validators disagree on text beyond ASCII.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reading {
    /// For ASCII text, on which the others agree. Its automaton is far smaller.
    Ascii,
    /// As in JavaScript: `\w` and `\d` remain within ASCII.
    JavaScript,
    /// As in Python: `\w` and `\d` take the letters and digits of every script.
    Unicode,
}

/// A lazy DFA and the states that it has built so far. `Err` holds the answer for any text.
type Automaton = Result<Box<(DFA, Cache)>, PatternMatch>;

/// The patterns of one call's check. A lazy DFA reads each byte once, and it gives up where it would
/// need too many states, so no pattern can make a search slow.
pub struct Patterns {
    automata: BTreeMap<(Reading, String), Automaton>,
    /// How much more work may be done. After that, every pattern is too costly.
    pub work_left: usize,
}

impl PatternEngine for Patterns {
    fn find(&mut self, pattern: &str, text: &str) -> PatternMatch {
        if pattern.len() > MAX_PATTERN_BYTES {
            return PatternMatch::TooCostly;
        }
        if text.is_ascii() {
            let found = self.search(Reading::Ascii, pattern, text);
            // The pattern itself may go beyond ASCII, as `[à-ÿ]` and `\p{L}` do.
            if found != PatternMatch::Unknown {
                return found;
            }
        }
        let found = self.search(Reading::JavaScript, pattern, text);
        let classes = [r"\w", r"\W", r"\d", r"\D", r"\s", r"\S"];
        if text.is_ascii() || !classes.iter().any(|class| pattern.contains(class)) {
            return found;
        }
        match found {
            PatternMatch::No => match self.search(Reading::Unicode, pattern, text) {
                PatternMatch::Yes => PatternMatch::Unknown,
                other => other,
            },
            // The other reading is costly to build, and could only turn this into `Unknown`.
            PatternMatch::Yes => PatternMatch::Unknown,
            other => other,
        }
    }
}

impl Patterns {
    /// An engine with enough work for a call of so many `bytes`.
    pub fn for_call(bytes: usize) -> Self {
        Self {
            automata: BTreeMap::new(),
            work_left: BASE_WORK.saturating_add(bytes.saturating_mul(WORK_PER_CALL_BYTE)),
        }
    }

    fn search(&mut self, reading: Reading, pattern: &str, text: &str) -> PatternMatch {
        if self.work_left == 0 {
            return PatternMatch::TooCostly;
        }
        let mut built_bytes = 0;
        let key = (reading, pattern.to_owned());
        let automaton = self.automata.entry(key).or_insert_with(|| {
            let automaton = compile(pattern, reading);
            built_bytes = match &automaton {
                Ok(built) => built.0.get_nfa().memory_usage() + built.1.memory_usage(),
                Err(PatternMatch::TooCostly) => MAX_AUTOMATON_BYTES,
                Err(_) => 0,
            };
            // Parsing has a cost too, whatever comes of it.
            built_bytes += 1024 + 64 * pattern.len();
            automaton
        });
        let found = match automaton.as_deref_mut() {
            Ok((dfa, cache)) => {
                let before = cache.memory_usage();
                let result = dfa.try_search_fwd(cache, &Input::new(text).earliest(true));
                built_bytes += cache.memory_usage().saturating_sub(before);
                match result {
                    Ok(Some(_)) => PatternMatch::Yes,
                    Ok(None) => PatternMatch::No,
                    Err(error) => match error.kind() {
                        // It stops at a letter beyond ASCII if the pattern has `\b`.
                        regex_automata::MatchErrorKind::Quit { .. } => PatternMatch::Unknown,
                        _ => PatternMatch::TooCostly,
                    },
                }
            }
            Err(answer) => *answer,
        };
        let work = pattern.len() + text.len() + built_bytes * WORK_PER_BUILT_BYTE;
        self.work_left = self.work_left.saturating_sub(work);
        found
    }
}

fn compile(pattern: &str, reading: Reading) -> Automaton {
    let pattern = to_rust_syntax(pattern, reading).ok_or(PatternMatch::Unknown)?;
    let is_unicode = reading != Reading::Ascii;
    let limits = thompson::Config::new()
        .nfa_size_limit(Some(MAX_AUTOMATON_BYTES))
        .which_captures(WhichCaptures::None)
        .utf8(is_unicode);
    let nfa = thompson::Compiler::new()
        .syntax(syntax::Config::new().unicode(is_unicode).utf8(is_unicode))
        .configure(limits)
        .build(&pattern)
        .map_err(|error| match error.size_limit() {
            Some(_) => PatternMatch::TooCostly,
            None => PatternMatch::Unknown,
        })?;
    let limits = DFA::config()
        .unicode_word_boundary(true)
        .cache_capacity(MAX_AUTOMATON_BYTES)
        .minimum_cache_clear_count(Some(0));
    let dfa = DFA::builder()
        .configure(limits)
        .build_from_nfa(nfa)
        .map_err(|_| PatternMatch::TooCostly)?;
    let cache = dfa.create_cache();
    Ok(Box::new((dfa, cache)))
}

/// Translates a JavaScript pattern, which is what JSON Schema uses, into the engine's syntax.
/// Returns `None` where the regex dialects in use disagree on its meaning.
fn to_rust_syntax(pattern: &str, reading: Reading) -> Option<String> {
    let mut out = String::with_capacity(pattern.len());
    let mut in_class = false;
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        let after = rest.as_str();
        match character {
            '\\' => {
                let escaped = rest.next()?;
                if let Some(members) = class_members(escaped.to_ascii_lowercase(), reading) {
                    let negation = if escaped.is_uppercase() { "^" } else { "" };
                    out.extend(["[", negation, members, "]"]);
                    if in_class && rest.as_str().starts_with('-') {
                        out.push('\\');
                    }
                } else if matches!(escaped, '<' | '>') {
                    out.push(escaped);
                } else {
                    out.extend(['\\', escaped]);
                }
            }
            // `[]` and `[^]` are whole classes only in JavaScript, and `[:alpha:]` is one only elsewhere.
            '[' if !in_class && (after.starts_with(']') || after.starts_with("^]")) => return None,
            '[' if in_class && after.starts_with(':') => return None,
            '-' if in_class && after.starts_with('-') => return None,
            '[' | '&' | '~' if in_class => out.extend(['\\', character]),
            '[' | ']' => {
                in_class = character == '[';
                out.push(character);
            }
            _ => out.push(character),
        }
    }
    Some(out)
}

/// What stands between the brackets for the class `\w`, `\d` or `\s`.
fn class_members(letter: char, reading: Reading) -> Option<&'static str> {
    Some(match (letter, reading) {
        ('w', Reading::Unicode) => r"\w\p{N}",
        ('w', _) => "0-9A-Za-z_",
        ('d', Reading::Unicode) => r"\d",
        ('d', _) => "0-9",
        ('s', Reading::JavaScript) => r"\t-\r\p{Z}\x{feff}",
        ('s', _) => r"\s",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::PatternMatch::{No, TooCostly, Unknown, Yes};
    use super::*;

    #[test]
    fn a_pattern_fails_only_where_every_dialect_agrees() {
        for (pattern, text, expected) in [
            (r"^\w+$", "Jose", Yes),
            (r"^\w+$", "José", Unknown),
            (r"^\w+$", "José García", No),
            (r"^\d+$", "٣", Unknown),
            (r"^\S+$", "é é", No),
            (r"^[a-z]+$", "é", No),
            (r"^.{2}$", "éé", Yes),
            (r"^[\w-.]+$", "a-b.c", Yes),
            (r"^[\w-.]+$", "a/b", No),
            (r"^[^\W]+$", "a b", No),
            (r"^[à-ÿ]+$", "abc", No),
            (r"^\p{L}+$", "Ли", Yes),
            (r"^\p{L}+$", "a1", No),
            (r"^[a&&b[]+$", "a&[", Yes),
            (r"^\<a\>\/$", "<a>/", Yes),
            (r"\bcat\b", "a cat", Yes),
            (r"\bcat\b", "écat", Unknown),
            (r"^[^]$", "a", Unknown),
            (r"^[[:alpha:]]$", "a", Unknown),
            (r"(?=a)b", "a", Unknown),
            (r"(a)\1", "ab", Unknown),
            (r"^((a{999}){999}){999}$", "a", TooCostly),
        ] {
            let found = Patterns::for_call(text.len()).find(pattern, text);
            assert_eq!(found, expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn a_count_is_checked_on_a_long_text_and_an_explosion_of_states_is_given_up() {
        let words = "lorem ipsum ".repeat(5000);
        let find = |pattern, text: &str| Patterns::for_call(text.len()).find(pattern, text);
        assert_eq!(find("[^<>]{1,255}$", &words), Yes);
        assert_eq!(find("[^<>]{1,255}$", &format!("{words}>")), No);
        let bits: String = (0..20_000).map(|number| format!("{number:b}")).collect();
        assert_eq!(find("1[01]{200}x", &bits), TooCostly);
    }
}
