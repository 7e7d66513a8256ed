/* Copying output artifacts out of the container's own file system, which ends with it.
 *
 * The Nth becomes copy-N/BASENAME, whole or not at all. If it exists but cannot be copied, copy-N.error says why.
 * A path such as `.` has the name of the folder that it leads to, and copy-N.link leads to its copy.
 * Where a copy is opened to other users, copy-N.modes has "MODE PATH\0" for each entry whose mode that changed.
 */
#include "exec.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct stat own_folder;
static bool open_to_all;
static FILE *modes;
static size_t draft_length;
static char problem[PATH_MAX + 128];

static bool failed(const char *path) {
    if (!*problem) snprintf(problem, sizeof problem, "%s: %s", path, error_text(errno));
    return false;
}

static bool copy_file(const char *from, const char *to) {
    static char block[128 << 10];
    int source = open(from, O_RDONLY | O_NONBLOCK);
    int target = source < 0 ? -1 : create_file(to, 0600);
    ssize_t count = -1;
    while (target >= 0 && (count = read(source, block, sizeof block)) > 0) {
        if (!write_all(target, (struct bytes){block, (size_t)count})) break;
    }
    bool done = count == 0 || failed(from);
    close(source);
    return (close(target) == 0 || failed(from)) && done;
}

static bool copy_link(const char *from, const char *to) {
    static char target[PATH_MAX + 1];
    ssize_t size = readlink(from, target, PATH_MAX);
    if (size >= 0) target[size] = 0;
    return (size >= 0 && symlink(target, to) == 0) || failed(from);
}

static bool copy(const char *from, const char *to, const struct stat *status);

static bool copy_folder(const char *from, const char *to) {
    DIR *folder = mkdir(to, 0700) == 0 && chmod(to, 0700) == 0 ? opendir(from) : NULL;
    if (!folder) return failed(from);
    bool done = true;
    for (struct dirent *entry; done && (errno = 0, entry = readdir(folder));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        char *source = join(from, entry->d_name), *target = join(to, entry->d_name);
        struct stat status;
        done = lstat(source, &status) == 0 ? copy(source, target, &status) : failed(source);
        free(source);
        free(target);
    }
    if (done && errno) done = failed(from);
    closedir(folder);
    return done;
}

/* Sockets and devices are left out, and so is the copy itself. */
static bool copy(const char *from, const char *to, const struct stat *status) {
    bool is_folder = S_ISDIR(status->st_mode);
    if (S_ISLNK(status->st_mode)) return copy_link(from, to);
    if (!is_folder && !S_ISREG(status->st_mode)) return true;
    if (status->st_dev == own_folder.st_dev && status->st_ino == own_folder.st_ino) return true;
    if (!(is_folder ? copy_folder(from, to) : copy_file(from, to))) return false;
    utimensat(AT_FDCWD, to, (struct timespec[]){status->st_atim, status->st_mtim}, 0);
    unsigned mode = status->st_mode & 0777;
    unsigned opened = mode;
    if (open_to_all) opened |= is_folder ? 0555 : 0444;
    if (opened != mode && fprintf(modes, "%o %s%c", mode, to + draft_length + 1, 0) < 0) return failed(from);
    return chmod(to, opened) == 0 || failed(from);
}

static char *numbered(const char *folder, size_t index, const char *suffix) {
    char name[64];
    snprintf(name, sizeof name, "copy-%zu%s", index, suffix);
    return join(folder, name);
}

/* NULL for the root, which holds /proc and so has no end. */
static const char *folder_name(const char *path) {
    const char *real = realpath(path, NULL);
    if (real && !real[1]) snprintf(problem, sizeof problem, "%s: the root folder cannot be an artifact", path);
    return real && real[1] ? strrchr(real, '/') + 1 : NULL;
}

static bool copy_artifact(const char *path, const char *folder, size_t index) {
    struct stat status;
    if (stat(path, &status) != 0) return errno == ENOENT || errno == ENOTDIR || failed(path);
    const char *draft = numbered(folder, index, ".draft"), *whole = numbered(folder, index, "");
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!*name || !strcmp(name, ".") || !strcmp(name, "..")) {
        if (!(name = folder_name(path))) return failed(path);
        if (symlink(join(strrchr(whole, '/') + 1, name), numbered(folder, index, ".link")) != 0) return failed(path);
    }
    if (mkdir(draft, 0755) != 0 || chmod(draft, 0755) != 0) return failed(path);
    const char *modes_path = numbered(folder, index, ".modes");
    if (open_to_all && !(modes = fdopen(create_file(modes_path, 0644), "w"))) return failed(path);
    draft_length = strlen(draft);
    bool done = copy(path, join(draft, name), &status);
    if (open_to_all && fclose(modes) != 0) done = failed(path);
    return done && (rename(draft, whole) == 0 || failed(path));
}

void copy_artifacts(const char *folder, const struct options *options) {
    stat(folder, &own_folder);
    open_to_all = options->open_copies;
    for (size_t i = 0; i < options->copies.count; i++) {
        *problem = 0;
        if (copy_artifact(options->copies.items[i].data, folder, i)) continue;
        fprintf(stderr, "tiphys-exec: cannot copy %s\n", problem);
        int fd = create_file(numbered(folder, i, ".error"), 0644);
        write_all(fd, (struct bytes){problem, strlen(problem)});
        close(fd);
    }
}
