#include "core/verdict/graph.h"

#include "core/verdict/collective.h"

/* Far above any real job, and it keeps a hostile snapshot from costing ranks times groups. */
#define MEMBER_BUDGET (1 << 23)

Wait *wait_enter(WaitGraph *graph, const Rank *rank, const WaitKind *kind, const char *key_format, ...) {
    AUTO_BUFFER Buffer key = {0};
    buffer_append(&key, (const void *)&kind, sizeof(const WaitKind *));
    va_list arguments;
    va_start(arguments, key_format);
    buffer_vprintf(&key, key_format, arguments);
    va_end(arguments);
    int index = ledger_number_of(&graph->indexes, (Key){key.data, key.length});
    if (!graph->waits || (size_t)index == graph->count) {
        graph->waits = xgrow(graph->waits, &graph->capacity, graph->count + 1, sizeof *graph->waits);
        graph->waits[graph->count++] = (Wait){.kind = kind};
    }
    Wait *wait = &graph->waits[index];
    if (wait->waiters.count == 0 || wait->waiters.items[wait->waiters.count - 1] != rank->number) {
        numbers_add(&wait->waiters, rank->number);
        numbers_add(&graph->waits_of[rank->number], index);
    }
    return wait;
}

Numbers graph_members(WaitGraph *graph, const SeenGroup *group) {
    Numbers members = {0};
    if (graph->members_read < MEMBER_BUDGET)
        numbers_parse(&members, text_or(OR_EMPTY(group)->members, "0-9999999"), graph->scene->size);
    graph->members_read += members.count;
    return members;
}

/* An earlier operation on a stream of its own need not hold up anything. */
void wait_add_hindered(const WaitGraph *graph, Wait *wait, int rank) {
    Operation earlier = rank_oldest_operation(&graph->scene->ranks[rank]);
    numbers_add(&wait->targets, rank);
    wait->is_held_back = true;
    bool may_run_aside = earlier.transfer || operation_site(graph->scene, earlier.stack);
    wait->is_assumed |= may_run_aside && !operation_holds_stream(graph->scene, earlier.stack);
}

void wait_append_missing(Buffer *out, const Wait *wait, const char *if_none) {
    if (wait->leads_out)
        buffer_append_text(out, ", which may be waiting for a process outside the job");
    else if (wait->targets.count == 0)
        buffer_printf(out, "; no member is missing, %s", if_none);
    else if (wait->is_recorded || wait->kind->makes_group)
        buffer_printf(out, "; %s %s not", ranks_text(&wait->targets).text,
                      agree(&wait->targets, "has", "have"));
    else
        buffer_printf(out, ", which cannot end without %s", ranks_text(&wait->targets).text);
}

const Wait *graph_first_wait(const WaitGraph *graph, int rank) {
    const Numbers *own = &graph->waits_of[rank];
    return own->count > 0 ? &graph->waits[own->items[0]] : NULL;
}

bool wait_aims_at_any(const Wait *wait, const Numbers *ranks) {
    FOR_EACH (target, wait->targets)
        if (numbers_contain(ranks, target))
            return true;
    return false;
}
