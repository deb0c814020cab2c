/* A rank may be slow for a while by chance, so a straggler is one in two profiles, for one reason. */
#include "core/profile/holdup.h"
#include "core/profile/profile.h"

#define LEAST_MEAN_SHARE 0.2

HoldupList profile_find_stragglers(const Profile *earlier, const Profile *later) {
    HoldupList found = {0};
    FOR_EACH (now, later->findings) {
        AUTO_NUMBERS Numbers both = {0};
        FOR_EACH (then, earlier->findings) {
            if (!holdups_are_alike(then, now) || (then->share + now->share) / 2 < LEAST_MEAN_SHARE)
                continue;
            FOR_EACH (rank, now->steady)
                if (numbers_contain(&then->steady, rank))
                    numbers_add(&both, rank);
        }
        numbers_sort(&both);
        if (both.count > 0)
            LIST_ADD(found, holdup_narrow(now, &both));
    }
    return found;
}

Holdup *profile_keep_steady(const Holdup *finding) {
    return holdup_narrow(finding, &finding->steady);
}
