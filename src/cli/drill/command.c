#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/exit_code.h"
#include "base/say.h"
#include "cli/commands.h"
#include "cli/drill/job.h"
#include "cli/drill/plan.h"
#include "cli/drill/result.h"
#include "cli/drill/table.h"
#include "cli/option_value.h"
#include "cli/run_options.h"
#include "cli/run_settings.h"
#include "model/codec.h"
#include "view/text.h"

#define USUAL_KINDS "kill,raise,segv,hang,stop,preempt,save"
#define NODE_KINDS "lose-node,lose-leader"
#define USUAL_STEPS 25
#define UNSHARED_FILES                                                                                      \
    "Each node has its own throwaway copy of the files, so none sees a checkpoint that another writes. To " \
    "rehearse that, give the script a shared folder that you can spare, and add --in-place."
#define FEWEST_STEPS 3 /* the first two show how the job came back */

static int set_faults(Settings *settings, const char *value, UNUSED Error *error) {
    settings->drill.kinds = value;
    return 0;
}

static int set_every(Settings *settings, const char *value, Error *error) {
    return value_integer(value, FEWEST_STEPS, INT_MAX, &settings->drill.steps, error);
}

static int set_json(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->drill.json = true;
    return 0;
}

static int set_in_place(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->drill.in_place = true;
    return 0;
}

static int set_allow_network(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->drill.allow_network = true;
    return 0;
}

/* A variable that was left set must not take the shelter away. */
static const Option OWN_OPTIONS[] = {
    {"faults", "KIND,...", NULL, set_faults, "The series [" USUAL_KINDS "]", 0, 0},
    {"every", "STEPS", NULL, set_every, "Steps from each start to its fault [25]", 0, 0},
    {"allow-network", NULL, NULL, set_allow_network, "Let the job reach other machines", OPTION_NO_VARIABLE,
     0},
    {"in-place", NULL, NULL, set_in_place, "Let it use the network and damage real files", OPTION_NO_VARIABLE,
     0},
    {"json", NULL, NULL, set_json, "Print the results as JSON", 0, 0},
    {0},
};

const OptionGroup DRILL_OPTIONS[] = {{"The drill", OWN_OPTIONS}, RUN_OPTION_GROUPS, {0}};

static int make_plan(const Settings *settings, StringList *plan, Error *error) {
    const JobConfig *job = &settings->config->job;
    const DrillSettings *asked = &settings->drill;
    Error cause;
    if (job->max_nodes > 1 && !asked->allow_network && !asked->in_place)
        return error_set(
            error, -EINVAL,
            "a drill has no network, so several nodes need --allow-network. The job can then also "
            "change what it keeps on other machines");
    if (settings->config->metrics_host && !asked->allow_network && !asked->in_place)
        return error_set(error, -EINVAL, "a drill has no network, so --metrics needs --allow-network");
    if (job->faults.count && (asked->kinds || asked->steps))
        return error_set(error, -EINVAL,
                         "--inject names the series, so it cannot go with --faults or --every");
    for (size_t i = 0; i < job->faults.count; i++)
        if (drill_plan_add_spec(plan, job->faults.items[i], &cause) < 0)
            return error_set(error, -EINVAL, "--inject '%s': %.500s", job->faults.items[i], cause.text);
    AUTO(string_list_release) StringList kinds = {0};
    if (plan->count == 0)
        value_split(asked->kinds         ? asked->kinds
                    : job->max_nodes > 1 ? USUAL_KINDS "," NODE_KINDS
                                         : USUAL_KINDS,
                    &kinds);
    int steps = asked->steps ? asked->steps : USUAL_STEPS;
    for (size_t i = 0; i < kinds.count; i++)
        if (drill_plan_add_kind(plan, kinds.items[i], steps, job, &cause) < 0)
            return error_set(error, -EINVAL, "--faults: %.500s", cause.text);
    FOR_EACH (spec, *plan)
        if (drill_loses_node(spec) && job->max_nodes == 1)
            return error_set(error, -EINVAL, "the loss of a node needs a job of several: see --nnodes");
    return plan->count ? 0 : error_set(error, -EINVAL, "--faults needs a kind, as in kill,hang");
}

/* The path is absolute, since ranks write there and may change their folder. */
static int make_folder(Drill *drill, Error *error) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    AUTO_FREE char *pattern = xformat("%s/heeler-drill-XXXXXX", parent);
    drill->folder = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    return drill->folder ? 0 : error_set(error, -errno, "cannot make a folder in %s: %m; set TMPDIR", parent);
}

/* A fault that found no save to strike is no failure of the drill. */
static bool has_fallen_short(const DrillResultList *results) {
    FOR_EACH (result, *results)
        if (!result->fired && !result->skipped)
            return true;
    return false;
}

static void list_advice(const Drill *drill, TextList *advice) {
    const JobConfig *job = &drill->config->job;
    bool any_fired = false, any_lacked_a_save = false, any_kept = false, any_left_its_state = false;
    FOR_EACH (result, drill->results) {
        any_fired |= result->fired;
        any_kept |= result->kept != NULL;
        any_left_its_state |= result->preempted && result->recovered_s.known && !result->kept;
        any_lacked_a_save |= result->skipped || !KNOWN_OR(result->resumed, true);
    }
    if (any_lacked_a_save)
        LIST_ADD(*advice, xstrdup("If the job does save checkpoints, raise --every so that it has saved one "
                                  "before each fault."));
    if (any_lacked_a_save && job->max_nodes > 1 && drill->shelter.wanted[SHELTER_FILES])
        LIST_ADD(*advice, xstrdup(UNSHARED_FILES));
    if (any_kept && any_left_its_state)
        LIST_ADD(*advice, xstrdup("Kept state outlives a preemption only with --keep-dir."));
    bool has_failed = drill->exit_code != 0 && !drill->signal && has_fallen_short(&drill->results);
    if (has_failed && drill->shelter.wanted[SHELTER_NETWORK])
        LIST_ADD(*advice, xstrdup("The job had no network. If it needs one, give --allow-network."));
    if (has_failed && drill_plan_needs_hang_timeout(&drill->plan, job))
        LIST_ADD(
            *advice,
            xformat("The drill stops a job that pauses for %s. If yours may, give a longer --hang-timeout.",
                    duration_format(DRILL_HANG_TIMEOUT).text));
    if (any_fired && job->max_restarts == 0)
        LIST_ADD(
            *advice,
            xstrdup(
                "The drill allowed restarts. Without --max-restarts, a real job ends at its first failure."));
    if (any_fired && drill_plan_needs_hang_timeout(&drill->plan, job))
        LIST_ADD(*advice,
                 xformat("The drill stopped hangs after %s. %s", duration_format(DRILL_HANG_TIMEOUT).text,
                         job->hang_timeout ? "With auto, one that cannot be proved lasts 30 min or more."
                                           : "Without --hang-timeout, heeler only reports them."));
}

static int print_results(const Drill *drill, bool as_json) {
    AUTO(DrillSummary_release) DrillSummary summary = {.folder = text_new(drill->folder)};
    list_extend(&DrillResultList_type, &summary.faults, &drill->results);
    list_advice(drill, &summary.advice);
    AUTO_BUFFER Buffer out = {0};
    if (as_json) {
        value_encode(&out, &DrillSummary_type, &summary, LAYOUT_NARROW);
        buffer_append_text(&out, "\n");
        return command_print(&out);
    }
    drill_table(&out, &summary.faults, terminal_wants_colour(STDOUT_FILENO));
    for (size_t i = 0; i < summary.advice.count; i++)
        buffer_printf(&out, "%s%s\n", i ? "" : "\n", summary.advice.items[i]);
    return command_print(&out);
}

static int protect(Drill *drill, Error *error) {
    Error cause;
    int result = shelter_open(&drill->shelter, drill->folder, &drill->config->launch.arguments, &cause);
    if (result < 0) {
        shelter_close(&drill->shelter);
        rmdir(drill->folder);
        return error_set(
            error, result,
            "a drill kills the job while it saves, and cannot keep your files from that here: %.600s. "
            "Give the script a folder that you can spare, and add --in-place",
            cause.text);
    }
    if (drill->shelter.wanted[SHELTER_FILES])
        say("the job works on a throwaway copy of your files, %s",
            drill->shelter.wanted[SHELTER_NETWORK] ? "with no network"
                                                   : "but can change what is on other machines");
    say("the job's output goes to %s/" DRILL_OUTPUT_FILE, drill->folder);
    return 0;
}

static int rehearse(Drill *drill, bool as_json) {
    Error error;
    Launch *launch = NULL;
    int exit_code = launch_new(&drill->config->launch, &launch, &error);
    launch_free(launch);
    if (exit_code || make_folder(drill, &error) < 0 || protect(drill, &error) < 0 ||
        drill_run(drill, &error) < 0) {
        say("%s", error.text);
        return exit_code ? exit_code : EXIT_SUPERVISOR;
    }
    for (size_t i = drill->results.count; i < drill->plan.count; i++)
        LIST_ADD(drill->results, drill_result(&(DrillEvidence){0}, drill->plan.items[i], 0));
    exit_code = print_results(drill, as_json);
    if (drill->signal)
        return EXIT_SIGNAL_BASE + drill->signal;
    if (!has_fallen_short(&drill->results))
        return exit_code;
    if (drill->exit_code == 0)
        say("the job ended before every fault had fired. It needs more steps (an optimizer's, or beats), or "
            "a lower --every");
    else
        say("not every fault fired; see %s/" DRILL_OUTPUT_FILE, drill->folder);
    return EXIT_FAILURE;
}

int command_drill(int argc, char **argv) {
    Error error;
    AUTO(run_options_release) AgentConfig config = {0};
    Settings settings = {.config = &config};
    int result = settings_parse(DRILL_OPTIONS, argc, argv, &settings, &error);
    if (result == OPTIONS_ASK_FOR_HELP)
        return help_print(command_find("drill"), argv);
    Drill drill = {.config = &config};
    drill.shelter.wanted[SHELTER_FILES] = !settings.drill.in_place;
    drill.shelter.wanted[SHELTER_NETWORK] = !settings.drill.in_place && !settings.drill.allow_network;
    if (result == 0)
        result = make_plan(&settings, &drill.plan, &error);
    if (result < 0)
        say("%s", error.text);
    int exit_code = result < 0 ? EXIT_USAGE : rehearse(&drill, settings.drill.json);
    shelter_close(&drill.shelter);
    model_unref(drill.preempted);
    DrillResultList_release(&drill.results);
    string_list_release(&drill.plan);
    free(drill.folder);
    return exit_code;
}
