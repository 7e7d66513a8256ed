/* Finding and executing the user's command.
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

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static const char *find_on_path(const char *name) {
    const char *path = getenv("PATH");
    char *folders = strdup(path ? path : DEFAULT_PATH);
    for (char *folder; (folder = strsep(&folders, ":"));) {
        char *candidate = join(*folder ? folder : ".", name);
        if (is_program(candidate)) return candidate;
    }
    fail("cannot start \"%s\": executable file not found in $PATH", name);
}

void exec_command(char **command) {
    const char *program = strchr(*command, '/') ? *command : find_on_path(*command);
    execv(program, command);
    int error = errno;
    if (error == ENOENT && is_program(program)) fail("cannot start \"%s\": its interpreter is missing", *command);
    fail("cannot start \"%s\": %s", *command, error_text(error));
}
