/* The `wait` container: writes a small report to the termination message, and passes any other to send_outputs.py. */
#include "exec.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The kubelet rotates a log of this size, so nothing larger could arrive whole. */
#define MAX_REPORT_BYTES (10 << 20)

static bool all_succeeded(struct list folders) {
    for (size_t i = 0; i < folders.count; i++) {
        if (read_exit_code(folders.items[i].data)) return false;
    }
    return true;
}

/* The step could have put anything there, such as a link to this container's token. */
static struct bytes read_report(const char *folder) {
    struct bytes whole;
    bool is_read = read_file(join(folder, REPORT_FILE), MAX_REPORT_BYTES, &whole) == 0;
    bool is_report = whole.size >= strlen(REPORT_HEADER) && !memcmp(whole.data, REPORT_HEADER, strlen(REPORT_HEADER));
    return is_read && is_report ? whole : empty_report();
}

/* Requests to stop stay blocked, so the command has the pod's grace period. */
static _Noreturn void exec_with_stdin(char **command, struct bytes input) {
    int fd = memfd_create("report", MFD_CLOEXEC);
    if (fd >= 0 && write_all(fd, input) && lseek(fd, 0, SEEK_SET) == 0 && dup2(fd, STDIN_FILENO) >= 0) {
        execv(command[0], command);
    }
    fail("cannot hand the outputs to %s: %s", command[0], error_text(errno));
}

int report(const char *folder, char **args) {
    struct options options = take_options(&args);
    const char *progress_path = options.progress.count ? options.progress.items->data : NULL;
    pid_t follower = progress_path && options.live_progress ? follow_progress(progress_path) : 0;
    if (options.reads_spool) {
        become_spool_reader(folder);
        await_all((struct list){1, &(struct bytes){(char *)folder, 0}}, COMMAND_LOCK);
        write_all(STDOUT_FILENO, (struct bytes){"\n", 1});
    }
    /* The next step must not start while a sidecar still flushes. A failure has no such reason to wait. */
    if (await_all(options.after, OUTPUTS_LOCK) && all_succeeded(options.after)) {
        for (size_t i = 0; i < options.sidecars.count; i++) await_lock(options.sidecars.items[i].data, COMMAND_LOCK);
    }
    if (follower > 0) kill(follower, SIGKILL);
    struct bytes whole = with_files_from_volumes(read_report(folder), &options);
    if (progress_path) whole = with_progress(whole, read_progress(progress_path));
    if (!*args) return write_all(STDOUT_FILENO, whole) ? 0 : EXIT_EXECUTOR;
    if (whole.size <= options.sure_bytes && write_termination_log(whole)) return 0;
    exec_with_stdin(args, whole);
}
