#include "core/profile/profile.h"

#include "base/number.h"
#include "core/profile/flames.h"
#include "core/profile/turns.h"
#include "core/profile/uneven.h"

static double rounded(double share) {
    return number_round(1000 * MIN(share, 1)) / 1000;
}

static RankProfile *describe_rank(const RankTally *rank) {
    const Time *totals = rank->usage.totals;
    RankProfile *profile = MODEL_NEW(RankProfile);
    *profile = (RankProfile){
        .rank = rank->seen->rank,
        .host = text_new(rank->part->host),
        .shares = {.compute = rounded(totals[USE_COMPUTE].wall + totals[USE_DEVICE].wall),
                   .data = rounded(totals[USE_DATA].wall),
                   .waiting = rounded(totals[USE_WAITING].wall),
                   .gc = rounded(totals[USE_GC].wall),
                   .checkpoint = rounded(totals[USE_CHECKPOINT].wall),
                   .other = rank->usage.samples > 0 ? rounded(totals[USE_OTHER].wall) : 1},
        .without_cpu = rounded(rank->usage.denied),
        .samples = (int)MIN(rank->usage.samples, INT32_MAX),
        .problem = text_new(rank->seen->problem),
    };
    return profile;
}

Profile *profile_decide(const RecordingList *parts) {
    AUTO(tree_builder_release) TreeBuilder lines = tree_builder_new(TALLY_LINES_MAX);
    AUTO(tally_release) Tally tally = tally_make(parts, &lines);
    Profile *profile = MODEL_NEW(Profile);
    list_extend(&RecordingList_type, &profile->parts, parts);
    FOR_EACH (part, *parts)
        profile->duration_s = MAX(profile->duration_s, part->duration_s);
    if (tally.step_s > 0)
        SET_KNOWN(profile->step_s, tally.step_s);
    FOR_EACH (rank, tally.ranks)
        LIST_ADD(profile->ranks, describe_rank(&rank));
    uneven_find(&tally, &profile->findings);
    turns_find(&tally, &profile->findings);
    holdups_sort(&profile->findings);
    profile->flames = flames_make(&tally, &profile->findings);
    return profile;
}
