/* How containers learn of each other's start and end. */
#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* For sandboxed runtimes, where a FIFO may not connect two containers. */
#define POLL_INTERVAL_MS 2000
#define FILE_INTERVAL_MS 250

int take_lock(const char *folder, const char *name) {
    int lock = open(join(folder, name), O_RDONLY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) != 0) fail("cannot lock %s/%s: %s", folder, name, error_text(errno));
    return lock;
}

/* Nobody reads the byte, so it wakes every listener. Whoever comes later finds the report. */
void announce_start(const char *folder) {
    int fifo = open(join(folder, START_FIFO), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fifo < 0) return;
    write_all(fifo, (struct bytes){"!", 1});
    close(fifo);
}

void write_exit_code(const char *folder, int code) {
    int fd = create_file(join(folder, EXIT_CODE_FILE), 0644);
    if (fd < 0) return;
    dprintf(fd, "%d", code);
    close(fd);
}

/* Of a container that has ended. One that left no code was killed. */
int read_exit_code(const char *folder) {
    struct bytes code;
    if (read_file(join(folder, EXIT_CODE_FILE), 3, &code) != 0 || !code.size) return 128 + SIGKILL;
    code.data[code.size] = 0;
    return atoi(code.data);
}

/* From here on a request to stop is only something to read, so the outputs of a stopped step survive it. */
static int block_stop_signals(void) {
    static int fd = -1;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return fd = signalfd(fd, &signals, SFD_CLOEXEC);
}

bool stop_requested(void) {
    return poll(&(struct pollfd){.fd = block_stop_signals(), .events = POLLIN}, 1, 0) > 0;
}

/* False if told to stop first. */
bool await_file(const char *path) {
    struct pollfd stop = {.fd = block_stop_signals(), .events = POLLIN};
    while (access(path, F_OK) != 0) {
        if (poll(&stop, 1, FILE_INTERVAL_MS) > 0) return false;
    }
    return true;
}

static bool has_ended(const char *folder) {
    char *report_path = join(folder, REPORT_FILE), *lock_path = join(folder, COMMAND_LOCK);
    int lock = access(report_path, F_OK) == 0 ? open(lock_path, O_RDONLY | O_CLOEXEC) : -1;
    bool ended = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) == 0;
    close(lock);
    free(report_path);
    free(lock_path);
    return ended;
}

/* Returns only if one of the containers fails. It uses the list up. */
void await_failure(struct list folders) {
    for (;; sleep(1)) {
        for (size_t i = folders.count; i--;) {
            if (!has_ended(folders.items[i].data)) continue;
            if (read_exit_code(folders.items[i].data)) return;
            folders.items[i] = folders.items[--folders.count];
        }
    }
}

/* False if told to stop first. A FIFO, not inotify, whose instances are rationed across the whole node. */
static bool await_start(const char *folder) {
    struct pollfd stop = {.fd = block_stop_signals(), .events = POLLIN};
    struct pollfd fifo = {.fd = open(join(folder, START_FIFO), O_RDWR | O_NONBLOCK | O_CLOEXEC), .events = POLLIN};
    struct pollfd sources[] = {stop, fifo};
    const char *report_path = join(folder, REPORT_FILE);
    while (access(report_path, F_OK) != 0) {
        if (sources[0].revents || sources[1].revents) return sources[1].revents;
        poll(sources, 2, POLL_INTERVAL_MS);
    }
    return true;
}

void await_lock(const char *folder, const char *name) {
    int lock = open(join(folder, name), O_RDONLY | O_CLOEXEC);
    if (lock < 0) return;
    while (flock(lock, LOCK_SH) != 0 && errno == EINTR) {}
    close(lock);
}

/* False if told to stop before one of them had started. Those that have are waited for all the same. */
bool await_all(struct list folders, const char *lock) {
    bool all_started = true;
    for (size_t i = 0; i < folders.count; i++) {
        bool started = await_start(folders.items[i].data);
        if (started) await_lock(folders.items[i].data, lock);
        all_started &= started;
    }
    return all_started;
}
