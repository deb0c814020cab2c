#include "cli/why_outside.h"

#include <errno.h>
#include <poll.h>

#include "cli/outside_pack.h"
#include "cli/outside_verdict.h"
#include "cli/why_motion.h"

#define PAUSE (150 * MILLISECOND)
#define FEWEST_LOOKS 5 /* where reading is slow, a few looks take all the time */

static void add_doubts(Incident *incident, const Motion *motion, bool running) {
    FOR_EACH (culprit, incident->culprits)
        if (motion_may_be_slow(motion, culprit->rank))
            incident->confidence = CONFIDENCE_UNSURE;
    AUTO_NUMBERS Numbers laggards = motion_laggards(motion);
    if (running && laggards.count > 0) {
        AUTO_FREE char *advice =
            xformat("Every look found others waiting for %s, which may be slow, or polling.",
                    ranks_text(&laggards).text);
        text_set(&incident->advice, advice);
    }
}

Incident *why_from_outside(pid_t pid, Nanos patience, Error *error) {
    AUTO(pack_release) Pack pack = {0};
    if (pack_find(pid, &pack, error) < 0)
        return NULL;
    AUTO(motion_release) Motion motion = motion_empty();
    AUTO_MODEL Snapshot *snapshot = NULL;
    Nanos end = clock_now() + patience;
    do {
        if (snapshot)
            (void)poll(NULL, 0, clock_poll_timeout(clock_now() + PAUSE));
        MODEL_REPLACE(snapshot, pack_look(&pack));
        if (!snapshot || snapshot->ranks.count == 0) {
            error_set(error, -ESRCH, "the ranks around pid %d ended or changed while they were watched", pid);
            return NULL;
        }
        motion_note(&motion, snapshot);
    } while (!motion_is_general(&motion) && (clock_now() < end || motion.looks < FEWEST_LOOKS));
    Sight sight = {.watched = patience, .running = motion_is_running(&motion), .imposed = pack.imposed};
    Incident *incident = outside_verdict(snapshot, &sight);
    add_doubts(incident, &motion, sight.running);
    return incident;
}
