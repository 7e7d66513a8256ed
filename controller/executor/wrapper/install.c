/* The `init` container: prepares the shared folder, and writes files such as a script template's source. */
#include "exec.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PROGRAM_BYTES (16 << 20)

static void check_written(bool written, const char *path) {
    if (!written) fail("cannot write %s: %s", path, error_text(errno));
}

static void write_file(const char *path, unsigned mode, struct bytes content) {
    int fd = create_file(path, mode);
    check_written(fd >= 0 && write_all(fd, content) && close(fd) == 0, path);
}

static void copy_program(const char *path) {
    struct bytes program;
    int error = read_file("/proc/self/exe", MAX_PROGRAM_BYTES, &program);
    if (error) fail("cannot read /proc/self/exe: %s", error_text(error));
    write_file(path, 0755, program);
    free(program.data);
}

static void make_fifo(const char *path) {
    unlink(path);
    check_written(mkfifo(path, 0666) == 0 && chmod(path, 0666) == 0, path);
}

static void make_folder(const char *path) {
    check_written((mkdir(path, 0777) == 0 || errno == EEXIST) && chmod(path, 0777) == 0, path);
}

/* Takes a path and its content, up to a lone `%`, which no escaped chunk can be. Returns the remaining arguments. */
static char **write_chunks(char **args) {
    const char *path = *args++;
    int fd = create_file(path, 0755);
    check_written(fd >= 0, path);
    while (*args && strcmp(*args, "%")) check_written(write_all(fd, take_text(&args)), path);
    check_written(close(fd) == 0, path);
    return *args ? args + 1 : args;
}

int install(const char *shared, char **args) {
    copy_program(join(shared, PROGRAM_FILE));
    for (size_t left = take_number(&args); left; left--) {
        const char *folder = take_text(&args).data;
        make_folder(dirname(strdup(folder)));
        make_folder(folder);
        write_file(join(folder, COMMAND_LOCK), 0644, (struct bytes){0});
        write_file(join(folder, OUTPUTS_LOCK), 0644, (struct bytes){0});
        make_fifo(join(folder, START_FIFO));
    }
    while (*args) args = write_chunks(args);
    return 0;
}
