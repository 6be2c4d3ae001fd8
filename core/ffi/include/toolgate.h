/* The C ABI of toolgate's parser. MIT licence. */

#ifndef TOOLGATE_H
#define TOOLGATE_H

/* Generated from the Rust source: UPDATE_HEADER=1 cargo test -p toolgate-ffi */

#include <stddef.h>
#include <stdint.h>

// The outcome of a call. A value never changes, and new ones may be added.
//
// A fault in the model's output is not a failure of the call: it comes as an event.
enum toolgate_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // The call worked.
  TOOLGATE_STATUS_OK = 0,
  // A pointer that is needed was null. Nothing was changed.
  TOOLGATE_STATUS_NULL_POINTER = 1,
  // An argument was malformed. Nothing was changed.
  TOOLGATE_STATUS_INVALID_ARGUMENT = 2,
  // The parser has been finished, or is fed both bytes and text. Nothing was changed.
  TOOLGATE_STATUS_INVALID_STATE = 3,
  // A bug in toolgate was caught. The parser can only be freed.
  TOOLGATE_STATUS_PANIC = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum toolgate_status toolgate_status;
#else
typedef uint32_t toolgate_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What an event reports. A value never changes; skip an event whose kind you do not know.
enum toolgate_event_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // `text` is a piece of the answer's prose.
  TOOLGATE_EVENT_KIND_TEXT = 1,
  // `text` is a piece of reasoning.
  TOOLGATE_EVENT_KIND_REASONING = 2,
  // A whole call that passed the gate: `name` and `arguments`.
  TOOLGATE_EVENT_KIND_CALL = 3,
  // A call that must not run: `name`, the verdict in `reason`, the fault in `text`, and `raw`.
  TOOLGATE_EVENT_KIND_REJECTED = 4,
  // The round ends early, for `reason`: stop generating, or close the connection. END follows.
  TOOLGATE_EVENT_KIND_CUT = 5,
  // The last event. `reason` is why the model stopped. If the round is worth asking again, `text`
  // is what to tell the model.
  TOOLGATE_EVENT_KIND_END = 6,
  // The last event of a round that broke: the error's kind in `reason` and its message in `text`.
  TOOLGATE_EVENT_KIND_FAILED = 7,
  // Anything else, such as an Anthropic stream's signatures and block boundaries. Read `json`.
  TOOLGATE_EVENT_KIND_OTHER = 8,
  // With the option `provisional`: a call to `name` has begun. Show it, but never run it.
  TOOLGATE_EVENT_KIND_CALL_STARTED = 9,
  // With the option `provisional`: `arguments` is the next piece of that call's arguments.
  TOOLGATE_EVENT_KIND_CALL_ARGUMENTS = 10,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum toolgate_event_kind toolgate_event_kind;
#else
typedef uint32_t toolgate_event_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The text that a span lies in.
enum toolgate_input
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // The event has no span.
  TOOLGATE_INPUT_NONE = 0,
  // All the answer's text so far.
  TOOLGATE_INPUT_TEXT = 1,
  // All the reasoning so far that came apart from the answer.
  TOOLGATE_INPUT_REASONING = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum toolgate_input toolgate_input;
#else
typedef uint32_t toolgate_input;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Reads one round of a model's output. Parsers share nothing, and one may move between threads.
typedef struct toolgate_parser toolgate_parser;

// UTF-8 text. `data` is never null, and a NUL follows it; the text may hold NULs of its own.
typedef struct toolgate_string {
  // The first byte.
  const char *data;
  // The number of bytes, without the final NUL.
  size_t length;
} toolgate_string;

// The bytes from `start` up to `end` of an input. A U+FFFD that replaced bad bytes counts as three.
typedef struct toolgate_span {
  // The text that the offsets count in.
  toolgate_input input;
  // The offset of the first byte.
  size_t start;
  // The offset after the last byte.
  size_t end;
} toolgate_span;

// One thing that happened in a round. A field that the kind does not use is empty.
//
// Only the library makes one, so a later version may add fields at the end.
typedef struct toolgate_event {
  // What the event reports.
  toolgate_event_kind kind;
  // Prose, reasoning or a message.
  struct toolgate_string text;
  // The tool's name. In a rejection it is the model's own text.
  struct toolgate_string name;
  // The call's arguments, a JSON object.
  struct toolgate_string arguments;
  // A stable name, such as "unknown_tool", "duplicate" or "tool_use".
  struct toolgate_string reason;
  // The whole event as JSON, with usage, repairs and the like. Empty for prose and reasoning.
  struct toolgate_string json;
  // What the model wrote for a rejected call: its block, or a native call's arguments.
  struct toolgate_string raw;
  // The number of the provisional call that this event starts, continues or settles; otherwise -1.
  // The pieces with a CALL's number join to its arguments. A number that no CALL has was dropped.
  int64_t provisional;
  // With the option `spans`: where the model wrote it.
  struct toolgate_span span;
} toolgate_event;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". The string is static.
const char *toolgate_version(void);

// Why this thread's last failed call failed; empty if none has. Never null.
//
// The string is valid until another call fails on this thread.
const char *toolgate_last_error(void);

// Creates a parser for one round of a model's output, and stores it in `*parser`.
//
// `tools_json` is a `tools` array in the shape of any of the three client APIs, a request body that
// holds one, or an object that maps names to schemas.
//
// `options_json` is null, or an object with any of `dialect` ("openai", "qwen", "anthropic", "ollama"),
// `tool_choice` ("auto", "none", "required" or {"name": "..."}), `text_calls`, `json_output`,
// `max_calls`, `max_held_bytes`, `max_depth`, `stop_sequences`, `tool_results` and `prompt_texts`.
// An inference engine may add `family`, `families`, `starts_in_reasoning`, `cut_repeats`, `cut_prose`,
// `check_schema`, `provisional` and `spans`. `docs/embedding.md` describes each.
//
// On failure `*parser` is null.
//
// # Safety
// Each string is null or ends in a NUL. `parser` is null or can be written.
toolgate_status toolgate_parser_new(const char *tools_json,
                                    const char *options_json,
                                    struct toolgate_parser **parser);

// Stores an independent copy of `parser` in `*copy`, for a fork or a rollback. Events that have not
// been polled are in both. On failure `*copy` is null.
//
// # Safety
// `parser` is null, or is live and used by no other thread. `copy` is null or can be written.
toolgate_status toolgate_parser_clone(struct toolgate_parser *parser, struct toolgate_parser **copy);

// Gives the grammar of a reply whose calls this parser reads without any repair. It needs the option
// `family`, and a family that writes its arguments as JSON.
//
// `*structural_tag` is the whole reply as an XGrammar structural tag, and `*triggers_json` is a JSON
// array of the strings with which the calls begin. Both are valid until the parser is freed, and are
// null on failure.
//
// # Safety
// `parser` is null, or is live and used by no other thread. The other two are null or can be written.
toolgate_status toolgate_parser_grammar(struct toolgate_parser *parser,
                                        const char **structural_tag,
                                        const char **triggers_json);

// Feeds the next bytes of a streamed response's body. They may be cut anywhere.
//
// # Safety
// `parser` is null, or is live and used by no other thread. `bytes` is null or has `length` bytes.
toolgate_status toolgate_parser_feed(struct toolgate_parser *parser, const uint8_t *bytes, size_t length);

// Feeds the next piece of the model's answer, for a host that has tokens and no SSE.
//
// A piece may end inside a character. Bytes that are not UTF-8 become U+FFFD.
//
// # Safety
// `parser` is null, or is live and used by no other thread. `text` is null or has `length` bytes.
toolgate_status toolgate_parser_feed_text(struct toolgate_parser *parser, const char *text, size_t length);

// As `toolgate_parser_feed_text`, for a host that tells reasoning from the answer itself.
//
// # Safety
// `parser` is null, or is live and used by no other thread. `text` is null or has `length` bytes.
toolgate_status toolgate_parser_feed_reasoning(struct toolgate_parser *parser,
                                               const char *text,
                                               size_t length);

// Says that the input has ended cleanly. Poll afterwards, for the round's last events.
//
// A response's body tells why the model stopped, so after `toolgate_parser_feed` pass a null `stop`.
// A host of tokens passes "end_turn", "max_tokens" or "refusal". Say "max_tokens" whenever the
// model did not end by itself, or a call that was cut short may pass for a whole one.
//
// # Safety
// `parser` is null, or is live and used by no other thread. `stop` is null or ends in a NUL.
toolgate_status toolgate_parser_finish(struct toolgate_parser *parser, const char *stop);

// Says that the input broke off, for the reason `cause`, which may be null. Poll afterwards.
//
// # Safety
// `parser` is null, or is live and used by no other thread. `cause` is null or ends in a NUL.
toolgate_status toolgate_parser_abort(struct toolgate_parser *parser, const char *cause);

// Stores the next event in `*event`, or null when there is none for now.
//
// The event and its strings belong to the parser, and are valid until the next call on it.
//
// # Safety
// `parser` is null, or is live and used by no other thread. `event` is null or can be written.
toolgate_status toolgate_parser_poll(struct toolgate_parser *parser, const struct toolgate_event **event);

// Frees a parser, finished or not. Null is allowed.
//
// # Safety
// `parser` is null, or is live and is never used again.
void toolgate_parser_free(struct toolgate_parser *parser);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TOOLGATE_H */
