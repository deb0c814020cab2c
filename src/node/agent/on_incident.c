#include "node/agent/on_incident.h"

#include <string.h>
#include <sys/wait.h>

#include "base/duration.h"
#include "base/exit_code.h"
#include "base/say.h"
#include "node/agent/user_command.h"
#include "node/proc/sweep.h"

#define MOST_AT_ONCE 32

static void on_ended(void *context, int status) {
    OnIncident *on_incident = context;
    on_incident->running--;
    int code = exit_code_from_status(status);
    if (code == EXIT_HANG)
        say("warning: the --on-incident command ran out of time; it has %s, or %s while it is idle",
            duration_format(ON_INCIDENT_TIME_LIMIT).text, duration_format(ON_INCIDENT_PATIENCE).text);
    else if (code)
        say("warning: the --on-incident command exited with %d", code);
}

Incident *on_incident_input(const OnIncident *on_incident, const Incident *incident) {
    Incident *told = model_copy(incident);
    text_set(&told->report, report_file_path(on_incident->report, incident));
    return told;
}

void on_incident_run(OnIncident *on_incident, const Incident *incident) {
    if (!on_incident->command)
        return;
    if (on_incident->running >= MOST_AT_ONCE) {
        say("warning: not running the --on-incident command, since %d earlier ones have not ended",
            MOST_AT_ONCE);
        return;
    }
    AUTO_MODEL Incident *told = on_incident_input(on_incident, incident);
    pid_t pid =
        user_command_spawn(on_incident->helpers, on_incident->command, told, 0, on_ended, on_incident);
    if (pid < 0)
        say("warning: cannot run the --on-incident command: %s", strerror(-pid));
    else
        on_incident->running++;
}

Nanos on_incident_deadline(CommandWatch *watch, Nanos start, Nanos patience) {
    if (clock_now() - MAX(watch->activity.looked_at, start) >= ON_INCIDENT_LOOK_GAP) {
        AUTO(process_list_release) ProcessList processes = {0};
        sweep_list(&(Sweep){0}, &processes);
        if (activity_look(&watch->activity, &processes))
            watch->worked_at = clock_now();
    }
    return MIN(MAX(watch->worked_at, start) + patience, start + ON_INCIDENT_TIME_LIMIT);
}

void command_watch_release(CommandWatch *watch) {
    activity_release(&watch->activity);
}
