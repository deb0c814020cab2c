/* The options of `heeler run` that say what the workers are. */
#include <ctype.h>
#include <errno.h>

#include "base/say.h"
#include "base/text.h"
#include "cli/option_value.h"
#include "cli/run_settings.h"
#include "node/launch/cpus.h"
#include "node/launch/gpu.h"
#include "node/launch/numa.h"

static int count_cpus(void) {
    CpuSet cpus = cpus_allowed();
    return MIN(cpus_count(&cpus), MAX_WORKERS_PER_NODE);
}

static int set_workers(Settings *settings, const char *value, Error *error) {
    int *workers = &settings->config->job.workers;
    Error why_none;
    if (text_equal(value, "xpu"))
        return error_set(error, -EINVAL, "heeler cannot count Intel GPUs; give their number instead");
    if (text_equal(value, "gpu") || text_equal(value, "auto"))
        *workers = gpu_count(&why_none);
    else if (!text_equal(value, "cpu") && value_integer(value, 1, MAX_WORKERS_PER_NODE, workers, error) < 0)
        return error_set(error, -EINVAL, "expected auto, gpu, cpu or a number from 1 to %d",
                         MAX_WORKERS_PER_NODE);
    if (*workers < 0)
        return error_set(error, -ENODEV, "cannot count this machine's GPUs: %s. Give their number, or cpu",
                         why_none.text);
    if (*workers == 0 && text_equal(value, "gpu"))
        return error_set(error, -ENODEV, "found no GPU: %s", why_none.text);
    if (*workers == 0 && text_equal(value, "auto"))
        say("--nproc-per-node auto starts a worker for each CPU, as it found no GPU: %s", why_none.text);
    if (*workers == 0)
        *workers = count_cpus();
    return 0;
}

static int set_module(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->module = true;
    return 0;
}

static int set_no_python(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->no_python = true;
    return 0;
}

static int set_run_path(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->run_path = true;
    return 0;
}

static int set_role(Settings *settings, const char *value, UNUSED Error *error) {
    settings->config->launch.role = settings->config->output.role = value;
    return 0;
}

static int set_virtual_local_rank(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->config->launch.virtual_local_rank = true;
    return 0;
}

static int set_numa_binding(Settings *settings, const char *value, Error *error) {
    settings->config->launch.numa_binding = value;
    return value_choice(value, NUMA_MODES, error);
}

static int set_seed(Settings *settings, const char *value, Error *error) {
    /* Leaves room to add any rank. */
    const int64_t largest = INT64_MAX - MAX_RANKS;
    if (text_parse_integer(value, 0, largest, &settings->config->launch.seed) < 0)
        return error_set(error, -EINVAL, "expected a whole number from 0 to %lld", (long long)largest);
    settings->config->launch.seeded = true;
    return 0;
}

static int set_no_hooks(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->config->launch.hooks = false;
    return 0;
}

static int set_warm(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->config->warm = true;
    return 0;
}

static int set_cold(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->config->launch.stays_cold = true;
    return 0;
}

/* Letters beyond ASCII are left for Python to judge. */
static bool is_module_name(const char *name) {
    bool at_start = true;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        bool is_letter = isalpha(*c) || *c == '_' || *c >= 0x80;
        if (!is_letter && (at_start || (!isdigit(*c) && *c != '.')))
            return false;
        at_start = *c == '.';
    }
    return !at_start;
}

static int set_preload(Settings *settings, const char *value, Error *error) {
    StringList *modules = &settings->config->preload;
    size_t first = modules->count;
    value_split(value, modules);
    for (size_t i = first; i < modules->count; i++)
        if (!is_module_name(modules->items[i]))
            return error_set(error, -EINVAL,
                             "expected the names of modules, as in transformers,torch._dynamo");
    settings->config->warm = true;
    return 0;
}

const Option RUN_WORKER_OPTIONS[] = {
    {"nproc-per-node", "N|auto|gpu|cpu", "1", set_workers, "Workers on this node", OPTION_TORCHRUN, 0},
    {"module", NULL, NULL, set_module, "SCRIPT is a module, as in python -m", OPTION_TORCHRUN, 'm'},
    {"no-python", NULL, NULL, set_no_python, "SCRIPT is a program of its own", OPTION_TORCHRUN, 0},
    {"run-path", NULL, NULL, set_run_path, "Run SCRIPT with runpy.run_path", OPTION_TORCHRUN, 0},
    {"role", "NAME", "default", set_role, "The workers' ROLE_NAME", OPTION_TORCHRUN, 0},
    {"virtual-local-rank", NULL, NULL, set_virtual_local_rank, "Show each worker one GPU, as LOCAL_RANK 0",
     OPTION_TORCHRUN, 0},
    {"numa-binding", "MODE", NULL, set_numa_binding, "Keep each worker on the CPUs near its GPU",
     OPTION_TORCHRUN | OPTION_NO_PET, 0},
    {"seed", "N", NULL, set_seed, "Seed rank r's generators with N + r", 0, 0},
    {"warm", NULL, NULL, set_warm, "Import heavy modules once; fork workers from there", 0, 0},
    {"preload", "MODULE,...", NULL, set_preload, "Import these there too; implies --warm", OPTION_REPEATS, 0},
    {"cold", NULL, NULL, set_cold, "Start a new Python for every worker, also at a restart", 0, 0},
    {0},
};

const Option RUN_HOOK_OPTIONS[] = {
    {"no-hooks", NULL, NULL, set_no_hooks, "Put nothing into the workers", 0, 0},
    {0},
};

static int set_monitor_interval(UNUSED Settings *settings, const char *value, Error *error) {
    Nanos ignored;
    return value_duration(value, &ignored, error);
}

static int set_start_method(UNUSED Settings *settings, const char *value, Error *error) {
    return value_choice(value, "spawn, fork, forkserver", error);
}

static int set_event_log_handler(UNUSED Settings *settings, const char *value, Error *error) {
    if (text_equal(value, "null"))
        return 0;
    return error_set(error, -EINVAL,
                     "heeler has no Python event handlers; use --report or --on-incident instead");
}

static int set_logs_specs(UNUSED Settings *settings, const char *value, Error *error) {
    if (text_equal(value, "default"))
        return 0;
    return error_set(error, -EINVAL,
                     "heeler loads no Python plug-ins; use --log-dir, --redirects and --tee instead");
}

static int set_print_completion(UNUSED Settings *settings, UNUSED const char *value, Error *error) {
    return error_set(error, -EINVAL, "use `heeler completion bash` or `heeler completion zsh` instead");
}

const Option RUN_COMPATIBILITY_OPTIONS[] = {
    {"monitor-interval", "SECONDS", NULL, set_monitor_interval, "No effect: heeler does not poll",
     OPTION_TORCHRUN, 0},
    {"start-method", "METHOD", NULL, set_start_method, "No effect", OPTION_TORCHRUN, 0},
    {"event-log-handler", "null", NULL, set_event_log_handler, "For others, use --on-incident",
     OPTION_TORCHRUN, 0},
    {"logs-specs", "default", NULL, set_logs_specs, "For others, use the log options",
     OPTION_TORCHRUN | OPTION_NO_PET, 0},
    {"print-completion", "SHELL", NULL, set_print_completion, "Use heeler completion",
     OPTION_TORCHRUN | OPTION_NO_VARIABLE, 0},
    {0},
};
