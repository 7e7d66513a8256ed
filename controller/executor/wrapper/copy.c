/* Copying an output artifact to the shared volume.
 *
 * The Nth becomes copy-N/BASENAME, whole or not at all. If it exists but cannot be copied, copy-N.error says why.
 * A path such as `.` has the name of the folder that it leads to, and copy-N.link leads to its copy.
 */
#include "exec.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool open_to_all;

static bool copy_file(const char *from, const char *to) {
    static char block[128 << 10];
    int source = open(from, O_RDONLY | O_NONBLOCK);
    int target = source < 0 ? -1 : create_file(to, 0600);
    ssize_t count = -1;
    while (target >= 0 && (count = read(source, block, sizeof block)) > 0) {
        if (!write_all(target, (struct bytes){block, (size_t)count})) break;
    }
    bool done = count == 0 || artifact_failed(from);
    close(source);
    return (close(target) == 0 || artifact_failed(from)) && done;
}

static bool copy_link(const char *from, const char *to) {
    static char target[PATH_MAX + 1];
    ssize_t size = readlink(from, target, PATH_MAX);
    if (size >= 0) target[size] = 0;
    return (size >= 0 && symlink(target, to) == 0) || artifact_failed(from);
}

static bool copy(const char *from, const char *to, const struct stat *status);

static bool copy_folder(const char *from, const char *to) {
    DIR *folder = mkdir(to, 0700) == 0 && chmod(to, 0700) == 0 ? opendir(from) : NULL;
    if (!folder) return artifact_failed(from);
    bool done = true;
    for (struct dirent *entry; done && (errno = 0, entry = readdir(folder));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        char *source = join(from, entry->d_name), *target = join(to, entry->d_name);
        struct stat status;
        done = lstat(source, &status) == 0 ? copy(source, target, &status) : artifact_failed(source);
        free(source);
        free(target);
    }
    if (done && errno) done = artifact_failed(from);
    closedir(folder);
    return done;
}

static bool copy(const char *from, const char *to, const struct stat *status) {
    bool is_folder = S_ISDIR(status->st_mode);
    if (!belongs_in_artifact(status)) return true;
    if (S_ISLNK(status->st_mode)) return copy_link(from, to);
    if (!(is_folder ? copy_folder(from, to) : copy_file(from, to))) return false;
    utimensat(AT_FDCWD, to, (struct timespec[]){status->st_atim, status->st_mtim}, 0);
    unsigned mode = status->st_mode & 0777;
    if (open_to_all) mode |= is_folder ? 0555 : 0444;
    return chmod(to, mode) == 0 || artifact_failed(from);
}

bool copy_artifact(const char *path, const char *name, const struct stat *status, const char *folder, size_t index,
                   bool is_open) {
    const char *draft = numbered(folder, "copy", index, ".draft"), *whole = numbered(folder, "copy", index, "");
    const char *link = numbered(folder, "copy", index, ".link");
    open_to_all = is_open;
    if (names_no_file(path) && symlink(join(basename(whole), name), link) != 0) return artifact_failed(path);
    if (mkdir(draft, 0755) != 0 || chmod(draft, 0755) != 0) return artifact_failed(path);
    return copy(path, join(draft, name), status) && (rename(draft, whole) == 0 || artifact_failed(path));
}
