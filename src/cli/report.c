#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/exit_code.h"
#include "base/file.h"
#include "base/own_file.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "view/html.h"
#include "view/newest.h"
#include "view/report_text.h"
#include "view/saved.h"
#include "view/text.h"

#define REPORT_MEBIBYTES 512
#define CHUNK_BYTES ((size_t)1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct {
    const char *path;
    const char *html;
    bool replay;
    bool json;
    bool help;
} Options;

static int parse_options(int argc, char **argv, Options *options, Error *error) {
    bool only_files = false;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (only_files || word[0] != '-' || !word[1]) {
            if (options->path)
                return error_set(error, -EINVAL, "report takes one file, and '%s' is a second", word);
            options->path = word;
        } else if (text_equal(word, "--")) {
            only_files = true;
        } else if (text_equal(word, "--replay")) {
            options->replay = true;
        } else if (text_equal(word, "--json")) {
            options->json = true;
        } else if (text_equal(word, "--html") || text_starts_with(word, "--html=")) {
            options->html = strchr(word, '=') ? strchr(word, '=') + 1 : argv[++i];
            if (!options->html || !*options->html || text_starts_with(options->html, "--"))
                return error_set(error, -EINVAL, "--html needs the file to write");
        } else if (text_equal(word, "--help") || text_equal(word, "-h")) {
            options->help = true;
        } else {
            return error_set(error, -EINVAL, "report has no option '%s'", word);
        }
    }
    if (options->html && options->json)
        return error_set(error, -EINVAL, "--html cannot go with --json");
    return 0;
}

static size_t read_chunk(FILE *file, Buffer *bytes) {
    size_t got = fread(buffer_reserve(bytes, CHUNK_BYTES), 1, CHUNK_BYTES, file);
    buffer_commit(bytes, got);
    return got;
}

/* A checkpoint or a data set that is given by mistake is refused by its size or by its start. */
static int read_file(FILE *file, Buffer *bytes, Error *error) {
    const size_t limit = (size_t)REPORT_MEBIBYTES << 20;
    struct stat status;
    bool too_large = fstat(fileno(file), &status) == 0 && status.st_size > (off_t)limit;
    bool has_more = !too_large && read_chunk(file, bytes) == CHUNK_BYTES;
    if (text_starts_with(buffer_text(bytes), BYTE_ORDER_MARK))
        buffer_consume(bytes, strlen(BYTE_ORDER_MARK));
    if (has_more && report_check_start(bytes->data, bytes->length, error) < 0)
        return -EINVAL;
    while (has_more && !too_large) {
        has_more = read_chunk(file, bytes) == CHUNK_BYTES;
        too_large = bytes->length > limit;
    }
    if (too_large)
        return error_set(error, -EFBIG, "it is larger than %d MiB", REPORT_MEBIBYTES);
    return ferror(file) ? error_set(error, -errno, "%m") : 0;
}

static int load(const Options *options, Buffer *text, Saved *saved, Error *error) {
    FILE *file = text_equal(options->path, "-") ? stdin : fopen(options->path, "re");
    if (!file)
        return error_set(error, -errno, "%m");
    int result = read_file(file, text, error);
    (void)fclose(file);
    if (result < 0)
        return result;
    return saved_open(saved, text, options->replay, error);
}

static int show(const Options *options, const Saved *saved, const Buffer *text) {
    AUTO_BUFFER Buffer out = {0};
    if (options->json) {
        saved_to_json(&out, saved, text);
        buffer_append_text(&out, "\n");
    } else {
        report_to_text(&out, saved->report, terminal_wants_colour(STDOUT_FILENO));
    }
    int result = fd_write_all(STDOUT_FILENO, out.data, out.length);
    if (result < 0)
        say("cannot write the report: %s", strerror(-result));
    return result < 0 ? EXIT_SUPERVISOR : 0;
}

static bool is_same_file(const char *a, const char *b) {
    AUTO_FREE char *first = realpath(a, NULL);
    AUTO_FREE char *second = realpath(b, NULL);
    return first && text_equal(first, second);
}

static int write_page(const Options *options, const Report *report) {
    if (is_same_file(options->path, options->html)) {
        say("--html would write over the report itself");
        return EXIT_USAGE;
    }
    AUTO_BUFFER Buffer page = {0};
    report_to_html(&page, report);
    int result = text_equal(options->html, "-")
                     ? fd_write_all(STDOUT_FILENO, page.data, page.length)
                     : own_file_write(options->html, report_page_may_replace, &page);
    if (result < 0)
        say("cannot write %s: %s", options->html, own_file_problem(result));
    return result == -EEXIST ? EXIT_USAGE : result < 0 ? EXIT_SUPERVISOR : 0;
}

static bool is_folder(const char *path) {
    struct stat status;
    return !text_equal(path, "-") && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* `folder` may be NULL. Says what it has found. */
static char *find_newest(const char *folder) {
    char *path = folder ? newest_report_in(folder) : newest_report();
    if (path)
        say("showing %s", path);
    else if (folder)
        say("cannot show %s: it is a folder with no report in it", folder);
    else
        say("there is no report yet: a job leaves one after an incident, or with --report or --log-dir");
    return path;
}

int command_report(int argc, char **argv) {
    Options options = {0};
    Error error;
    if (parse_options(argc, argv, &options, &error) < 0) {
        say("%s; see `heeler report --help`", error.text);
        return EXIT_USAGE;
    }
    if (options.help)
        return help_print(command_find("report"), argv);
    AUTO_FREE char *newest = NULL;
    if (!options.path || is_folder(options.path))
        options.path = newest = find_newest(options.path);
    if (!options.path)
        return EXIT_USAGE;
    /* Kept until exit: to free a large job's report takes as long as to read it. */
    static Saved saved;
    AUTO_BUFFER Buffer text = {0};
    if (load(&options, &text, &saved, &error) < 0) {
        say("cannot show %s: %s", options.path, error.text);
        return EXIT_USAGE;
    }
    return options.html ? write_page(&options, saved.report) : show(&options, &saved, &text);
}
