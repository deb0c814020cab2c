#include <string.h>
#include <sys/ioctl.h>

#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "model/codec.h"
#include "view/status_text.h"
#include "view/text.h"

#include "model/define.h"

#define LEADER_PATIENCE (3 * SECOND)
#define ROWS_WITHOUT_WATCH 40
/* The lines of a screen that are not rows of ranks. */
#define FRAME_LINES 10

#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define ERASE_BELOW "\033[J"

#define SURVEY_FIELDS(VALUE, LINK, _) VALUE(_, JobStatusList, jobs, ALWAYS)
RECORD(Survey, SURVEY_FIELDS);

/* The node's own view stands where the leader does not answer. */
static void add_leaders_view(JobStatus *job) {
    if (job->state == STATE_SILENT)
        return;
    Error error;
    AUTO_MODEL JobStatus *view = job_ask(job, "ranks", &JobStatus_type, LEADER_PATIENCE, &error);
    if (view)
        model_update(job, view);
    else
        job->this_node_only = true;
}

/* The job that `name` means, or with NULL all. */
static Survey *look(const char *name, Error *error) {
    AUTO(JobStatusList_release) JobStatusList jobs = jobs_list(name);
    const JobStatus *chosen = name ? jobs_choose(&jobs, name, error) : NULL;
    if (name && !chosen)
        return NULL;
    Survey *seen = MODEL_NEW(Survey);
    FOR_EACH (job, jobs)
        if (!chosen || job == chosen) {
            add_leaders_view(job);
            LIST_ADD(seen->jobs, model_ref(job));
        }
    return seen;
}

static void render(Buffer *out, const Survey *seen, const SimpleArguments *arguments, size_t rows) {
    StatusStyle style = {terminal_wants_colour(STDOUT_FILENO), rows, clock_wall_seconds()};
    if (arguments->json) {
        model_encode(out, arguments->operand ? (const void *)seen->jobs.items[0] : seen,
                     arguments->watch ? LAYOUT_COMPACT : LAYOUT_NARROW);
        buffer_append_text(out, "\n");
    } else if (seen->jobs.count == 1) {
        status_to_text(out, seen->jobs.items[0], &style);
    } else {
        statuses_to_text(out, &seen->jobs, &style);
    }
}

/* Draws over the `drawn` lines above the cursor, and returns how many it drew. Lines are kept from wrapping,
 * and to one screen, since the cursor could not go back over them otherwise. */
static size_t redraw(Buffer *out, const char *text, size_t drawn, size_t height) {
    if (drawn)
        buffer_printf(out, "\r\033[%zuA", drawn);
    buffer_append_text(out, WRAP_OFF ERASE_BELOW);
    size_t lines = 0;
    for (const char *end; lines + 1 < height && (end = strchr(text, '\n')); text = end + 1, lines++)
        buffer_append(out, text, (size_t)(end - text) + 1);
    buffer_append_text(out, WRAP_ON);
    return lines;
}

static size_t terminal_height(void) {
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

static int watch(const SimpleArguments *arguments, const Survey *first) {
    bool in_place = !arguments->json && isatty(STDOUT_FILENO) && !text_equal(getenv("TERM"), "dumb");
    /* By its pid from here on, so that a second job with the same script does not confuse it. */
    AUTO_BUFFER Buffer pid = {0};
    if (arguments->operand)
        buffer_printf(&pid, "%d", first->jobs.items[0]->pid);
    for (size_t drawn = 0;; sleep(1)) {
        Error error;
        AUTO_MODEL Survey *seen = look(pid.data, &error);
        if (!seen) {
            say("job %s has ended", pid.data);
            return 0;
        }
        size_t height = terminal_height();
        AUTO_BUFFER Buffer text = {0};
        AUTO_BUFFER Buffer screen = {0};
        render(&text, seen, arguments,
               in_place ? MAX(height, FRAME_LINES + 1) - FRAME_LINES : ROWS_WITHOUT_WATCH);
        if (in_place)
            drawn = redraw(&screen, buffer_text(&text), drawn, height);
        else if (!arguments->json)
            buffer_append_text(&text, "\n");
        if (command_print(in_place ? &screen : &text) != 0)
            return EXIT_FAILURE;
    }
}

int command_status(int argc, char **argv) {
    SimpleArguments arguments;
    int exit_code = command_read_arguments(argc, argv, &arguments);
    if (exit_code != COMMAND_GOES_ON)
        return exit_code;
    Error error;
    AUTO_MODEL Survey *seen = look(arguments.operand, &error);
    if (!seen) {
        say("%s", error.text);
        return EXIT_FAILURE;
    }
    if (arguments.watch)
        return watch(&arguments, seen);
    AUTO_BUFFER Buffer text = {0};
    render(&text, seen, &arguments, ROWS_WITHOUT_WATCH);
    return command_print(&text);
}
