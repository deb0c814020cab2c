#include "view/report_text.h"

#include <inttypes.h>

#include "base/duration.h"
#include "base/text.h"
#include "model/model.h"
#include "view/spending.h"
#include "view/text.h"

static void append_ending(Buffer *out, const Report *report) {
    size_t incidents = report->incidents.count, survivors = report->survivors.count;
    if (report->outcome == JOB_NONE && incidents > 0)
        return;
    buffer_append_text(out, incidents ? "\nheeler: the job " : "heeler: the job ");
    if (report->outcome == JOB_NONE || report->outcome == JOB_RUNNING)
        buffer_append_text(out, "was still running");
    else
        buffer_printf(out, "%s%s", report->outcome == JOB_INTERRUPTED ? "was " : "",
                      ENUM_WORD_OF(JobOutcome, report->outcome));
    if (report->exit_code.value != 0)
        buffer_printf(out, " with exit code %d", report->exit_code.value);
    buffer_printf(out, " (%zu incident%s, %d restart%s", incidents, text_plural(incidents), report->restarts,
                  text_plural((size_t)report->restarts));
    if (survivors > 0)
        buffer_printf(out, ", %zu process%s that SIGKILL could not end", survivors,
                      survivors == 1 ? "" : "es");
    buffer_append_text(out, ")\n");
}

static void append_injection(Buffer *out, const InjectionEntry *entry) {
    buffer_append_text(out, entry->fired ? "  injected     " : "  never fired  ");
    text_append_printable(out, entry->spec);
    if (entry->seed.known)
        buffer_printf(out, " (seed %" PRId64 ")", entry->seed.value);
    buffer_append_text(out, "\n");
    FOR_EACH (firing, entry->firings) {
        buffer_printf(out, "%15sattempt %d, step %" PRId64, "", firing->attempt, firing->step);
        if (entry->seed.known) {
            buffer_append_text(out, ": ");
            text_append_printable(out, firing->fault);
        }
        buffer_append_text(out, "\n");
    }
}

static void append_command(Buffer *out, const Report *report) {
    if (report->command.count == 0)
        return;
    buffer_append_text(out, report->incidents.count ? "\n  ran         " : "  ran         ");
    FOR_EACH (word, report->command) {
        buffer_append_text(out, " ");
        text_append_printable(out, word);
    }
    buffer_append_text(out, report->started.value > 0 ? "\n  started      " : "");
    moment_append(out, report->started.value, "%Y-%m-%d %H:%M:%S %Z");
    if (report->run_id && !text_equal(report->run_id, "none")) {
        buffer_append_text(out, "\n  run id       ");
        text_append_printable(out, report->run_id);
    }
    buffer_append_text(out, "\n");
}

static void append_resumption(Buffer *out, const AttemptEntry *attempt) {
    const Resumption *resumed = attempt->resumed;
    int64_t repeated = attempt->steps_repeated.value;
    buffer_printf(out, "  resumed      attempt %d at step %" PRId64 ", from %s", attempt->attempt,
                  resumed->step, ENUM_WORD_OF(ResumeSource, resumed->from));
    if (attempt->steps_repeated.known)
        buffer_printf(out, ", %" PRId64 " step%s repeated", repeated, text_plural((size_t)repeated));
    if (!resumed->exact) {
        buffer_append_text(out, "; not exact: ");
        text_append_printable(out, text_or(resumed->reason, "no reason is given"));
    }
    buffer_append_text(out, "\n");
}

static void append_left_out(Buffer *out, const LeftOut *node) {
    AUTO_FREE char *line = xformat("%s, from attempt %d: %s", node->host, node->attempt, node->reason);
    buffer_append_text(out, "  left out     ");
    text_append_printable(out, line);
    buffer_append_text(out, "\n");
}

static void append_time(Buffer *out, const Report *report) {
    Spending uses = spending_of(OR_EMPTY(report->time_spent));
    if (uses.total <= 0)
        return;
    size_t attempts = report->attempts.count + (size_t)report->attempts_dropped;
    buffer_printf(out, "  time         %s, over %zu attempt%s\n", seconds_text(uses.total).text, attempts,
                  text_plural(attempts));
    for (size_t i = 0; i < SPENDING_ITEMS; i++)
        buffer_printf(out, "%15s%-14s %11s %4.0f%%\n", "", uses.items[i].label,
                      uses.items[i].seconds > 0 ? seconds_text(uses.items[i].seconds).text : "-",
                      100 * uses.items[i].seconds / uses.total);
}

static void append_section(Buffer *out, const SectionSummary *section) {
    buffer_append_text(out, "  section      ");
    text_append_printable(out, section->name);
    buffer_printf(out, ": %" PRId64 " finished, typically %s, longest %s\n", section->count,
                  seconds_text(section->typical_s).text, seconds_text(section->longest_s).text);
}

void report_to_text(Buffer *out, const Report *report, bool colour) {
    for (size_t i = 0; i < report->incidents.count; i++) {
        const Incident *incident = report->incidents.items[i];
        TextStyle style = {.colour = colour,
                           .brief = incident_is_notice(incident) && i + 1 < report->incidents.count};
        buffer_append_text(out, i ? "\n" : "");
        incident_to_text(out, incident, &style);
    }
    append_command(out, report);
    append_time(out, report);
    FOR_EACH (section, report->sections)
        append_section(out, section);
    append_ending(out, report);
    FOR_EACH (attempt, report->attempts)
        if (attempt->resumed)
            append_resumption(out, attempt);
    FOR_EACH (node, report->left_out)
        append_left_out(out, node);
    FOR_EACH (entry, report->faults)
        append_injection(out, entry);
}
