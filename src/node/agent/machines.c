#include "node/agent/machines.h"

#include <sys/random.h>

#include "base/error.h"
#include "base/say.h"
#include "base/task.h"
#include "core/job/hearing.h"
#include "core/job/leader.h"
#include "core/job/member.h"
#include "core/job/trace.h"
#include "core/job/wire_report.h"
#include "core/profile/profile.h"
#include "node/agent/tether.h"
#include "node/store/store.h"

/* For the leader's own part of a snapshot, which passes no link. */
#define LOCAL_ROOM ((size_t)256 << 20)

typedef struct QueuedEvent QueuedEvent;

struct QueuedEvent {
    QueuedEvent *next;
    bool for_leader;
    JobEvent event;
};

/* The task's thread touches nothing but the evidence and the event, so the agent may exit under it. */
typedef struct {
    Machines *machines;
    int reign;
    Hearing *hearing; /* one of these two is set */
    Analysis *analysis;
    JobEvent event;
} Deliberation;

struct Machines {
    Loop *loop;
    const JobConfig *config;
    JobClock *clock;
    const MachinesCallbacks *callbacks;
    void *context;

    int64_t instance;
    bool has_succession;
    bool has_resigned; /* and the member, which has yet to hear of it, may still ask to stand */
    int reigns;        /* of leaders in this process, so far */
    Member *member;
    Leader *leader;   /* NULL on the other nodes */
    Cluster *cluster; /* these two are NULL once closed */
    Store *store;
    bool agent_store; /* false where rank 0 hosts the store */

    QueuedEvent *first;
    QueuedEvent *last;
    bool running;
    bool exited;
};

/* These take over what the event owns. */
static void post(Machines *machines, bool for_leader, JobEvent event);

static void member_post(Machines *machines, JobEvent event) {
    post(machines, false, event);
}

static void leader_post(Machines *machines, JobEvent event) {
    post(machines, true, event);
}

static JobEvent event_of_message(int peer, bool is_unproven, Message *message) {
    return (JobEvent){EVENT_MESSAGE,
                      .received = {.peer = peer, .is_unproven = is_unproven, .message = model_ref(message)}};
}

static void send_from_leader(Machines *machines, const SendAction *send) {
    /* Peers come in ascending order, so the local one is first. */
    size_t local = send->peers.items[0] == PEER_LOCAL;
    cluster_send_to_many(machines->cluster, send->peers.items + local, send->peers.count - local,
                         send->message);
    if (local)
        member_post(machines, event_of_message(PEER_LOCAL, false, send->message));
}

static void send_to_leader(Machines *machines, Message *message) {
    if (machines->leader)
        leader_post(machines, event_of_message(PEER_LOCAL, false, message));
    else
        cluster_send(machines->cluster, PEER_LEADER, message);
}

static void deliberate(void *context) {
    Deliberation *deliberation = context;
    const Hearing *hearing = deliberation->hearing;
    const Analysis *analysis = deliberation->analysis;
    deliberation->event =
        hearing ? (JobEvent){EVENT_VERDICT, .verdict = {hearing->id, hearing_decide(hearing)}}
                : (JobEvent){EVENT_PROFILE, .profile = {analysis->id, profile_decide(&analysis->parts)}};
}

static void on_decided(void *context) {
    AUTO_FREE Deliberation *deliberation = context;
    AUTO_MODEL Hearing *hearing = deliberation->hearing;
    AUTO_MODEL Analysis *analysis = deliberation->analysis;
    if (deliberation->reign == deliberation->machines->reigns)
        leader_post(deliberation->machines, deliberation->event);
    else
        JobEvent_release(&deliberation->event);
}

static void begin_deciding(Machines *machines, Hearing *hearing, Analysis *analysis) {
    Deliberation *deliberation = xmalloc(sizeof *deliberation);
    *deliberation = (Deliberation){.machines = machines,
                                   .reign = machines->reigns,
                                   .hearing = model_ref(hearing),
                                   .analysis = model_ref(analysis)};
    task_start(machines->loop, deliberate, on_decided, deliberation);
}

static void pass_on_directive(Machines *machines, const KeepDirective *directive) {
    AUTO_FREE char *own_host = cluster_own_host(machines->cluster);
    machines->callbacks->keep(machines->context, directive, cluster_master_address(machines->cluster),
                              own_host);
}

static void begin_leading(Machines *machines);

static void dial(Machines *machines, const DialAction *order) {
    if (machines->has_resigned)
        return;
    if (order->stands) {
        cluster_stand(machines->cluster, &order->seat);
        begin_leading(machines);
        return;
    }
    cluster_turn_to(machines->cluster, &order->seat);
    (order->may_lead ? cluster_dial_or_lead : cluster_dial)(machines->cluster);
}

static void resign(Machines *machines, const Seat *successor) {
    leader_free(machines->leader);
    machines->leader = NULL;
    machines->has_resigned = true;
    cluster_resign(machines->cluster);
    store_reset(machines->store);
    member_post(machines, (JobEvent){EVENT_RESIGNED, .resigned = seat_copy(successor)});
}

static void carry_out(Machines *machines, const JobAction *action, bool from_leader) {
    const MachinesCallbacks *callbacks = machines->callbacks;
    void *context = machines->context;
    switch (action->type) {
    case ACTION_SEND:
        if (from_leader)
            send_from_leader(machines, &action->send);
        else
            send_to_leader(machines, action->send.message);
        break;
    case ACTION_DROP:
        cluster_drop(machines->cluster, from_leader ? action->drop : PEER_LEADER);
        break;
    case ACTION_RESET_STORE:
        store_reset(machines->store);
        break;
    case ACTION_DECIDE:
        begin_deciding(machines, action->decide, NULL);
        break;
    case ACTION_ANALYSE:
        begin_deciding(machines, NULL, action->analyse);
        break;
    case ACTION_PREPARE:
        callbacks->prepare(context, action->prepare);
        break;
    case ACTION_DIAL:
        dial(machines, &action->dial);
        break;
    case ACTION_CALL:
        cluster_call(machines->cluster, &action->call.seats, action->call.claim);
        break;
    case ACTION_POST_SEAT:
        cluster_post_seat(machines->cluster, &action->post_seat);
        break;
    case ACTION_RESIGN:
        resign(machines, &action->resign);
        break;
    case ACTION_START:
        callbacks->start(context, action->start, cluster_master_address(machines->cluster));
        break;
    case ACTION_CAPTURE:
        callbacks->capture(context, &action->capture, machines->leader ? LOCAL_ROOM : WIRE_ROOM);
        break;
    case ACTION_RECORD:
        callbacks->record(context, &action->record, WIRE_ROOM);
        break;
    case ACTION_CHECK:
        callbacks->check(context);
        break;
    case ACTION_LEAVE:
        callbacks->leave(context, action->leave);
        break;
    case ACTION_KILL:
        callbacks->end(context, action->kill.signal, action->kill.after_hang);
        break;
    case ACTION_KILL_NOW:
        callbacks->kill_now(context);
        break;
    case ACTION_ASK_TO_STOP:
        callbacks->ask_to_stop(context, action->ask_to_stop);
        break;
    case ACTION_SIGNAL_RANKS:
        callbacks->warn(context, action->signal_ranks);
        break;
    case ACTION_LINGER:
        callbacks->linger(context);
        break;
    case ACTION_RENEW_LIMITS:
        callbacks->renew_limits(context);
        break;
    case ACTION_HEED_SAVES:
        callbacks->heed_saves(context, action->heed_saves);
        break;
    case ACTION_UNLEASH:
        callbacks->unleash(context);
        break;
    case ACTION_KEEP:
        pass_on_directive(machines, action->keep);
        break;
    case ACTION_SAY:
        say("%s", action->say);
        break;
    case ACTION_SHOW:
        callbacks->show(context, action->show);
        break;
    case ACTION_NOTIFY:
        callbacks->notify(context, action->notify);
        break;
    case ACTION_WRITE_REPORT:
        callbacks->write_report(context, action->write_report);
        break;
    case ACTION_ANSWER:
        callbacks->answer(context, action->answer.id, action->answer.answer);
        break;
    case ACTION_EXIT:
        machines->exited = true;
        callbacks->exit(context, action->exit);
        break;
    }
}

static void trace(const QueuedEvent *queued, const JobActions *actions) {
    AUTO_BUFFER Buffer lines = {0};
    trace_step(&lines, queued->for_leader ? "heeler: debug: leader" : "heeler: debug: member", &queued->event,
               actions);
    if (lines.length > 0)
        say_block(lines.data);
}

static void step(Machines *machines, const QueuedEvent *queued) {
    AUTO(JobActions_release) JobActions actions = {0};
    machines->has_resigned &= queued->event.type != EVENT_RESIGNED;
    Nanos now = job_clock_now(machines->clock);
    Moment at = {now, clock_wall_seconds(), tether_clock() - now};
    if (queued->for_leader)
        leader_step(machines->leader, at, &queued->event, &actions);
    else
        member_step(machines->member, at, &queued->event, &actions);
    if (!queued->for_leader && !machines->clock->suspended && tether_set(member_deadline(machines->member)))
        machines->callbacks->renew_limits(machines->context);
    if (debug_is_on())
        trace(queued, &actions);
    for (size_t i = 0; i < actions.count; i++)
        carry_out(machines, &actions.items[i], queued->for_leader);
}

static void post(Machines *machines, bool for_leader, JobEvent event) {
    QueuedEvent *queued = xmalloc(sizeof *queued);
    *queued = (QueuedEvent){.for_leader = for_leader, .event = event};
    *(machines->first ? &machines->last->next : &machines->first) = queued;
    machines->last = queued;
    if (machines->running)
        return;
    machines->running = true;
    while ((queued = machines->first)) {
        machines->first = queued->next;
        if (!machines->exited && (machines->leader || !queued->for_leader))
            step(machines, queued);
        JobEvent_release(&queued->event);
        free(queued);
    }
    machines->running = false;
}

static void tell_link_problem(Machines *machines, const char *text, bool is_final, bool nobody_listens) {
    member_post(machines,
                (JobEvent){EVENT_LINK_PROBLEM, .link_problem = {text_new(text), is_final, nobody_listens}});
}

void machines_tell_sample(Machines *machines, const Sample *sample) {
    member_post(machines, (JobEvent){EVENT_TICK, .tick = model_add_reference(sample)});
}

void machines_tell_time(Machines *machines) {
    if (machines->leader)
        leader_post(machines, (JobEvent){.type = EVENT_TICK});
    else if (machines->cluster)
        tell_link_problem(machines, cluster_dial_problem(machines->cluster), false,
                          cluster_found_no_leader(machines->cluster));
}

Nanos machines_next_due(const Machines *machines) {
    Nanos due = machines->leader && !machines->clock->suspended ? leader_next_due(machines->leader) : NEVER;
    return due == NEVER ? NEVER : due + machines->clock->left_out;
}

void machines_tell_start_failed(Machines *machines, int exit_code, const char *reason) {
    member_post(machines, (JobEvent){EVENT_START_FAILED, .start_failed = {exit_code, text_new(reason)}});
}

void machines_tell_rank_ended(Machines *machines, bool badly, int signal, int launchers_code) {
    member_post(machines, (JobEvent){EVENT_RANK_ENDED, .rank_ended = {badly, signal, launchers_code}});
}

void machines_tell_rank_fell(Machines *machines, bool is_sure) {
    member_post(machines, (JobEvent){EVENT_RANK_FELL, .rank_fell = is_sure});
}

void machines_tell_captured(Machines *machines, int id, const Snapshot *snapshot, const Sample *sample) {
    CapturedEvent captured = {id, model_add_reference(snapshot), model_add_reference(sample)};
    member_post(machines, (JobEvent){EVENT_CAPTURED, .captured = captured});
}

void machines_tell_recorded(Machines *machines, int id, const Recording *recording, const char *problem) {
    member_post(machines, (JobEvent){EVENT_RECORDED,
                                     .recorded = {id, model_add_reference(recording), text_new(problem)}});
}

void machines_tell_checked(Machines *machines, const char *problem) {
    member_post(machines, (JobEvent){EVENT_CHECKED, .checked = {text_new(problem)}});
}

void machines_tell_prepared(Machines *machines, const char *problem) {
    leader_post(machines, (JobEvent){EVENT_PREPARED, .prepared = {text_new(problem)}});
}

void machines_tell_stopped(Machines *machines, const Stopped *stopped) {
    member_post(machines, (JobEvent){EVENT_STOPPED, .stopped = model_add_reference(stopped)});
}

void machines_tell_fired(Machines *machines, const Fired *fired) {
    member_post(machines, (JobEvent){EVENT_FAULT_FIRED, .fault_fired = model_add_reference(fired)});
}

void machines_tell_kept(Machines *machines, const KeepStatus *status) {
    member_post(machines, (JobEvent){EVENT_KEPT, .kept = model_add_reference(status)});
}

void machines_tell_lost(Machines *machines) {
    member_post(machines, (JobEvent){.type = EVENT_LOST});
}

void machines_tell_signal(Machines *machines, int signal, bool at_once) {
    member_post(machines, (JobEvent){EVENT_SIGNAL, .signal = {signal, at_once}});
}

void machines_tell_warning(Machines *machines, int signal) {
    member_post(machines, (JobEvent){EVENT_WARNING, .warning = signal});
}

void machines_ask(Machines *machines, QuestionMessage question) {
    member_post(machines, (JobEvent){EVENT_QUESTION, .question = question});
}

static int announce_store(Machines *machines) {
    int port = cluster_store_port(machines->cluster, machines->agent_store);
    if (port > 0)
        leader_post(machines, (JobEvent){EVENT_STORE, .store = {port, machines->agent_store}});
    return port;
}

void machines_check_store(Machines *machines) {
    if (!machines->agent_store || !store_met_unknown_protocol(machines->store))
        return;
    say("this torch uses a store operation that heeler does not know; starting again with the store in rank "
        "0. TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 does that from the start");
    machines->agent_store = false;
    announce_store(machines);
}

TimeSpent *machines_describe_time(const Machines *machines) {
    return machines->leader ? leader_describe_time(machines->leader) : NULL;
}

SeenStore *machines_describe_store(const Machines *machines) {
    return machines->leader && machines->agent_store ? store_describe(machines->store) : NULL;
}

static void on_cluster_failed(void *context, const char *reason) {
    tell_link_problem(context, reason, true, false);
}

static void begin_leading(Machines *machines) {
    if (machines->leader) {
        member_post(machines, (JobEvent){.type = EVENT_LEADS});
        return;
    }
    machines->leader = leader_new(machines->config, job_clock_now(machines->clock));
    if (machines->has_succession)
        leader_take_seat(machines->leader, machines->instance, machines->instance ^ ++machines->reigns,
                         cluster_has_endpoint(machines->cluster), member_restart_policy(machines->member));
    int port = announce_store(machines);
    if (port > 0) {
        member_post(machines, (JobEvent){.type = EVENT_LEADS});
        return;
    }
    Error error;
    error_set(&error, port, "cannot get a port for the store: %m");
    on_cluster_failed(machines, error.text);
}

static void on_cluster_ready(void *context, bool leads) {
    Machines *machines = context;
    if (leads)
        begin_leading(machines);
    else
        cluster_dial_or_lead(machines->cluster);
}

static void on_store_client(void *context, int fd) {
    store_adopt(((Machines *)context)->store, fd);
}

static void on_connected(void *context) {
    const Cluster *cluster = ((Machines *)context)->cluster;
    member_post(context, (JobEvent){EVENT_LINK_UP, .link_up = {cluster_own_seat(cluster),
                                                               cluster_members_port(cluster, PEER_LEADER)}});
}

static void on_received(void *context, int peer, Message *message) {
    Machines *machines = context;
    JobEvent event = event_of_message(peer == PEER_CALLED ? PEER_ENVOY : peer,
                                      !cluster_is_proven(machines->cluster, peer), message);
    if (message->type == MESSAGE_HELLO)
        event.received.origin_port = cluster_members_port(machines->cluster, peer);
    if (peer == PEER_CALLED && message->type == MESSAGE_REDIRECT)
        member_post(machines, event_of_message(PEER_ENVOY, false, message));
    post(machines, peer != PEER_LEADER, event);
}

static Message on_refer(void *context, const Seat *leader) {
    return member_refer(((Machines *)context)->member, leader);
}

static void on_closed(void *context, int peer, const char *reason, Departure departure) {
    post(context, peer != PEER_LEADER,
         (JobEvent){EVENT_LINK_CLOSED, .link_closed = {peer, text_new(reason), departure}});
}

static void on_rumour(void *context, const Seat *seat) {
    member_post(context, (JobEvent){EVENT_RUMOUR, .rumour = seat_copy(seat)});
    leader_post(context, (JobEvent){EVENT_RUMOUR, .rumour = seat_copy(seat)});
}

static const ClusterCallbacks CLUSTER_CALLBACKS = {
    .ready = on_cluster_ready,
    .failed = on_cluster_failed,
    .store_client = on_store_client,
    .connected = on_connected,
    .received = on_received,
    .closed = on_closed,
    .rumour = on_rumour,
    .refer = on_refer,
};

static int64_t random_instance(void) {
    int64_t instance = clock_now() ^ getpid();
    (void)!getrandom(&instance, sizeof instance, GRND_NONBLOCK);
    return instance;
}

Machines *machines_open(Loop *loop, JobClock *clock, const JobConfig *job, const ClusterConfig *cluster,
                        const MachinesCallbacks *callbacks, void *context) {
    int64_t instance = random_instance();
    Machines *machines = xmalloc(sizeof *machines);
    *machines = (Machines){
        .loop = loop,
        .config = job,
        .clock = clock,
        .callbacks = callbacks,
        .context = context,
        .instance = instance,
        .has_succession = cluster->job_name != NULL,
        .member = member_new(job, instance, job_clock_now(clock)),
        .store = store_new(loop),
        .agent_store = cluster->agent_store,
    };
    machines->cluster = cluster_open(loop, cluster, &CLUSTER_CALLBACKS, machines);
    return machines;
}

void machines_close(Machines *machines) {
    cluster_close(machines->cluster);
    machines->cluster = NULL;
    store_free(machines->store);
    machines->store = NULL;
    machines->agent_store = false;
}
