#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/error.h"
#include "base/exit_code.h"
#include "base/file.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/outside.h"
#include "cli/outside_verdict.h"
#include "cli/stacks_text.h"
#include "model/codec.h"
#include "node/probe/ranks.h"
#include "node/probe/unnumbered.h"
#include "view/text.h"

#include "model/define.h"

#define DEFAULT_SAMPLE (100 * MILLISECOND)
#define DEFAULT_TIMEOUT (10 * SECOND)

/* What --json prints where there are no ranks to judge: an incident whose groups are the folded stacks. */
#define UNJUDGED_FIELDS(VALUE, LINK, _)      \
    VALUE(_, IncidentKind, kind, ALWAYS)     \
    VALUE(_, Text, summary, ALWAYS)          \
    VALUE(_, Confidence, confidence, ALWAYS) \
    VALUE(_, CulpritList, culprits, ALWAYS)  \
    VALUE(_, FoldList, groups, ALWAYS)       \
    VALUE(_, Seconds, time, ALWAYS)          \
    VALUE(_, IncidentAction, action, ALWAYS) \
    VALUE(_, SeenProcessList, processes, ALWAYS)
RECORD(Unjudged, UNJUDGED_FIELDS);

typedef struct {
    pid_t *pids;
    size_t count;
    bool native;
    bool json;
    bool help;
    Nanos sample; /* negative unless the user chose it */
    Nanos timeout;
} Request;

static void request_release(Request *request) {
    free(request->pids);
}

static bool names_option(const char *argument, const char *name) {
    return text_starts_with(argument, name) && strchr("=", argument[strlen(name)]);
}

static int parse_duration(char ***argument, const char *name, Nanos *duration, Error *error) {
    const char *attached = strchr(**argument, '=');
    const char *value = attached ? attached + 1 : *++*argument;
    if (!value)
        return error_set(error, -EINVAL, "%s takes a duration, such as " DURATION_EXAMPLES, name);
    int result = duration_parse(value, duration);
    return result < 0 ? error_set(error, result, "%s: '%s' %s", name, value, duration_problem(result)) : 0;
}

static int parse_request(char **argv, Request *request, Error *error) {
    for (char **argument = argv + 1; *argument; argument++) {
        int64_t pid;
        int result = 0;
        if (text_equal(*argument, "--help") || text_equal(*argument, "-h"))
            request->help = true;
        else if (text_equal(*argument, "--native"))
            request->native = true;
        else if (text_equal(*argument, "--json"))
            request->json = true;
        else if (names_option(*argument, "--sample"))
            result = parse_duration(&argument, "--sample", &request->sample, error);
        else if (names_option(*argument, "--timeout"))
            result = parse_duration(&argument, "--timeout", &request->timeout, error);
        else if (text_parse_integer(*argument, 1, INT_MAX, &pid) == 0)
            request->pids[request->count++] = (pid_t)pid;
        else if (!text_equal(*argument, "--"))
            result =
                error_set(error, -EINVAL, "'%s' is not a pid, or an option of `heeler stacks`", *argument);
        if (result < 0)
            return result;
    }
    return request->count > 0 || request->help
               ? 0
               : error_set(error, -EINVAL, "`heeler stacks` needs the pid of a process");
}

static SeenProcessList look_at(Request *request) {
    for (size_t i = 0; i < request->count; i++)
        request->pids[i] = outside_process_of(request->pids[i]);
    Nanos sample = request->sample < 0 ? DEFAULT_SAMPLE : request->sample;
    ProbeOptions options = {
        .native = request->native ? NATIVE_FRAMES_ALL : NATIVE_FRAMES_WITHOUT_PYTHON,
        .sample_gap = sample,
        .glance_at_idle = request->sample < 0,
        .deadline = request->timeout ? clock_now() + sample + request->timeout : NEVER,
        .claims = true,
        .skip_sockets = !request->json,
    };
    AUTO_NUMBERS Numbers gone = {0};
    SeenProcessList processes = outside_look(request->pids, request->count, &options, &gone);
    FOR_EACH (pid, gone)
        say("there is no process with pid %d", pid);
    return processes;
}

/* Returns NULL where the processes are not the ranks of one job. */
static Incident *judge(const SeenProcessList *processes) {
    AUTO_NUMBERS Numbers unnumbered = unnumbered_find(processes);
    if (unnumbered.count > 0)
        ranks_impose(processes, &unnumbered);
    AUTO_MODEL Snapshot *snapshot = outside_snapshot(processes);
    if (!snapshot)
        say("these are the ranks of more than one job; for a verdict, give the pid of one launcher");
    if (!snapshot || snapshot->ranks.count == 0)
        return NULL;
    return outside_verdict(snapshot, &(Sight){.imposed = unnumbered.count > 0});
}

static void append_json(Buffer *out, Incident *verdict, const SeenProcessList *processes) {
    if (verdict) {
        list_extend(&SeenProcessList_type, &verdict->processes, processes);
        model_encode(out, verdict, LAYOUT_WIDE);
    } else {
        AUTO(FoldList_release) FoldList folds = stacks_fold(processes);
        Unjudged borrowed = {.kind = INCIDENT_STALL,
                             .summary = "no ranks of a job were found",
                             .confidence = CONFIDENCE_UNSURE,
                             .groups = folds,
                             .time = clock_wall_seconds(),
                             .action = WAS_REPORTED,
                             .processes = *processes};
        value_encode(out, &Unjudged_type, &borrowed, LAYOUT_WIDE);
    }
    buffer_append_text(out, "\n");
}

static void append_text(Buffer *out, const Incident *verdict, const SeenProcessList *processes) {
    AUTO(FoldList_release) FoldList folds = stacks_fold(processes);
    stacks_to_text(out, &folds, processes);
    if (verdict)
        incident_to_text(out, verdict, &(TextStyle){.colour = terminal_wants_colour(STDOUT_FILENO)});
}

int command_stacks(int argc, char **argv) {
    AUTO(request_release)
    Request request = {
        .pids = xcalloc((size_t)argc, sizeof(pid_t)), .sample = -1, .timeout = DEFAULT_TIMEOUT};
    Error error;
    if (parse_request(argv, &request, &error) < 0) {
        say("%s; see `heeler stacks --help`", error.text);
        return EXIT_USAGE;
    }
    if (request.help)
        return help_print(command_find("stacks"), argv);
    AUTO(SeenProcessList_release) SeenProcessList processes = look_at(&request);
    if (processes.count == 0)
        return EXIT_FAILURE;
    AUTO_MODEL Incident *verdict = judge(&processes);
    AUTO_BUFFER Buffer out = {0};
    if (request.json)
        append_json(&out, verdict, &processes);
    else
        append_text(&out, verdict, &processes);
    int written = fd_write_all(STDOUT_FILENO, out.data, out.length);
    if (written < 0)
        say("cannot write the stacks: %s", strerror(-written));
    return written < 0 ? EXIT_FAILURE : 0;
}
