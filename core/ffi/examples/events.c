/* Prints the events of a captured stream, read from standard input.
 *
 *     events TOOLS.json < STREAM.sse
 */
#include <stdio.h>
#include <stdlib.h>

#include "toolgate.h"

/* Returns the file's text, to be freed, or null. */
static char *read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    rewind(file);
    if (text && fread(text, 1, (size_t)size, file) != (size_t)size) {
        free(text);
        text = NULL;
    }
    fclose(file);
    return text;
}

/* Prints every event that is ready. Sets `*failed` if the round broke. */
static toolgate_status drain(toolgate_parser *parser, int *failed) {
    const toolgate_event *event;
    toolgate_status status;
    while ((status = toolgate_parser_poll(parser, &event)) == TOOLGATE_STATUS_OK && event) {
        switch (event->kind) {
        case TOOLGATE_EVENT_KIND_TEXT:
            fwrite(event->text.data, 1, event->text.length, stdout);
            break;
        case TOOLGATE_EVENT_KIND_CALL:
            printf("\ncall %s %s\n", event->name.data, event->arguments.data);
            break;
        case TOOLGATE_EVENT_KIND_REJECTED:
            printf("\nrejected %s\n", event->reason.data);
            break;
        case TOOLGATE_EVENT_KIND_END:
            printf("\nend %s\n", event->reason.data);
            break;
        case TOOLGATE_EVENT_KIND_FAILED:
            fprintf(stderr, "%s: %s\n", event->reason.data, event->text.data);
            *failed = 1;
            break;
        default:
            break;
        }
    }
    return status;
}

static toolgate_status parse(toolgate_parser *parser, FILE *stream, int *failed) {
    uint8_t bytes[512];
    size_t length;
    toolgate_status status;
    while ((length = fread(bytes, 1, sizeof bytes, stream)) > 0) {
        if ((status = toolgate_parser_feed(parser, bytes, length)) || (status = drain(parser, failed))) {
            return status;
        }
    }
    status = ferror(stream) ? toolgate_parser_abort(parser, "reading failed") : toolgate_parser_finish(parser, NULL);
    return status ? status : drain(parser, failed);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s TOOLS.json < STREAM.sse\n", argv[0]);
        return 2;
    }
    char *tools = read_file(argv[1]);
    if (!tools) {
        perror(argv[1]);
        return 1;
    }
    int failed = 0;
    toolgate_parser *parser;
    if (toolgate_parser_new(tools, "{\"dialect\": \"openai\"}", &parser) || parse(parser, stdin, &failed)) {
        fprintf(stderr, "%s\n", toolgate_last_error());
        failed = 1;
    }
    toolgate_parser_free(parser);
    free(tools);
    return failed;
}
