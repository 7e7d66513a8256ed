/* Arguments too long for a container's command line, which arrive in a file that long_arguments.py describes. */
#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FILE_BYTES (16 << 20)
/* The kernel's limit, which counts the final NUL. */
#define MAX_ARGUMENT_BYTES (128 << 10)

/* Decodes in place the JSON string that starts after `at`, and returns what follows. Only ASCII is escaped in it. */
static char *decode_string(char *at) {
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    char *to = at++;
    while (*at && *at != '"') {
        char next = *at++;
        if (next == '\\' && *at == 'u' && strnlen(at, 5) == 5) {
            next = (char)strtol((char[]){at[3], at[4], 0}, NULL, 16);
            at += 5;
        } else if (next == '\\' && *at) {
            const char *letter = strchr(letters, *at);
            next = letter ? controls[letter - letters] : *at;
            at++;
        }
        *to++ = next;
    }
    *to = 0;
    return *at ? at + 1 : at;
}

/* Returns `@PATH`, or NULL once it has said why the file could not be written. */
static char *move_to_file(char *argument, size_t index) {
    char *reference = allocate(64);
    snprintf(reference, 64, "@/tmp/argo_arg_%zu.txt", index);
    int fd = open(reference + 1, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd >= 0 && write_all(fd, (struct bytes){argument, strlen(argument)}) && close(fd) == 0) return reference;
    write_error("failed to write large arg %zu to file: open %s: %s", index, reference + 1, error_text(errno));
    return NULL;
}

/* The command with the file's arguments after its own, or NULL once it has said what went wrong. */
char **with_arguments_from(const char *path, char **command) {
    struct bytes json;
    int error = read_file(path, MAX_FILE_BYTES, &json);
    if (error) {
        write_error("failed to read container args file %s: %s", path, error_text(error));
        return NULL;
    }
    json.data[json.size] = 0;
    size_t count = 0;
    while (command[count]) count++;
    char **whole = allocate((count + json.size / 2 + 2) * sizeof *whole);
    memcpy(whole, command, count * sizeof *whole);
    for (char *at = json.data; (at = strchr(at, '"')); at = decode_string(at)) whole[count++] = at;
    whole[count] = NULL;
    for (size_t i = 1; i < count; i++) {
        if (strlen(whole[i]) >= MAX_ARGUMENT_BYTES && !(whole[i] = move_to_file(whole[i], i - 1))) return NULL;
    }
    return whole;
}
