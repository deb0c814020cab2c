#include "view/exposition.h"

#include <inttypes.h>

#include "base/text.h"
#include "view/spending.h"

static const struct {
    const char *name;
    const char *help;
} RANK_GAUGES[] = {
    {"rank_step", "The step that the rank has reached."},
    {"rank_step_seconds", "The mean time of the rank's recent steps."},
    {"rank_waiting_ratio", "The share of its recent steps that the rank spent in collectives."},
    {"rank_quiet_seconds", "The time since the rank last made progress, or started."},
};

static void begin_family(Buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP heeler_%s %s\n# TYPE heeler_%s %s\n", name, help, name, type);
}

static void append_label(Buffer *out, const char *name, const char *value) {
    AUTO_BUFFER Buffer printable = {0};
    text_append_printable(&printable, text_or(value, ""));
    buffer_printf(out, ",%s=\"", name);
    for (const char *at = buffer_text(&printable); *at; at++)
        buffer_printf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    buffer_append_text(out, "\"");
}

static void append_job(Buffer *out, const JobStatus *status, const Report *report) {
    begin_family(out, "job_info", "gauge", "Names the job and this node of it.");
    buffer_append_text(out, "heeler_job_info{version=\"" HEELER_VERSION "\"");
    append_label(out, "run_id", status->run_id);
    append_label(out, "program", status->program);
    append_label(out, "host", status->host);
    buffer_append_text(out, "} 1\n");

    begin_family(out, "restarts_total", "counter",
                 "The times that the job was started again after a failure.");
    buffer_printf(out, "heeler_restarts_total %d\n", status->restarts.value);
    begin_family(out, "restarts_allowed", "gauge", "The value of --max-restarts.");
    buffer_printf(out, "heeler_restarts_allowed %d\n", status->max_restarts.value);
    begin_family(out, "incidents_total", "counter", "The job's incidents, on all its nodes.");
    for (size_t i = 0; i < IncidentCounts_type.count; i++) {
        const Field *kind = &IncidentCounts_type.fields[i];
        buffer_printf(out, "heeler_incidents_total{kind=\"%s\"} %" PRId64 "\n", kind->name,
                      *(const Count *)((const char *)&report->incident_counts + kind->offset));
    }
}

/* A gauge, since time that counted as steps may turn out to have been a stall, or to be lost. */
static void append_time(Buffer *out, const TimeSpent *spent) {
    begin_family(out, "time_spent_seconds", "gauge", "The job's wall time over all attempts, by its use.");
    Spending uses = spending_of(OR_EMPTY(spent));
    for (size_t i = 0; spent && i < SPENDING_ITEMS; i++)
        buffer_printf(out, "heeler_time_spent_seconds{use=\"%s\"} %.3f\n", uses.items[i].name,
                      uses.items[i].seconds);
}

static void append_gauges(Buffer *out, const RankStatusList *ranks) {
    for (size_t gauge = 0; gauge < COUNT_OF(RANK_GAUGES); gauge++) {
        begin_family(out, RANK_GAUGES[gauge].name, "gauge", RANK_GAUGES[gauge].help);
        FOR_EACH (rank, *ranks) {
            const double values[COUNT_OF(RANK_GAUGES)] = {(double)rank->step, KNOWN_OR(rank->step_s, -1),
                                                          KNOWN_OR(rank->waiting, -1), rank->quiet_s};
            if (!rank->exit_code.known && values[gauge] >= 0)
                buffer_printf(out, "heeler_%s{rank=\"%d\"} %.15g\n", RANK_GAUGES[gauge].name, rank->rank,
                              values[gauge]);
        }
    }
}

static void append_sections(Buffer *out, const RankStatusList *ranks) {
    begin_family(out, "rank_section_info", "gauge", "Names the innermost section that the rank is in.");
    FOR_EACH (rank, *ranks) {
        if (rank->exit_code.known || !rank->section)
            continue;
        buffer_printf(out, "heeler_rank_section_info{rank=\"%d\"", rank->rank);
        append_label(out, "section", rank->section);
        buffer_append_text(out, "} 1\n");
    }
}

void exposition_append(Buffer *out, const JobStatus *status, const Report *report) {
    size_t running = 0;
    FOR_EACH (rank, status->ranks)
        running += !rank->exit_code.known;
    append_job(out, status, OR_EMPTY(report));
    append_time(out, OR_EMPTY(report)->time_spent);
    begin_family(out, "ranks_running", "gauge", "The ranks on this node that have not ended.");
    buffer_printf(out, "heeler_ranks_running %zu\n", running);
    append_gauges(out, &status->ranks);
    append_sections(out, &status->ranks);
}
