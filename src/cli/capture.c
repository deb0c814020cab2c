/* The probes that the agent starts. Each reads a request, and prints what it sees of the ranks, in the
 * request's order: `heeler _capture` as a snapshot, and `heeler _record` as a profile's recording. */
#include "base/exit_code.h"
#include "base/file.h"
#include "base/say.h"
#include "cli/commands.h"
#include "model/codec.h"
#include "model/merge.h"
#include "node/probe/probe.h"
#include "node/sampler/sampler.h"
#include "page/read/evidence.h"
#include "page/read/route.h"

#define SAMPLE_GAP (100 * MILLISECOND)
/* How long a rank gets to write down its collectives. After a crash, a restart is waiting. */
#define EVIDENCE_PATIENCE (2 * SECOND)
#define EVIDENCE_PATIENCE_AFTER_CRASH (300 * MILLISECOND)
#define SOURCE_PATIENCE (1 * SECOND)

static Snapshot *capture_ranks(const ProbeRequest *request) {
    Nanos start = clock_now();
    ProbeOptions options = {
        .native = request->native ? NATIVE_FRAMES_ALL : NATIVE_FRAMES_WITHOUT_PYTHON,
        .sample_gap = request->sampled ? SAMPLE_GAP : 0,
        .apart = request->announced,
        .brief = request->brief,
        .may_halt = request->ending,
        .store_port = request->store_port,
        .deadline = start + CAPTURE_TIME_LIMIT,
        .memories = request->memories,
    };
    size_t count = request->ranks.count;
    AUTO_FREE pid_t *pids = xcalloc(count + 1, sizeof *pids);
    AUTO_FREE PulsePage **pages = xcalloc(count + 1, sizeof(PulsePage *));
    for (size_t i = 0; i < count; i++) {
        pids[i] = request->ranks.items[i].pid;
        pages[i] = pulse_page_map(request->ranks.items[i].page_fd);
        if (pages[i] && pids[i])
            evidence_request(pages[i]);
    }
    AUTO_FREE SeenProcessList *trees = xcalloc(count + 1, sizeof *trees);
    probe_trees(pids, count, &options, trees);

    AUTO_MODEL Snapshot *part = MODEL_NEW(Snapshot);
    for (size_t i = 0; i < count; i++) {
        SeenRank *rank = MODEL_NEW(SeenRank);
        *rank = (SeenRank){.rank = (int)i, .processes = trees[i]};
        if (pages[i] && rank->processes.count > 0)
            evidence_await(pages[i],
                           start + (request->sampled ? EVIDENCE_PATIENCE : EVIDENCE_PATIENCE_AFTER_CRASH));
        if (pages[i])
            evidence_add_to_rank(pages[i], options.brief ? HISTORY_BRIEF : HISTORY_FULL, rank);
        Route *route = pages[i] ? route_read(&pages[i]->route) : NULL;
        if (route) {
            SET_KNOWN(rank->route, (int)part->routes.count);
            LIST_ADD(part->routes, route);
        }
        LIST_ADD(part->ranks, rank);
    }
    probe_add_sources(&Snapshot_type, part, part->routes.count ? &part->listings : NULL,
                      clock_now() + SOURCE_PATIENCE);
    return snapshot_merge(&(SnapshotList){.items = &part, .count = 1});
}

static const ProbeRequest *read_request(void) {
    AUTO_BUFFER Buffer text = {0};
    (void)fd_read_all(STDIN_FILENO, SIZE_MAX, &text);
    Error error;
    const ProbeRequest *request = MODEL_DECODE(ProbeRequest, text.data, text.length, &error);
    if (!request)
        say("the probe cannot use its request: %s", error.text);
    return request;
}

static _Noreturn void answer(const void *record) {
    Buffer text = {0};
    if (record)
        model_encode(&text, record, LAYOUT_COMPACT);
    /* Not exit(), which could wait for a reader that is stuck in the kernel. */
    _exit(!record || fd_write_all(STDOUT_FILENO, text.data, text.length) < 0);
}

int command_capture(int argc, char **argv) {
    (void)argc;
    (void)argv;
    const ProbeRequest *request = read_request();
    if (!request)
        return EXIT_USAGE;
    answer(capture_ranks(request));
}

int command_record(int argc, char **argv) {
    (void)argc;
    (void)argv;
    const ProbeRequest *request = read_request();
    if (!request)
        return EXIT_USAGE;
    answer(sampler_record(request));
}
