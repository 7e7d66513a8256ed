/* The entry point: parsing arguments, and reporting failures. */
#include "exec.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define USAGE                                                                                       \
    "usage: tiphys-exec install SHARED TERMINATION_LOG COUNT FOLDER... [PATH CHUNK... %%]...\n"     \
    "       tiphys-exec run FOLDER TERMINATION_LOG [OPTION VALUE]... -- COMMAND...\n"               \
    "       tiphys-exec report FOLDER TERMINATION_LOG [OPTION VALUE]... -- [COMMAND...]"

const char *termination_log;

/* The termination log becomes the node's message; stderr is for whoever reads the pod's log. */
static void write_message(const char *format, va_list values) {
    char message[1024];
    vsnprintf(message, sizeof message, format, values);
    fprintf(stderr, "tiphys-exec: %s\n", message);
    write_termination_log((struct bytes){message, strlen(message)});
}

void write_error(const char *format, ...) {
    va_list values;
    va_start(values, format);
    write_message(format, values);
    va_end(values);
}

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    write_message(format, values);
    va_end(values);
    _exit(EXIT_EXECUTOR);
}

/* In lower case, since it ends up in the middle of a sentence. */
const char *error_text(int error) {
    static char text[128];
    snprintf(text, sizeof text, "%s", strerror(error));
    text[0] = (char)tolower((unsigned char)text[0]);
    return text;
}

void *allocate(size_t size) {
    void *memory = malloc(size + 1);
    if (!memory) fail("out of memory");
    return memory;
}

static char *take(char ***args) {
    if (!**args) fail(USAGE);
    return *(*args)++;
}

size_t take_number(char ***args) {
    char *end, *text = take(args);
    unsigned long long number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number > 1u << 30) fail("\"%s\" is not a size", text);
    return (size_t)number;
}

/* Undoes the %XX escapes that carry `$` past the kubelet and NUL through argv. */
struct bytes take_text(char ***args) {
    const char *from = take(args);
    struct bytes text = {allocate(strlen(from)), 0};
    while (*from) {
        if (from[0] == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2])) {
            text.data[text.size++] = (char)strtol((char[]){from[1], from[2], 0}, NULL, 16);
            from += 3;
        } else {
            text.data[text.size++] = *from++;
        }
    }
    text.data[text.size] = 0;
    return text;
}

static void append(struct list *list, struct bytes item) {
    list->items = realloc(list->items, (list->count + 1) * sizeof item);
    if (!list->items) fail("out of memory");
    list->items[list->count++] = item;
}

struct options take_options(char ***args) {
    struct options all = {.tries = 1};
    const struct {
        const char *name;
        size_t *number;
        struct list *list;
    } known[] = {
        {"--stdout-bytes", .number = &all.stdout_bytes},
        {"--file-bytes", .number = &all.file_bytes},
        {"--total-bytes", .number = &all.total_bytes},
        {"--keep-log", .number = &all.keep_log},
        {"--keep-streams", .number = &all.keep_streams},
        {"--obey-signals", .number = &all.obey_signals},
        {"--peer-seconds", .number = &all.peer_seconds},
        {"--live-progress", .number = &all.live_progress},
        {"--open-copies", .number = &all.open_copies},
        {"--reads-spool", .number = &all.reads_spool},
        {"--tries", .number = &all.tries},
        {"--pause-ms", .number = &all.pause_ms},
        {"--grace-seconds", .number = &all.grace_seconds},
        {"--sure-bytes", .number = &all.sure_bytes},
        {"--file", .list = &all.files},
        {"--copy", .list = &all.copies},
        {"--tar", .list = &all.tars},
        {"--args", .list = &all.args},
        {"--volumes", .list = &all.volumes},
        {"--progress", .list = &all.progress},
        {"--peer", .list = &all.peers},
        {"--after", .list = &all.after},
        {"--outlast", .list = &all.outlast},
        {"--until", .list = &all.until},
        {"--sidecar", .list = &all.sidecars},
    };
    for (const char *name; strcmp(name = take(args), "--");) {
        size_t i = 0;
        while (strcmp(known[i].name, name)) {
            if (++i == sizeof known / sizeof *known) fail(USAGE);
        }
        if (known[i].number) *known[i].number = take_number(args);
        if (known[i].list) append(known[i].list, take_text(args));
    }
    return all;
}

int main(int argc, char **argv) {
    if (argc < 4) fail(USAGE);
    const char *mode = argv[1], *shared = argv[2];
    termination_log = argv[3];
    if (!strcmp(mode, "install")) return install(shared, argv + 4);
    if (!strcmp(mode, "run")) return run(shared, argv + 4);
    if (!strcmp(mode, "report")) return report(shared, argv + 4);
    fail(USAGE);
}
