//! Counts allocations, which takes an allocator and so the one `unsafe` in these tests.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serde_json::json;
use toolgate_core::{Dialect, Event};

use crate::support::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it forwards to the system's allocator. The default `realloc` goes through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_prose_frame_allocates_nothing() {
    let words = ["The ", "línea", "\n", "\"q\" ", "a[0] ", "<b>", "`x`", "😀", "\n\n", "- "];
    for dialect in [Dialect::OpenAi, Dialect::Qwen, Dialect::Anthropic] {
        let frame = |number: usize| {
            let word = words[number % words.len()];
            body(&[match dialect {
                Dialect::Anthropic => {
                    json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": word}})
                }
                _ => {
                    json!({"choices": [{"delta": {"content": word}}], "usage": {"output_tokens": 1000 + number}, "pad": "x".repeat(number % 7)})
                }
            }])
        };
        let frames: Vec<String> = (0..2000).map(frame).collect();
        let mut parser = setup().dialect(dialect).parser();
        let mut feed = |frames: &[String]| {
            let (before, mut delivered) = (ALLOCATIONS.get(), 0);
            for (number, frame) in frames.iter().enumerate() {
                let (start, end) = frame.as_bytes().split_at(if number % 3 == 0 { 20 } else { 0 });
                parser.feed(start);
                parser.feed(end);
                while let Some(Event::Text(text)) = parser.poll() {
                    delivered += text.len();
                }
            }
            (ALLOCATIONS.get() - before, delivered)
        };
        assert!(feed(&frames[..1000]).0 > 0);
        assert_eq!(feed(&frames[1000..]), (0, words.concat().len() * 100), "{dialect}");
    }
}
