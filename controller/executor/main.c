/* Arguments and failures. */
#include "exec.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define USAGE                                                                                    \
    "usage: tiphys-exec install FOLDER TERMINATION_LOG [SCRIPT_PATH CHUNK...]\n"                 \
    "       tiphys-exec run FOLDER TERMINATION_LOG STDOUT_BYTES FILE_BYTES TOTAL_BYTES"          \
    " PATH_COUNT PATH... COMMAND...\n"                                                           \
    "       tiphys-exec report FOLDER TERMINATION_LOG INLINE_BYTES"

const char *termination_log;

/* The termination log becomes the node's message; stderr is for whoever reads the pod's log. */
void fail(const char *format, ...) {
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fprintf(stderr, "tiphys-exec: %s\n", message);
    write_termination_log((struct bytes){message, strlen(message)});
    _exit(EXIT_EXECUTOR);
}

/* In lower case, since it ends up in the middle of a sentence. */
const char *describe(int error) {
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

int main(int argc, char **argv) {
    if (argc < 4) fail(USAGE);
    const char *mode = argv[1], *shared = argv[2];
    termination_log = argv[3];
    if (!strcmp(mode, "install")) return install(shared, argv + 4);
    if (!strcmp(mode, "run")) return run(shared, argv + 4);
    if (!strcmp(mode, "report")) return report(shared, argv + 4);
    fail(USAGE);
}
