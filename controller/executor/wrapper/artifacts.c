/* Getting output artifacts out of the container's own file system, which ends with it.
 *
 * One that is to be a tar is streamed to `wait` (tar.c, spool.c). Any other is copied to the shared volume (copy.c).
 */
#include "exec.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct stat own_folder;
static char problem[PATH_MAX + 128];

bool artifact_refused(const char *path, const char *reason) {
    if (!*problem) snprintf(problem, sizeof problem, "%s: %s", path, reason);
    return false;
}

bool artifact_failed(const char *path) {
    return artifact_refused(path, error_text(errno));
}

/* Sockets and devices are left out, and so is the folder that the artifact is written to. */
bool belongs_in_artifact(const struct stat *status) {
    bool is_own = status->st_dev == own_folder.st_dev && status->st_ino == own_folder.st_ino;
    return !is_own && (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode));
}

char *numbered(const char *folder, const char *prefix, size_t index, const char *suffix) {
    char name[96];
    snprintf(name, sizeof name, "%s-%zu%s", prefix, index, suffix);
    return join(folder, name);
}

bool names_no_file(const char *path) {
    const char *name = basename(path);
    return !*name || !strcmp(name, ".") || !strcmp(name, "..");
}

/* The artifact's name in its archive. NULL if there is nothing to save, or after a failure. */
static const char *find_artifact(const char *path, struct stat *status) {
    *problem = 0;
    if (stat(path, status) != 0) {
        if (errno != ENOENT && errno != ENOTDIR) artifact_failed(path);
        return NULL;
    }
    if (!belongs_in_artifact(status)) return NULL;
    if (!names_no_file(path)) return basename(path);
    const char *real = realpath(path, NULL);
    if (real && real[1]) return basename(real);
    /* The root holds /proc, and so has no end. */
    artifact_refused(path, real ? "the root folder cannot be an artifact" : error_text(errno));
    return NULL;
}

void save_artifacts(const char *folder, const struct options *options) {
    struct stat status;
    stat(folder, &own_folder);
    for (size_t i = 0; i < options->tars.count; i++) {
        const char *path = options->tars.items[i].data, *name = find_artifact(path, &status);
        open_spool(folder, i, options->open_copies ? 0644 : 0600);
        if (name && write_tar(path, name, &status)) continue;
        bool is_told = send_note(*problem ? SPOOL_ERROR : SPOOL_ABSENT, problem);
        /* Where `wait` gave up, it has the reason. */
        if (*problem && (is_told || errno != EPIPE)) fprintf(stderr, "tiphys-exec: cannot save %s\n", problem);
    }
    for (size_t i = 0; i < options->copies.count; i++) {
        const char *path = options->copies.items[i].data, *name = find_artifact(path, &status);
        if (name) copy_artifact(path, name, &status, folder, i, options->open_copies);
        if (!*problem) continue;
        fprintf(stderr, "tiphys-exec: cannot copy %s\n", problem);
        int fd = create_file(numbered(folder, "copy", i, ".error"), 0644);
        write_all(fd, (struct bytes){problem, strlen(problem)});
        close(fd);
    }
}
