#include "view/profile/text.h"

#include <string.h>

#include "base/duration.h"
#include "base/text.h"

#define MOST_FINDINGS 4
#define MOST_PROBLEMS 3
#define BUSY_HOST 0.25

static const struct {
    const char *name;
    size_t offset;
} COLUMNS[] = {
    {"compute", offsetof(UseShares, compute)},       {"data", offsetof(UseShares, data)},
    {"waiting", offsetof(UseShares, waiting)},       {"gc", offsetof(UseShares, gc)},
    {"checkpoint", offsetof(UseShares, checkpoint)}, {"other", offsetof(UseShares, other)},
};

/* Ranks that have the same findings, and the sum of their shares. */
typedef struct {
    Numbers ranks;
    double sums[COUNT_OF(COLUMNS)];
} Row;

static void append_finding(Buffer *out, const Holdup *finding, bool is_first) {
    buffer_append_text(out, is_first ? "heeler: " : "  also: ");
    text_append_printable(out, finding->summary);
    if (finding->source) {
        buffer_printf(out, "\n  %8lld | ", (long long)finding->line.value);
        text_append_printable(out, finding->source);
    }
    buffer_append_text(out, "\n");
}

/* That of its narrowest finding, or the last. */
static size_t row_of(const Profile *profile, int rank) {
    size_t row = MOST_FINDINGS, size = profile->ranks.count;
    for (size_t i = 0; i < MIN(profile->findings.count, MOST_FINDINGS); i++) {
        const Numbers *ranks = &profile->findings.items[i]->ranks;
        if (ranks->count < size && numbers_contain(ranks, rank)) {
            row = i;
            size = ranks->count;
        }
    }
    return row;
}

static void append_table(Buffer *out, const Profile *profile) {
    Row rows[MOST_FINDINGS + 1] = {0};
    FOR_EACH (rank, profile->ranks) {
        if (rank->samples == 0)
            continue;
        Row *row = &rows[row_of(profile, rank->rank)];
        numbers_add(&row->ranks, rank->rank);
        for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
            row->sums[i] += *(const double *)((const char *)&rank->shares + COLUMNS[i].offset);
    }
    int width = 0;
    for (Row *row = rows; row < rows + COUNT_OF(rows); row++)
        width = row->ranks.count ? MAX(width, (int)strlen(ranks_text(&row->ranks).text)) : width;
    buffer_printf(out, "  %*s", width, "");
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        buffer_printf(out, "  %4s", COLUMNS[i].name);
    for (Row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (row->ranks.count == 0)
            continue;
        buffer_printf(out, "\n  %-*s", width, ranks_text(&row->ranks).text);
        for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
            buffer_printf(out, "  %*.0f%%", (int)MAX(strlen(COLUMNS[i].name), 4) - 1,
                          100 * row->sums[i] / (double)row->ranks.count);
        numbers_release(&row->ranks);
    }
    buffer_append_text(out, "\n");
}

static void append_problems(Buffer *out, const Profile *profile) {
    const char *told[MOST_PROBLEMS] = {0};
    size_t count = 0;
    FOR_EACH (first, profile->ranks) {
        bool is_new = first->problem && count < MOST_PROBLEMS;
        for (size_t i = 0; i < count; i++)
            is_new &= !text_equal(told[i], first->problem);
        if (!is_new)
            continue;
        told[count++] = first->problem;
        AUTO_NUMBERS Numbers ranks = {0};
        FOR_EACH (rank, profile->ranks)
            if (text_equal(rank->problem, first->problem))
                numbers_add(&ranks, rank->rank);
        buffer_printf(out, "  %s: ", ranks_text(&ranks).text);
        text_append_printable(out, first->problem);
        buffer_append_text(out, "\n");
    }
}

static void append_conditions(Buffer *out, const Profile *profile) {
    buffer_printf(out, "  Sampled for %s.", seconds_text(profile->duration_s).text);
    if (profile->step_s.known)
        buffer_printf(out, " A step takes %s.", seconds_text(profile->step_s.value).text);
    size_t short_of_cpu = 0;
    double share = 0;
    FOR_EACH (rank, profile->ranks) {
        short_of_cpu += rank->without_cpu >= BUSY_HOST / 2;
        share += rank->without_cpu / (double)profile->ranks.count;
    }
    if (share >= BUSY_HOST && 2 * short_of_cpu > profile->ranks.count)
        buffer_printf(out, " For %.0f%% of the time, ranks were ready and had no processor.", 100 * share);
    buffer_append_text(out, "\n");
}

void profile_to_text(Buffer *out, const Profile *profile) {
    for (size_t i = 0; i < MIN(profile->findings.count, MOST_FINDINGS); i++)
        append_finding(out, profile->findings.items[i], i == 0);
    if (profile->findings.count > MOST_FINDINGS)
        buffer_printf(out, "  also: %zu more, which --json lists\n", profile->findings.count - MOST_FINDINGS);
    if (profile->findings.count == 0)
        buffer_append_text(out, "heeler: found nothing that holds the job back\n");
    buffer_append_text(out, "\n");
    append_table(out, profile);
    buffer_append_text(out, "\n");
    append_problems(out, profile);
    append_conditions(out, profile);
}
