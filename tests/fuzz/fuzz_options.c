/* `heeler run`'s options and variables, a scheduler's among them. Each line of the input is a word, and the
 * NAME=VALUE words that it starts with are the environment. */
#include <ctype.h>
#include <string.h>

#include "cli/run_options.h"
#include "fuzz.h"

/* Some options read the file that they name. In a removed folder, only a path with a slash finds one. */
static bool leave_files_behind(void) {
    char folder[] = "/tmp/heeler-fuzz-XXXXXX";
    return mkdtemp(folder) && chdir(folder) == 0 && rmdir(folder) == 0;
}

static void parse(StringList *arguments) {
    AgentConfig config;
    Error error = {""};
    int result = run_options_parse((int)arguments->count, arguments->items, &config, &error);
    const JobConfig *job = &config.job;
    REQUIRE(result >= 0 || error.text[0]);
    if (result == 0) {
        REQUIRE(job->workers >= 1 && job->workers <= MAX_WORKERS_PER_NODE);
        REQUIRE(job->min_nodes >= 1 && job->min_nodes <= job->max_nodes && job->max_nodes <= MAX_NODES);
        REQUIRE(job->node_rank >= -1 && job->node_rank < job->max_nodes);
        REQUIRE(job->node_timeout >= 0 && job->grace >= 0 && job->shutdown_timeout >= 0);
        REQUIRE(job->max_restarts >= 0 && job->run_id && config.launch.arguments.count > 0);
    }
    run_options_release(&config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *text = fuzz_text(data, size);
    if (strchr(text, '/'))
        return -1;
    AUTO(string_list_release) StringList variables = {0};
    AUTO(string_list_release) StringList arguments = {0};
    string_list_add(&variables, "LC_ALL=C");
    string_list_add(&arguments, "run");
    for (char *rest = text, *word; (word = strsep(&rest, "\n"));)
        string_list_add(arguments.count == 1 && isupper((unsigned char)*word) ? &variables : &arguments,
                        word);

    static bool left;
    left = left || leave_files_behind();
    REQUIRE(left);
    char **own = environ;
    environ = variables.items;
    parse(&arguments);
    environ = own;
    return 0;
}
