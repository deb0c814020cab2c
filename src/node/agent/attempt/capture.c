#include "node/agent/attempt/capture.h"

#include <signal.h>

#include "node/agent/secrets.h"
#include "page/read/saves.h"
#include "page/read/sections.h"
#include "page/read/watchdogs.h"

/* A dying rank closes its sockets before it can be reaped, so its victims may exit first. */
#define EXIT_PATIENCE (2 * SECOND)
/* Libraries' idle threads are most of a snapshot, and the leader must hold every rank's. */
#define MOST_RANKS_IN_FULL 64

static SeenRank *describe_rank(const Capture *capture, const Rank *rank) {
    SeenRank *probed = LIST_AT(OR_EMPTY(capture->probed)->ranks, rank->probed_as - 1);
    SeenRank *seen = probed ? model_ref(probed) : MODEL_NEW(SeenRank);
    secrets_take_from(capture->secrets, &seen->processes);
    secrets_learn_from_page(capture->secrets, rank->page);
    seen->rank = rank->rank;
    if (!rank->is_announced)
        SET_KNOWN(seen->local_rank, rank->local_rank);
    seen->announced = rank->is_announced;
    SET_KNOWN(seen->node, capture->ranks->order->node_rank);
    text_set(&seen->host, capture->host);
    SET_KNOWN(seen->pid, rank->pid);
    seen->exit = model_copy(rank->exit);
    seen->injected = rank->injected;
    seen->severed = rank->page->place.severed != 0;
    seen->oom_kills = MAX(rank->oom_kills, 0);
    /* Announced ranks share their output. One that aborts has just written why, and is held until now. */
    if (!rank->is_announced || OR_EMPTY(rank->exit)->signal.value == SIGABRT)
        seen->output = output_last_lines(capture->output, rank->local_rank);
    if (!rank->is_announced)
        output_add_complaints(capture->output, rank->local_rank, &seen->complaints);
    MODEL_REPLACE(seen->gpu_health, gpu_watch_describe(&capture->gpus, seen));
    seen->sections = sections_open(rank->page, clock_now());
    seen->torn = saves_torn(rank->page);
    seen->last_read = saves_last_read(rank->page);
    seen->watchdog = watchdogs_describe(rank->page, clock_now());
    return seen;
}

/* What a rank leaves running as it ends becomes the agent's child. */
static void add_orphans(const Capture *capture, Numbers *orphans) {
    AUTO(process_list_release) ProcessList all = {0};
    bool any_left = false;
    FOR_EACH (rank, capture->ranks->list)
        any_left |= rank_has_succeeded(rank);
    if (any_left)
        children_list_job(capture->children, &all);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].parent == getpid() && !ranks_with_pid(capture->ranks, all.items[i].pid))
            numbers_add(orphans, all.items[i].pid);
}

/* A command that has outlived its ranks is the job, unless other nodes' ranks may still run. */
static bool is_shown(const Ranks *ranks, const Rank *rank) {
    bool is_all_that_is_left = ranks->order->node_count == 1 && ranks_are_outlived(ranks);
    return rank->pid && (is_all_that_is_left ? !rank->is_announced : !rank->is_launcher);
}

static SeenLauncher *describe_failed_launcher(const Capture *capture) {
    const Rank *worker = LIST_AT(capture->ranks->list, 0);
    if (!worker || !worker->is_launcher || !worker->exit || rank_has_succeeded(worker))
        return NULL;
    SeenLauncher *launcher = MODEL_NEW(SeenLauncher);
    *launcher = (SeenLauncher){text_new(capture->host), model_copy(worker->exit)};
    return launcher;
}

static void deliver(void *context) {
    Capture *capture = context;
    AUTO_MODEL Snapshot *snapshot = MODEL_NEW(Snapshot);
    FOR_EACH (rank, capture->ranks->list) {
        if (is_shown(capture->ranks, rank))
            LIST_ADD(snapshot->ranks, describe_rank(capture, rank));
        if (is_shown(capture->ranks, rank) && rank->is_announced)
            SET_KNOWN(snapshot->world_size, rank->world_size);
    }
    snapshot->launcher = describe_failed_launcher(capture);
    add_orphans(capture, &snapshot->orphans);
    list_extend(&StackList_type, &snapshot->stacks, &OR_EMPTY(capture->probed)->stacks);
    list_extend(&RouteList_type, &snapshot->routes, &OR_EMPTY(capture->probed)->routes);
    list_extend(&ListingList_type, &snapshot->listings, &OR_EMPTY(capture->probed)->listings);
    capture_cancel(capture);
    secrets_redact(capture->secrets, &Snapshot_type, snapshot);
    capture->callbacks->captured(capture->context, capture->id, snapshot);
}

static bool a_rank_is_exiting(const Ranks *ranks) {
    FOR_EACH (rank, ranks->list) {
        ProcessInfo info = {0};
        if (rank_is_running(rank) && !rank->is_launcher && process_read(rank->pid, &info) == 0 &&
            info.exiting)
            return true;
    }
    return false;
}

/* The moment from which nothing more is worth waiting for. */
static Nanos settled_at(const Capture *capture) {
    return MAX(a_rank_is_exiting(capture->ranks) ? capture->exits_due : 0, gpu_watch_due(&capture->gpus));
}

void capture_check(Capture *capture) {
    if (capture->stage != CAPTURE_SETTLING)
        return;
    Nanos due = settled_at(capture);
    if (due <= clock_now())
        deliver(capture);
    else
        loop_set_timer(capture->loop, &capture->timer, due, deliver, capture);
}

static void on_gpus_answered(void *context) {
    capture_check(context);
}

void capture_open(Capture *capture) {
    gpu_watch_start(&capture->gpus, capture->loop, capture->run.helpers, on_gpus_answered, capture);
}

void capture_close(Capture *capture) {
    gpu_watch_stop(&capture->gpus);
}

static void on_probed(void *context, void *snapshot, const char *problem) {
    Capture *capture = context;
    capture->probed = model_add_reference(snapshot);
    if (problem)
        capture->callbacks->probe_failed(capture->context, problem);
    capture->stage = CAPTURE_SETTLING;
    capture->exits_due = clock_now() + EXIT_PATIENCE;
    loop_set_timer(capture->loop, &capture->timer, settled_at(capture), deliver, capture);
}

void capture_begin(Capture *capture, const CaptureOrder *order, size_t room) {
    if (!phase_move(capture->phase, ON_CAPTURE))
        return;
    capture_cancel(capture);
    capture->stage = CAPTURE_PROBING;
    capture->id = order->id;
    gpu_watch_ask(&capture->gpus);
    const Rank *last = LIST_LAST(capture->ranks->list);
    AUTO(ProbeRequest_release)
    ProbeRequest request = {
        .native = order->native,
        .sampled = order->sampled,
        .ending = order->ending,
        .brief = (last ? last->world_size : 0) > MOST_RANKS_IN_FULL,
        .store_port = capture->ranks->order->store_port,
    };
    FOR_EACH (rank, capture->ranks->list) {
        rank->probed_as = is_shown(capture->ranks, rank) ? request.ranks.count + 1 : 0;
        if (rank->probed_as)
            probe_request_add(&request, rank);
    }
    probe_run_start(&capture->run, (ProbeTask){"_capture", &Snapshot_type, room, on_probed, capture},
                    &request);
}

void capture_cancel(Capture *capture) {
    if (capture->stage == CAPTURE_NONE)
        return;
    capture->stage = CAPTURE_NONE;
    probe_run_cancel(&capture->run);
    loop_cancel_timer(capture->loop, &capture->timer);
    MODEL_REPLACE(capture->probed, NULL);
}
