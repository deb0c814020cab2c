#include "view/status_text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "view/text.h"

enum {
    COLUMNS = 7,
    CELL_WIDTH = 40,
    MOST_FOLDS = 512, /* each rank is compared with every fold */
};

/* Nodes sample their ranks at different moments, so ranks in step with each other seem this far apart. */
#define SAMPLING_SECONDS 1.5
#define PACE_TOLERANCE 0.25
#define WAITING_TOLERANCE 0.15

#define BOLD "\033[1m"
#define YELLOW "\033[1;33m"
#define PLAIN "\033[0m"

typedef struct {
    const RankStatus *first;
    Numbers ranks;
    int64_t lowest_step;
    int64_t highest_step;
    double shortest_quiet;
    bool has_one_host;
} Fold;

static size_t characters_in(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xC0) != 0x80;
    return count;
}

/* A table is a list of printable cells, row after row. */
static void add_cell(TextList *table, const char *format, ...) PRINTF_LIKE(2, 3);
static void add_cell(TextList *table, const char *format, ...) {
    AUTO_BUFFER Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    AUTO_BUFFER Buffer cell = {0};
    text_append_printable(&cell, buffer_text(&text));
    if (characters_in(buffer_text(&cell)) > CELL_WIDTH) {
        cell.length = 0;
        for (size_t kept = 0;
             (cell.data[cell.length] & 0xC0) == 0x80 || ++kept <= CELL_WIDTH - strlen("...");)
            cell.length++;
        buffer_append_text(&cell, "...");
    }
    LIST_ADD(*table, xstrdup(buffer_text(&cell)));
}

static TextList table_new(const char *const headings[COLUMNS]) {
    TextList table = {0};
    for (size_t column = 0; column < COLUMNS; column++)
        add_cell(&table, "%s", headings[column]);
    return table;
}

/* The first row has the headings. A column with nothing else in it is left out. */
static void append_table(Buffer *out, const TextList *table, bool colour) {
    size_t widths[COLUMNS] = {0};
    for (size_t column = 0; column < COLUMNS; column++)
        for (size_t row = table->count / COLUMNS; row-- > 0;)
            if (row > 0 || widths[column]) /* a heading alone makes no column */
                widths[column] = MAX(widths[column], characters_in(table->items[row * COLUMNS + column]));
    for (size_t row = 0; row < table->count / COLUMNS; row++) {
        size_t gap = 0;
        buffer_append_text(out, colour && row == 0 ? BOLD : "");
        for (size_t column = 0; column < COLUMNS; column++) {
            const char *cell = widths[column] ? table->items[row * COLUMNS + column] : "";
            if (*cell) {
                buffer_printf(out, "%*s%s", (int)gap, "", cell);
                gap = 0;
            }
            gap += widths[column] ? widths[column] - characters_in(cell) + 2 : 0;
        }
        buffer_append_text(out, colour && row == 0 ? PLAIN "\n" : "\n");
    }
}

static bool is_moving(const RankStatus *rank) {
    return !rank->exit_code.known && rank->quiet_s <= SAMPLING_SECONDS + 2 * rank->step_s.value;
}

/* Among ranks that stand still, a difference of one step is the clue, and is never folded away. */
static bool are_alike(const RankStatus *a, const RankStatus *b) {
    if (KNOWN_OR(a->exit_code, -1) != KNOWN_OR(b->exit_code, -1) || is_moving(a) != is_moving(b) ||
        !text_equal(text_or(a->section, ""), text_or(b->section, "")))
        return false;
    if (a->exit_code.known)
        return a->step == b->step;
    double pace = a->step_s.value, other_pace = b->step_s.value;
    double slack = is_moving(a) && pace > 0 ? 1 + SAMPLING_SECONDS / pace : 0;
    return fabs((double)a->step - (double)b->step) <= slack &&
           fabs(pace - other_pace) <= PACE_TOLERANCE * MAX(pace, other_pace) &&
           fabs(KNOWN_OR(a->waiting, -1) - KNOWN_OR(b->waiting, -1)) <= WAITING_TOLERANCE &&
           (is_moving(a) || fabs(a->quiet_s - b->quiet_s) <= SAMPLING_SECONDS + pace);
}

static void fold_add(Fold *fold, const RankStatus *rank) {
    if (!fold->first)
        *fold = (Fold){
            .first = rank, .lowest_step = rank->step, .shortest_quiet = rank->quiet_s, .has_one_host = true};
    numbers_add(&fold->ranks, rank->rank);
    fold->lowest_step = MIN(fold->lowest_step, rank->step);
    fold->highest_step = MAX(fold->highest_step, rank->step);
    fold->shortest_quiet = MIN(fold->shortest_quiet, rank->quiet_s);
    fold->has_one_host &= text_equal(fold->first->host, rank->host);
}

/* Returns the number of folds. Ranks for which there is no room are in none. */
static size_t fold_ranks(const RankStatusList *ranks, Fold *folds) {
    size_t count = 0;
    FOR_EACH (rank, *ranks) {
        size_t at = 0;
        while (at < count && !are_alike(folds[at].first, rank))
            at++;
        if (at == MOST_FOLDS)
            continue;
        fold_add(&folds[at], rank);
        count = MAX(count, at + 1);
    }
    return count;
}

/* Those that stand still come first, and among them those that are furthest behind. */
static int compare_folds(const void *left, const void *right) {
    const Fold *a = left, *b = right;
    if (is_moving(a->first) != is_moving(b->first))
        return is_moving(a->first) ? 1 : -1;
    if (!is_moving(a->first) && a->lowest_step != b->lowest_step)
        return a->lowest_step < b->lowest_step ? -1 : 1;
    return a->first->rank - b->first->rank;
}

static void add_fold(TextList *table, const Fold *fold, bool with_host) {
    const RankStatus *first = fold->first;
    AUTO_BUFFER Buffer ranks = {0};
    text_append_ranges(&ranks, fold->ranks.items, fold->ranks.count);
    if (ranks.length > CELL_WIDTH) {
        const char *comma = memrchr(ranks.data, ',', CELL_WIDTH - strlen(",... (1048576)"));
        ranks.length = comma ? (size_t)(comma - ranks.data) : 0;
        buffer_printf(&ranks, ",... (%zu)", fold->ranks.count);
    }
    add_cell(table, "%s", ranks.data);
    if (fold->lowest_step == fold->highest_step)
        add_cell(table, "%" PRId64, fold->lowest_step);
    else
        add_cell(table, "%" PRId64 "-%" PRId64, fold->lowest_step, fold->highest_step);
    if (first->step_s.value <= 0)
        add_cell(table, "-");
    else if (first->step_s.value < 0.01)
        add_cell(table, "%.0f steps/s", 1 / first->step_s.value);
    else
        add_cell(table, "%s/step", seconds_text(first->step_s.value).text);
    if (first->waiting.known)
        add_cell(table, "%.0f%%", 100 * first->waiting.value);
    else
        add_cell(table, "%s", "");
    add_cell(table, "%s", text_or(first->section, ""));
    if (first->exit_code.known)
        add_cell(table, "exited with %d", first->exit_code.value);
    else
        add_cell(table, fold->shortest_quiet < 1 ? "just now" : "%s ago",
                 seconds_text(fold->shortest_quiet).text);
    add_cell(table, "%s", with_host && fold->has_one_host ? text_or(first->host, "") : "");
}

static void append_ranks(Buffer *out, const JobStatus *status, const StatusStyle *style) {
    AUTO_FREE Fold *folds = xcalloc(MOST_FOLDS, sizeof *folds);
    size_t count = fold_ranks(&status->ranks, folds);
    qsort(folds, count, sizeof *folds, compare_folds);
    AUTO(TextList_release)
    TextList table =
        table_new((const char *[]){"RANKS", "STEP", "PACE", "WAITING", "SECTION", "LAST PROGRESS", "HOST"});
    size_t unshown = status->ranks.count;
    for (size_t i = 0; i < count; i++) {
        if (i < style->most_rows) {
            add_fold(&table, &folds[i], status->nodes.value > 1);
            unshown -= folds[i].ranks.count;
        }
        numbers_release(&folds[i].ranks);
    }
    buffer_append_text(out, "\n");
    append_table(out, &table, style->colour);
    if (unshown)
        buffer_printf(out, "and %zu more rank%s, which --json shows\n", unshown, text_plural(unshown));
}

static void append_line(Buffer *out, const char *colour, const char *text) {
    buffer_append_text(out, colour ? colour : "");
    text_append_printable(out, text);
    buffer_append_text(out, colour ? PLAIN "\n" : "\n");
}

static const char *describe_state(JobState state) {
    if (state == STATE_SILENT)
        return "not answering; it may be suspended";
    return state == STATE_WAITING ? "waiting for its nodes" : ENUM_WORD_OF(JobState, state);
}

static void append_headline(Buffer *out, const JobStatus *status, const StatusStyle *style) {
    AUTO_BUFFER Buffer line = {0};
    size_t ranks = (size_t)status->world_size.value, nodes = (size_t)status->nodes.value;
    buffer_printf(&line, "job %d", status->pid);
    if (status->program)
        buffer_printf(&line, " (%s)", path_base_name(status->program));
    buffer_printf(&line, " is %s", describe_state(status->state));
    if (ranks)
        buffer_printf(&line, ": %zu rank%s on %zu node%s, up %s", ranks, text_plural(ranks), nodes,
                      text_plural(nodes), seconds_text(style->now - status->started.value).text);
    if (status->restarts.value)
        buffer_printf(&line, ", %d of %d restarts used", status->restarts.value, status->max_restarts.value);
    const char *colour = status->state == STATE_STALLED ? YELLOW : BOLD;
    append_line(out, style->colour ? colour : NULL, line.data);
}

static void append_notes(Buffer *out, const JobStatus *status, const StatusStyle *style) {
    const LastIncident *incident = status->last_incident;
    if (incident || status->outlook || status->state == STATE_STALLED)
        buffer_append_text(out, "\n");
    if (incident) {
        AUTO_FREE char *line =
            xformat("last incident, %s ago: %s: %s", seconds_text(style->now - incident->time).text,
                    ENUM_WORD_OF(IncidentKind, incident->kind), text_or(incident->summary, ""));
        append_line(out, NULL, line);
    }
    if (status->outlook) {
        buffer_append_text(out, status->state == STATE_STALLED ? "" : "if it hangs: ");
        append_line(out, NULL, status->outlook);
    }
    if (status->report) {
        buffer_append_text(out, "report: ");
        append_line(out, NULL, status->report);
    }
    if (status->state == STATE_STALLED)
        buffer_printf(out, "`heeler why %d` says what it is waiting for now\n", status->pid);
}

void status_to_text(Buffer *out, const JobStatus *status, const StatusStyle *style) {
    append_headline(out, status, style);
    if (status->ranks.count && status->this_node_only)
        buffer_append_text(out, "the leader did not answer, so these are this node's ranks alone\n");
    if (status->ranks.count)
        append_ranks(out, status, style);
    append_notes(out, status, style);
}

static void add_job(TextList *table, const JobStatus *status) {
    int64_t step = 0;
    double quiet = INFINITY;
    FOR_EACH (rank, status->ranks) {
        step = MAX(step, rank->step);
        quiet = MIN(quiet, rank->quiet_s);
    }
    add_cell(table, "%d", status->pid);
    add_cell(table, "%s", path_base_name(text_or(status->program, "")));
    add_cell(table, "%s", ENUM_WORD_OF(JobState, status->state));
    if (status->ranks.count) {
        add_cell(table, "%" PRId64, KNOWN_OR(status->world_size, (int64_t)status->ranks.count));
        add_cell(table, "%" PRId64, step);
        add_cell(table, quiet < 1 ? "just now" : "%s ago", seconds_text(quiet).text);
        add_cell(table, "%d", status->restarts.value);
    }
    while (table->count % COLUMNS)
        add_cell(table, "%s", "");
}

void statuses_to_text(Buffer *out, const JobStatusList *statuses, const StatusStyle *style) {
    if (!statuses->count) {
        buffer_append_text(out, "you have no job running on this host\n");
        return;
    }
    AUTO(TextList_release)
    TextList table =
        table_new((const char *[]){"JOB", "PROGRAM", "STATE", "RANKS", "STEP", "LAST PROGRESS", "RESTARTS"});
    FOR_EACH (status, *statuses)
        add_job(&table, status);
    append_table(out, &table, style->colour);
    buffer_append_text(out, "\n`heeler status JOB` shows a job's ranks\n");
}
