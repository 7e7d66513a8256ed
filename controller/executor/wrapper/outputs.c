/* Collecting a step's outputs into a report, whose format report.py describes. */
#include "exec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DRAFT_FILE REPORT_FILE ".draft"
#define NOT_SAVED "the container ended before its outputs were saved"

static struct bytes text(const char *string) {
    return (struct bytes){(char *)string, strlen(string)};
}

static void put_field(FILE *out, struct bytes field) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    fputc(' ', out);
    for (size_t at = 0; at < field.size; at += 3) {
        size_t count = field.size - at < 3 ? field.size - at : 3;
        unsigned group = 0;
        for (size_t i = 0; i < count; i++) group |= (unsigned)(unsigned char)field.data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++) fputc(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

static void put_record(FILE *out, const char *kind, struct bytes path, struct bytes value) {
    fputs(kind, out);
    put_field(out, path);
    put_field(out, value);
    fputc('\n', out);
}

/* Returns why the file cannot be had, or NULL. It looks before opening, as opening a device can act on it. */
static const char *read_output(struct bytes path, const struct options *options, size_t bytes_left,
                               struct bytes *content) {
    static char reason[128];
    struct stat status;
    if (strlen(path.data) != path.size) return error_text(EINVAL);
    if (stat(path.data, &status) != 0) return error_text(errno);
    if (S_ISDIR(status.st_mode)) return error_text(EISDIR);
    if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)) return NULL; /* /dev/null */
    if (!S_ISREG(status.st_mode)) return "not a regular file";
    int error = read_file(path.data, options->file_bytes, content);
    if (error == EFBIG) {
        snprintf(reason, sizeof reason, "larger than %zu bytes", options->file_bytes);
        return reason;
    }
    if (error) return error_text(error);
    if (content->size <= bytes_left) return NULL;
    snprintf(reason, sizeof reason, "the step's output files are together larger than %zu bytes", options->total_bytes);
    return reason;
}

/* Reports what is at `source` as the file at `path`. */
static void put_file(FILE *out, struct bytes path, struct bytes source, const struct options *options,
                     size_t *bytes_left) {
    struct bytes content = {0};
    const char *reason = read_output(source, options, *bytes_left, &content);
    put_record(out, reason ? "unreadable" : "file", path, reason ? text(reason) : content);
    if (!reason) *bytes_left -= content.size;
    free(content.data);
}

static void put_files(FILE *out, const struct options *options) {
    size_t bytes_left = options->total_bytes;
    for (size_t i = 0; i < options->files.count; i++) {
        put_file(out, options->files.items[i], options->files.items[i], options, &bytes_left);
    }
}

static FILE *begin(const char *folder) {
    int fd = create_file(join(folder, DRAFT_FILE), 0644);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (out) fputs(REPORT_HEADER, out);
    return out;
}

/* The rename means that a kill at any moment leaves one whole report or the other. Returns 0 or an errno. */
static int finish(const char *folder, FILE *out) {
    fprintf(out, "end %ld\n", ftell(out));
    bool failed = ferror(out);
    if (fclose(out) != 0) return errno;
    if (failed) return EIO;
    return rename(join(folder, DRAFT_FILE), join(folder, REPORT_FILE)) == 0 ? 0 : errno;
}

struct bytes empty_report(void) {
    static char whole[64];
    snprintf(whole, sizeof whole, REPORT_HEADER "end %zu\n", strlen(REPORT_HEADER));
    return text(whole);
}

/* A copy of the report without its last line, to add records to. */
static FILE *reopen(struct bytes report, struct bytes *whole) {
    const char *last_line = memrchr(report.data, '\n', report.size - 1);
    FILE *out = last_line ? open_memstream(&whole->data, &whole->size) : NULL;
    if (out) fwrite(report.data, 1, (size_t)(last_line + 1 - report.data), out);
    return out;
}

static bool is_provisional(struct bytes report) {
    struct bytes field;
    FILE *out = open_memstream(&field.data, &field.size);
    if (out) put_field(out, text(NOT_SAVED));
    return out && fclose(out) == 0 && memmem(report.data, report.size, field.data, field.size);
}

/* What a killed step wrote to a volume is still there. No link is followed, since this container may have a token. */
struct bytes with_files_from_volumes(struct bytes report, const struct options *options) {
    struct bytes whole;
    FILE *out = options->volumes.count && is_provisional(report) ? reopen(report, &whole) : NULL;
    if (!out) return report;
    size_t bytes_left = options->total_bytes;
    for (size_t i = 0; i < options->files.count; i++) {
        int fd = open_without_links(options->volumes.items->data, options->files.items[i].data);
        if (fd < 0) continue;
        char source[32];
        snprintf(source, sizeof source, "/proc/self/fd/%d", fd);
        put_file(out, options->files.items[i], text(source), options, &bytes_left);
        close(fd);
    }
    fprintf(out, "end %ld\n", ftell(out));
    return fclose(out) == 0 ? whole : report;
}

struct bytes with_progress(struct bytes report, const char *progress) {
    struct bytes whole;
    FILE *out = *progress ? reopen(report, &whole) : NULL;
    if (!out) return report;
    fputs("progress", out);
    put_field(out, text(progress));
    fputc('\n', out);
    fprintf(out, "end %ld\n", ftell(out));
    return fclose(out) == 0 ? whole : report;
}

int save_provisional_report(const char *folder, const struct options *options) {
    FILE *out = begin(folder);
    if (!out) return errno;
    for (size_t i = 0; i < options->files.count; i++) {
        struct bytes path = options->files.items[i];
        put_record(out, "unreadable", path, text(NOT_SAVED));
    }
    return finish(folder, out);
}

int save_report(const char *folder, const struct options *options, struct bytes captured) {
    FILE *out = begin(folder);
    if (!out) return errno;
    if (options->stdout_bytes) {
        fputs("stdout", out);
        put_field(out, captured);
        fputc('\n', out);
    }
    put_files(out, options);
    return finish(folder, out);
}
