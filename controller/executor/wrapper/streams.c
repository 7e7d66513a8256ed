/* Passing the command's output on, while keeping the end of it, or all of it in a file. */
#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define READ_BYTES (64 << 10)

/* Long enough for a `tee` to flush. A daemon that the command left behind holds stdout open for ever. */
#define STDOUT_GRACE_MS 1000

/* Returns the end that the command is to write to, or -1 if the stream is left alone. */
int open_stream(struct capture *capture) {
    int ends[2] = {-1, -1};
    if (capture->fd >= 0) close(capture->fd); /* An earlier try's. */
    if (!capture->tail.data) capture->tail.data = allocate(2 * capture->keep + READ_BYTES);
    bool wanted = capture->keep || capture->logs[0] >= 0 || capture->logs[1] >= 0;
    if (wanted && pipe2(ends, O_CLOEXEC) != 0) fail("cannot capture the output: %s", error_text(errno));
    capture->fd = ends[0];
    return ends[1];
}

static void trim(struct capture *capture) {
    struct bytes *tail = &capture->tail;
    if (tail->size <= capture->keep) return;
    memmove(tail->data, tail->data + tail->size - capture->keep, capture->keep);
    tail->size = capture->keep;
}

/* Passes one read on, and returns its size. The result is kept even when nobody reads the log any more. */
size_t relay(struct capture *capture) {
    if (capture->tail.size > 2 * capture->keep) trim(capture);
    char *space = capture->tail.data + capture->tail.size;
    ssize_t count = read(capture->fd, space, READ_BYTES);
    if (count <= 0) {
        close(capture->fd);
        capture->fd = -1;
        return 0;
    }
    capture->tail.size += (size_t)count;
    struct bytes chunk = {space, (size_t)count};
    write_all(capture->target, chunk);
    for (size_t i = 0; i < sizeof capture->logs / sizeof *capture->logs; i++) {
        if (capture->logs[i] < 0 || write_all(capture->logs[i], chunk)) continue;
        fprintf(stderr, "tiphys-exec: the %s log ends here: %s\n", i ? "copied" : "archived", error_text(errno));
        capture->logs[i] = -1;
    }
    return (size_t)count;
}

static long long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* What the command itself wrote is passed on however long that takes; only stragglers get a deadline. */
void drain(struct capture *capture) {
    int buffered = 0;
    if (capture->fd >= 0) ioctl(capture->fd, FIONREAD, &buffered);
    while (capture->fd >= 0 && buffered > 0) buffered -= (int)relay(capture);
    long long deadline = milliseconds() + STDOUT_GRACE_MS;
    for (long long left; capture->fd >= 0 && (left = deadline - milliseconds()) > 0;) {
        if (poll(&(struct pollfd){.fd = capture->fd, .events = POLLIN}, 1, (int)left) > 0) relay(capture);
    }
    trim(capture);
}
