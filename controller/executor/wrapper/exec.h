/* tiphys-exec: the part of Tiphys that runs inside a step's pod.
 *
 * A pod's containers share one volume, and may each run as a different user:
 *
 *   init     `install` puts this program there, and a folder with two locks and a FIFO for each wrapped container.
 *   wrapped  `run` takes its locks, writes a provisional report, signals its FIFO and runs the user's command.
 *            It then frees one lock, replaces the report with the real one, and exits.
 *   wait     `report` sleeps until each of the step's containers has a report, then until their locks are free,
 *            and sends the report of `main` to the controller.
 *
 * The kernel frees a lock however `run` ends, so nobody who waits can miss an out-of-memory kill.
 * protocol.py builds the command lines, and report.py describes the report.
 */
#ifndef TIPHYS_EXEC_H
#define TIPHYS_EXEC_H

#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

#define PROGRAM_FILE "tiphys-exec"
#define REPORT_HEADER "tiphys-report 1\n"

/* In each container's folder. */
#define COMMAND_LOCK "command-lock" /* Held until the command has ended. */
#define OUTPUTS_LOCK "outputs-lock" /* Held until the outputs are saved too. */
#define READER_LOCK "reader-lock" /* Held by `wait` while it can read the spool. */
#define START_FIFO "bell" /* Written to once the container holds its locks. */
#define REPORT_FILE "report"
#define LOG_FILE "log"
/* These have Argo's names, since steps use them. */
#define EXIT_CODE_FILE "exitcode"
#define STDOUT_FILE "stdout"
#define COMBINED_FILE "combined"
#define SIGNAL_FILE "signal"

/* Argo's exit code for a failure of the executor, as opposed to one of the command. */
#define EXIT_EXECUTOR 64

/* The kinds of file in a spool. */
enum { SPOOL_SIZE = 'S', SPOOL_DATA = 'D', SPOOL_LAST = 'L', SPOOL_ABSENT = 'A', SPOOL_ERROR = 'E' };

struct bytes {
    char *data;
    size_t size;
};

struct list {
    size_t count;
    struct bytes *items;
};

/* The command line's options, which protocol.py sets. */
struct options {
    size_t stdout_bytes;  /* How much of the end of stdout is kept as the result. */
    size_t file_bytes;    /* The limit on one output parameter's file. */
    size_t total_bytes;   /* The limit on all of them together. */
    size_t keep_log;      /* 1 to copy both streams to LOG_FILE, for archiveLogs. */
    size_t keep_streams;  /* 1 to write STDOUT_FILE and COMBINED_FILE. */
    size_t obey_signals;  /* 1 to send the command each signal whose number is written to SIGNAL_FILE. */
    size_t open_copies;   /* 1 to let any user read the copies and tars of artifacts. */
    size_t reads_spool;   /* 1 to print an empty line once the command of `main` has ended. */
    size_t tries;         /* How often a containerSet's container may be run. */
    size_t pause_ms;      /* The delay between two tries. */
    size_t grace_seconds; /* The time between SIGTERM and SIGKILL. */
    size_t peer_seconds;  /* How long the command may go on once one of `peers` has failed. */
    size_t live_progress; /* 1 to print the progress as it changes. */
    size_t sure_bytes;    /* The largest termination message that the kubelet is sure to keep whole. */
    struct list files;    /* The paths of output parameters. */
    struct list copies;   /* The paths of output artifacts to copy to the shared volume. */
    struct list tars;     /* The paths of those to stream as tars. */
    struct list args;     /* The path of a file with the rest of the command's arguments, if there is one. */
    struct list progress; /* The path of ARGO_PROGRESS_FILE, if it is read. */
    struct list volumes;  /* The folder under which `wait` has the volumes of `main`, if `files` are in them. */
    /* The rest are folders of other containers. */
    struct list after;    /* Those that must end before this one does its work. */
    struct list outlast;  /* Those that must end before the outputs are collected. */
    struct list until;    /* A sidecar is stopped once these have ended. */
    struct list peers;    /* The other members of a containerSet. */
    struct list sidecars; /* Those that `report` also waits for, if the step succeeded. */
};

/* One of the command's streams, on its way to ours. */
struct capture {
    int fd; /* -1 when it is left alone, and after its end. */
    int target;
    int logs[3]; /* Files that get all of it, or -1. */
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
void write_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *error_text(int error);
void *allocate(size_t size);
size_t take_number(char ***args);
struct bytes take_text(char ***args);
struct options take_options(char ***args);

/* files.c */
char *join(const char *folder, const char *name);
int read_file(const char *path, size_t limit, struct bytes *content);
int open_without_links(const char *root, const char *path);
bool write_all(int fd, struct bytes content);
bool write_termination_log(struct bytes content);
int create_file(const char *path, unsigned mode);

/* command.c */
char *find_program(char *name);
_Noreturn void exec_command(char **command);

/* arguments.c */
char **with_arguments_from(const char *path, char **command);

/* progress.c */
const char *read_progress(const char *path);
pid_t follow_progress(const char *path);

/* supervise.c */
bool was_stopped(void);
int supervise(const char *folder, char **command, const sigset_t *mask, const struct options *options,
              struct capture streams[2]);

/* streams.c */
int open_stream(struct capture *capture);
size_t relay(struct capture *capture);
void drain(struct capture *capture);

/* container_sync.c */
int take_lock(const char *folder, const char *name);
void announce_start(const char *folder);
void write_exit_code(const char *folder, int code);
int read_exit_code(const char *folder);
bool stop_requested(void);
bool await_file(const char *path);
void await_failure(struct list folders);
void await_lock(const char *folder, const char *name);
bool await_all(struct list folders, const char *lock);

/* artifacts.c */
void save_artifacts(const char *folder, const struct options *options);
bool artifact_failed(const char *path);
bool artifact_refused(const char *path, const char *reason);
bool belongs_in_artifact(const struct stat *status);
bool names_no_file(const char *path);
char *numbered(const char *folder, const char *prefix, size_t index, const char *suffix);

/* copy.c */
bool copy_artifact(const char *path, const char *name, const struct stat *status, const char *folder, size_t index,
                   bool is_open);

/* tar.c */
bool write_tar(const char *path, const char *name, const struct stat *status);

/* spool.c */
void become_spool_reader(const char *folder);
void open_spool(const char *folder, size_t index, unsigned mode);
struct bytes spool_room(size_t wanted);
void spool_added(size_t count);
bool send_spooled(char kind);
bool send_note(char kind, const char *text);

/* outputs.c */
struct bytes empty_report(void);
struct bytes with_progress(struct bytes report, const char *progress);
struct bytes with_files_from_volumes(struct bytes report, const struct options *options);
int save_provisional_report(const char *folder, const struct options *options);
int save_report(const char *folder, const struct options *options, struct bytes captured);

#endif
