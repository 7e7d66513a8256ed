/* The `init` container: prepares the shared folder, and writes a script template's source. */
#include "exec.h"

#include <errno.h>
#include <stdlib.h>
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

static void write_script(const char *path, char **chunks) {
    int fd = create_file(path, 0755);
    check_written(fd >= 0, path);
    while (*chunks) check_written(write_all(fd, take_text(&chunks)), path);
    check_written(close(fd) == 0, path);
}

int install(const char *shared, char **args) {
    copy_program(join(shared, PROGRAM_FILE));
    make_folder(join(shared, CONTAINERS_FOLDER));
    for (size_t left = take_number(&args); left; left--) {
        const char *folder = take_text(&args).data;
        make_folder(folder);
        write_file(join(folder, COMMAND_LOCK), 0644, (struct bytes){0});
        write_file(join(folder, OUTPUTS_LOCK), 0644, (struct bytes){0});
        make_fifo(join(folder, START_FIFO));
    }
    if (*args) write_script(args[0], args + 1);
    return 0;
}
