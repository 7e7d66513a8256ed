/* Being process 1 for the user's command: starting it, forwarding signals, reaping, and trying again. */
#include "exec.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIGNAL_FILE_INTERVAL_MS 250

/* 0 once the command has been reaped, since its id may then be given to another process. */
static volatile sig_atomic_t child;
static volatile sig_atomic_t stopping;
static pid_t stopper;

/* A handler rather than part of the loop, so that a stalled log reader cannot hold a signal up. */
static void forward(int number) {
    int error = errno;
    if (number == SIGTERM || number == SIGINT) stopping = 1;
    if (child && kill(-child, number) != 0) kill(child, number);
    errno = error;
}

bool was_stopped(void) {
    return stopping;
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

static void start(char **command, const sigset_t *mask, struct capture streams[2]) {
    int ends[] = {open_stream(&streams[0]), open_stream(&streams[1])};
    pid_t pid = fork();
    if (pid < 0) fail("cannot start \"%s\": %s", *command, error_text(errno));
    if (pid == 0) lead_process_group();
    for (int i = 0; i < 2; i++) {
        if (ends[i] < 0) continue;
        if (pid == 0) dup2(ends[i], streams[i].target);
        close(ends[i]);
    }
    if (pid == 0) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        exec_command(command);
    }
    child = pid;
}

/* A second process, which stops a sidecar once the step has ended, or a set's member once another has failed. */
static void start_stopper(const struct options *options) {
    pid_t wrapper = getpid();
    stopper = fork();
    if (stopper < 0) fail("cannot watch the step's containers: %s", error_text(errno));
    if (stopper) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != wrapper || !await_all(options->until, OUTPUTS_LOCK)) _exit(0);
    if (options->peers.count) {
        await_failure(options->peers);
        sleep((unsigned)options->peer_seconds);
    }
    kill(wrapper, SIGTERM);
    sleep((unsigned)options->grace_seconds);
    forward(SIGKILL);
    _exit(0);
}

static void obey_signal_file(const char *path) {
    struct bytes number;
    if (read_file(path, 8, &number) == 0) {
        number.data[number.size] = 0;
        if (atoi(number.data) > 0 && unlink(path) == 0) kill(-child, atoi(number.data));
    }
    free(number.data);
}

/* Reaps orphans too. Returns the command's exit code, or -1 while it runs. */
static int reap(void) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == stopper) stopper = 0;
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
    if (fd < 0) fail("cannot watch the command: %s", error_text(errno));
    return fd;
}

static int await_command(int children, struct capture streams[2], const char *signal_path) {
    int code;
    while ((code = reap()) < 0) {
        struct pollfd sources[] = {{streams[0].fd, POLLIN, 0}, {streams[1].fd, POLLIN, 0}, {children, POLLIN, 0}};
        struct signalfd_siginfo ignored;
        if (signal_path) obey_signal_file(signal_path);
        if (poll(sources, 3, signal_path ? SIGNAL_FILE_INTERVAL_MS : -1) <= 0) continue;
        while (sources[2].revents && read(children, &ignored, sizeof ignored) > 0) {}
        for (int i = 0; i < 2; i++) {
            if (sources[i].revents) relay(&streams[i]);
        }
    }
    if (stopper) kill(stopper, SIGKILL);
    for (int i = 0; i < 2; i++) drain(&streams[i]);
    return code;
}

/* Signals are held whenever there is no command to forward them to. Returns the last try's exit code. */
int supervise(const char *folder, char **command, const sigset_t *mask, const struct options *options,
              struct capture streams[2]) {
    const char *signal_path = options->obey_signals ? join(folder, SIGNAL_FILE) : NULL;
    int children = watch_children();
    sigset_t all, stops = {0};
    sigfillset(&all);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    struct timespec pause = {(time_t)(options->pause_ms / 1000), (long)(options->pause_ms % 1000) * 1000000};
    for (size_t tried = 1;; tried++) {
        start(command, mask, streams);
        if (options->until.count || options->peers.count) start_stopper(options);
        forward_signals();
        int code = await_command(children, streams, signal_path);
        sigprocmask(SIG_SETMASK, &all, NULL);
        if (!code || stopping || tried >= options->tries || sigtimedwait(&stops, NULL, &pause) > 0) return code;
    }
}
