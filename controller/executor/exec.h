/* tiphys-exec: the part of Tiphys that runs inside a step's pod.
 *
 * Three containers share one folder, and may each run as a different user:
 *
 *   init   `install` puts this program, a lock file and a FIFO in the folder.
 *   main   `run` takes the lock, leaves a provisional report, rings the FIFO and runs the user's command.
 *          It then replaces the report with the real one, and exits.
 *   wait   `report` sleeps until there is a report, then until the lock is free, and hands the report over.
 *
 * The kernel frees the lock however `run` ends, so `report` cannot miss an out-of-memory kill.
 * protocol.py builds the command lines, and describes and reads the report.
 */
#ifndef TIPHYS_EXEC_H
#define TIPHYS_EXEC_H

#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>

#define PROGRAM_FILE "tiphys-exec"
#define LOCK_FILE "lock"
#define BELL_FILE "bell"
#define REPORT_FILE "report"

/* Argo's exit code for a failure of the executor, as opposed to one of the command. */
#define EXIT_EXECUTOR 64

struct bytes {
    char *data;
    size_t size;
};

/* What a step is to leave behind. */
struct wanted {
    size_t stdout_bytes; /* How much of the end of stdout to keep; 0 leaves stdout alone. */
    size_t file_bytes;
    size_t total_bytes;
    size_t path_count;
    struct bytes *paths;
};

/* The modes. Each takes the arguments that follow the shared folder and the termination log. */
int install(const char *shared, char **args);
int run(const char *shared, char **args);
int report(const char *shared, char **args);

/* main.c */
extern const char *termination_log;
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *describe(int error);
void *allocate(size_t size);
size_t take_number(char ***args);
struct bytes take_text(char ***args);

/* files.c */
char *join(const char *folder, const char *name);
int read_file(const char *path, size_t limit, struct bytes *content);
bool write_all(int fd, struct bytes content);
bool write_termination_log(struct bytes content);
int create_file(const char *path, unsigned mode);

/* command.c */
_Noreturn void become(char **command);

/* outputs.c */
struct bytes empty_report(void);
int save_provisional_report(const char *shared, const struct wanted *wanted);
int save_report(const char *shared, const struct wanted *wanted, struct bytes captured);

#endif
