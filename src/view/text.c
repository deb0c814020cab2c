#include "view/text.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "core/verdict/error_point.h"
#include "view/trail.h"

/* Together these keep a verdict within 24 lines, apart from what it lacks. */
enum {
    WIDTH = 120,
    HEADLINE_WIDTH = 200,
    EVIDENCE_LINES = 5,
    BRIEF_EVIDENCE_LINES = 2,
    OUTPUT_LINES = 2,
    SCREEN_LINES = 24,
    SHOWN_SURVIVORS = 3,
    SHOWN_LACKS = 6,
    SHOWN_PARTINGS = 3,
    LABEL_WIDTH = 14,
};

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[1;31m"
#define YELLOW "\033[1;33m"
#define PLAIN "\033[0m"

typedef struct {
    Buffer *out;
    const Incident *incident;
    const Culprit *culprit; /* the first, or an empty one */
    const TextStyle *style;
    int lines;
} Page;

/* Appends the text made printable, and cut to `width` characters. */
static void put(Page *page, const char *colour, const char *text, size_t width) {
    AUTO_FREE char *head = xstrndup(text, 4 * (width + 1));
    AUTO_BUFFER Buffer clean = {0};
    text_append_printable(&clean, head);
    size_t end = 0, cut = 0, characters = 0;
    for (; end < clean.length && characters <= width; end++) {
        if ((clean.data[end] & 0xC0) != 0x80 && ++characters + 2 == width)
            cut = end;
    }
    bool coloured = colour && page->style->colour;
    buffer_append_text(page->out, coloured ? colour : "");
    buffer_append(page->out, buffer_text(&clean), characters > width ? cut : clean.length);
    buffer_append_text(page->out, characters > width ? "..." : "");
    buffer_append_text(page->out, coloured ? PLAIN : "");
}

static void end_line(Page *page) {
    buffer_append_text(page->out, "\n");
    page->lines++;
}

static void put_row(Page *page, const char *label, const char *colour, const char *text) {
    size_t length = strlen(label);
    buffer_append_text(page->out, "  ");
    put(page, BOLD, label, WIDTH);
    buffer_printf(page->out, "%*s", (int)(length + 2 > LABEL_WIDTH ? 2 : LABEL_WIDTH - length), "");
    put(page, colour, text, HEADLINE_WIDTH - LABEL_WIDTH);
    end_line(page);
}

void moment_append(Buffer *out, double seconds, const char *format) {
    time_t moment = (time_t)MIN(seconds, UINT32_MAX);
    struct tm fields;
    char text[64];
    if (seconds > 0 && localtime_r(&moment, &fields) && strftime(text, sizeof text, format, &fields))
        text_append_printable(out, text);
}

static void append_circumstances(Buffer *out, const Incident *incident) {
    double quiet = incident->quiet_s.value;
    bool accuses = incident->culprits.count > 0;
    if (quiet >= 1 && (incident->kind == INCIDENT_HANG || (incident->kind == INCIDENT_STALL && accuses)))
        buffer_printf(out, ", no progress for %s", seconds_text(quiet).text);
    if (incident->step > 0)
        buffer_printf(out, ", step %" PRId64, incident->step);
    if (accuses && incident->confidence == CONFIDENCE_UNSURE)
        buffer_append_text(out, ", unsure");
    moment_append(out, incident->time, ", %b %d %H:%M:%S");
}

static void put_headline(Page *page) {
    const Incident *incident = page->incident;
    buffer_append_text(page->out, "heeler: ");
    /* An answer that accuses no one is not a stall to its reader. */
    if (incident->culprits.count > 0 || incident->kind != INCIDENT_STALL) {
        const char *kind =
            incident->kind == INCIDENT_NODE_LOST ? "node lost" : ENUM_WORD_OF(IncidentKind, incident->kind);
        put(page, incident_is_notice(incident) ? YELLOW : RED, kind, WIDTH);
        buffer_append_text(page->out, ": ");
    }
    put(page, BOLD, text_or(incident->summary, ""), HEADLINE_WIDTH);
    AUTO_BUFFER Buffer circumstances = {0};
    append_circumstances(&circumstances, incident);
    if (circumstances.length > 0)
        buffer_printf(page->out, " (%s)", circumstances.data + strlen(", "));
    end_line(page);
}

static void put_error_line(Page *page, const char *text) {
    if (!text || !*text)
        return;
    AUTO_FREE char *line = xstrndup(text, strcspn(text, "\n"));
    buffer_append_text(page->out, "    ");
    put(page, RED, line, HEADLINE_WIDTH);
    end_line(page);
}

/* A bare signal or exit code has none, and is in the headline already. */
static bool has_message(const char *error) {
    return error[strcspn(error, ":\n")] == ':';
}

static void put_source(Page *page) {
    const char *source = text_or(page->culprit->source, "");
    const char *error = text_or(page->culprit->error, "");
    if (!has_message(error))
        error = "";
    if (!page->style->brief && (*source || *error))
        end_line(page);
    if (*source) {
        AUTO_FREE char *number = xformat("    %" PRId64 " |", page->culprit->line.value);
        put(page, DIM, number, WIDTH);
        buffer_append_text(page->out, " ");
        put(page, NULL, source + strspn(source, " \t"), WIDTH);
        end_line(page);
    }
    put_error_line(page, page->style->brief ? text_or(error_find_point(error), error) : error);
    if (!page->style->brief)
        put_error_line(page, error_second_line(error));
}

static void put_evidence(Page *page, size_t limit) {
    const TextList *evidence = &page->culprit->evidence;
    AUTO_FREE char *label = xformat("why rank %d", page->culprit->rank);
    bool is_alone = page->incident->culprits.count == 1;
    for (size_t i = 0; i < MIN(evidence->count, limit); i++) {
        const char *sentence = evidence->items[i];
        AUTO_FREE char *named = NULL;
        if (!is_alone && (text_starts_with(sentence, "it ") || text_starts_with(sentence, "its ")))
            sentence = named =
                xformat("%s%s%s", label + strlen("why "), sentence[2] == 's' ? "'" : "", sentence + 2);
        put_row(page, i ? "" : is_alone ? label : "why", NULL, sentence);
    }
}

static void put_parted(Page *page, size_t limit) {
    const PartingList *parted = &page->incident->parted;
    for (size_t i = 0; i < MIN(parted->count, limit); i++) {
        const Parting *parting = parted->items[i];
        AUTO_FREE char *text =
            xformat("%s:%d: %s", path_base_name(parting->file), parting->line, text_or(parting->source, ""));
        put_row(page, i ? "or at" : "parted at", i ? NULL : BOLD, text);
        if (i == 0 && !page->style->brief)
            put_row(page, "", NULL, text_or(parting->reason, ""));
    }
}

static void put_via(Page *page) {
    const Frame *via = page->culprit->via;
    if (!via)
        return;
    AUTO_FREE char *text = xformat("%s:%" PRId64 " %s", path_base_name(text_or(via->file, "")),
                                   via->line.value, text_or(via->function, ""));
    put_row(page, "via", NULL, text);
}

/* The next culprit whose error or line differs from the first's. */
static void put_other_culprit(Page *page) {
    FOR_EACH (other, page->incident->culprits) {
        if (!other->file || other->line.value == page->culprit->line.value)
            continue;
        const char *detail = text_or(other->error, text_or(other->source, ""));
        detail = text_or(error_find_point(detail), detail);
        detail += strspn(detail, " \t");
        AUTO_FREE char *text =
            xformat("rank %d at %s:%" PRId64 ": %.*s", other->rank, path_base_name(other->file),
                    other->line.value, (int)strcspn(detail, "\n"), detail);
        put_row(page, "also", NULL, text);
        return;
    }
}

static void put_torn(Page *page) {
    const TornSaveList *all = &page->incident->torn;
    const TornSave *cause = page->incident->failed_on;
    const TornSave *torn = cause ? cause : LIST_AT(*all, 0);
    if (!torn)
        return;
    AUTO_BUFFER Buffer text = {0};
    if (cause)
        buffer_printf(
            &text, "this attempt failed on it: rank %d did not finish saving it in attempt %d. Move it away",
            torn->rank, torn->attempt);
    else
        buffer_printf(&text, "rank %d did not finish saving it, so it may be incomplete", torn->rank);
    if (all->count > 1)
        buffer_printf(&text, "; the report lists %zu more", all->count - 1);
    /* The end of a long path is what tells checkpoints apart. */
    const char *path = text_or(torn->path, "");
    const size_t room = HEADLINE_WIDTH - LABEL_WIDTH - sizeof "...";
    AUTO_FREE char *shown =
        strlen(path) > room ? xformat("...%s", path + strlen(path) - room) : xstrdup(path);
    put_row(page, "torn", RED, shown);
    put_row(page, "", NULL, buffer_text(&text));
}

static void put_location(Page *page) {
    const Culprit *culprit = page->culprit;
    AUTO_BUFFER Buffer text = {0};
    if (culprit->file)
        buffer_printf(&text, ", %s:%" PRId64, culprit->file, culprit->line.value);
    if (culprit->pid.value > 0)
        buffer_printf(&text, ", pid %d%s%s", culprit->pid.value, culprit->host ? " on " : "",
                      text_or(culprit->host, ""));
    if (text.length > 0)
        put_row(page, "where", NULL, text.data + strlen(", "));
}

/* Where no line explains a crash, or native code aborted, the rank's own last words may. */
static void put_last_output(Page *page) {
    const TextList *lines = &page->culprit->output;
    const char *error = text_or(page->culprit->error, ":");
    bool is_explained = page->culprit->file && !text_equal(error, "SIGABRT");
    if (page->incident->kind != INCIDENT_CRASH || has_message(error) || is_explained)
        return;
    size_t first = lines->count - MIN(lines->count, OUTPUT_LINES);
    for (size_t i = first; i < lines->count; i++)
        put_row(page, i == first ? "last output" : "", DIM, lines->items[i]);
}

static RanksText label_of(const RankGroup *group) {
    AUTO_NUMBERS Numbers ranks = {0};
    numbers_add_all(&ranks, &group->ranks);
    numbers_sort(&ranks);
    return ranks_text(&ranks);
}

static void put_stack(Page *page, const char *label, const FrameList *frames, const char *note) {
    AUTO_BUFFER Buffer text = {0};
    size_t taken = MAX(strlen(label) + 2, LABEL_WIDTH) + 2 + (note ? strlen(note) + 4 : 0);
    trail_append(&text, frames, taken < WIDTH ? WIDTH - taken : 0);
    if (note)
        buffer_printf(&text, text.length ? "  (%s)" : "%s", note);
    put_row(page, label, NULL, buffer_text(&text));
}

static void put_groups(Page *page, int last_line) {
    const RankGroupList *groups = &page->incident->groups;
    const Culprit *culprit = page->culprit;
    size_t count = groups->count, shown = 0;
    for (; shown < count && page->lines + (shown + 1 < count) < last_line; shown++) {
        const RankGroup *group = groups->items[shown];
        put_stack(page, label_of(group).text, &group->frames, group->state);
        if (shown == 0 && (culprit->frames.count || culprit->frames_of) && page->lines + 1 < last_line) {
            AUTO_FREE char *note = xformat("its %.40s", text_or(culprit->frames_of, "failure"));
            put_stack(page, "", &culprit->frames, note);
        }
    }
    size_t ranks = 0;
    for (size_t i = shown; i < count; i++)
        ranks += groups->items[i]->ranks.count;
    if (shown < count) {
        AUTO_FREE char *text = xformat("and %zu more rank%s, with %zu other stack%s", ranks,
                                       text_plural(ranks), count - shown, text_plural(count - shown));
        put_row(page, "", DIM, text);
    }
}

static void append_stopped(Buffer *out, const StopCount *stopped) {
    size_t ranks = (size_t)stopped->ranks, others = (size_t)stopped->others, left = stopped->survivors.count;
    if (ranks == 0 && others == 0 && left == 0) {
        buffer_append_text(out, "no process is left. ");
        return;
    }
    buffer_printf(out, "stopped %zu rank%s", ranks, text_plural(ranks));
    if (others > 0)
        buffer_printf(out, " and %zu other process%s", others, others == 1 ? "" : "es");
    if (left == 0)
        buffer_append_text(out, "; none left");
    else
        buffer_printf(out, "; %zu survived SIGKILL:", left);
    for (size_t i = 0; i < MIN(left, SHOWN_SURVIVORS); i++) {
        const Survivor *survivor = stopped->survivors.items[i];
        buffer_printf(out, "%s pid %d (%.20s, state %.4s) on %.40s", i ? "," : "", survivor->pid,
                      text_or(survivor->name, "?"), text_or(survivor->state, "?"),
                      text_or(survivor->host, "this host"));
    }
    buffer_append_text(out, ". ");
}

static void append_outcome(Buffer *out, const Page *page) {
    const Incident *incident = page->incident;
    if (incident->stopped)
        append_stopped(out, incident->stopped);
    else if (incident->proven)
        buffer_append_text(out, "This is a deadlock: the job can never go on. ");
    if (incident->repeats > 1 && incident->repeated_step.known)
        buffer_printf(out, "%d attempts in a row have failed here after step %lld. ", incident->repeats,
                      (long long)incident->repeated_step.value);
    else if (incident->repeats > 1)
        buffer_printf(out, "%d attempts in a row have failed at this line before any step. ",
                      incident->repeats);
    if (incident->restart) {
        double delay = incident->restart->delay_s.value;
        buffer_printf(out, "Restart %d of %d%s%s. ", incident->restart->number, incident->restart->limit,
                      delay > 0 ? " in " : "", delay > 0 ? seconds_text(delay).text : "");
    } else if (incident->action == WAS_RESTARTED && !incident->stopped) {
        buffer_append_text(out, "The launcher has started the ranks again. ");
    }
    if (page->style->report_path)
        buffer_printf(out, "Full report: %s ", page->style->report_path);
}

/* Breaks between words, so that the text keeps to the rows' column. */
static void put_wrapped(Page *page, const char *label, const char *text) {
    const size_t room = WIDTH - LABEL_WIDTH - 2;
    for (int row = 0; row < 2 && *text; row++) {
        const char *space = strlen(text) > room && row == 0 ? memrchr(text, ' ', room) : NULL;
        AUTO_FREE char *part = space ? xstrndup(text, (size_t)(space - text)) : xstrdup(text);
        put_row(page, row ? "" : label, NULL, part);
        text += strlen(part) + (space != NULL);
    }
}

static const char *restart_text(const Incident *incident) {
    if (!incident->restart_helps.known)
        return "a restart may help";
    if (!incident->restart_helps.value)
        return "a restart is unlikely to help";
    return incident->cause == DUE_TO_GPU    ? "a restart can help, on another GPU"
           : incident->cause == DUE_TO_NODE ? "a restart can help, on a sound node"
                                            : "a restart can help";
}

static void put_cause(Page *page) {
    const Incident *incident = page->incident;
    if (incident->cause == DUE_TO_NOTHING)
        return;
    const char *detail = incident->cause_detail;
    AUTO_FREE char *text = xformat("%s%s%.100s; %s", ENUM_WORD_OF(FailureCause, incident->cause),
                                   detail ? ": " : "", text_or(detail, ""), restart_text(incident));
    put_row(page, "cause", NULL, text);
}

static void put_lacks(Page *page) {
    const LackList *lacks = &page->incident->lacks;
    for (size_t i = 0; i < MIN(lacks->count, SHOWN_LACKS); i++)
        put_wrapped(page, i ? "" : "lacks", text_or(lacks->items[i]->detail, ""));
}

void incident_to_text(Buffer *out, const Incident *incident, const TextStyle *style) {
    Page page = {out, incident, OR_EMPTY(LIST_AT(incident->culprits, 0)), style, 0};
    AUTO_BUFFER Buffer outcome = {0};
    append_outcome(&outcome, &page);
    put_headline(&page);
    put_source(&page);
    if (style->brief) {
        put_parted(&page, 1);
        put_evidence(&page, BRIEF_EVIDENCE_LINES);
        put_cause(&page);
        /* A stall may pass, or become a hang with a verdict of its own. The other notices are all that is
         * said. */
        if (incident_is_notice(incident) && incident->kind != INCIDENT_STALL)
            put_wrapped(&page, "hint", text_or(incident->advice, ""));
    } else {
        end_line(&page);
        put_parted(&page, SHOWN_PARTINGS);
        put_evidence(&page, EVIDENCE_LINES - MIN(incident->parted.count, (size_t)SHOWN_PARTINGS));
        put_via(&page);
        put_torn(&page);
        put_other_culprit(&page);
        put_last_output(&page);
        put_cause(&page);
        put_wrapped(&page, "hint", text_or(incident->advice, ""));
        put_location(&page);
        put_groups(&page, SCREEN_LINES - 2 - (incident->outlook != NULL));
        put_lacks(&page);
    }
    if (incident->outlook)
        put_row(&page, "outlook", NULL, incident->outlook);
    if (outcome.length == 0)
        return;
    if (!style->brief)
        end_line(&page);
    outcome.data[outcome.length - 1] = '\0';
    buffer_append_text(out, "  ");
    text_append_printable(out, outcome.data);
    end_line(&page);
}

bool terminal_wants_colour(int fd) {
    const char *no_colour = getenv("NO_COLOR");
    return isatty(fd) && !(no_colour && *no_colour) && !text_equal(getenv("TERM"), "dumb");
}
