/* The `wait` container: hands the report to the controller, through the kubelet and so with no API rights. */
#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The kubelet rotates a log of this size, so nothing larger could arrive whole. */
#define MAX_REPORT_BYTES (10 << 20)

/* For sandboxed runtimes, where a FIFO may not connect two containers. */
#define LOOK_AGAIN_MS 2000

/* From here on a request to stop is only something to read, so the outputs of a stopped step survive it. */
static int hold_stop_requests(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, 0);
}

/* False if told to stop first. A FIFO, not inotify, whose instances are rationed across the whole node. */
static bool await_start(const char *shared, const char *report_path) {
    struct pollfd stop = {.fd = hold_stop_requests(), .events = POLLIN};
    struct pollfd bell = {.fd = open(join(shared, BELL_FILE), O_RDWR | O_NONBLOCK), .events = POLLIN};
    struct pollfd sources[] = {stop, bell};
    while (access(report_path, F_OK) != 0) {
        if (sources[0].revents || sources[1].revents) return sources[1].revents;
        poll(sources, 2, LOOK_AGAIN_MS);
    }
    return true;
}

static void await_end(const char *shared) {
    int lock = open(join(shared, LOCK_FILE), O_RDONLY);
    while (lock >= 0 && flock(lock, LOCK_SH) != 0 && errno == EINTR) {}
}

int report(const char *shared, char **args) {
    size_t inline_bytes = take_number(&args);
    const char *path = join(shared, REPORT_FILE);
    bool started = await_start(shared, path);
    if (started) await_end(shared);
    struct bytes whole;
    if (!started || read_file(path, MAX_REPORT_BYTES, &whole) != 0) whole = empty_report();
    if (whole.size > inline_bytes || !write_termination_log(whole)) write_all(STDOUT_FILENO, whole);
    return 0;
}
