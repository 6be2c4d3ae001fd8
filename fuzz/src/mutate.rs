//! Mutations that keep JSON and SSE well formed, so that most inputs get past the syntax.

use std::ops::Range;

use libfuzzer_sys::fuzzer_mutate;

use crate::input::random;

const ODD_VALUES: [&str; 12] = [
    "null",
    "true",
    "0",
    "1",
    "-1",
    "18446744073709551615",
    "\"\"",
    "\" \"",
    "\"{}\"",
    "\"\\ud83d\"",
    "[]",
    "{}",
];

/// Half of the time libFuzzer's own mutation. Otherwise a JSON value, a member or a frame is moved,
/// repeated, removed or replaced.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = random(seed);
    let mut below = |bound: usize| random.next().unwrap_or(0) % bound.max(1);
    let edited = if below(2) == 0 {
        edit(&data[..size], &mut below)
    } else {
        None
    };
    match edited.filter(|edited| edited.len() <= max_size) {
        Some(edited) => {
            data[..edited.len()].copy_from_slice(&edited);
            edited.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
}

fn edit(input: &[u8], below: &mut impl FnMut(usize) -> usize) -> Option<Vec<u8>> {
    let (values, items) = json_spans(input);
    let frames = frame_spans(input);
    let operation = below(6);
    let spans = [&values, &values, &items, &items, &frames, &frames][operation];
    let to = spans.get(below(spans.len()))?.clone();
    let from = &input[spans[below(spans.len())].clone()];
    let (to, with) = match operation {
        0 => (to, from.to_vec()),
        1 => (to, ODD_VALUES[below(ODD_VALUES.len())].into()),
        2 => (to.start..to.start, [from, b","].concat()),
        // An item goes with its comma, whichever side that is on.
        3 if input[to.end] == b',' => (to.start..to.end + 1, Vec::new()),
        3 => (
            to.start - usize::from(input[to.start - 1] == b',')..to.end,
            Vec::new(),
        ),
        4 => (to.start..to.start, from.to_vec()),
        _ => (to, Vec::new()),
    };
    Some([&input[..to.start], &with, &input[to.end..]].concat())
}

/// Where the JSON values are, and the items of objects and arrays. An object's item includes its key.
fn json_spans(input: &[u8]) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let mut values = Vec::new();
    let mut items = Vec::new();
    // For each open bracket, where its current item and that item's value start.
    let mut open: Vec<(usize, usize)> = Vec::new();
    let mut in_string = false;
    let mut escaped = false;
    for (at, &byte) in input.iter().enumerate() {
        match (byte, open.last_mut()) {
            _ if std::mem::take(&mut escaped) => {}
            (b'\\', _) => escaped = in_string,
            (b'"', Some(_)) => in_string = !in_string,
            _ if in_string => {}
            (b'{' | b'[', _) => open.push((at + 1, at + 1)),
            (b':', Some((_, value))) => *value = at + 1,
            (b',' | b'}' | b']', Some((item, value))) => {
                if *value < at {
                    values.push(*value..at);
                    items.push(*item..at);
                }
                open.pop();
                if byte == b',' {
                    open.push((at + 1, at + 1));
                }
            }
            _ => {}
        }
    }
    (values, items)
}

/// The frames after the first, which shares its line with the input's settings.
fn frame_spans(input: &[u8]) -> Vec<Range<usize>> {
    let ends: Vec<usize> = (2..=input.len())
        .filter(|&end| input[..end].ends_with(b"\n\n"))
        .collect();
    ends.windows(2).map(|pair| pair[0]..pair[1]).collect()
}
