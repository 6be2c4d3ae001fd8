//! The C ABI of toolgate's parser. `include/toolgate.h` is generated from this crate.
//!
//! This file turns pointers into references, and holds all of toolgate's unsafe code. The other
//! modules are safe.
#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]
#![allow(unsafe_code, reason = "a C ABI takes raw pointers")]

#[forbid(unsafe_code)]
mod event;
#[forbid(unsafe_code)]
mod parser;
#[forbid(unsafe_code)]
mod status;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_char};
use std::{ptr, slice};

pub use event::{Event, Input, Kind, Span, Text};
pub use parser::Parser;
pub use status::Status;
use status::{Failure, guard};

/// The library's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn toolgate_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Why this thread's last failed call failed; empty if none has. Never null.
///
/// The string is valid until another call fails on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn toolgate_last_error() -> *const c_char {
    status::last_error()
}

/// Creates a parser for one round of a model's output, and stores it in `*parser`.
///
/// `tools_json` is a `tools` array in the shape of any of the three client APIs, a request body that
/// holds one, or an object that maps names to schemas.
///
/// `options_json` is null, or an object with any of `dialect` ("openai", "qwen", "anthropic", "ollama"),
/// `tool_choice` ("auto", "none", "required" or {"name": "..."}), `text_calls`, `json_output`,
/// `max_calls`, `max_held_bytes`, `max_depth`, `stop_sequences`, `tool_results` and `prompt_texts`.
/// An inference engine may add `family`, `families`, `starts_in_reasoning`, `cut_repeats`, `cut_prose`,
/// `check_schema`, `provisional` and `spans`. `docs/embedding.md` describes each.
///
/// On failure `*parser` is null.
///
/// # Safety
/// Each string is null or ends in a NUL. `parser` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_new(
    tools_json: *const c_char,
    options_json: *const c_char,
    parser: *mut *mut Parser,
) -> Status {
    guard(|| {
        // SAFETY: the caller lets `parser` be written.
        unsafe { store(parser, ptr::null_mut(), "parser") }?;
        // SAFETY: the caller ends each string in a NUL.
        let (tools, options) = unsafe {
            (
                string(tools_json, "tools_json")?,
                string(options_json, "options_json")?,
            )
        };
        let created = Parser::new(tools.ok_or_else(|| Failure::null("tools_json"))?, options)?;
        // SAFETY: as above.
        unsafe { store(parser, Box::into_raw(Box::new(created)), "parser") }
    })
}

/// Stores an independent copy of `parser` in `*copy`, for a fork or a rollback. Events that have not
/// been polled are in both. On failure `*copy` is null.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. `copy` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_clone(
    parser: *mut Parser,
    copy: *mut *mut Parser,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    guard(|| unsafe {
        store(copy, ptr::null_mut(), "copy")?;
        store(copy, Box::into_raw(Box::new(live(parser)?.fork()?)), "copy")
    })
}

/// Gives the grammar of a reply whose calls this parser reads without any repair. It needs the option
/// `family`, and a family that writes its arguments as JSON.
///
/// `*structural_tag` is the whole reply as an XGrammar structural tag, and `*triggers_json` is a JSON
/// array of the strings with which the calls begin. Both are valid until the parser is freed, and are
/// null on failure.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. The other two are null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_grammar(
    parser: *mut Parser,
    structural_tag: *mut *const c_char,
    triggers_json: *mut *const c_char,
) -> Status {
    // SAFETY: the caller vouches for all three pointers.
    guard(|| unsafe {
        store(structural_tag, ptr::null(), "structural_tag")?;
        store(triggers_json, ptr::null(), "triggers_json")?;
        let [tag, triggers] = live(parser)?.grammar()?;
        store(structural_tag, tag.as_ptr(), "structural_tag")?;
        store(triggers_json, triggers.as_ptr(), "triggers_json")
    })
}

/// Feeds the next bytes of a streamed response's body. They may be cut anywhere.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. `bytes` is null or has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_feed(
    parser: *mut Parser,
    bytes: *const u8,
    length: usize,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    guard(|| unsafe { live(parser)?.feed(span(bytes, length, "bytes")?) })
}

/// Feeds the next piece of the model's answer, for a host that has tokens and no SSE.
///
/// A piece may end inside a character. Bytes that are not UTF-8 become U+FFFD.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. `text` is null or has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_feed_text(
    parser: *mut Parser,
    text: *const c_char,
    length: usize,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    guard(|| unsafe { live(parser)?.feed_text(span(text.cast(), length, "text")?) })
}

/// As `toolgate_parser_feed_text`, for a host that tells reasoning from the answer itself.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. `text` is null or has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_feed_reasoning(
    parser: *mut Parser,
    text: *const c_char,
    length: usize,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    guard(|| unsafe { live(parser)?.feed_reasoning(span(text.cast(), length, "text")?) })
}

/// Says that the input has ended cleanly. Poll afterwards, for the round's last events.
///
/// A response's body tells why the model stopped, so after `toolgate_parser_feed` pass a null `stop`.
/// A host of tokens passes "end_turn", "max_tokens" or "refusal". Say "max_tokens" whenever the
/// model did not end by itself, or a call that was cut short may pass for a whole one.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. `stop` is null or ends in a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_finish(
    parser: *mut Parser,
    stop: *const c_char,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    guard(|| unsafe { live(parser)?.finish(string(stop, "stop")?) })
}

/// Says that the input broke off, for the reason `cause`, which may be null. Poll afterwards.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. `cause` is null or ends in a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_abort(
    parser: *mut Parser,
    cause: *const c_char,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    guard(|| unsafe {
        live(parser)?.abort(string(cause, "cause")?.unwrap_or("the input broke off"))
    })
}

/// Stores the next event in `*event`, or null when there is none for now.
///
/// The event and its strings belong to the parser, and are valid until the next call on it.
///
/// # Safety
/// `parser` is null, or is live and used by no other thread. `event` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_poll(
    parser: *mut Parser,
    event: *mut *const Event,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    guard(|| unsafe {
        store(event, ptr::null(), "event")?;
        store(
            event,
            live(parser)?.poll()?.map_or(ptr::null(), ptr::from_ref),
            "event",
        )
    })
}

/// Frees a parser, finished or not. Null is allowed.
///
/// # Safety
/// `parser` is null, or is live and is never used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolgate_parser_free(parser: *mut Parser) {
    guard(|| {
        if !parser.is_null() {
            // SAFETY: it came from `Box::into_raw`, and the caller gives it up.
            drop(unsafe { Box::from_raw(parser) });
        }
        Ok(())
    });
}

/// # Safety
/// `parser` is null, or points to a parser that nothing else uses during `'a`.
unsafe fn live<'a>(parser: *mut Parser) -> Result<&'a mut Parser, Failure> {
    // SAFETY: by this function's contract.
    unsafe { parser.as_mut() }.ok_or_else(|| Failure::null("parser"))
}

/// # Safety
/// `data` is null, or has `length` bytes that do not change during `'a`.
unsafe fn span<'a>(data: *const u8, length: usize, name: &str) -> Result<&'a [u8], Failure> {
    match (data.is_null(), isize::try_from(length)) {
        (_, Ok(0)) => Ok(&[]),
        (true, _) => Err(Failure::null(name)),
        // This is what the -1 of a failed `read` looks like.
        (_, Err(_)) => Err(Failure::invalid(format!(
            "the length of {name} is negative"
        ))),
        // SAFETY: by this function's contract.
        _ => Ok(unsafe { slice::from_raw_parts(data, length) }),
    }
}

/// # Safety
/// `text` is null, or ends in a NUL and does not change during `'a`.
unsafe fn string<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>, Failure> {
    if text.is_null() {
        return Ok(None);
    }
    // SAFETY: by this function's contract.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_str()
        .map(Some)
        .map_err(|error| Failure::invalid(format!("{name} is not UTF-8: {error}")))
}

/// # Safety
/// `place` is null or can be written. It need not be initialised.
unsafe fn store<T>(place: *mut T, value: T, name: &str) -> Result<(), Failure> {
    if place.is_null() {
        return Err(Failure::null(name));
    }
    // SAFETY: by this function's contract.
    unsafe { place.write(value) };
    Ok(())
}
