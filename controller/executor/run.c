/* The `main` container: process 1 for the user's command. */
#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define READ_BYTES (64 << 10)

/* Long enough for a `tee` to flush. A daemon that the command left behind holds stdout open for ever. */
#define STDOUT_GRACE_MS 1000

/* The command's stdout, on its way to ours. */
struct capture {
    int fd; /* -1 when stdout is left alone, and after its end. */
    size_t keep;
    struct bytes tail;
};

/* 0 once the command has been reaped, since its id may then be given to another process. */
static volatile sig_atomic_t child;

/* A handler rather than part of the loop, so that a stalled log reader cannot hold a signal up. */
static void forward(int number) {
    int error = errno;
    if (child && kill(-child, number) != 0) kill(child, number);
    errno = error;
}

/* These signals are about the wrapper itself. */
static sigset_t own_signals(void) {
    static const int numbers[] = {SIGCHLD, SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    sigset_t own;
    sigemptyset(&own);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&own, numbers[i]);
    return own;
}

static void forward_signals(void) {
    sigset_t own = own_signals();
    struct sigaction action = {.sa_handler = forward, .sa_flags = SA_RESTART};
    for (int number = 1; number < NSIG; number++) {
        if (!sigismember(&own, number)) sigaction(number, &action, NULL);
    }
    sigprocmask(SIG_SETMASK, &own, NULL);
}

/* A process group lets a signal reach a whole pipeline. It needs the terminal, if any, to read from it. */
static void lead_process_group(void) {
    bool in_foreground = tcgetpgrp(STDIN_FILENO) == getpgrp();
    setpgid(0, 0);
    if (in_foreground) tcsetpgrp(STDIN_FILENO, getpid());
}

static void start(char **command, const sigset_t *mask, struct capture *capture) {
    int ends[2] = {-1, -1};
    if (capture->keep && pipe2(ends, O_CLOEXEC) != 0) fail("cannot capture stdout: %s", describe(errno));
    pid_t pid = fork();
    if (pid < 0) fail("cannot start \"%s\": %s", *command, describe(errno));
    if (pid == 0) {
        lead_process_group();
        if (capture->keep) dup2(ends[1], STDOUT_FILENO);
        sigprocmask(SIG_SETMASK, mask, NULL);
        become(command);
    }
    child = pid;
    capture->fd = ends[0];
    if (capture->keep) close(ends[1]);
}

static void trim(struct capture *capture) {
    struct bytes *tail = &capture->tail;
    if (tail->size <= capture->keep) return;
    memmove(tail->data, tail->data + tail->size - capture->keep, capture->keep);
    tail->size = capture->keep;
}

/* Passes one read on, and returns its size. The result is kept even when nobody reads the log any more. */
static size_t relay(struct capture *capture) {
    if (capture->tail.size > 2 * capture->keep) trim(capture);
    char *space = capture->tail.data + capture->tail.size;
    ssize_t count = read(capture->fd, space, READ_BYTES);
    if (count <= 0) {
        close(capture->fd);
        capture->fd = -1;
        return 0;
    }
    capture->tail.size += (size_t)count;
    write_all(STDOUT_FILENO, (struct bytes){space, (size_t)count});
    return (size_t)count;
}

/* Reaps orphans too. Returns the command's exit code, or -1 while it runs. */
static int reap(void) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != child) continue;
        child = 0;
        return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    return -1;
}

static int watch_children(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);         /* Were it inherited as ignored, exit codes would be thrown away. */
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* In a shared process namespace, this is not process 1. */
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0) fail("cannot watch the command: %s", describe(errno));
    return fd;
}

static int supervise(int children, struct capture *capture) {
    int code;
    while ((code = reap()) < 0) {
        struct pollfd sources[] = {{.fd = children, .events = POLLIN}, {.fd = capture->fd, .events = POLLIN}};
        struct signalfd_siginfo ignored;
        if (poll(sources, 2, -1) <= 0) continue;
        while (sources[0].revents && read(children, &ignored, sizeof ignored) > 0) {}
        if (sources[1].revents) relay(capture);
    }
    return code;
}

static long long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* What the command itself wrote is passed on however long that takes; only stragglers get a deadline. */
static void drain(struct capture *capture) {
    int owed = 0;
    if (capture->fd >= 0) ioctl(capture->fd, FIONREAD, &owed);
    while (capture->fd >= 0 && owed > 0) owed -= (int)relay(capture);
    long long deadline = milliseconds() + STDOUT_GRACE_MS;
    for (long long left; capture->fd >= 0 && (left = deadline - milliseconds()) > 0;) {
        if (poll(&(struct pollfd){.fd = capture->fd, .events = POLLIN}, 1, (int)left) > 0) relay(capture);
    }
    trim(capture);
}

/* The lock's descriptor stays open until this process ends. */
static void announce_start(const char *shared, const struct wanted *wanted) {
    int lock = open(join(shared, LOCK_FILE), O_RDONLY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) != 0) fail("cannot lock %s/%s: %s", shared, LOCK_FILE, describe(errno));
    int error = save_provisional_report(shared, wanted);
    if (error) fail("cannot write to %s: %s", shared, describe(error));
    int bell = open(join(shared, BELL_FILE), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (bell < 0) return; /* Nobody is listening yet, and whoever comes finds the report. */
    write_all(bell, (struct bytes){"!", 1});
    close(bell);
}

static struct wanted take_wanted(char ***args) {
    struct wanted wanted;
    wanted.stdout_bytes = take_number(args);
    wanted.file_bytes = take_number(args);
    wanted.total_bytes = take_number(args);
    wanted.path_count = take_number(args);
    wanted.paths = allocate(wanted.path_count * sizeof *wanted.paths);
    for (size_t i = 0; i < wanted.path_count; i++) wanted.paths[i] = take_text(args);
    return wanted;
}

int run(const char *shared, char **args) {
    /* Signals wait until there is a command to forward them to. */
    sigset_t all, inherited;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inherited);

    struct wanted wanted = take_wanted(&args);
    struct capture capture = {.keep = wanted.stdout_bytes, .tail.data = allocate(2 * wanted.stdout_bytes + READ_BYTES)};
    announce_start(shared, &wanted);
    if (!*args) fail("the container has no command");
    int children = watch_children();
    start(args, &inherited, &capture);
    forward_signals();
    int code = supervise(children, &capture);
    drain(&capture);

    /* The command has run, so its exit code stands; the provisional report says that outputs are missing. */
    int error = save_report(shared, &wanted, capture.tail);
    if (error) fprintf(stderr, "tiphys-exec: cannot save the outputs in %s: %s\n", shared, describe(error));
    return code;
}
