/* The options of `heeler run` that say when a job is stuck, and who is told. */
#include <errno.h>

#include "base/text.h"
#include "cli/option_value.h"
#include "cli/run_settings.h"

static int set_stall_after(Settings *settings, const char *value, Error *error) {
    return value_duration_or_auto(value, &settings->config->job.stall_after, error);
}

static int set_hang_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration_or_auto(value, &settings->config->job.hang_timeout, error);
}

static int set_startup_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.startup_timeout, error);
}

static int set_deadline(Settings *settings, const char *value, UNUSED Error *error) {
    environment_set(&settings->config->launch.variables, "HEELER_DEADLINE", "%s", value);
    return 0;
}

static int set_deadlines(Settings *settings, const char *value, UNUSED Error *error) {
    environment_set(&settings->config->launch.variables, "HEELER_DEADLINES", "%s", value);
    return 0;
}

static int set_report(Settings *settings, const char *value, UNUSED Error *error) {
    settings->config->report_path = *value ? value : NULL;
    return 0;
}

static int set_on_incident(Settings *settings, const char *value, UNUSED Error *error) {
    settings->config->on_incident = *value ? value : NULL;
    return 0;
}

const Option RUN_HANG_OPTIONS[] = {
    {"stall-after", "D|auto", "auto", set_stall_after, "Report a stall, and let the job run on", 0, 0},
    {"hang-timeout", "D|auto", "off", set_hang_timeout, "Stop after this long without progress", 0, 0},
    {"startup-timeout", "D", "off", set_startup_timeout, "The same, before the first step", 0, 0},
    {"deadline", "NAME=D", NULL, set_deadline, "Limit a named section; repeatable", OPTION_REPEATS, 0},
    {"deadlines", "FILE|off", NULL, set_deadlines, "A table of such limits, or none at all", 0, 0},
    {"report", "FILE", NULL, set_report, "Write the JSON report here", 0, 0},
    {"on-incident", "COMMAND", NULL, set_on_incident, "Run this, with each incident on its input", 0, 0},
    {0},
};
