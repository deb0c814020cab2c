/* Says whether and when heeler will act on a job that makes no more progress. */
#include "core/job/leader_state.h"
#include "core/job/restart.h"

static void append_sequel(Buffer *out, const Leader *leader) {
    if (restart_is_allowed(leader->restart_policy, &leader->record, EXIT_HANG, leader->warning))
        buffer_printf(out, ", and then starts it again (restart %d of %d)", leader->record.restarts + 1,
                      leader->config->max_restarts);
    else
        buffer_append_text(out, ", and does not start it again");
}

char *outlook_describe(const Leader *leader, bool has_debugger) {
    if (leader->phase != PHASE_RUNNING)
        return NULL;
    const Pace *pace = &leader->pace;
    Nanos due = pace_hang_due(pace);
    bool is_auto = leader->config->hang_timeout == DURATION_AUTO;
    const char *option =
        pace->stepped || !leader->config->hang_timeout ? "--hang-timeout" : "--startup-timeout";
    if (has_debugger && is_auto && pace->stepped)
        return xstrdup("heeler will not stop the job while a rank is in a debugger");
    if (leader->limited)
        return xstrdup("heeler will stop the job only if a section runs past its own limit");
    if (due == NEVER && !is_auto)
        return xformat("heeler will not stop the job, since no %s is set; `heeler stop` does", option);
    AUTO_BUFFER Buffer text = {0};
    buffer_append_text(&text, "heeler stops the job");
    if (is_auto)
        buffer_printf(&text, " as soon as it proves a deadlock%s", due == NEVER ? "" : ", or");
    if (due != NEVER)
        buffer_printf(&text, " after %s more without progress",
                      duration_format((MAX(due - leader->now, 1) + SECOND - 1) / SECOND * SECOND).text);
    append_sequel(&text, leader);
    return buffer_take(&text);
}
