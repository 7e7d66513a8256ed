/* Reading the progress that a step writes to ARGO_PROGRESS_FILE, and printing it for the controller to fetch. */
#include "exec.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAIL_BYTES 4096
#define MAX_INTERVAL_SECONDS 30

/* The file's last line that is `N/M`, or "". Nothing else gets out, since the step could have linked to any file. */
const char *read_progress(const char *path) {
    static char tail[TAIL_BYTES + 1], found[64];
    struct stat status;
    *found = 0;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return found;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    ssize_t size = pread(fd, tail, TAIL_BYTES, status.st_size > TAIL_BYTES ? status.st_size - TAIL_BYTES : 0);
    close(fd);
    tail[size > 0 ? size : 0] = 0;
    for (char *rest = tail, *line; (line = strsep(&rest, "\n"));) {
        long long done, total;
        char extra;
        bool is_fraction = sscanf(line, "%18lld/%18lld %c", &done, &total, &extra) == 2;
        if (is_fraction && 0 <= done && done <= total && total) snprintf(found, sizeof found, "%lld/%lld", done, total);
    }
    return found;
}

/* Starts a process that prints each change, and returns its id. It slows down, so that the log stays small. */
pid_t follow_progress(const char *path) {
    pid_t pid = fork();
    if (pid) return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(STDOUT_FILENO); /* helper.py reads it to its end. */
    char printed[64] = "";
    for (unsigned changes = 0;; sleep(changes < MAX_INTERVAL_SECONDS ? changes + 1 : MAX_INTERVAL_SECONDS)) {
        const char *progress = read_progress(path);
        if (!*progress || !strcmp(progress, printed)) continue;
        fprintf(stderr, "progress %s\n", strcpy(printed, progress));
        changes++;
    }
}
