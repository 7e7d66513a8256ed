/* The `wait` container: hands the report to the controller, through the kubelet and so with no API rights. */
#include "exec.h"

#include <unistd.h>

/* The kubelet rotates a log of this size, so nothing larger could arrive whole. */
#define MAX_REPORT_BYTES (10 << 20)
#define MAX_MESSAGE_BYTES 4096

static bool all_succeeded(struct list folders) {
    for (size_t i = 0; i < folders.count; i++) {
        if (code_of(folders.items[i].data)) return false;
    }
    return true;
}

int report(const char *folder, char **args) {
    struct options options = take_options(&args);
    /* The next step must not start while a sidecar still flushes. A failure has no such reason to wait. */
    if (await_all(options.after, OUTPUTS_LOCK) && all_succeeded(options.after)) {
        for (size_t i = 0; i < options.sidecars.count; i++) await_lock(options.sidecars.items[i].data, COMMAND_LOCK);
    }
    struct bytes whole;
    if (read_file(join(folder, REPORT_FILE), MAX_REPORT_BYTES, &whole) != 0) whole = empty_report();
    bool written = whole.size <= MAX_MESSAGE_BYTES && write_termination_log(whole);
    if (!written || whole.size > options.sure_bytes) write_all(STDOUT_FILENO, whole);
    return 0;
}
