#include "cli/outside_verdict.h"

#include "base/duration.h"
#include "base/text.h"
#include "core/verdict/ailment.h"
#include "core/verdict/verdict.h"

/* Each list is sorted. */
typedef struct {
    Numbers seen;
    Numbers unseen;
    Numbers unread;      /* those seen that have no stack */
    const char *problem; /* why the first of them has none */
} Roll;

static void roll_release(Roll *roll) {
    numbers_release(&roll->seen);
    numbers_release(&roll->unseen);
    numbers_release(&roll->unread);
}

static const SeenProcess *owner_of(const SeenRank *rank) {
    FOR_EACH (process, rank->processes)
        if (process->pid == rank->owner)
            return process;
    return OR_EMPTY(LIST_AT(rank->processes, 0));
}

static Roll call_roll(const Snapshot *snapshot, int size) {
    Roll roll = {0};
    FOR_EACH (rank, snapshot->ranks) {
        const SeenProcess *owner = owner_of(rank);
        numbers_add(&roll.seen, rank->rank);
        if (OR_EMPTY(LIST_AT(owner->threads, 0))->stack.known)
            continue;
        numbers_add(&roll.unread, rank->rank);
        roll.problem = text_or(roll.problem, owner->problem);
    }
    for (int i = 0; i < size; i++)
        if (!numbers_contain(&roll.seen, i))
            numbers_add(&roll.unseen, i);
    return roll;
}

PRINTF_LIKE(4, 5)
static void add_lack(Incident *incident, LackKind what, const Numbers *ranks, const char *format, ...) {
    AUTO_BUFFER Buffer detail = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&detail, format, arguments);
    va_end(arguments);
    Lack *lack = MODEL_NEW(Lack);
    *lack = (Lack){.what = what, .detail = text_new(detail.data)};
    numbers_add_all(&lack->ranks, OR_EMPTY(ranks));
    LIST_ADD(incident->lacks, lack);
}

static void add_lacks(Incident *incident, const Roll *roll, const Sight *sight) {
    if (roll->unseen.count > 0)
        add_lack(incident, LACK_RANKS, &roll->unseen, "%s, which %s on another host or %s ended",
                 ranks_text(&roll->unseen).text, agree(&roll->unseen, "is", "are"),
                 agree(&roll->unseen, "has", "have"));
    if (sight->imposed && roll->seen.count == 1)
        add_lack(incident, LACK_NUMBERS, &roll->seen,
                 "a rank's number: no variable gives one, so this process is taken for the whole job");
    else if (sight->imposed)
        add_lack(
            incident, LACK_NUMBERS, &roll->seen,
            "the ranks' numbers: these go by the order of starting, and other hosts may have more ranks");
    if (roll->unread.count > 0)
        add_lack(incident, LACK_MEMORY, &roll->unread, "the stack%s of %s: %s",
                 text_plural(roll->unread.count), ranks_text(&roll->unread).text,
                 text_or(roll->problem, "no frame could be read"));
    if (sight->running)
        add_lack(incident, LACK_STEPS, NULL, "steps: a loop that never ends would look the same");
    else if (sight->watched)
        add_lack(incident, LACK_STEPS, NULL,
                 "steps: one that takes over %s would look the same, unless --for is longer",
                 duration_format(sight->watched).text);
    else
        add_lack(incident, LACK_STEPS, NULL, "steps: this is one look, and `heeler why` takes several");
    add_lack(incident, LACK_COLLECTIVES, NULL,
             "the record of collectives: who waits for whom is read from stacks");
    add_lack(incident, LACK_EXCEPTIONS, NULL,
             "past exceptions and output, which `heeler watch -- COMMAND` would keep");
}

/* Takes over the summary. */
static void blame_no_one(Incident *incident, char *summary) {
    AUTO_FREE char *taken = summary;
    CulpritList_release(&incident->culprits);
    text_set(&incident->summary, taken);
    text_set(&incident->advice, NULL);
    ailment_record(incident, AILMENT_NONE);
}

/* A rank that cannot be seen, or cannot be read, may be waiting like the rest. */
static void spare_the_unknown(Incident *incident, const Roll *roll) {
    size_t accused = incident->culprits.count;
    for (size_t i = accused; i-- > 0;) {
        int rank = incident->culprits.items[i]->rank;
        if (numbers_contain(&roll->unseen, rank) || numbers_contain(&roll->unread, rank))
            list_remove(&CulpritList_type, &incident->culprits, i, 1);
    }
    if (accused == 0 || incident->culprits.count > 0)
        return;
    if (roll->unread.count > 0)
        blame_no_one(incident,
                     xformat("the job stands still, and %s cannot be read", ranks_text(&roll->unread).text));
    else
        blame_no_one(incident, xformat("%s %s waiting, perhaps for %s, which cannot be seen from here",
                                       ranks_text(&roll->seen).text, agree(&roll->seen, "is", "are"),
                                       ranks_text(&roll->unseen).text));
}

Incident *outside_verdict(Snapshot *snapshot, const Sight *sight) {
    if (sight->watched)
        SET_KNOWN(snapshot->quiet_s, sight->running ? 0 : nanos_to_seconds(sight->watched));
    Incident *incident = verdict_decide(snapshot);
    MODEL_REPLACE(incident->snapshot, model_ref(snapshot));
    incident->time = clock_wall_seconds();
    AUTO(roll_release) Roll roll = call_roll(snapshot, (int)incident->world_size.value);
    if (sight->running && roll.unseen.count > 0)
        blame_no_one(incident,
                     xformat("%s %s running", ranks_text(&roll.seen).text, agree(&roll.seen, "is", "are")));
    else if (sight->running)
        blame_no_one(incident, xstrdup(agree(&roll.seen, "the process is running", "the ranks are running")));
    spare_the_unknown(incident, &roll);
    FOR_EACH (group, incident->groups)
        if (numbers_contain(&roll.unseen, group->ranks.items[0]))
            text_set(&group->state, "not seen");
    /* What looks like a rank's own work may be a wait of its own making, for one that is out of sight. */
    bool is_partial = roll.unseen.count > 0 || roll.unread.count > 0 || roll.seen.count == 1;
    incident->confidence = MIN(incident->confidence, is_partial ? CONFIDENCE_UNSURE : CONFIDENCE_LIKELY);
    add_lacks(incident, &roll, sight);
    return incident;
}
