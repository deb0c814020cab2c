#include "agent/report_file.h"

#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/say.h"
#include "base/task.h"
#include "job/record.h"

#define KEPT_IN_STATE_FOLDER 50

static char *choose_path(const AgentConfig *config, const char *run_folder) {
    const char *folder = config->output.log_dir ? config->output.log_dir : run_folder;
    if (config->report_path)
        return xstrdup(config->report_path);
    return folder ? xformat("%s/report.json", folder) : NULL;
}

char *report_state_folder(void) {
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    bool has_state = state && state[0] == '/';
    if (!has_state && (!home || !home[0]))
        return NULL;
    return xformat("%s%s/heeler/reports", has_state ? state : home, has_state ? "" : "/.local/state");
}

/* Names start with the time, so that they sort by age. */
static char *choose_state_path(const char *host) {
    AUTO_FREE char *folder = report_state_folder();
    if (!folder)
        return NULL;
    char date[32];
    struct tm now;
    (void)strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    return xformat("%s/%s-%s-%d.json", folder, date, host, getppid());
}

static void prune(const char *state_path) {
    AUTO_BUFFER Buffer pattern = {0};
    for (const char *at = state_path, *end = strrchr(state_path, '/'); at < end; at++)
        buffer_printf(&pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    buffer_append_text(&pattern, "/????????T??????Z-*.json");
    glob_t found;
    if (glob(pattern.data, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i + KEPT_IN_STATE_FOLDER < found.gl_pathc; i++)
        if (strcmp(found.gl_pathv[i], state_path) != 0)
            unlink(found.gl_pathv[i]);
    globfree(&found);
}

static int save(const char *path, mode_t folder_mode, const json_t *report) {
    AUTO_BUFFER Buffer text = {0};
    json_append_to(&text, report, JSON_INDENT(1));
    buffer_append_text(&text, "\n");
    AUTO_FREE char *copy = xstrdup(path);
    int result = directory_create(dirname(copy), folder_mode);
    return result < 0 ? result : file_write_atomic(path, text.data, text.length);
}

static bool belongs_in_state_folder(const ReportFile *file, const json_t *report) {
    return file->state_path && json_array_size(json_object_get(report, "incidents")) > 0;
}

/* On a full disk it would stay, and be taken for this job's. */
static void remove_earlier_report(const char *path) {
    AUTO_FREE char *target = realpath(path, NULL);
    struct stat status;
    if (target && stat(target, &status) == 0 && S_ISREG(status.st_mode))
        unlink(target);
}

static void write_files(void *context) {
    ReportFile *file = context;
    file->failed_path = file->path ? file->path : file->state_path;
    file->result = file->path ? save(file->path, 0777, file->writing) : 0;
    if (file->result < 0 && !file->is_own)
        remove_earlier_report(file->path);
    file->is_own |= file->result == 0;
    if (!belongs_in_state_folder(file, file->writing))
        return;
    int result = save(file->state_path, 0700, file->writing);
    if (!file->path)
        file->result = result;
    prune(file->state_path);
}

static void on_written(void *context);

static void start_writing(ReportFile *file) {
    file->writing = json_incref(file->latest);
    task_start(file->loop, write_files, on_written, file);
}

static void on_written(void *context) {
    ReportFile *file = context;
    if (file->result < 0 && !file->failing)
        say("warning: cannot write the report %s: %s", file->failed_path, strerror(-file->result));
    file->failing = file->result < 0;
    bool outdated = file->writing != file->latest;
    json_decref(file->writing);
    file->writing = NULL;
    if (outdated)
        start_writing(file);
}

void report_file_write(ReportFile *file, json_t *report) {
    json_decref(file->latest);
    file->latest = json_incref(report);
    if (!file->writing && (file->path || belongs_in_state_folder(file, report)))
        start_writing(file);
}

static json_t *empty_report(void) {
    AUTO(record_release) Record record;
    record_init(&record);
    return record_to_report(&record, "running", 0);
}

void report_file_open(ReportFile *file, Loop *loop, const AgentConfig *config, const char *run_folder) {
    *file = (ReportFile){.loop = loop, .path = choose_path(config, run_folder)};
    if (!config->report_path)
        file->state_path = choose_state_path(config->job.host);
    /* At once, so that an earlier job's report is not taken for this one's, and a bad path shows early. */
    json_auto_t *report = empty_report();
    report_file_write(file, report);
}

const char *report_file_path(const ReportFile *file) {
    if (file->failing)
        return NULL;
    return file->path ? file->path : file->state_path;
}

void report_file_mark_failed(const AgentConfig *config, int exit_code) {
    AUTO_FREE char *path = choose_path(config, NULL);
    if (!path)
        return;
    json_auto_t *report = json_load_file(path, 0, NULL);
    if (!report)
        report = empty_report();
    json_set_text(report, "outcome", "failed");
    json_set_integer(report, "exit_code", exit_code);
    (void)save(path, 0777, report);
}
