//! Fuzzes the C ABI.
//!
//! Input: a seed that splits the input into pieces, then steps: the tools (empty for the usual ones), the options, and
//! calls to make, each a letter and its data.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use toolgate_ffi::*;

use crate::checks::calls::is_object;
use crate::input::{STEP, TOOLS_JSON, split_bytes};

/// An event's kind, then its `text`, `name`, `arguments`, `reason` and `json`.
type Seen = (Kind, [String; 5]);

/// Any calls in any order give a status and no panic. The strings are sound, the round ends once,
/// and splitting the input changes nothing, even inside a character.
pub fn ffi(input: &[u8]) {
    let [seed, script @ ..] = input else { return };
    let steps: Vec<&[u8]> = script.split(|&byte| byte == STEP).collect();
    let [tools, options, calls @ ..] = &steps[..] else {
        return;
    };
    let tools = c_string(if tools.is_empty() {
        TOOLS_JSON.as_bytes()
    } else {
        tools
    });
    let whole = run(&tools, &c_string(options), calls, None);
    assert_eq!(
        whole,
        run(&tools, &c_string(options), calls, Some(*seed)),
        "the split into pieces changed the events"
    );
}

fn run(tools: &CStr, options: &CStr, calls: &[&[u8]], seed: Option<u8>) -> Vec<Seen> {
    let mut parser = null_mut();
    let mut events = Vec::new();
    // SAFETY: every pointer is null or points to a live local, and `parser` is freed once, last.
    unsafe {
        let created = checked(toolgate_parser_new(
            tools.as_ptr(),
            options.as_ptr(),
            &mut parser,
        ));
        assert_eq!(created, !parser.is_null());
        for (letter, data) in calls.iter().filter_map(|call| call.split_first()) {
            let feeds = b"btr".contains(letter) && !data.is_empty();
            let pieces = match seed {
                Some(seed) if feeds => split_bytes(data, seed),
                _ => vec![data],
            };
            for piece in pieces {
                call(parser, *letter, piece, &mut events);
            }
        }
        checked(toolgate_parser_abort(parser, null()));
        drain(parser, &mut events);
        toolgate_parser_free(parser);
    }
    let last = events
        .iter()
        .position(|(kind, _)| matches!(kind, Kind::End | Kind::Failed));
    let expected = if parser.is_null() {
        None
    } else {
        Some(events.len())
    };
    assert_eq!(last.map(|at| at + 1), expected, "{events:#?}");
    events
}

/// # Safety
/// `parser` is null or live.
unsafe fn call(parser: *mut Parser, letter: u8, data: &[u8], events: &mut Vec<Seen>) {
    let string = c_string(data);
    // SAFETY: by this function's contract.
    checked(unsafe {
        match letter {
            b'b' => toolgate_parser_feed(parser, data.as_ptr(), data.len()),
            b't' => toolgate_parser_feed_text(parser, data.as_ptr().cast(), data.len()),
            b'r' => toolgate_parser_feed_reasoning(parser, data.as_ptr().cast(), data.len()),
            b'e' => toolgate_parser_finish(
                parser,
                if data.is_empty() {
                    null()
                } else {
                    string.as_ptr()
                },
            ),
            b'f' => toolgate_parser_abort(parser, string.as_ptr()),
            b'n' => toolgate_parser_feed(parser, null(), data.len()),
            _ => return drain(parser, events),
        }
    });
}

/// # Safety
/// `parser` is null or live.
unsafe fn drain(parser: *mut Parser, events: &mut Vec<Seen>) {
    let mut event = null();
    // SAFETY: by this function's contract.
    while checked(unsafe { toolgate_parser_poll(parser, &mut event) }) {
        // SAFETY: an event and its strings are read before the next call on the parser.
        let Some(event) = (unsafe { event.as_ref() }) else {
            return;
        };
        let strings = [
            event.text,
            event.name,
            event.arguments,
            event.reason,
            event.json,
        ]
        .map(|text| {
            // SAFETY: as above; the header promises a NUL after each string.
            let bytes =
                unsafe { std::slice::from_raw_parts(text.data.cast::<u8>(), text.length + 1) };
            str::from_utf8(bytes)
                .unwrap()
                .strip_suffix('\0')
                .unwrap()
                .to_owned()
        });
        let is_text = matches!(event.kind, Kind::Text | Kind::Reasoning);
        assert!(is_text || is_object(&strings[4]), "{strings:?}");
        assert!(
            event.kind != Kind::Call || is_object(&strings[2]),
            "{strings:?}"
        );
        match events.last_mut() {
            Some((kind, [so_far, ..])) if is_text && *kind == event.kind => {
                so_far.push_str(&strings[0])
            }
            _ => events.push((event.kind, strings)),
        }
    }
}

/// True if the call worked. A failure has a message, and is never a panic.
fn checked(status: Status) -> bool {
    // SAFETY: the message is never null, and lives until the next failure.
    let message = unsafe { CStr::from_ptr(toolgate_last_error()) };
    assert!(
        status == Status::Ok || (status != Status::Panic && !message.is_empty()),
        "{status:?}: {message:?}"
    );
    status == Status::Ok
}

/// The bytes up to the first NUL.
fn c_string(bytes: &[u8]) -> CString {
    CString::new(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap()
}
