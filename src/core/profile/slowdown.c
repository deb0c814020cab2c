/* Compares each rank with its earlier self, in time for a step. */
#include "core/profile/compare.h"
#include "core/profile/profile.h"

/* A pause is longer than this many steps, and than this share of the profile. */
#define PAUSE_STEPS 2.5
#define PAUSE_SHARE 0.25

static void add_holdup(const Comparison *comparison, const Clue *clue) {
    HoldupList *holdups = comparison->context;
    LIST_ADD(*holdups, holdup_new(comparison->tally, clue));
}

/* The same times, as shares of a step that is `growth` times as long. */
static void shrink(Usage *usage, double growth) {
    for (size_t i = 0; i < usage->portions.count + TIME_USE_COUNT; i++) {
        Time *time = i < TIME_USE_COUNT ? &usage->totals[i] : &usage->portions.items[i - TIME_USE_COUNT].time;
        *time = (Time){time->wall / growth, time->own / growth, time->queued / growth};
    }
    usage->running /= growth;
    usage->denied /= growth;
    usage->stopped /= growth;
}

static void compare_with_earlier(const Profile *before, const Profile *after, HoldupList *holdups) {
    AUTO(tree_builder_release) TreeBuilder lines = tree_builder_new(TALLY_LINES_MAX);
    AUTO(tally_release) Tally now = tally_make(&after->parts, &lines);
    AUTO(tally_release) Tally then = tally_make(&before->parts, &lines);
    /* Where no whole step was seen, one takes at least half of the recording. */
    double step_s = now.step_s > 0 ? now.step_s : after->duration_s / 2;
    double growth = then.step_s > 0 ? MAX(step_s / then.step_s, 1) : 1;
    Comparison comparison = {
        .tally = &now, .against = AGAINST_EARLIER, .found = add_holdup, .context = holdups};
    for (size_t i = 0, j = 0; i < now.ranks.count; i++) {
        while (j < then.ranks.count && then.ranks.items[j].seen->rank < now.ranks.items[i].seen->rank)
            j++;
        if (j == then.ranks.count || then.ranks.items[j].seen->rank != now.ranks.items[i].seen->rank)
            continue;
        shrink(&then.ranks.items[j].usage, growth);
        LIST_ADD(comparison.candidates, {(int)i, &then.ranks.items[j++].usage});
    }
    compare_code(&comparison);
    static const TimeUse USES[] = {USE_DEVICE, USE_DATA, USE_GC, USE_CHECKPOINT};
    for (size_t i = 0; i < COUNT_OF(USES); i++)
        compare_use(&comparison, USES[i]);
    compare_processors(&comparison);
    free(comparison.candidates.items);
}

static bool has_like(const HoldupList *holdups, const Holdup *wanted) {
    FOR_EACH (holdup, *holdups)
        if (holdups_are_alike(holdup, wanted))
            return true;
    return false;
}

HoldupList profile_explain_slowdown(const Profile *before, const Profile *after) {
    HoldupList holdups = {0};
    if (!before) {
        list_extend(&HoldupList_type, &holdups, &after->findings);
        return holdups;
    }
    compare_with_earlier(before, after, &holdups);
    /* Ranks that are slow in turn each have only a part of the growth. */
    FOR_EACH (finding, after->findings)
        if (!has_like(&before->findings, finding))
            holdups_offer(&holdups, model_ref(finding));
    holdups_sort(&holdups);
    return holdups;
}

/* The longest time without a step, as a share of the recording. */
static double longest_gap(const Recording *part) {
    double moments = 1, last = 0, longest = 0;
    FOR_EACH (rank, part->ranks)
        moments = MAX(moments, (double)strlen(text_or(rank->moments, "")) / 2);
    FOR_EACH (mark, part->marks) {
        longest = MAX(longest, mark.moment - last);
        last = mark.moment;
    }
    return MAX(longest, moments - last) / moments;
}

bool profile_has_pause(const Profile *profile, double step_s) {
    double gap = 1;
    FOR_EACH (part, profile->parts)
        gap = MIN(gap, longest_gap(part));
    return gap > PAUSE_SHARE && gap * profile->duration_s > PAUSE_STEPS * step_s;
}
