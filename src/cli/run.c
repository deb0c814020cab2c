#include <string.h>

#include "base/exit_code.h"
#include "base/say.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "node/agent/guardian.h"
#include "node/agent/secrets.h"
#include "node/cluster/home_token.h"

#define MOST_COMMAND_BYTES 16384

/* It goes to every node with each report, so a long one is cut. */
static TextList describe_command(const AgentConfig *config) {
    AUTO(secrets_release) Secrets secrets = {0};
    secrets_collect(&secrets, environ, config->launch.arguments.items, config->cluster.token);
    TextList words = {0};
    size_t bytes = 0;
    FOR_EACH (word, config->launch.arguments) {
        bytes += strlen(word) + 1;
        LIST_ADD(words, text_new(bytes > MOST_COMMAND_BYTES ? "..." : word));
        if (bytes > MOST_COMMAND_BYTES)
            break;
    }
    secrets_redact(&secrets, &TextList_type, &words);
    return words;
}

static int guard_job(AgentConfig config, const Launch *launch, Caller *caller) {
    HomeToken token = config.cluster.alone || config.cluster.token ? (HomeToken){0} : home_token_load();
    if (token.text[0]) {
        config.cluster.token = token.text;
        config.cluster.token_is_optional = true;
        config.cluster.token_is_exposed = token.is_exposed;
        config.job.home_is_networked = token.is_networked;
    }
    AUTO(TextList_release) TextList command = describe_command(&config);
    config.job.command = command;
    return guardian_run(&config, launch, caller);
}

int command_run_job(const AgentConfig *config) {
    AUTO(caller_release) Caller caller;
    Error error;
    if (caller_read(&caller, &error) < 0) {
        say("%s", error.text);
        return EXIT_USAGE;
    }
    Launch *launch = NULL;
    int exit_code = launch_new(&config->launch, &launch, &error);
    if (exit_code) {
        say("%s", error.text);
        return exit_code;
    }
    exit_code = guard_job(*config, launch, &caller);
    launch_free(launch);
    return exit_code;
}

int command_run(int argc, char **argv) {
    Error error;
    AUTO(run_options_release) AgentConfig config = {0};
    int result = run_options_parse(argc, argv, &config, &error);
    if (result < 0) {
        say("%s", error.text);
        return EXIT_USAGE;
    }
    return result == OPTIONS_ASK_FOR_HELP ? help_print(command_find("run"), argv) : command_run_job(&config);
}
