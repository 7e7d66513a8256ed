/* Writing a file or a folder to the spool as a tar, in GNU's format, which takes any name and any size. */
#include "exec.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLOCK_BYTES 512
#define MAX_UNSIZED_BYTES (16 << 20)

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type, link[100], magic[8], unused[247];
};
_Static_assert(sizeof(struct header) == BLOCK_BYTES, "a header is one block");

typedef bool visitor(const char *path, const char *name, const struct stat *status);

static const char zeros[2 * BLOCK_BYTES];
static size_t measured;

static bool put(const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        struct bytes room = spool_room(size - done);
        if (!room.size) return false;
        memcpy(room.data, (const char *)data + done, room.size);
        spool_added(room.size);
        done += room.size;
    }
    return true;
}

static bool pad(size_t size) {
    return put(zeros, -size % BLOCK_BYTES);
}

/* In octal if it fits, and else in base 256 with the first bit set. */
static void set_number(char *field, size_t width, unsigned long long number) {
    unsigned bits = number >> 3 * (width - 1) ? 8 : 3;
    for (size_t at = bits == 8 ? width : width - 1; at--; number >>= bits) {
        field[at] = (char)(bits == 8 ? number & 0xFF : '0' + (number & 7));
    }
    if (bits == 8) *field = (char)0x80;
}

static bool put_header(char type, const char *name, const char *link, size_t size, const struct stat *status);

/* A text that is too long for its field goes before the header, as the content of an entry of that type. */
static bool put_text(char *field, const char *text, char type) {
    size_t size = strlen(text), width = sizeof((struct header *)0)->name;
    memcpy(field, text, size < width ? size : width);
    if (size <= width) return true;
    return put_header(type, "././@LongLink", "", size + 1, &(struct stat){0}) && put(text, size + 1) && pad(size + 1);
}

static bool put_header(char type, const char *name, const char *link, size_t size, const struct stat *status) {
    struct header header = {.type = type, .magic = "ustar  "};
    if (!put_text(header.link, link, 'K') || !put_text(header.name, name, 'L')) return false;
    set_number(header.mode, sizeof header.mode, status->st_mode & 07777);
    set_number(header.uid, sizeof header.uid, status->st_uid);
    set_number(header.gid, sizeof header.gid, status->st_gid);
    set_number(header.size, sizeof header.size, size);
    set_number(header.time, sizeof header.time, status->st_mtime > 0 ? (unsigned long long)status->st_mtime : 0);
    unsigned sum = sizeof header.checksum * ' ';
    for (size_t at = 0; at < sizeof header; at++) sum += ((unsigned char *)&header)[at];
    set_number(header.checksum, sizeof header.checksum, sum);
    return put(&header, sizeof header);
}

/* Of a file that has grown meanwhile, only the size in its header. */
static bool put_content(const char *path, int fd, size_t size) {
    for (size_t left = size; left;) {
        struct bytes room = spool_room(left);
        ssize_t count = room.size ? read(fd, room.data, room.size) : -1;
        if (count <= 0) return count ? artifact_failed(path) : artifact_refused(path, "it shrank while it was read");
        spool_added((size_t)count);
        left -= (size_t)count;
    }
    return pad(size) || artifact_failed(path);
}

/* Files in /proc and /sys do not know their sizes. */
static bool put_unsized_file(const char *path, const char *name, const struct stat *status) {
    struct bytes content;
    errno = read_file(path, MAX_UNSIZED_BYTES, &content);
    bool done = !errno && put_header('0', name, "", content.size, status) && put(content.data, content.size);
    done = (done && pad(content.size)) || artifact_failed(path);
    free(content.data);
    return done;
}

static bool put_entry(const char *path, const char *name, const struct stat *status) {
    static char target[PATH_MAX + 1];
    if (S_ISDIR(status->st_mode)) return put_header('5', name, "", 0, status) || artifact_failed(path);
    if (S_ISLNK(status->st_mode)) {
        ssize_t size = readlink(path, target, PATH_MAX);
        if (size >= 0) target[size] = 0;
        return (size >= 0 && put_header('2', name, target, 0, status)) || artifact_failed(path);
    }
    size_t size = (size_t)status->st_size;
    if (!status->st_blocks && size <= (size_t)getpagesize()) return put_unsized_file(path, name, status);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool done = fd >= 0 && put_header('0', name, "", size, status) ? put_content(path, fd, size) : artifact_failed(path);
    close(fd);
    return done;
}

static bool measure_entry(const char *path, const char *name, const struct stat *status) {
    (void)path;
    measured += 2 * BLOCK_BYTES + strlen(name) + (size_t)status->st_size;
    return true;
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..");
}

/* In the order of names, as Argo does, since like names tend to have like content, which then compresses better. */
static bool walk(const char *path, const char *name, const struct stat *status, visitor *visit) {
    if (!belongs_in_artifact(status)) return true;
    if (!visit(path, name, status)) return false;
    if (!S_ISDIR(status->st_mode)) return true;
    struct dirent **children;
    int count = scandir(path, &children, is_child, visit == put_entry ? alphasort : NULL);
    if (count < 0) return artifact_failed(path);
    bool done = true;
    for (int i = 0; i < count; i++) {
        char *child_path = join(path, children[i]->d_name), *child_name = join(name, children[i]->d_name);
        struct stat child;
        /* A process that the step left behind may have deleted it meanwhile. */
        if (done && lstat(child_path, &child) != 0) done = errno == ENOENT || artifact_failed(child_path);
        else if (done) done = walk(child_path, child_name, &child, visit);
        free(child_path);
        free(child_name);
        free(children[i]);
    }
    free(children);
    return done;
}

/* Its rough size goes first, because an upload must choose the size of its parts before it starts. */
bool write_tar(const char *path, const char *name, const struct stat *status) {
    char size[32];
    measured = sizeof zeros;
    if (!walk(path, name, status, measure_entry)) return false;
    snprintf(size, sizeof size, "%zu", measured);
    bool done = send_note(SPOOL_SIZE, size) && walk(path, name, status, put_entry);
    return (done && put(zeros, sizeof zeros) && send_spooled(SPOOL_LAST)) || artifact_failed(path);
}
