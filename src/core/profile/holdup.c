#include "core/profile/holdup.h"

#include "base/duration.h"
#include "base/number.h"
#include "base/text.h"

/* A worker that is seldom at work is not what the rank waits for. */
#define SUPPLIED_SHARE 0.2
#define REPLACES_AT 1.4

static const struct {
    HoldupKind kind;
    const char *one, *many;
    const char *doing; /* follows the share */
} USES[TIME_USE_COUNT] = {
    [USE_COMPUTE] = {HOLDUP_CODE, "spends", "spend", ""},
    [USE_DEVICE] = {HOLDUP_CODE, "spends", "spend", " waiting for the GPU's own work"},
    [USE_DATA] = {HOLDUP_DATA, "spends", "spend", " waiting for data"},
    [USE_GC] = {HOLDUP_GC, "spends", "spend", " collecting garbage"},
    [USE_CHECKPOINT] = {HOLDUP_CHECKPOINT, "spends", "spend", " saving checkpoints"},
    [USE_OTHER] = {HOLDUP_CPU, "is not given the processor for", "are not given the processor for", ""},
};

typedef struct {
    int line;
    int supplier; /* the line in the loader's workers, or 0 */
    bool is_stopped;
} Whereabouts;

void clue_release(Clue *clue) {
    numbers_release(&clue->members);
}

bool clue_covers(const Clue *clue, const Portion *portion) {
    if (clue->use == USE_OTHER)
        return portion->time.own == 0;
    return portion->use == clue->use && (!clue->hotspot.covered || clue->hotspot.covered[portion->line]);
}

static Whereabouts locate(const Tally *tally, const Clue *clue) {
    if (clue->hotspot.line)
        return (Whereabouts){.line = clue->hotspot.line};
    AUTO(usage_release) Usage own = usage_new_sum(tally->lines);
    AUTO(usage_release) Usage supplied = usage_new_sum(tally->lines);
    FOR_EACH (member, clue->members) {
        const RankTally *rank = &tally->ranks.items[member];
        usage_add(&own, &rank->usage, rank->usage.samples);
        usage_add(&supplied, &rank->suppliers, rank->suppliers.samples);
    }
    if (clue->use == USE_OTHER)
        return (Whereabouts){.is_stopped = own.stopped > own.denied / 2};
    bool is_supplied =
        clue->use == USE_DATA && supplied.samples >= own.totals[USE_DATA].wall * SUPPLIED_SHARE;
    return (Whereabouts){.line = usage_top_line(&own, clue->use, tally->lines),
                         .supplier = is_supplied ? usage_top_line(&supplied, USE_DATA, tally->lines) : 0};
}

static int percent(double share) {
    return (int)number_round(100 * MIN(share, 1));
}

static void append_line(Buffer *out, const char *before, const StackTree *lines, int line) {
    if (line)
        buffer_printf(out, "%s%s:%d", before, path_base_name(tree_file(lines, line)),
                      lines->nodes.items[line].line);
}

static void append_subject(Buffer *out, const Tally *tally, const Clue *clue, const Numbers *ranks) {
    if (clue->against == AGAINST_OTHERS_IN_TURN) {
        buffer_printf(out, "one or another of %s %s", ranks_text(ranks).text, USES[clue->use].one);
        return;
    }
    bool is_everyone = ranks->count > 1 && ranks->count == tally->ranks.count;
    buffer_printf(out, "%s %s%s", is_everyone ? "all ranks" : ranks_text(ranks).text,
                  clue->against == AGAINST_EARLIER ? "now " : "",
                  agree(ranks, USES[clue->use].one, USES[clue->use].many));
}

static char *summarise(const Tally *tally, const Clue *clue, const Numbers *ranks, const Whereabouts *where) {
    Buffer text = {0};
    append_subject(&text, tally, clue, ranks);
    bool in_seconds = clue->against == AGAINST_EARLIER && tally->step_s > 0;
    if (in_seconds)
        buffer_printf(&text, " %s", seconds_text(clue->mine * tally->step_s).text);
    else
        buffer_printf(&text, " %d%%", percent(clue->mine));
    buffer_printf(&text, " of %s%s", tally->step_s > 0 ? "each step" : "the time", USES[clue->use].doing);
    if (clue->use == USE_COMPUTE && !clue->hotspot.covered)
        append_line(&text, " computing, most of all at ", tally->lines, where->line);
    else
        append_line(&text,
                    clue->hotspot.is_spread ? " at and around "
                    : clue->use == USE_GC   ? ", most of all at "
                                            : " at ",
                    tally->lines, where->line);
    if (in_seconds)
        buffer_printf(&text, ", up from %s",
                      clue->theirs > 0 ? seconds_text(clue->theirs * tally->step_s).text : "none");
    else if (clue->against != AGAINST_NOTHING)
        buffer_printf(&text, clue->against == AGAINST_EARLIER ? ", up from %d%%" : ", and the others %d%%",
                      percent(clue->theirs));
    append_line(&text, "; the data is made at ", tally->lines, where->supplier);
    if (where->is_stopped)
        buffer_printf(&text, "; a signal or a debugger stops %s", agree(ranks, "it", "them"));
    return buffer_take(&text);
}

Holdup *holdup_new(const Tally *tally, const Clue *clue) {
    Holdup *holdup = MODEL_NEW(Holdup);
    holdup->kind = USES[clue->use].kind;
    holdup->share = percent(MAX(clue->cost, 0)) / 100.0;
    FOR_EACH (member, clue->members)
        numbers_add(&holdup->ranks, tally->ranks.items[member].seen->rank);
    numbers_sort(&holdup->ranks);
    Whereabouts where = locate(tally, clue);
    holdup->summary = summarise(tally, clue, &holdup->ranks, &where);
    int line = where.supplier ? where.supplier : where.line;
    if (line) {
        const StackNode *node = &tally->lines->nodes.items[line];
        holdup->file = text_new(tree_file(tally->lines, line));
        SET_KNOWN(holdup->line, node->line);
        holdup->function = text_new(node->function);
        holdup->source = text_new(node->source);
    }
    return holdup;
}

bool holdups_are_alike(const Holdup *a, const Holdup *b) {
    /* Of a loop's lines, either may be the top one. */
    return a->kind == b->kind &&
           (a->kind != HOLDUP_CODE || (text_equal(a->file, b->file) && text_equal(a->function, b->function) &&
                                       llabs(a->line.value - b->line.value) <= NEIGHBOURHOOD));
}

void holdups_offer(HoldupList *holdups, Holdup *holdup) {
    AUTO_MODEL Holdup *offered = holdup;
    FOR_EACH (known, *holdups)
        if (holdups_are_alike(known, offered) && offered->share < known->share * REPLACES_AT)
            return;
    for (size_t i = holdups->count; i-- > 0;)
        if (holdups_are_alike(holdups->items[i], offered))
            list_remove(&HoldupList_type, holdups, i, 1);
    LIST_ADD(*holdups, model_ref(offered));
}

static int costliest_first(const void *left, const void *right) {
    const Holdup *a = *(Holdup *const *)left, *b = *(Holdup *const *)right;
    return a->share != b->share ? (a->share < b->share) - (a->share > b->share)
                                : strcmp(a->summary, b->summary);
}

void holdups_sort(HoldupList *holdups) {
    if (holdups->count > 0)
        qsort(holdups->items, holdups->count, sizeof(Holdup *), costliest_first);
    list_remove(&HoldupList_type, holdups, HOLDUPS_MAX, holdups->count);
}

Holdup *holdup_narrow(const Holdup *holdup, const Numbers *ranks) {
    Holdup *narrow = model_copy(holdup);
    value_assign(&Numbers_type, &narrow->ranks, ranks);
    TimeUse use = holdup->kind == HOLDUP_CPU ? USE_OTHER : USE_COMPUTE;
    const char *verb = agree(&holdup->ranks, USES[use].one, USES[use].many);
    const char *rest = strstr(holdup->summary, verb);
    if (rest) {
        free(narrow->summary);
        narrow->summary = xformat("%s %s%s", ranks_text(ranks).text,
                                  agree(ranks, USES[use].one, USES[use].many), rest + strlen(verb));
    }
    return narrow;
}
