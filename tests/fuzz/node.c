#include "node.h"

#include <signal.h>

#include "core/job/hearing.h"
#include "core/job/leader.h"
#include "core/job/member.h"
#include "core/job/trace.h"
#include "model/codec.h"

#include "model/define.h"

#define MOST_EVENTS 64
#define MOST_PEERS 4
#define MOST_CONSEQUENCES 1000

INTEGER(Peer, int, 1, MOST_PEERS);
INTEGER(Wait, int, 0, HOUR / MILLISECOND);
INTEGER(SignalOrNone, int, 0, 64);
MAYBE(RankEnding, SignalOrNone);

#define CUE_FIELDS(VALUE, LINK, _)                                   \
    VALUE(_, Wait, ms, OPTIONAL)                                     \
    VALUE(_, Peer, peer, OPTIONAL)                                   \
    LINK(_, Message, message, OPTIONAL)                              \
    VALUE(_, Flag, closed, OPTIONAL)                                 \
    VALUE(_, Departure, departure, OPTIONAL)                         \
    VALUE(_, RankEnding, rank_signal, OPTIONAL)                      \
    VALUE(_, Flag, signal, OPTIONAL)                                 \
    VALUE(_, UserRequest, request, OPTIONAL) /* in place of `why` */ \
    VALUE(_, Flag, why, OPTIONAL)
RECORD(Cue, CUE_FIELDS);
VALUE_LIST(CueList, Cue);

#define SCRIPT_FIELDS(VALUE, LINK, _)       \
    VALUE(_, Flag, elastic, OPTIONAL)       \
    VALUE(_, Flag, auto_hang, OPTIONAL)     \
    VALUE(_, Flag, slow_verdicts, OPTIONAL) \
    VALUE(_, Natural, restarts, OPTIONAL)   \
    VALUE(_, CueList, events, OPTIONAL)
RECORD(Script, SCRIPT_FIELDS);

typedef struct {
    bool for_leader;
    JobEvent event;
} Posted;

typedef struct {
    Leader *leader;
    Member *member;
    Nanos now;
    bool running;
    bool stopping;
    bool dialing;
    bool exited;
    bool has_slow_verdicts;
    Hearing *hearing; /* whose verdict comes once time has passed */
    Posted queue[MOST_CONSEQUENCES];
    size_t queued;
} SimulatedNode;

static void post(SimulatedNode *node, bool for_leader, JobEvent event) {
    REQUIRE(node->queued < MOST_CONSEQUENCES);
    node->queue[node->queued++] = (Posted){for_leader, event};
}

static void send_message(SimulatedNode *node, const SendAction *send, bool from_leader) {
    REQUIRE(send->peers.count > 0);
    if (from_leader ? send->peers.items[0] == PEER_LOCAL : node->leader != NULL)
        post(node, !from_leader, (JobEvent){EVENT_MESSAGE, .received.message = model_ref(send->message)});
    else
        require_decodes(send->message);
}

static void answer_capture(SimulatedNode *node, int id) {
    Snapshot *part = MODEL_NEW(Snapshot);
    LIST_ADD(part->ranks, MODEL_NEW(SeenRank));
    post(node, false, (JobEvent){EVENT_CAPTURED, .captured = {.id = id, .snapshot = part}});
}

static JobEvent verdict_on(const Hearing *hearing) {
    return (JobEvent){EVENT_VERDICT, .verdict = {hearing->id, hearing_decide(hearing)}};
}

static void carry_out(SimulatedNode *node, const JobAction *action, bool from_leader) {
    switch (action->type) {
    case ACTION_SEND:
        send_message(node, &action->send, from_leader);
        break;
    case ACTION_DECIDE:
        if (node->has_slow_verdicts && !node->hearing)
            node->hearing = model_ref(action->decide);
        else
            post(node, true, verdict_on(action->decide));
        break;
    case ACTION_DIAL:
        node->dialing = true;
        break;
    case ACTION_RESIGN:
        leader_free(node->leader);
        node->leader = NULL;
        post(node, false, (JobEvent){EVENT_RESIGNED, .resigned = seat_copy(&action->resign)});
        break;
    case ACTION_START:
        REQUIRE(!node->running);
        node->running = true;
        break;
    case ACTION_CAPTURE:
        answer_capture(node, action->capture.id);
        break;
    case ACTION_KILL:
    case ACTION_KILL_NOW:
    case ACTION_ASK_TO_STOP:
    case ACTION_LINGER:
        REQUIRE(node->running);
        node->stopping = true;
        break;
    case ACTION_SAY:
        REQUIRE(action->say);
        break;
    case ACTION_SHOW:
        show_incident(action->show);
        break;
    case ACTION_ANSWER:
        if (action->answer.answer->incident)
            show_incident(action->answer.answer->incident);
        if (action->answer.answer->status)
            show_status(action->answer.answer->status);
        break;
    case ACTION_WRITE_REPORT:
        require_decodes(action->write_report);
        show_report(action->write_report);
        break;
    case ACTION_EXIT:
        REQUIRE(!node->running && action->exit >= 0 && action->exit <= 255);
        node->exited = true;
        break;
    default:
        break;
    }
}

static void happen(SimulatedNode *node, bool for_leader, JobEvent first) {
    post(node, for_leader, first);
    for (size_t next = 0; next < node->queued; next++) {
        Posted posted = node->queue[next];
        AUTO(JobActions_release) JobActions actions = {0};
        Moment at = {node->now, 1e9 + nanos_to_seconds(node->now), 0};
        if (!node->exited && posted.for_leader && node->leader)
            leader_step(node->leader, at, &posted.event, &actions);
        else if (!node->exited && !posted.for_leader)
            member_step(node->member, at, &posted.event, &actions);
        AUTO_BUFFER Buffer lines = {0};
        trace_step(&lines, "", &posted.event, &actions);
        require_printable(&lines);
        FOR_EACH (action, actions)
            carry_out(node, &action, posted.for_leader);
        JobEvent_release(&posted.event);
    }
    node->queued = 0;
}

static void pass_time(SimulatedNode *node, Nanos time) {
    node->now += time;
    AUTO_MODEL Hearing *hearing = node->hearing;
    node->hearing = NULL;
    if (hearing)
        happen(node, true, verdict_on(hearing));
    if (node->stopping) {
        Stopped *stopped = MODEL_NEW(Stopped);
        stopped->ranks = 1;
        node->running = node->stopping = false;
        happen(node, false, (JobEvent){EVENT_STOPPED, .stopped = stopped});
    }
    if (node->dialing) {
        node->dialing = false;
        happen(node, false, (JobEvent){.type = node->leader ? EVENT_LEADS : EVENT_LINK_UP});
    }
    happen(node, false, (JobEvent){.type = EVENT_TICK});
    if (node->leader)
        happen(node, true, (JobEvent){.type = EVENT_TICK});
}

static void play_cue(SimulatedNode *node, const Cue *cue) {
    int peer = MAX(cue->peer, 1);
    int rank_signal = cue->rank_signal.value;
    if (cue->ms > 0)
        pass_time(node, cue->ms * MILLISECOND);
    if (cue->message)
        happen(node, node->leader,
               (JobEvent){EVENT_MESSAGE, .received = {peer, .message = model_ref(cue->message)}});
    if (cue->closed)
        happen(node, node->leader,
               (JobEvent){EVENT_LINK_CLOSED, .link_closed = {peer, text_new("it closed"), cue->departure}});
    if (cue->rank_signal.known && node->running)
        happen(
            node, false,
            (JobEvent){EVENT_RANK_ENDED, .rank_ended = {.badly = rank_signal != 0, .signal = rank_signal}});
    if (cue->signal)
        happen(node, false, (JobEvent){EVENT_SIGNAL, .signal.number = SIGTERM});
    if (cue->why || cue->request)
        happen(node, false, (JobEvent){EVENT_QUESTION, .question = {.id = 1, .request = cue->request}});
}

static JobConfig configure(const Script *script, bool leads) {
    bool elastic = script->elastic;
    return (JobConfig){
        .run_id = "job",
        .host = "here",
        .workers = 1,
        .min_nodes = 2,
        .max_nodes = elastic ? 3 : 2,
        .node_rank = elastic ? -1 : !leads,
        .join_timeout = 10 * MINUTE,
        .last_call = SECOND,
        .node_timeout = 2 * MINUTE,
        .stall_after = DURATION_AUTO,
        .hang_timeout = script->auto_hang ? DURATION_AUTO : MINUTE,
        .stop_signal = SIGTERM,
        .grace = SECOND,
        .shutdown_timeout = SECOND,
        .handled_signals = 1 << (SIGTERM - 1),
        .max_restarts = script->restarts,
    };
}

void node_play(const uint8_t *script, size_t size, bool leads) {
    AUTO_MODEL Script *parsed = MODEL_DECODE(Script, (const char *)script, size, NULL);
    if (!parsed)
        return;
    JobConfig config = configure(parsed, leads);
    AUTO_FREE SimulatedNode *node = xcalloc(1, sizeof *node);
    node->now = SECOND;
    node->dialing = true;
    node->has_slow_verdicts = parsed->slow_verdicts;
    node->member = member_new(&config, 1, node->now);
    node->leader = leads ? leader_new(&config, node->now) : NULL;
    if (leads && parsed->elastic)
        leader_take_seat(node->leader, 1, 1, true, NULL);
    pass_time(node, 0);

    for (size_t i = 0; i < MIN(parsed->events.count, MOST_EVENTS); i++)
        play_cue(node, &parsed->events.items[i]);

    /* Whatever the others have said, the user can still end it. */
    happen(node, false, (JobEvent){EVENT_SIGNAL, .signal.number = SIGTERM});
    for (int i = 0; i < 4; i++)
        pass_time(node, HOUR);
    REQUIRE(node->exited);
    model_unref(node->hearing);
    member_free(node->member);
    leader_free(node->leader);
}
