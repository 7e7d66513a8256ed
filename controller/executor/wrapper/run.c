/* A wrapped container: waits for its dependencies, runs the command, and saves its outputs. */
#include "exec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXIT_STOPPED (128 + SIGTERM)

/* Returns 0 once the command may start, or else the code to exit with. `cause` gets a failed dependency's code. */
static int await_dependencies(struct list after, int *cause) {
    for (size_t i = 0; i < after.count; i++) {
        const char *folder = after.items[i].data;
        if (!await_all((struct list){1, &after.items[i]}, COMMAND_LOCK) || stop_requested()) return EXIT_STOPPED;
        if ((*cause = read_exit_code(folder))) {
            write_error("dependency \"%s\" exited with non-zero code: %d", basename(folder), *cause);
            return EXIT_EXECUTOR;
        }
    }
    return 0;
}

static int open_log(const char *folder, const char *name, bool wanted) {
    int fd = wanted ? create_file(join(folder, name), 0644) : -1;
    if (wanted && fd < 0) fail("cannot write to %s: %s", folder, error_text(errno));
    return fd;
}

/* If the variable asks for it, waits until someone creates the marker. False if told to stop first. */
static bool debug_pause(const char *variable, const char *folder, const char *marker) {
    const char *value = getenv(variable);
    if (!value || strcmp(value, "true") || await_file(join(folder, marker))) return true;
    write_error("failed waiting for debug-pause-%s marker: context canceled", marker);
    return false;
}

static int run_command(const char *folder, char **command, const sigset_t *mask, const struct options *options,
                       struct capture streams[2], bool *was_tried) {
    if (options->args.count && !(command = with_arguments_from(options->args.items->data, command))) {
        return EXIT_EXECUTOR;
    }
    if (!*command) fail("the container has no command");
    /* As in Argo, the program sees its whole path as its name. */
    if (!(*command = find_program(*command))) return EXIT_EXECUTOR;
    if (!debug_pause("ARGO_DEBUG_PAUSE_BEFORE", folder, "before")) return EXIT_EXECUTOR;
    *was_tried = true;
    int code = supervise(folder, command, mask, options, streams);
    return was_stopped() || debug_pause("ARGO_DEBUG_PAUSE_AFTER", folder, "after") ? code : EXIT_EXECUTOR;
}

int run(const char *folder, char **args) {
    /* Signals wait until there is a command to forward them to. */
    sigset_t all, inherited;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inherited);
    umask(0); /* As in Argo, so that a step of another user can write to what this one makes. */

    struct options options = take_options(&args);
    int command_lock = take_lock(folder, COMMAND_LOCK);
    take_lock(folder, OUTPUTS_LOCK);
    int error = save_provisional_report(folder, &options);
    if (error) fail("cannot write to %s: %s", folder, error_text(error));
    announce_start(folder);

    int log = open_log(folder, LOG_FILE, options.keep_log);
    int combined = open_log(folder, COMBINED_FILE, options.keep_streams);
    int out = open_log(folder, STDOUT_FILE, options.keep_streams);
    struct capture streams[] = {
        {.fd = -1, .target = STDOUT_FILENO, .logs = {log, combined, out}, .keep = options.stdout_bytes},
        {.fd = -1, .target = STDERR_FILENO, .logs = {log, combined, -1}},
    };
    int cause = 0, code = await_dependencies(options.after, &cause);
    bool was_tried = false;
    if (!code) code = run_command(folder, args, &inherited, &options, streams, &was_tried);
    if (!was_tried) options.stdout_bytes = 0; /* As in Argo there is then no result, rather than an empty one. */
    write_exit_code(folder, cause ? cause : code);
    flock(command_lock, LOCK_UN);
    await_all(options.outlast, COMMAND_LOCK);

    /* The command has run, so its exit code stands; the provisional report says that outputs are missing. */
    error = save_report(folder, &options, streams[0].tail);
    if (error) fprintf(stderr, "tiphys-exec: cannot save the outputs in %s: %s\n", folder, error_text(error));
    save_artifacts(folder, &options);
    return code;
}
