/* The options of `heeler run` that say when a job is stuck, and who is told. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/own_file.h"
#include "base/text.h"
#include "cli/option_value.h"
#include "cli/run_settings.h"
#include "page/deadlines.h"
#include "view/saved.h"

static int set_stall_after(Settings *settings, const char *value, Error *error) {
    return value_duration_or_auto(value, &settings->config->job.stall_after, error);
}

static int set_hang_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration_or_auto(value, &settings->config->job.hang_timeout, error);
}

static int set_startup_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.startup_timeout, error);
}

static void note_deadline_names(AgentConfig *config, const Deadlines *table) {
    StringList *names = &config->deadline_names;
    for (size_t i = 0; i < table->count; i++) {
        size_t known = 0;
        while (known < names->count && !text_equal(names->items[known], table->items[i].name))
            known++;
        if (known == names->count)
            string_list_add(names, table->items[i].name);
    }
}

static int set_deadline(Settings *settings, const char *value, Error *error) {
    StringList *variables = &settings->config->launch.variables;
    const char *earlier = environment_get(variables, DEADLINE_VARIABLE);
    AUTO_FREE char *all = earlier ? xformat("%s,%s", earlier, value) : xstrdup(value);
    AUTO(deadlines_release) Deadlines table = {0};
    int result = deadlines_parse_list(&table, all, error);
    if (result < 0)
        return result;
    environment_set(variables, DEADLINE_VARIABLE, "%s", all);
    note_deadline_names(settings->config, &table);
    return 0;
}

static int set_deadlines(Settings *settings, const char *value, Error *error) {
    AgentConfig *config = settings->config;
    struct stat status;
    if (stat(value, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return error_set(error, -EINVAL,
                         "each worker reads this for itself, so it must be a file and not a pipe");
    AUTO(deadlines_release) Deadlines table = {0};
    int result = deadlines_load(&table, value, error);
    if (result < 0)
        return result;
    /* Workers may change their folder before they read it. */
    AUTO_FREE char *path = table.off ? xstrdup("off") : realpath(value, NULL);
    if (!path)
        return error_set(error, -errno, "%m");
    environment_set(&config->launch.variables, DEADLINES_VARIABLE, "%s", path);
    note_deadline_names(config, &table);
    if (table.off)
        string_list_release(&config->deadline_names);
    return 0;
}

static int set_report(Settings *settings, const char *value, Error *error) {
    /* Other failures cost the job only a warning. */
    int result = *value ? own_file_check(value, report_may_replace) : 0;
    if (result == -EISDIR)
        return error_set(error, result, "it is a folder, and the report needs a file");
    if (result == -EEXIST)
        return error_set(error, result, "%s", own_file_problem(result));
    settings->config->report_path = *value ? value : NULL;
    return 0;
}

static int set_on_incident(Settings *settings, const char *value, UNUSED Error *error) {
    settings->config->on_incident = *value ? value : NULL;
    return 0;
}

static int set_on_nonfinite(Settings *settings, const char *value, Error *error) {
    settings->config->job.stops_on_nonfinite = text_equal(value, "stop");
    if (settings->config->job.stops_on_nonfinite)
        return settings_require_hooks(settings, error);
    return text_equal(value, "report") ? 0 : error_set(error, -EINVAL, "expected report or stop");
}

static int set_metrics(Settings *settings, const char *value, Error *error) {
    AgentConfig *config = settings->config;
    if (!*value || text_equal(value, "off"))
        return 0;
    bool names_host = strchr(value, ':') && value[0] != ':';
    AUTO_FREE char *endpoint = names_host ? xstrdup(value) : xformat("127.0.0.1:%s", value + (*value == ':'));
    char *host;
    config->metrics_port = NOT_GIVEN;
    int result = value_endpoint(endpoint, &host, &config->metrics_port, error);
    if (result == 0)
        config->metrics_host = settings_keep(settings, host);
    if (result < 0 || config->metrics_port == NOT_GIVEN)
        return error_set(error, -EINVAL, "expected a port, as in 9400, 0.0.0.0:9400 or [::1]:9400");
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
    {"on-nonfinite", "report|stop", "report", set_on_nonfinite, "When parameters become NaN or infinite", 0,
     0},
    {"metrics", "[HOST:]PORT", "off", set_metrics, "Serve Prometheus metrics; loopback by default", 0, 0},
    {0},
};
