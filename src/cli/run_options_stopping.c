/* The options of `heeler run` that say how a job is stopped and restarted, and what it keeps meanwhile. */
#include <errno.h>
#include <limits.h>
#include <signal.h>

#include "base/signal_name.h"
#include "base/text.h"
#include "cli/option_value.h"
#include "cli/run_settings.h"

static int set_max_restarts(Settings *settings, const char *value, Error *error) {
    return value_integer(value, 0, INT_MAX, &settings->config->job.max_restarts, error);
}

static int set_restart_backoff(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.restart_backoff, error);
}

static int set_no_restart_on(Settings *settings, const char *value, Error *error) {
    AUTO(string_list_release) StringList codes = {0};
    value_split(value, &codes);
    for (size_t i = 0; i < codes.count; i++) {
        int code;
        if (value_integer(codes.items[i], 1, UINT8_MAX, &code, error) < 0)
            return error_set(error, -EINVAL, "expected exit codes from 1 to 255, as in 2,124");
        settings->config->job.no_restart_on[code] = true;
    }
    return 0;
}

static int set_node_check(Settings *settings, const char *value, UNUSED Error *error) {
    settings->config->job.node_check = *value ? value : NULL;
    return 0;
}

static int set_before_restart(Settings *settings, const char *value, UNUSED Error *error) {
    settings->config->job.before_restart = *value ? value : NULL;
    return 0;
}

static int set_check_timeout(Settings *settings, const char *value, Error *error) {
    Nanos *limit = &settings->config->job.check_timeout;
    int result = value_duration(value, limit, error);
    *limit = *limit ? *limit : DURATION_MAX;
    return result;
}

static int set_stop_signal(Settings *settings, const char *value, Error *error) {
    return value_signal(value, &settings->config->job.stop_signal, error);
}

static int set_grace(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.grace, error);
}

static int set_signals_to_handle(Settings *settings, const char *value, Error *error) {
    AUTO(string_list_release) StringList names = {0};
    value_split(value, &names);
    settings->config->job.handled_signals = 0;
    for (size_t i = 0; i < names.count; i++) {
        int number;
        if (value_signal(names.items[i], &number, error) < 0)
            return -EINVAL;
        if (number == SIGKILL || number == SIGSTOP || number == SIGCHLD)
            return error_set(error, -EINVAL, "%s cannot be passed on", signal_name(number).text);
        settings->config->job.handled_signals |= UINT64_C(1) << (number - 1);
    }
    settings->config->launch.signals_to_handle = value;
    return 0;
}

static int set_shutdown_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.shutdown_timeout, error);
}

static int set_save_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.save_timeout, error);
}

static int set_leftover_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.leftover_timeout, error);
}

static int set_keep(Settings *settings, UNUSED const char *value, Error *error) {
    settings->config->job.keeps_frameworks = true;
    return settings_require_hooks(settings, error);
}

static int set_keep_every(Settings *settings, const char *value, Error *error) {
    if (text_equal(value, "auto") ||
        value_integer(value, 1, INT_MAX, &settings->config->job.keep_every, error) == 0)
        return 0;
    return error_set(error, -EINVAL, "expected a number of steps from 1 up, or auto");
}

static int set_keep_dir(Settings *settings, const char *value, Error *error) {
    settings->config->job.keep_dir = value;
    /* A job that a worker starts would find the folder in use. */
    string_list_add(&settings->config->launch.withheld_variables, "HEELER_KEEP_DIR");
    return *value ? 0 : error_set(error, -EINVAL, "expected a folder");
}

static int set_keep_flush(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.keep_flush, error);
}

const Option RUN_STOP_OPTIONS[] = {
    {"max-restarts", "N", "0", set_max_restarts, "Restarts after crashes and hangs", OPTION_TORCHRUN, 0},
    {"restart-backoff", "D", "off", set_restart_backoff, "Wait before a restart", 0, 0},
    {"no-restart-on", "CODE,...", NULL, set_no_restart_on, "Exit codes that end the job for good",
     OPTION_REPEATS, 0},
    {"before-restart", "COMMAND", NULL, set_before_restart, "Run this first; if it fails, end the job", 0, 0},
    {"node-check", "COMMAND", NULL, set_node_check, "Leave out each node on which this fails", 0, 0},
    {"check-timeout", "D", "5m", set_check_timeout, "Limit on each of those two commands", 0, 0},
    {"stop-signal", "SIG", "TERM", set_stop_signal, "What workers get first after a failure", 0, 0},
    {"grace", "D", "5s", set_grace, "From that signal to SIGKILL", 0, 0},
    {"signals-to-handle", "SIG,...", "SIGTERM,SIGINT,SIGHUP,SIGQUIT", set_signals_to_handle, "Pass on",
     OPTION_TORCHRUN, 0},
    {"shutdown-timeout", "D", NULL, set_shutdown_timeout, "From such a signal to SIGKILL [30s]",
     OPTION_TORCHRUN, 0},
    {"save-timeout", "D", "10m", set_save_timeout, "How long a stop waits for saves", 0, 0},
    {"leftover-timeout", "D", "off", set_leftover_timeout, "Limit on work that the ranks leave", 0, 0},
    {"keep", NULL, NULL, set_keep, "Keep the state of Trainer and Lightning across restarts", 0, 0},
    {"keep-every", "N|auto", "auto", set_keep_every, "Steps between copies of kept state", 0, 0},
    {"keep-dir", "FOLDER", NULL, set_keep_dir, "Write it here when the job stops, and resume from it", 0, 0},
    {"keep-flush", "D", "30m", set_keep_flush, "Also write it this often", 0, 0},
    {0},
};
