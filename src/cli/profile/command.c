#include <errno.h>

#include "base/duration.h"
#include "base/exit_code.h"
#include "base/own_file.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outside_choice.h"
#include "cli/profile/outsider.h"
#include "model/codec.h"
#include "view/profile/html.h"
#include "view/profile/speedscope.h"
#include "view/profile/text.h"

#define USUAL_DURATION (10 * SECOND)
#define SHORTEST_DURATION SECOND
#define PATIENCE (90 * SECOND) /* beyond the duration */
#define SEE_HELP "; see `heeler profile --help`"

typedef struct {
    const char *option;
    const char *path; /* NULL where it is not wanted */
    void (*render)(Buffer *out, const Profile *profile);
    OwnFileTest *is_own;
} Export;

enum {
    EXPORTS = 2
};

static bool goes_to_stdout(const Export *export) {
    return export->path && (text_equal(export->path, "-") || own_file_console(export->path) == STDOUT_FILENO);
}

static int refuse_file(const Export *export, int result) {
    say("cannot write %s: %s", export->path, own_file_problem(result));
    return result == -EEXIST ? EXIT_USAGE : EXIT_SUPERVISOR;
}

static int check_file(const Export *export) {
    AUTO_FREE char *folder =
        xformat("%.*s.", (int)(path_base_name(export->path) - export->path), export->path);
    return access(folder, F_OK) < 0 ? -errno : own_file_check(export->path, export->is_own);
}

/* Before the sampling, so that nobody waits for it in vain. */
static int check_exports(const Export exports[EXPORTS], bool json) {
    for (const Export *export = exports; export < exports + EXPORTS; export ++) {
        if (export->path && (!*export->path || text_starts_with(export->path, "--"))) {
            say("--%s needs the file to write" SEE_HELP, export->option);
            return EXIT_USAGE;
        }
        int result = export->path && !goes_to_stdout(export) ? check_file(export) : 0;
        if (result < 0)
            return refuse_file(export, result);
    }
    if (json + goes_to_stdout(&exports[0]) + goes_to_stdout(&exports[1]) > 1)
        say("only one of --json, --html and --speedscope can go to standard output");
    else if (exports[0].path && text_equal(exports[0].path, exports[1].path))
        say("--html and --speedscope need a file each");
    else
        return 0;
    return EXIT_USAGE;
}

static int write_export(const Export *export, const Profile *profile) {
    AUTO_BUFFER Buffer text = {0};
    export->render(&text, profile);
    if (goes_to_stdout(export))
        return command_print(&text);
    int result = own_file_write(export->path, export->is_own, &text);
    return result < 0 ? refuse_file(export, result) : 0;
}

static bool read_duration(const char *text, Nanos *duration) {
    int result = duration_parse(text, duration);
    if (result < 0)
        say("--for: '%s' %s" SEE_HELP, text, duration_problem(result));
    else if (*duration < SHORTEST_DURATION || *duration > RECORDING_TIME_MAX)
        say("--for must be from %s to %s" SEE_HELP, duration_format(SHORTEST_DURATION).text,
            duration_format(RECORDING_TIME_MAX).text);
    else
        return true;
    return false;
}

static Profile *take_profile(const char *name, Nanos duration, Error *error) {
    pid_t outsider;
    AUTO_MODEL JobStatus *job = outside_choose(name, &outsider, error);
    if (!job && !outsider)
        return NULL;
    if (isatty(STDERR_FILENO))
        say("sampling for %s", duration_format(duration).text);
    AUTO_FREE char *question = xformat("profile %lld", (long long)duration);
    return job ? job_ask(job, question, &Profile_type, duration + PATIENCE, error)
               : profile_outsider(outsider, duration, error);
}

static int print_profile(const Profile *profile, bool json) {
    AUTO_BUFFER Buffer text = {0};
    if (json) {
        AUTO_MODEL Profile *brief = model_copy(profile);
        MODEL_REPLACE(brief->flames, NULL);
        model_encode(&text, brief, LAYOUT_NARROW);
        buffer_append_text(&text, "\n");
    } else {
        profile_to_text(&text, profile);
    }
    return command_print(&text);
}

/* "No finding" would pass for good news. */
static bool saw_anything(const Profile *profile) {
    FOR_EACH (rank, profile->ranks)
        if (rank->shares.other < 1 || rank->without_cpu > 0.5)
            return true;
    const RankProfile *first = OR_EMPTY(LIST_AT(profile->ranks, 0));
    say("no rank could be sampled: %s", text_or(first->problem, "none is running"));
    return false;
}

int command_profile(int argc, char **argv) {
    SimpleArguments arguments;
    int exit_code = command_read_arguments(argc, argv, &arguments);
    if (exit_code != COMMAND_GOES_ON)
        return exit_code;
    Nanos duration = USUAL_DURATION;
    if (arguments.value && !read_duration(arguments.value, &duration))
        return EXIT_USAGE;
    const Export exports[EXPORTS] = {
        {"html", arguments.html, profile_to_html, profile_page_may_replace},
        {"speedscope", arguments.speedscope, profile_to_speedscope, speedscope_may_replace},
    };
    if ((exit_code = check_exports(exports, arguments.json)))
        return exit_code;

    Error error;
    AUTO_MODEL Profile *profile = take_profile(arguments.operand, duration, &error);
    if (!profile)
        say("%s", error.text);
    if (!profile || !saw_anything(profile))
        return EXIT_FAILURE;
    if (!goes_to_stdout(&exports[0]) && !goes_to_stdout(&exports[1]))
        exit_code = print_profile(profile, arguments.json);
    for (const Export *export = exports; export < exports + EXPORTS; export ++) {
        int result = export->path ? write_export(export, profile) : 0;
        exit_code = exit_code ? exit_code : result;
    }
    return exit_code;
}
