/* The C ABI of release 0.1.0. It compiles and links only while the header and the library keep it. */
#include <stddef.h>
#include <stdio.h>

#include "toolgate.h"

#define KEEPS(fact) _Static_assert(fact, #fact)
#define HAS_TYPE(value, type) KEEPS(_Generic(value, type: 1, default: 0))

KEEPS(TOOLGATE_STATUS_OK == 0);
KEEPS(TOOLGATE_STATUS_NULL_POINTER == 1);
KEEPS(TOOLGATE_STATUS_INVALID_ARGUMENT == 2);
KEEPS(TOOLGATE_STATUS_INVALID_STATE == 3);
KEEPS(TOOLGATE_STATUS_PANIC == 4);
KEEPS(TOOLGATE_EVENT_KIND_TEXT == 1);
KEEPS(TOOLGATE_EVENT_KIND_REASONING == 2);
KEEPS(TOOLGATE_EVENT_KIND_CALL == 3);
KEEPS(TOOLGATE_EVENT_KIND_REJECTED == 4);
KEEPS(TOOLGATE_EVENT_KIND_CUT == 5);
KEEPS(TOOLGATE_EVENT_KIND_END == 6);
KEEPS(TOOLGATE_EVENT_KIND_FAILED == 7);
KEEPS(TOOLGATE_EVENT_KIND_OTHER == 8);
KEEPS(sizeof(toolgate_status) == 4 && sizeof(toolgate_event_kind) == 4);

/* Fields may be added only at the end of an event. */
#define WORD sizeof(void *)
#define FIELD(owner, field, type, words) \
    HAS_TYPE(((owner *)0)->field, type); \
    KEEPS(offsetof(owner, field) == (words) * WORD)

KEEPS(sizeof(toolgate_string) == 2 * WORD);
FIELD(toolgate_string, data, const char *, 0);
FIELD(toolgate_string, length, size_t, 1);
FIELD(toolgate_event, kind, toolgate_event_kind, 0);
FIELD(toolgate_event, text, toolgate_string, 1);
FIELD(toolgate_event, name, toolgate_string, 3);
FIELD(toolgate_event, arguments, toolgate_string, 5);
FIELD(toolgate_event, reason, toolgate_string, 7);
FIELD(toolgate_event, json, toolgate_string, 9);

const char *(*version)(void) = toolgate_version;
const char *(*last_error)(void) = toolgate_last_error;
toolgate_status (*create)(const char *, const char *, toolgate_parser **) = toolgate_parser_new;
toolgate_status (*feed)(toolgate_parser *, const uint8_t *, size_t) = toolgate_parser_feed;
toolgate_status (*feed_text)(toolgate_parser *, const char *, size_t) = toolgate_parser_feed_text;
toolgate_status (*feed_reasoning)(toolgate_parser *, const char *, size_t) = toolgate_parser_feed_reasoning;
toolgate_status (*finish)(toolgate_parser *, const char *) = toolgate_parser_finish;
toolgate_status (*break_off)(toolgate_parser *, const char *) = toolgate_parser_abort;
toolgate_status (*next_event)(toolgate_parser *, const toolgate_event **) = toolgate_parser_poll;
void (*destroy)(toolgate_parser *) = toolgate_parser_free;

/* An unknown option is an error, so this fails if one of them is gone. */
int main(void) {
    const char *options =
        "{\"dialect\": \"qwen\", \"tool_choice\": \"required\", \"text_calls\": true, \"json_output\": false,"
        " \"max_calls\": 2, \"max_held_bytes\": 4096, \"max_depth\": 8, \"stop_sequences\": [\"END\"],"
        " \"tool_results\": [\"ok\"]}";
    toolgate_parser *parser;
    if (create("{\"ls\": {\"type\": \"object\"}}", options, &parser) != TOOLGATE_STATUS_OK) {
        fprintf(stderr, "%s\n", last_error());
        return 1;
    }
    destroy(parser);
    return 0;
}
