/* tiphys-exec: the part of Tiphys that runs inside a step's pod.
 *
 * A pod's containers share one volume, and may each run as a different user:
 *
 *   init     `install` puts this program there, and a folder with two locks and a FIFO for each wrapped container.
 *   wrapped  `run` takes its locks, leaves a provisional report, rings its FIFO and runs the user's command.
 *            It then frees one lock, replaces the report with the real one, and exits.
 *   wait     `report` sleeps until each of the step's containers has a report, then until their locks are free,
 *            and hands the report of `main` over.
 *
 * The kernel frees a lock however `run` ends, so nobody who waits can miss an out-of-memory kill.
 * protocol.py builds the command lines, and describes and reads the report.
 */
#ifndef TIPHYS_EXEC_H
#define TIPHYS_EXEC_H

#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#define PROGRAM_FILE "tiphys-exec"
#define CONTAINERS_FOLDER "containers"
#define REPORT_HEADER "tiphys-report 1\n"

/* In each container's folder. */
#define COMMAND_LOCK "command-lock" /* Held until the command has ended. */
#define OUTPUTS_LOCK "outputs-lock" /* Held until the outputs are saved too. */
#define BELL_FILE "bell"
#define REPORT_FILE "report"
#define CODE_FILE "code"
#define LOG_FILE "log"

/* Argo's exit code for a failure of the executor, as opposed to one of the command. */
#define EXIT_EXECUTOR 64

struct bytes {
    char *data;
    size_t size;
};

struct list {
    size_t count;
    struct bytes *items;
};

/* protocol.py says what each is for. */
struct options {
    size_t stdout_bytes, file_bytes, total_bytes, keep_log, open_copies, tries, pause_ms, grace_seconds, sure_bytes;
    struct list files, copies, after, outlast, until, sidecars;
};

/* One of the command's streams, on its way to ours. */
struct capture {
    int fd; /* -1 when it is left alone, and after its end. */
    int target;
    int log; /* -1 for none. */
    size_t keep;
    struct bytes tail;
};

/* The modes. Each takes the arguments that follow its folder and the termination log. */
int install(const char *shared, char **args);
int run(const char *folder, char **args);
int report(const char *folder, char **args);

/* main.c */
extern const char *termination_log;
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *describe(int error);
void *allocate(size_t size);
size_t take_number(char ***args);
struct bytes take_text(char ***args);
struct options take_options(char ***args);

/* files.c */
char *join(const char *folder, const char *name);
int read_file(const char *path, size_t limit, struct bytes *content);
bool write_all(int fd, struct bytes content);
bool write_termination_log(struct bytes content);
int create_file(const char *path, unsigned mode);

/* command.c */
_Noreturn void become(char **command);

/* supervising.c */
int supervise(char **command, const sigset_t *mask, const struct options *options, struct capture streams[2]);

/* streams.c */
int open_stream(struct capture *capture);
size_t relay(struct capture *capture);
void drain(struct capture *capture);

/* waiting.c */
int take_lock(const char *folder, const char *name);
void ring_bell(const char *folder);
void leave_code(const char *folder, int code);
int code_of(const char *folder);
bool stop_requested(void);
void await_lock(const char *folder, const char *name);
bool await_all(struct list folders, const char *lock);

/* copying.c */
void copy_artifacts(const char *folder, const struct options *options);

/* outputs.c */
struct bytes empty_report(void);
int save_provisional_report(const char *folder, const struct options *wanted);
int save_report(const char *folder, const struct options *wanted, struct bytes captured);

#endif
