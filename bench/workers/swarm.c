/* Every node of a job but its leader, in one thread: heeler's own member machines and links, with made-up
 * ranks. A line of input kills the first rank of the middle node, and the end of input ends this program.
 *
 *   swarm PORT NODES USUAL_PART FAILED_PART
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/text.h"
#include "core/job/member.h"
#include "model/codec.h"
#include "node/cluster/link.h"

#define STEP_TIME SECOND
/* Fewer than the listener's backlog, whose overflow would cost a second. */
#define MOST_CALLING 512
/* The search for a free port slows down as an address runs short of them. */
#define LINKS_FOR_EACH_ADDRESS 4096

typedef struct {
    JobConfig config;
    char host[16];
    Member *member;
    Link *link;
    StartOrder *order; /* NULL between attempts */
    Timer tick;
} LightNode;

static struct {
    Loop *loop;
    Links links;
    int port;
    LightNode *nodes; /* by rank; the leader's is not used */
    int node_count;
    Snapshot *usual_part;
    Snapshot *failed_part;
    int called;
    int running;
    Nanos started_at; /* 0 until all ranks run */
    Nanos failed_at;  /* 0 while they are healthy */
} swarm;

static void tell(LightNode *node, JobEvent event);

static void announce(const char *news) {
    dprintf(STDOUT_FILENO, "swarm: %s\n", news);
}

static LightNode *victim(void) {
    return &swarm.nodes[swarm.node_count / 2];
}

/* The ranks step together, and stand still once one has failed. */
static Sample *take_sample(const LightNode *node) {
    Nanos now = clock_now();
    Nanos until = swarm.failed_at ? swarm.failed_at : now;
    Nanos worked = swarm.started_at ? until - swarm.started_at : 0;
    int64_t steps = worked / STEP_TIME;
    Sample *sample = MODEL_NEW(Sample);
    *sample = (Sample){.progress = worked, .steps = steps, .events = worked / MILLISECOND};
    sample->memory = MODEL_NEW(MemoryGauge);
    *sample->memory = (MemoryGauge){.used = INT64_C(300) << 30, .limit = INT64_C(2000) << 30};
    for (int i = 0; i < node->config.workers; i++) {
        LIST_ADD(sample->waiting, worked / 10);
        LIST_ADD(sample->standings, {.step = steps,
                                     .step_time = steps ? STEP_TIME / MICROSECOND : 0,
                                     .waiting = steps ? 100 : -1,
                                     .quiet = (now - until) / MILLISECOND,
                                     .exit_code = STILL_RUNNING});
    }
    return sample;
}

static void on_tick(void *context) {
    LightNode *node = context;
    loop_set_timer(swarm.loop, &node->tick, clock_now() + job_pulse_gap(&node->config), on_tick, node);
    tell(node, (JobEvent){EVENT_TICK, .tick = node->order ? take_sample(node) : NULL});
}

static void start_ranks(LightNode *node, StartOrder *order) {
    node->order = model_ref(order);
    if (++swarm.running < swarm.node_count - 1)
        return;
    swarm.started_at = clock_now();
    announce("started");
}

/* All nodes use the same two parts, each of which is on its way before the next node changes it. */
static void capture_ranks(LightNode *node, int id) {
    Snapshot *part = swarm.failed_at && node == victim() ? swarm.failed_part : swarm.usual_part;
    for (size_t i = 0; i < part->ranks.count; i++) {
        SeenRank *rank = part->ranks.items[i];
        rank->rank = node->order->first_rank + (int)i;
        SET_KNOWN(rank->local_rank, (int)i);
        SET_KNOWN(rank->node, node->order->node_rank);
        text_set(&rank->host, node->host);
    }
    tell(node, (JobEvent){EVENT_CAPTURED, .captured = {id, model_ref(part), take_sample(node)}});
}

static void stop_ranks(LightNode *node) {
    if (swarm.running == swarm.node_count - 1)
        announce("judged");
    AUTO_MODEL Sample *last = take_sample(node);
    Stopped *stopped = MODEL_NEW(Stopped);
    stopped->ranks = node->config.workers;
    value_assign(&StandingList_type, &stopped->standings, &last->standings);
    MODEL_REPLACE(node->order, NULL);
    if (--swarm.running == 0)
        swarm.started_at = swarm.failed_at = 0;
    tell(node, (JobEvent){EVENT_STOPPED, .stopped = stopped});
}

static void send_message(const LightNode *node, const Message *message) {
    Payload *payload = payload_new(message);
    link_send(node->link, payload);
    payload_release(payload);
}

static void carry_out(LightNode *node, const JobAction *action) {
    switch (action->type) {
    case ACTION_SEND:
        send_message(node, action->send.message);
        break;
    case ACTION_START:
        start_ranks(node, action->start);
        break;
    case ACTION_CAPTURE:
        capture_ranks(node, action->capture.id);
        break;
    case ACTION_KILL:
        stop_ranks(node);
        break;
    case ACTION_DROP:
    case ACTION_DIAL:
    case ACTION_EXIT:
        errx(1, "%s has left the job", node->host);
    default:
        break;
    }
}

/* Takes over what the event owns. */
static void tell(LightNode *node, JobEvent event) {
    AUTO(JobActions_release) JobActions actions = {0};
    member_step(node->member, (Moment){clock_now(), clock_wall_seconds()}, &event, &actions);
    for (size_t i = 0; i < actions.count; i++)
        carry_out(node, &actions.items[i]);
    JobEvent_release(&event);
}

static void call_leader(int rank) {
    struct sockaddr_in own = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + rank / LINKS_FOR_EACH_ADDRESS)}};
    struct sockaddr_in leader = {AF_INET, htons(swarm.port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&own, sizeof own) < 0 ||
        (connect(fd, (struct sockaddr *)&leader, sizeof leader) < 0 && errno != EINPROGRESS))
        err(1, "node %d cannot call the leader", rank);
    swarm.nodes[rank].link = link_to_leader(&swarm.links, fd);
    swarm.nodes[rank].link->peer = rank;
}

static void on_opened(void *context, Link *link) {
    (void)context;
    LightNode *node = &swarm.nodes[link->peer];
    tell(node, (JobEvent){.type = EVENT_LINK_UP});
    /* Real nodes' ticks have nothing to do with one another. */
    Nanos phase = job_pulse_gap(&node->config) * (link->peer % 1000) / 1000;
    loop_set_timer(swarm.loop, &node->tick, clock_now() + phase, on_tick, node);
}

static void on_received(void *context, Link *link, Message *message) {
    (void)context;
    tell(&swarm.nodes[link->peer], (JobEvent){EVENT_MESSAGE, .received.message = model_ref(message)});
}

static void on_ended(void *context, Link *link, const char *reason) {
    (void)context;
    errx(1, "node %d has lost the leader: %s", link->peer, reason);
}

static void on_input(void *context, uint32_t events) {
    (void)context;
    (void)events;
    char line[64];
    if (read(STDIN_FILENO, line, sizeof line) <= 0)
        _exit(0);
    swarm.failed_at = clock_now();
    tell(victim(), (JobEvent){EVENT_RANK_ENDED, .rank_ended = {.badly = true, .signal = SIGKILL}});
}

static Snapshot *load_part(const char *path) {
    AUTO_BUFFER Buffer text = {0};
    Error error = {"it cannot be read"};
    Snapshot *part =
        file_read(path, SIZE_MAX, &text) == 0 ? MODEL_DECODE(Snapshot, text.data, text.length, &error) : NULL;
    if (!part)
        errx(1, "%s: %s", path, error.text);
    return part;
}

static int parse_number(const char *text, int least, int most) {
    int64_t number;
    if (text_parse_integer(text, least, most, &number) < 0)
        errx(2, "'%s' is no number from %d to %d", text, least, most);
    return (int)number;
}

static void make_nodes(void) {
    swarm.nodes = xcalloc((size_t)swarm.node_count, sizeof *swarm.nodes);
    for (int rank = 1; rank < swarm.node_count; rank++) {
        LightNode *node = &swarm.nodes[rank];
        (void)snprintf(node->host, sizeof node->host, "node%d", rank);
        node->config = (JobConfig){.run_id = "none",
                                   .host = node->host,
                                   .workers = (int)swarm.usual_part->ranks.count,
                                   .min_nodes = swarm.node_count,
                                   .max_nodes = swarm.node_count,
                                   .node_rank = rank,
                                   .node_timeout = 30 * SECOND,
                                   .stall_after = DURATION_AUTO,
                                   .stop_signal = SIGTERM,
                                   .grace = 5 * SECOND,
                                   .max_restarts = 1};
        node->member = member_new(&node->config, rank, clock_now());
    }
}

int main(int argc, char **argv) {
    static const LinkCallbacks callbacks = {.opened = on_opened, .received = on_received, .ended = on_ended};
    if (argc != 5)
        errx(2, "usage: swarm PORT NODES USUAL_PART FAILED_PART");
    swarm.port = parse_number(argv[1], 1, UINT16_MAX);
    swarm.node_count = parse_number(argv[2], 2, MAX_NODES);
    swarm.usual_part = load_part(argv[3]);
    swarm.failed_part = load_part(argv[4]);
    make_nodes();

    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
    Watch input = {0};
    if (loop_new(&swarm.loop) < 0 ||
        loop_watch(swarm.loop, &input, STDIN_FILENO, EPOLLIN, on_input, NULL) < 0)
        errx(1, "cannot watch the input, which must be a pipe");
    links_init(&swarm.links, swarm.loop, &callbacks, NULL);
    /* Every node is sent the same incident, which lists every rank. */
    static const Type *const recurring[] = {&IncidentList_type, NULL};
    swarm.links.memo.lists = recurring;
    if (credentials_init(&swarm.links.credentials, getenv("HEELER_TOKEN"), false) < 0)
        errx(1, "cannot use the token");

    announce("calling");
    for (;;) {
        while (swarm.called < swarm.node_count - 1 && swarm.links.stranger_count < MOST_CALLING)
            call_leader(++swarm.called);
        loop_run_once(swarm.loop, NEVER);
    }
}
