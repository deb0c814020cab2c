#include "node/agent/report_file.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

#include "base/file.h"
#include "base/own_file.h"
#include "base/say.h"
#include "base/task.h"
#include "base/text.h"
#include "core/job/record.h"
#include "model/codec.h"
#include "node/agent/machines.h"
#include "view/saved.h"
#include "view/state_folder.h"

/* A job that fails again and again would otherwise spend its time writing the whole report each time. */
#define WRITE_GAP SECOND
#define WRITES_WITHOUT_GAP 20

static bool is_final(const Report *report) {
    return report->outcome != JOB_RUNNING && report->outcome != JOB_NONE;
}

static const Incident *first_incident(const Report *report) {
    return LIST_AT(report->incidents, 0);
}

typedef struct {
    int fd;
    int result;
} Destination;

static void write_piece(void *context, const char *bytes, size_t length) {
    Destination *destination = context;
    if (destination->result == 0)
        destination->result = fd_write_all(destination->fd, bytes, length);
}

static int write_report(int fd, const void *report) {
    Destination destination = {.fd = fd};
    value_encode_in_pieces(&Report_type, report, LAYOUT_NARROW, write_piece, &destination);
    write_piece(&destination, "\n", 1);
    return destination.result;
}

static char *latest_path(const AgentConfig *config) {
    const char *folder = config->output.log_dir;
    if (config->report_path || !folder || !*folder || text_equal(folder, "/dev/null"))
        return NULL;
    return xformat("%s/report.json", folder);
}

/* These run on the thread. */

static void save(ReportPlace *place, mode_t folder_mode, OwnFileTest *is_own, const Report *report) {
    AUTO_FREE char *copy = xstrdup(place->path);
    place->result = directory_create(dirname(copy), folder_mode);
    if (place->result == 0)
        place->result = own_file_write_by(place->path, is_own, write_report, report);
    /* On a full disk an earlier job's would stay, and be taken for this one's. */
    if (place->result < 0 && !place->is_written)
        own_file_remove(place->path, report_is_own);
    place->is_written |= place->result == 0;
}

static void write_files(void *context) {
    ReportFile *file = context;
    ReportPlaces *places = &file->targets;
    if (places->own.path)
        save(&places->own, 0777, report_may_replace, file->writing);
    /* The name stays free until there is something to tell, in case the script wants it. An empty file there
     * may be one that the script has only just opened. */
    if (places->latest.path &&
        (is_final(file->writing) || first_incident(file->writing) || access(places->latest.path, F_OK) == 0))
        save(&places->latest, 0777, report_is_own, file->writing);
    /* For `heeler report`. A job with no incident only keeps an earlier job's report from seeming the newest.
     */
    if (places->own.path && places->own.result == 0 && !file->is_stream &&
        (is_final(file->writing) || first_incident(file->writing)))
        state_folder_remember(places->own.path, first_incident(file->writing) != NULL);
    if (!places->state.path || !first_incident(file->writing) ||
        (file->config->report_path && places->own.result == 0 && !places->state.is_written))
        return;
    bool is_new = !places->state.is_written;
    save(&places->state, 0700, report_may_replace, file->writing);
    if (is_new)
        state_folder_prune(places->state.path);
}

/* These run on the loop. */

static const ReportPlace *main_place(const ReportPlaces *places) {
    return places->own.path ? &places->own : places->latest.path ? &places->latest : &places->state;
}

static void warn_of_failure(const ReportPlaces *before, const ReportPlaces *after) {
    const ReportPlace *place = main_place(after);
    if (place->result < 0 && main_place(before)->result == 0)
        say("warning: cannot write the report %s: %s", place->path, own_file_problem(place->result));
    const ReportPlace *copy = &after->latest;
    if (place->result == 0 && copy->result < 0 && copy->result != -EEXIST && before->latest.result == 0)
        say("warning: cannot write the report's copy %s: %s", copy->path, own_file_problem(copy->result));
    if (place->result < 0 && after->state.is_written &&
        (main_place(before)->result == 0 || !before->state.is_written) && place != &after->state)
        say("the report is in %s", after->state.path);
}

static void schedule(ReportFile *file);

static void on_written(void *context) {
    ReportFile *file = context;
    file->targets.state.path = file->places.state.path;
    warn_of_failure(&file->places, &file->targets);
    file->places = file->targets;
    bool outdated = file->writing != file->latest;
    MODEL_REPLACE(file->writing, NULL);
    if (outdated)
        schedule(file);
}

static void start_writing(void *context) {
    ReportFile *file = context;
    file->paid_until = MAX(file->paid_until, clock_now()) + WRITE_GAP;
    file->writing = model_ref(file->latest);
    file->targets = file->places;
    task_start(file->loop, write_files, on_written, file);
}

static void schedule(ReportFile *file) {
    Nanos due = file->paid_until - WRITES_WITHOUT_GAP * WRITE_GAP;
    loop_cancel_timer(file->loop, &file->timer);
    if (is_final(file->latest) || due <= clock_now())
        start_writing(file);
    else
        loop_set_timer(file->loop, &file->timer, due, start_writing, file);
}

static void tell_guardian(const ReportFile *file, const char *path) {
    AUTO_FREE char *message = xformat("%zu %s", strlen(path), path);
    (void)fd_write_all(file->lifeline, message, strlen(message));
}

static void name_state_report(ReportFile *file, const Incident *incident) {
    if (!incident || file->is_stream || file->places.state.path)
        return;
    file->places.state.path = state_folder_name_report(incident, file->config->job.host, file->guardian);
    if (file->places.state.path)
        tell_guardian(file, file->places.state.path);
}

/* Through the console's queue, so that it follows the workers' output and splits none of their lines. */
static void print_report(const ReportFile *file) {
    AUTO_BUFFER Buffer text = {0};
    model_encode(&text, file->latest, LAYOUT_NARROW);
    buffer_append_text(&text, "\n");
    if (file->console == STDOUT_FILENO)
        output_print(file->output, text.data);
    else
        say_block(text.data);
}

void report_file_write(ReportFile *file, const Report *report) {
    MODEL_REPLACE(file->latest, model_ref(report));
    name_state_report(file, first_incident(report));
    if (file->is_stream && !is_final(report))
        return;
    if (file->console >= 0)
        print_report(file);
    else if (!file->writing && main_place(&file->places)->path)
        schedule(file);
}

void report_file_open(ReportFile *file, Loop *loop, const AgentConfig *config, Output *output, pid_t guardian,
                      int lifeline) {
    const char *named = config->report_path;
    const char *run_folder = output_folder(output);
    *file = (ReportFile){.loop = loop,
                         .config = config,
                         .output = output,
                         .guardian = guardian,
                         .lifeline = lifeline,
                         .is_stream = named && own_file_is_stream(named),
                         .console = named ? own_file_console(named) : -1,
                         .places.latest.path = latest_path(config)};
    if (named) {
        file->places.own.path = xstrdup(named);
    } else if (run_folder) {
        file->places.own.path = xformat("%s/report.json", run_folder);
        tell_guardian(file, file->places.own.path);
    }
    /* At once, so that an earlier job's report is not taken for this one's, and a bad path shows early. */
    AUTO_MODEL Report *report = report_before_start();
    report_file_write(file, report);
}

bool report_file_is_lost(const ReportFile *file) {
    int result = file->places.own.result;
    return file->config->report_path &&
           (report_file_is_busy(file) || (result < 0 && result != -EEXIST && result != -EPIPE));
}

const char *report_file_path(ReportFile *file, const Incident *incident) {
    name_state_report(file, incident);
    const ReportPlaces *places = &file->places;
    if (places->own.path && places->own.result == 0 && !file->is_stream)
        return places->own.path;
    return places->state.result == 0 ? places->state.path : NULL;
}

static Report *load_own(const char *path) {
    AUTO_BUFFER Buffer text = {0};
    bool is_own = path && !own_file_is_stream(path) && own_file_check(path, report_is_own) == 0;
    return is_own && file_read(path, SIZE_MAX, &text) == 0
               ? MODEL_DECODE(Report, buffer_text(&text), text.length, NULL)
               : NULL;
}

static void save_as_failed(const char *path, OwnFileTest *is_own, Report *report, int exit_code) {
    if (!path || !report)
        return;
    report->outcome = JOB_FAILED;
    SET_KNOWN(report->exit_code, exit_code);
    (void)own_file_write_by(path, is_own, write_report, report);
}

void report_file_mark_failed(const AgentConfig *config, const char *told, int exit_code) {
    AUTO_MODEL Report *best = load_own(config->report_path);
    char *space;
    for (size_t length; (length = strtoul(told, &space, 10)) > 0 && length < strlen(space);
         told = space + 1 + length) {
        AUTO_FREE char *path = xstrndup(space + 1, length);
        AUTO_MODEL Report *report = load_own(path);
        save_as_failed(path, report_is_own, report, exit_code);
        best = best ? best : model_ref(report);
    }
    best = best ? best : report_before_start();
    AUTO_FREE char *latest = latest_path(config);
    save_as_failed(latest, report_is_own, best, exit_code);
    save_as_failed(config->report_path, report_may_replace, best, exit_code);
}
