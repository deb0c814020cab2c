#include "cli/run_options.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/text.h"
#include "cli/option_slips.h"
#include "cli/option_value.h"
#include "cli/run_settings.h"

const OptionGroup RUN_OPTIONS[] = {RUN_OPTION_GROUPS, {0}};

const char *settings_keep(Settings *settings, char *text) {
    StringList *texts = &settings->config->texts;
    string_list_add(texts, text);
    free(text);
    return texts->items[texts->count - 1];
}

int settings_require_hooks(const Settings *settings, Error *error) {
    if (!settings->config->launch.hooks)
        return error_set(error, -EINVAL, "it needs the hooks, so it cannot go with --no-hooks");
    return 0;
}

static const char *this_host(Settings *settings) {
    char name[HOST_NAME_MAX + 1] = "";
    bool known = gethostname(name, HOST_NAME_MAX) == 0 && *name;
    return settings_keep(settings, xstrdup(known ? name : "localhost"));
}

/* The variables of torchrun's that belong to no option. */
static int read_torch_variables(AgentConfig *config, Error *error) {
    if (!config->job.watches && text_equal(getenv("TORCHELASTIC_ENABLE_FILE_TIMER"), "1"))
        return error_set(
            error, -EINVAL,
            "TORCHELASTIC_ENABLE_FILE_TIMER asks for torchrun's timer server, which heeler lacks; "
            "unset it, and use heeler.section() or --hang-timeout instead");
    const char *template = getenv("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE");
    if (!config->output.prefix_template && template && *template)
        config->output.prefix_template = template;
    config->cluster.agent_store =
        !config->job.watches && !text_equal(getenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE"), "1");
    if (config->job.shutdown_timeout != NOT_GIVEN)
        return 0;
    const char *timeout = getenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT");
    Error cause;
    if (value_duration(timeout && *timeout ? timeout : "30s", &config->job.shutdown_timeout, &cause) < 0)
        return error_set(error, -EINVAL, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT='%.200s': %s", timeout, cause.text);
    return 0;
}

static int read_program(const Settings *settings, int count, char **operands, Error *error) {
    LaunchConfig *launch = &settings->config->launch;
    /* As in argparse, the first "--" is dropped if it stands next to the script's name. */
    int dropped = count > 0 && text_equal(operands[0], "--") ? 0 : 1;
    for (int i = 0; i < count; i++)
        if (i != dropped || !text_equal(operands[i], "--"))
            string_list_add(&launch->arguments, operands[i]);
    if (launch->arguments.count == 0)
        return error_set(error, -EINVAL, "name a script, as in `heeler run --nproc-per-node 2 train.py`");
    if (settings->run_path)
        launch->kind = PROGRAM_RUN_PATH;
    else if (settings->no_python && settings->module)
        return error_set(error, -EINVAL, "--module needs Python, so it cannot go with --no-python");
    else if (settings->no_python)
        launch->kind = PROGRAM_EXECUTABLE;
    else
        launch->kind = settings->module ? PROGRAM_MODULE : PROGRAM_SCRIPT;
    return 0;
}

static int read_command(AgentConfig *config, int count, char **operands, Error *error) {
    for (int i = count > 0 && text_equal(operands[0], "--"); i < count; i++)
        string_list_add(&config->launch.arguments, operands[i]);
    if (config->launch.arguments.count == 0)
        return error_set(error, -EINVAL,
                         "name a command, as in `heeler watch -- accelerate launch train.py`");
    config->launch.kind = PROGRAM_COMMAND;
    config->job.watches = true;
    config->job.workers = 1;
    return 0;
}

static int resolve(Settings *settings, int count, char **operands, Error *error) {
    AgentConfig *config = settings->config;
    int result = settings->watches ? read_command(config, count, operands, error)
                                   : read_program(settings, count, operands, error);
    if (result < 0 || read_torch_variables(config, error) < 0 || token_read_variable(settings, error) < 0 ||
        rendezvous_resolve(settings, error) < 0 || faults_resolve(settings, error) < 0)
        return -EINVAL;
    config->output.host = config->job.host = this_host(settings);
    config->launch.run_id = config->output.run_id = config->job.run_id;
    config->launch.workers = config->job.workers;
    config->launch.max_restarts = config->job.max_restarts;
    return 0;
}

/* They describe this launch, and not one that a worker makes, as with heeler.spawn(). */
static void withhold_launch_variables(const OptionGroup *table, LaunchConfig *launch) {
    for (const Option *option = NULL; (option = option_next(table, option));)
        if (option->flags & OPTION_TORCHRUN)
            string_list_add(&launch->withheld_variables, option_variable(option).text);
}

int settings_parse(const OptionGroup *table, int argc, char **argv, Settings *settings, Error *error) {
    AgentConfig *config = settings->config;
    *config = (AgentConfig){
        .job = {.last_call = 30 * SECOND, .node_timeout = NOT_GIVEN, .shutdown_timeout = NOT_GIVEN},
        .launch = {.hooks = true},
    };
    rendezvous_init(&settings->rendezvous);
    int operand;
    int result = options_parse(table, argc, argv, settings, !settings->watches, &operand, error);
    if (result == 0)
        result = resolve(settings, argc - operand, argv + operand, error);
    if (result != 0) {
        run_options_release(config);
        return result;
    }
    withhold_launch_variables(table, &config->launch);
    slips_warn_of_variables(settings->watches ? RUN_OPTIONS : table);
    if (!settings->watches)
        slips_warn_of_late_options(table, argc, argv, operand);
    return 0;
}

int run_options_parse(int argc, char **argv, AgentConfig *config, Error *error) {
    return settings_parse(RUN_OPTIONS, argc, argv, &(Settings){.config = config}, error);
}

void run_options_release(AgentConfig *config) {
    string_list_release(&config->launch.arguments);
    string_list_release(&config->launch.variables);
    string_list_release(&config->launch.withheld_variables);
    numbers_release(&config->launch.surroundings.fds);
    free(config->output.redirects.by_rank);
    free(config->output.tee.by_rank);
    free(config->output.console_ranks);
    string_list_release(&config->output.stdout_filters);
    string_list_release(&config->output.stderr_filters);
    string_list_release(&config->job.faults);
    string_list_release(&config->preload);
    string_list_release(&config->deadline_names);
    string_list_release(&config->texts);
    *config = (AgentConfig){0};
}
