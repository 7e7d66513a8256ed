/* Reading and writing whole files. */
#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *join(const char *folder, const char *name) {
    char *path = allocate(strlen(folder) + 1 + strlen(name));
    sprintf(path, "%s/%s", folder, name);
    return path;
}

/* Reads to the end instead of trusting the size, which is 0 in /proc and may still be growing elsewhere. */
static int read_up_to(int fd, size_t limit, struct bytes *content) {
    while (content->size <= limit) {
        ssize_t count = read(fd, content->data + content->size, limit + 1 - content->size);
        if (count == 0) return 0;
        if (count < 0 && errno != EINTR) return errno;
        if (count > 0) content->size += (size_t)count;
    }
    return EFBIG;
}

/* Returns 0 or an errno, EFBIG for more than `limit` bytes. The caller frees the content either way. */
int read_file(const char *path, size_t limit, struct bytes *content) {
    *content = (struct bytes){allocate(limit), 0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) return errno;
    int error = read_up_to(fd, limit, content);
    close(fd);
    return error;
}

/* With O_PATH. If the path ends in a link, that is the link itself. */
int open_without_links(const char *root, const char *path) {
    char *rest = join(".", path), *name;
    int fd = open(root, O_PATH | O_CLOEXEC);
    while (fd >= 0 && (name = strsep(&rest, "/"))) {
        if (!*name) continue;
        int next = strcmp(name, "..") ? openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
        close(fd);
        fd = next;
    }
    return fd;
}

bool write_all(int fd, struct bytes content) {
    for (size_t done = 0; done < content.size;) {
        ssize_t count = write(fd, content.data + done, content.size - done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* The kubelet mounts this file, so where it is missing nobody would read it. */
bool write_termination_log(struct bytes content) {
    int fd = termination_log ? open(termination_log, O_WRONLY | O_TRUNC | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    bool written = write_all(fd, content);
    return close(fd) == 0 && written;
}

/* The mode is exact, whatever the umask, because the next container may run as another user. */
int create_file(const char *path, unsigned mode) {
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd >= 0 && fchmod(fd, mode) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}
