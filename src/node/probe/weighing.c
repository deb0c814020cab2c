#include "node/probe/weighing.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/thread.h"
#include "node/probe/target.h"

struct Weighing {
    atomic_int users; /* the thread and the caller; the last to leave frees it */
    WeightList weights;
    Nanos took;
};

void weighing_free(Weighing *weighing) {
    if (!weighing || atomic_fetch_sub(&weighing->users, 1) > 1)
        return;
    free(weighing->weights.items);
    free(weighing);
}

static void *weigh(void *context) {
    Weighing *weighing = context;
    for (size_t i = 0; i < weighing->weights.count && weighing->users > 1; i++) {
        Weight *weight = &weighing->weights.items[i];
        AUTO_FREE char *path = xformat("/proc/%d/smaps_rollup", weight->pid);
        AUTO_FREE char *sums = proc_read(path);
        weight->share = proc_field_integer(sums, "Pss_Anon:", 0) * 1024;
        weight->copyable = proc_field_integer(sums, "Anonymous:", 0) * 1024 - weight->share;
    }
    weighing->took = clock_thread_time();
    weighing_free(weighing);
    return NULL;
}

Weighing *weighing_start(WeightList weights) {
    Weighing *weighing = xmalloc(sizeof *weighing);
    *weighing = (Weighing){.users = 2, .weights = weights};
    if (thread_start(NULL, weigh, weighing) == 0)
        return weighing;
    free(weights.items);
    free(weighing);
    return NULL;
}

const WeightList *weighing_result(const Weighing *weighing, Nanos *took) {
    if (weighing->users > 1)
        return NULL;
    *took = weighing->took;
    return &weighing->weights;
}
