/* A wrapped container: waits for its dependencies, runs the command, and saves its outputs. */
#include "exec.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define EXIT_STOPPED (128 + SIGTERM)

/* Returns 0 once the command may start, or else the code to exit with. */
static int await_dependencies(struct list after) {
    for (size_t i = 0; i < after.count; i++) {
        const char *folder = after.items[i].data;
        if (!await_all((struct list){1, &after.items[i]}, COMMAND_LOCK) || stop_requested()) return EXIT_STOPPED;
        int code = read_exit_code(folder);
        if (code) {
            write_error("dependency \"%s\" exited with non-zero code: %d", basename(folder), code);
            return EXIT_EXECUTOR;
        }
    }
    return 0;
}

static int open_log(const char *folder) {
    int fd = create_file(join(folder, LOG_FILE), 0644);
    if (fd < 0) fail("cannot write to %s: %s", folder, error_text(errno));
    return fd;
}

int run(const char *folder, char **args) {
    /* Signals wait until there is a command to forward them to. */
    sigset_t all, inherited;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inherited);

    struct options options = take_options(&args);
    int command_lock = take_lock(folder, COMMAND_LOCK);
    take_lock(folder, OUTPUTS_LOCK);
    int error = save_provisional_report(folder, &options);
    if (error) fail("cannot write to %s: %s", folder, error_text(error));
    announce_start(folder);
    if (!*args) fail("the container has no command");

    int log = options.keep_log ? open_log(folder) : -1;
    struct capture streams[] = {
        {.fd = -1, .target = STDOUT_FILENO, .log = log, .keep = options.stdout_bytes},
        {.fd = -1, .target = STDERR_FILENO, .log = log},
    };
    int code = await_dependencies(options.after);
    if (!code) code = supervise(args, &inherited, &options, streams);
    write_exit_code(folder, code);
    flock(command_lock, LOCK_UN);
    await_all(options.outlast, COMMAND_LOCK);

    /* The command has run, so its exit code stands; the provisional report says that outputs are missing. */
    error = save_report(folder, &options, streams[0].tail);
    if (error) fprintf(stderr, "tiphys-exec: cannot save the outputs in %s: %s\n", folder, error_text(error));
    copy_artifacts(folder, &options);
    return code;
}
