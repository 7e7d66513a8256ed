/* Finding and executing the user's command. Failures are in Argo's words, which retry expressions match on.
 *
 * Not execvp, which hands a file that the kernel refuses to /bin/sh: a program built for another
 * architecture would then fail with a syntax error.
 */
#include "exec.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define NOT_FOUND "failed to find name in PATH: exec: \"%s\": "

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static char *find_on_path(const char *name) {
    const char *path = getenv("PATH");
    char *folders = strdup(path ? path : DEFAULT_PATH);
    for (char *folder; (folder = strsep(&folders, ":"));) {
        for (size_t end = strlen(folder); end > 1 && folder[end - 1] == '/';) folder[--end] = 0;
        char *candidate = join(*folder ? folder : ".", name);
        if (is_program(candidate)) return candidate;
    }
    write_error(NOT_FOUND "executable file not found in $PATH", name);
    return NULL;
}

/* NULL once it has said why there is none. */
char *find_program(char *name) {
    struct stat status;
    if (!strchr(name, '/')) return find_on_path(name);
    if (is_program(name)) return name;
    if (stat(name, &status) != 0) {
        write_error(NOT_FOUND "stat %s: %s", name, name, error_text(errno));
    } else {
        write_error(NOT_FOUND "%s", name, error_text(S_ISDIR(status.st_mode) ? EISDIR : EACCES));
    }
    return NULL;
}

void exec_command(char **command) {
    execv(*command, command);
    fail("failed to start command: fork/exec %s: %s", *command, error_text(errno));
}
