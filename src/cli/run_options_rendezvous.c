/* Maps torchrun's forms of rendezvous (standalone, static and c10d) onto heeler's one: a leader at an
 * address. */
#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/text.h"
#include "cli/run_settings.h"
#include "node/cluster/address.h"
#include "node/cluster/host_list.h"
#include "node/cluster/scheduler.h"

/* torchrun's defaults. */
#define STATIC_JOIN_TIMEOUT (900 * SECOND)
#define DYNAMIC_JOIN_TIMEOUT (600 * SECOND)
#define KEEP_ALIVE_INTERVAL (5 * SECOND)
enum {
    STATIC_PORT = 29500,
    DYNAMIC_PORT = 29400,
    KEEP_ALIVE_ATTEMPTS = 3
};

#define NODE_TIMEOUT (30 * SECOND)

void rendezvous_init(Rendezvous *rendezvous) {
    *rendezvous = (Rendezvous){
        .min_nodes = NOT_GIVEN,
        .max_nodes = NOT_GIVEN,
        .node_rank = NOT_GIVEN,
        .master_port = NOT_GIVEN,
        .endpoint_port = NOT_GIVEN,
        .leadership = LEADS_IF_LOCAL,
        .timeout = NOT_GIVEN,
        .join_timeout = NOT_GIVEN,
        .keep_alive_interval = KEEP_ALIVE_INTERVAL,
        .keep_alive_attempts = KEEP_ALIVE_ATTEMPTS,
    };
}

static int64_t given_or(int64_t value, int64_t fallback) {
    return value == NOT_GIVEN ? fallback : value;
}

/* A watched command needs the usual port for itself. */
static int own_port(const Settings *settings, int usual) {
    return settings->watches ? scheduler_port_beside(usual) : usual;
}

static char *random_uuid(void) {
    /* It need only differ from other jobs', so it does without a random source where there is none. */
    uint32_t words[4] = {(uint32_t)clock_wall_seconds(), (uint32_t)clock_now(), 0, (uint32_t)getpid()};
    (void)!getrandom(words, sizeof words, GRND_NONBLOCK);
    return xformat("%08x-%04x-4%03x-%04x-%04x%08x", words[0], words[1] >> 16, words[1] & 0xfff,
                   words[2] >> 18 | 0x8000, words[2] & 0xffff, words[3]);
}

static int resolve_standalone(Settings *settings, Error *error) {
    const Rendezvous *given = &settings->rendezvous;
    AgentConfig *config = settings->config;
    if (given->min_nodes > 1)
        return error_set(error, -EINVAL, "--standalone is for one node, but --nnodes asks for %d",
                         given->min_nodes);
    config->job.min_nodes = config->job.max_nodes = 1;
    config->job.node_rank = 0;
    if (given->standalone || !given->run_id)
        config->job.run_id = settings_keep(settings, random_uuid());
    config->cluster.leadership = LEADS_ALWAYS;
    return 0;
}

static int resolve_static(Settings *settings, Error *error) {
    const Rendezvous *given = &settings->rendezvous;
    JobConfig *job = &settings->config->job;
    ClusterConfig *cluster = &settings->config->cluster;
    if (cluster->other_hosts)
        return error_set(error, -EINVAL,
                         "several hosts in --rdzv-endpoint need --rdzv-backend c10d, since no other node "
                         "takes over in the static form");
    job->min_nodes = job->max_nodes;
    job->node_rank = (int)given_or(given->node_rank, 0);
    if (job->node_rank >= job->max_nodes)
        return error_set(error, -EINVAL, "--node-rank is %d, but with --nnodes %d the last is %d",
                         job->node_rank, job->max_nodes, job->max_nodes - 1);
    cluster->host = given->endpoint_host ? given->endpoint_host : given->master_address;
    int64_t port = given_or(given->master_port, job->max_nodes > 1 ? own_port(settings, STATIC_PORT) : 0);
    cluster->port = (int)given_or(given->endpoint_port, port);
    cluster->leadership = job->node_rank == 0 ? LEADS_ALWAYS : LEADS_NEVER;
    return 0;
}

static void resolve_dynamic(Settings *settings) {
    const Rendezvous *given = &settings->rendezvous;
    JobConfig *job = &settings->config->job;
    ClusterConfig *cluster = &settings->config->cluster;
    job->node_rank = -1;
    cluster->host = given->endpoint_host;
    cluster->port =
        (int)given_or(given->endpoint_port, job->max_nodes > 1 ? own_port(settings, DYNAMIC_PORT) : 0);
    /* Nobody could find a leader on a free port, so this node is it. */
    cluster->leadership = cluster->port == 0 ? LEADS_ALWAYS : given->leadership;
}

static void resolve_timeouts(const Rendezvous *given, JobConfig *job) {
    Nanos usual = given->dynamic ? DYNAMIC_JOIN_TIMEOUT : STATIC_JOIN_TIMEOUT;
    job->join_timeout = given->dynamic ? given_or(given->join_timeout, given_or(given->timeout, usual))
                                       : given_or(given->timeout, given_or(given->join_timeout, usual));
    /* People raise the keep-alive keys to ride out a poor network, so they may only lengthen the limit. */
    Nanos interval = MIN(given->keep_alive_interval, DURATION_MAX / given->keep_alive_attempts);
    job->node_timeout = given_or(job->node_timeout, MAX(NODE_TIMEOUT, interval * given->keep_alive_attempts));
}

/* A user who names another host than the scheduler's knows where task 0 is. */
static int choose_node_rank(const Rendezvous *given, const SchedulerPlacement *place) {
    const char *host = given->endpoint_host ? given->endpoint_host : given->master_address;
    size_t length = strlen(place->host);
    bool is_same_host = !host || (text_starts_with(host, place->host) && strchr(".", host[length]));
    int rank = (int)given_or(given->node_rank, place->task);
    return rank == place->task && is_same_host ? place->node_rank : rank;
}

/* Neighbours tend to be lost together, so these are spread over the list. */
static const char *choose_other_hosts(Settings *settings, const SchedulerPlacement *place) {
    AUTO_BUFFER Buffer hosts = {0};
    AUTO_BUFFER Buffer last = {0};
    int others = place->nodes - 1;
    while (others > 0 && host_list_at(place->hosts, (size_t)others, &last) < 0)
        others--; /* a host may have several tasks */
    int count = MIN(others, MAX_OTHER_HOSTS);
    for (int i = 0; i < count; i++) {
        AUTO_BUFFER Buffer host = {0};
        int index = 1 + i * others / count;
        if (host_list_at(place->hosts, (size_t)index, &host) == 0)
            buffer_printf(&hosts, "%s%s", hosts.length ? "," : "", host.data);
    }
    return hosts.length ? settings_keep(settings, xstrdup(hosts.data)) : NULL;
}

/* Fills in what the user left out. */
static int ask_scheduler(Settings *settings, Error *error) {
    Rendezvous *given = &settings->rendezvous;
    bool alone = given->standalone || given_or(given->endpoint_port, given->master_port) == 0;
    SchedulerPlacement place;
    int result = scheduler_place(alone ? 1 : (int)given_or(given->max_nodes, 0), &place, error);
    JobConfig *job = &settings->config->job;
    job->warning_signals = place.warning_signals & ~job->handled_signals;
    if (result < 0 || !place.scheduler)
        return result;
    given->node_rank = choose_node_rank(given, &place);
    job->shares_console = settings->watches && place.joins_output;
    const char **host = given->dynamic ? &given->endpoint_host : &given->master_address;
    bool has_host = *host || given->endpoint_host;
    /* Such a command is complete for torchrun, so it keeps torchrun's port and id. */
    if (has_host && given->max_nodes != NOT_GIVEN)
        return 0;
    if (!has_host && !place.host[0])
        return error_set(error, -EINVAL, "%s does not say where node 0 is; give %s", place.scheduler,
                         given->dynamic ? "--rdzv-endpoint" : "--master-addr");
    if (!has_host)
        *host = settings_keep(settings, xstrdup(place.host));
    /* The port and the id are then this job's alone, so it can have that port on every host. */
    if (!has_host && given->dynamic && place.hosts) {
        settings->config->cluster.other_hosts = choose_other_hosts(settings, &place);
        job->has_no_other_nodes = true;
    }
    int *port = given->dynamic ? &given->endpoint_port : &given->master_port;
    *port = (int)given_or(*port, own_port(settings, place.port));
    given->min_nodes = (int)given_or(given->min_nodes, place.nodes);
    given->max_nodes = place.nodes;
    if (!given->run_id && place.run_id[0])
        given->run_id = settings_keep(settings, xstrdup(place.run_id));
    return 0;
}

/* Jobs on different machines may share a home folder, and each meet on its own loopback. */
static char *name_job(const JobConfig *job, const ClusterConfig *cluster) {
    AddressList addresses;
    char own[HOST_SIZE] = "";
    if (!cluster->host ||
        (address_parse(cluster->host, 0, &addresses) && address_is_loopback(addresses.items)))
        gethostname(own, sizeof own - 1);
    return xformat("%s %d %d:%d %s", own[0] ? own : text_or(cluster->host, ""), cluster->port, job->min_nodes,
                   job->max_nodes, job->run_id);
}

int rendezvous_resolve(Settings *settings, Error *error) {
    if (ask_scheduler(settings, error) < 0)
        return -EINVAL;
    const Rendezvous *given = &settings->rendezvous;
    AgentConfig *config = settings->config;
    JobConfig *job = &config->job;
    job->min_nodes = (int)given_or(given->min_nodes, 1);
    job->max_nodes = (int)given_or(given->max_nodes, 1);
    job->run_id = given->run_id ? given->run_id : "none";
    resolve_timeouts(given, job);

    bool names_no_port = !given->endpoint_host && given->master_port == NOT_GIVEN;
    int result = 0;
    if (given->standalone || (!given->dynamic && names_no_port && job->max_nodes == 1))
        result = resolve_standalone(settings, error);
    else if (given->dynamic)
        resolve_dynamic(settings);
    else
        result = resolve_static(settings, error);
    if (result == 0 && config->cluster.port == 0 && job->min_nodes > 1)
        return error_set(error, -EINVAL,
                         "port 0 picks a free port, which the other nodes could not know; name one");
    config->cluster.join_timeout = job->join_timeout;
    config->cluster.alone = job->max_nodes == 1;
    if (job->node_rank < 0 && !config->cluster.alone && config->cluster.port)
        config->cluster.job_name = settings_keep(settings, name_job(job, &config->cluster));
    job->has_other_endpoints = config->cluster.job_name && config->cluster.other_hosts;
    return result;
}
