/* Passing a stream to the `wait` container, which reads it with spool.py.
 *
 * The Nth stream is the files tar-N.0, tar-N.1 and so on, each of which appears whole, and begins with a letter for its
 * kind. The reader deletes each, and the writer stays only a few ahead. Unlike a pipe, that lets a small artifact's
 * container end at once, and loses nothing if `wait` starts late. A reader that gives up makes tar-N.unwanted.
 */
#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define CONTENT_BYTES (512 << 10)
#define FILES_AHEAD 4
#define MIN_PAUSE_US 250
#define MAX_PAUSE_US 20000
/* For `wait` to start. After that the stream goes to the disk unread, as its image may be slow to pull. */
#define READER_START_US 30000000

static struct {
    const char *folder;
    size_t index, sent, filled;
    unsigned mode;
    bool is_unwanted;
} spool;
static char buffer[1 + CONTENT_BYTES];

void open_spool(const char *folder, size_t index, unsigned mode) {
    spool.folder = folder;
    spool.index = index;
    spool.mode = mode;
    spool.sent = spool.filled = 0;
    spool.is_unwanted = false;
}

/* Held until this process ends. It has its name only once it is locked, so a free one means that `wait` has died. */
void become_spool_reader(const char *folder) {
    const char *draft = join(folder, READER_LOCK ".draft");
    int lock = create_file(draft, 0644);
    if (lock >= 0 && flock(lock, LOCK_EX) == 0) rename(draft, join(folder, READER_LOCK));
}

static char *file_path(size_t number) {
    char suffix[32];
    snprintf(suffix, sizeof suffix, ".%zu", number);
    return numbered(spool.folder, "tar", spool.index, suffix);
}

/* False if the reader has died or given up. A container that is told to stop, as by a liveness probe, has no time to wait. */
static bool await_room(void) {
    static unsigned unread_us;
    if (spool.sent <= FILES_AHEAD) return true;
    char *oldest = file_path(spool.sent - FILES_AHEAD), *lock_path = join(spool.folder, READER_LOCK);
    char *unwanted = numbered(spool.folder, "tar", spool.index, ".unwanted");
    bool is_gone = false;
    for (unsigned pause = MIN_PAUSE_US; access(oldest, F_OK) == 0; pause += pause < MAX_PAUSE_US ? pause / 2 : 0) {
        int lock = open(lock_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        is_gone = (lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) == 0) || access(unwanted, F_OK) == 0;
        close(lock);
        if (is_gone || was_stopped() || stop_requested() || (lock < 0 && unread_us > READER_START_US)) break;
        if (lock < 0) unread_us += pause;
        usleep(pause);
    }
    for (size_t left = FILES_AHEAD; is_gone && left; left--) unlink(file_path(spool.sent - left));
    free(oldest);
    free(lock_path);
    free(unwanted);
    return !is_gone;
}

/* Sends what has been added. On failure, errno says why. */
bool send_spooled(char kind) {
    if (spool.is_unwanted || (spool.is_unwanted = !await_room())) return errno = EPIPE, false;
    char *draft = numbered(spool.folder, "tar", spool.index, ".draft"), *whole = file_path(spool.sent);
    *buffer = kind;
    int fd = create_file(draft, spool.mode);
    bool is_written = fd >= 0 && write_all(fd, (struct bytes){buffer, 1 + spool.filled});
    bool is_sent = fd >= 0 && close(fd) == 0 && is_written && rename(draft, whole) == 0;
    spool.sent += is_sent;
    spool.filled = 0;
    free(draft);
    free(whole);
    return is_sent;
}

/* In place of whatever has been added. */
bool send_note(char kind, const char *text) {
    spool.filled = strlen(text);
    memcpy(buffer + 1, text, spool.filled);
    return send_spooled(kind);
}

/* Where to put the next bytes, of which at most `wanted` fit. It is empty after a failure. */
struct bytes spool_room(size_t wanted) {
    if (spool.filled == CONTENT_BYTES && !send_spooled(SPOOL_DATA)) return (struct bytes){0};
    size_t room = CONTENT_BYTES - spool.filled;
    return (struct bytes){buffer + 1 + spool.filled, wanted < room ? wanted : room};
}

void spool_added(size_t count) {
    spool.filled += count;
}
