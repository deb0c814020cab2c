#include "node/cluster/cluster.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/say.h"
#include "node/cluster/dialer.h"
#include "node/cluster/listener.h"
#include "node/cluster/role.h"

#define LOOKUP_RETRY_DELAY (500 * MILLISECOND)
/* A leader that was killed holds its port until it has ended its ranks. */
#define PORT_PATIENCE (2 * SECOND)
#define PORT_RETRY_DELAY (20 * MILLISECOND)

struct Cluster {
    Loop *loop;
    const ClusterConfig *config;
    const ClusterCallbacks *callbacks;
    void *context;
    Links links;
    Role role;

    Nanos opened;
    Timer timer;
    Lookup *lookup;
    AddressList addresses; /* of the config's host */
    Error unresolved;      /* empty until a lookup of it has failed */

    Listener *listener;
    Link **members; /* by ascending peer number */
    size_t member_count;
    size_t member_capacity;
    int last_peer;
    unsigned refusals_told; /* a bit for each HandshakeResult */

    Dialer *dialer;
    Link *leader;
    bool may_lead;
};

static int compare_peer(const void *peer, const void *member) {
    int wanted = *(const int *)peer;
    int found = (*(Link *const *)member)->peer;
    return (wanted > found) - (wanted < found);
}

static Link **find_member(const Cluster *cluster, int peer) {
    if (cluster->member_count == 0)
        return NULL;
    /* Peers are numbered as they come, so unless some have gone this needs no search. */
    if (peer > 0 && (size_t)peer <= cluster->member_count && cluster->members[peer - 1]->peer == peer)
        return &cluster->members[peer - 1];
    return bsearch(&peer, cluster->members, cluster->member_count, sizeof(Link *), compare_peer);
}

static Link *find_link(const Cluster *cluster, int peer) {
    if (peer == PEER_LEADER)
        return cluster->leader;
    Link **member = find_member(cluster, peer);
    return member ? *member : NULL;
}

static void forget_link(Cluster *cluster, const Link *link) {
    Link **member = find_member(cluster, link->peer);
    if (member) {
        cluster->member_count--;
        memmove(member, member + 1,
                (size_t)(cluster->members + cluster->member_count - member) * sizeof(Link *));
    }
    if (link == cluster->leader)
        cluster->leader = NULL;
}

static void on_foreign(void *context, int fd) {
    const Cluster *cluster = context;
    cluster->callbacks->store_client(cluster->context, fd);
}

static void on_opened(void *context, Link *link) {
    Cluster *cluster = context;
    if (link == cluster->leader) {
        link->peer = PEER_LEADER;
        cluster->links.credentials.has_met_leader |= link->handshake.receiving.keyed;
        dialer_stop(cluster->dialer);
        cluster->callbacks->connected(cluster->context);
        return;
    }
    link->peer = ++cluster->last_peer;
    cluster->members =
        xgrow(cluster->members, &cluster->member_capacity, cluster->member_count + 1, sizeof(Link *));
    cluster->members[cluster->member_count++] = link;
}

static void on_received(void *context, Link *link, Message *message) {
    const Cluster *cluster = context;
    cluster->callbacks->received(cluster->context, link->peer, message);
}

/* Once for each cause, so that callers cannot flood the console. */
static void tell_of_refusal(Cluster *cluster, const Link *link) {
    static const char *const causes[] = {
        [HANDSHAKE_OTHER_VERSION] = "it speaks another version of heeler's protocol",
        [HANDSHAKE_LEADER_ALONE] = "this job has one node (--nnodes)",
        [HANDSHAKE_ONLY_LEADER_HAS_TOKEN] = "it has no token",
        [HANDSHAKE_ONLY_MEMBER_HAS_TOKEN] = "it has a token, and this node has none",
        [HANDSHAKE_WRONG_TOKEN] = "its token is wrong",
    };
    if (!causes[link->outcome] || cluster->refusals_told & 1U << link->outcome)
        return;
    cluster->refusals_told |= 1U << link->outcome;
    say("turned away a node at %s: %s", address_text(&link->origin).text, causes[link->outcome]);
}

static void on_ended(void *context, Link *link, const char *reason) {
    Cluster *cluster = context;
    forget_link(cluster, link);
    if (link->peer != 0)
        cluster->callbacks->closed(cluster->context, link->peer, reason);
    else if (cluster->role.leads)
        tell_of_refusal(cluster, link);
    else
        dialer_rebuffed(cluster->dialer, link);
}

static void on_dialed(void *context, int fd) {
    Cluster *cluster = context;
    cluster->leader = link_to_leader(&cluster->links, fd);
}

static void fail(void *context, const char *reason) {
    const Cluster *cluster = context;
    cluster->callbacks->failed(cluster->context, reason);
}

static void announce_role(Cluster *cluster) {
    const ClusterConfig *config = cluster->config;
    if (cluster->role.fd >= 0)
        cluster->listener = listener_new(&cluster->links, fd_take(&cluster->role.fd));
    if (cluster->role.leads && config->token_is_optional && !config->token_is_exposed)
        say("this job was given no token, so its nodes know each other by ~/.heeler/token where they share "
            "it");
    else if (cluster->role.leads && !config->alone && (!config->token || config->token_is_exposed))
        say("warning: this job has no token, and cannot keep one in a home folder, so anyone who reaches "
            "port %d can join or stop it; see --token-file",
            cluster->role.port);
    cluster->callbacks->ready(cluster->context, cluster->role.leads);
}

static void take_role(void *context) {
    Cluster *cluster = context;
    Nanos now = clock_now();
    Error error;
    int result = role_take(cluster->config, &cluster->addresses, &cluster->role, &error);
    if (result == -EADDRINUSE && !cluster->config->alone && now < cluster->opened + PORT_PATIENCE)
        loop_set_timer(cluster->loop, &cluster->timer, now + PORT_RETRY_DELAY, take_role, cluster);
    else if (result < 0)
        fail(cluster, error.text);
    else
        announce_role(cluster);
}

static bool on_unanswered(void *context) {
    Cluster *cluster = context;
    Error error;
    if (!cluster->may_lead || !cluster->role.found_port_taken ||
        role_take(cluster->config, &cluster->addresses, &cluster->role, &error) < 0 || !cluster->role.leads)
        return true;
    announce_role(cluster);
    return false;
}

static void look_up_host(void *context);

/* Kubernetes publishes a pod's name some time after it starts, and the name may turn out to be this node's.
 */
static void on_host_unresolved(Cluster *cluster, const char *problem) {
    const ClusterConfig *config = cluster->config;
    Nanos now = clock_now();
    Error error;
    error_set(&error, 0, "cannot reach the leader at %s: that name does not resolve here (%s)",
              endpoint_text(config->host, config->port).text, problem);
    if (config->join_timeout > 0 && now - cluster->opened >= config->join_timeout) {
        fail(cluster, error.text);
        return;
    }
    if (!cluster->unresolved.text[0])
        say("%s; still trying", error.text);
    cluster->unresolved = error;
    loop_set_timer(cluster->loop, &cluster->timer, now + LOOKUP_RETRY_DELAY, look_up_host, cluster);
}

static void on_host_resolved(void *context, const AddressList *addresses) {
    Cluster *cluster = context;
    const ClusterConfig *config = cluster->config;
    cluster->lookup = NULL;
    cluster->addresses = *addresses;
    if (addresses->count == 0 && !config->alone && config->leadership == LEADS_IF_LOCAL &&
        !host_names_this_machine(config->host))
        on_host_unresolved(cluster, addresses->problem);
    else
        take_role(cluster);
}

static void look_up_host(void *context) {
    Cluster *cluster = context;
    const ClusterConfig *config = cluster->config;
    cluster->lookup = lookup_start(cluster->loop, config->host, config->port, on_host_resolved, cluster);
}

static void begin(void *context) {
    Cluster *cluster = context;
    const ClusterConfig *config = cluster->config;
    int result = credentials_init(&cluster->links.credentials, config->token, config->alone);
    cluster->links.credentials.is_optional = config->token_is_optional;
    if (result < 0)
        fail(cluster, "cannot use the token: libsodium did not start");
    else if (!config->host || config->leadership == LEADS_NEVER ||
             address_parse(config->host, config->port, &cluster->addresses))
        take_role(cluster);
    else
        look_up_host(cluster);
}

Cluster *cluster_open(Loop *loop, const ClusterConfig *config, const ClusterCallbacks *callbacks,
                      void *context) {
    static const LinkCallbacks link_callbacks = {on_foreign, on_opened, on_received, on_ended};
    Cluster *cluster = xmalloc(sizeof *cluster);
    *cluster = (Cluster){.loop = loop, .config = config, .callbacks = callbacks, .context = context};
    cluster->opened = clock_now();
    links_init(&cluster->links, loop, &link_callbacks, cluster);
    loop_set_timer(loop, &cluster->timer, 0, begin, cluster);
    return cluster;
}

void cluster_dial(Cluster *cluster) {
    static const DialerCallbacks callbacks = {on_dialed, on_unanswered, fail};
    if (!cluster->dialer)
        cluster->dialer = dialer_new(cluster->loop, cluster->role.master_address, cluster->config->port,
                                     &callbacks, cluster);
    cluster_drop(cluster, PEER_LEADER);
    cluster->may_lead = false;
    dialer_start(cluster->dialer);
}

void cluster_dial_or_lead(Cluster *cluster) {
    cluster_dial(cluster);
    cluster->may_lead = true;
}

const char *cluster_dial_problem(const Cluster *cluster) {
    if (cluster->dialer)
        return dialer_problem(cluster->dialer);
    return cluster->unresolved.text[0] ? cluster->unresolved.text : "the leader has not been called yet";
}

bool cluster_found_no_leader(Cluster *cluster) {
    return cluster->dialer && dialer_take_refusal(cluster->dialer);
}

bool cluster_is_proven(const Cluster *cluster, int peer) {
    const Link *link = find_link(cluster, peer);
    return link && link->handshake.receiving.keyed && !cluster->config->token_is_exposed;
}

void cluster_send_to_many(Cluster *cluster, const int *peers, size_t count, const Message *message) {
    Payload *payload = NULL;
    for (size_t i = 0; i < count; i++) {
        Link *link = find_link(cluster, peers[i]);
        if (!link)
            continue;
        if (!payload)
            payload = payload_new(message);
        link_send(link, payload);
    }
    payload_release(payload);
}

void cluster_send(Cluster *cluster, int peer, const Message *message) {
    cluster_send_to_many(cluster, &peer, 1, message);
}

void cluster_drop(Cluster *cluster, int peer) {
    if (peer == PEER_LEADER && cluster->dialer)
        dialer_stop(cluster->dialer);
    Link *link = find_link(cluster, peer);
    if (!link)
        return;
    forget_link(cluster, link);
    link_drop(link);
}

const char *cluster_master_address(const Cluster *cluster) {
    return cluster->role.master_address;
}

char *cluster_own_host(const Cluster *cluster) {
    Address own = {.v6 = {0}};
    if (cluster->config->local_address)
        return xstrdup(cluster->config->local_address);
    if (!cluster->leader || getsockname(cluster->leader->fd, &own.any, &(socklen_t){sizeof own}) < 0 ||
        address_is_loopback(&own))
        return NULL;
    return xstrdup(address_text(&own).text);
}

int cluster_store_port(Cluster *cluster, bool agent_store) {
    if (agent_store || (!cluster->listener && cluster->config->port != 0))
        return cluster->role.port;
    AUTO_CLOSE int fd = address_listen(NULL, 0);
    return fd < 0 ? fd : socket_port(fd);
}

void cluster_close(Cluster *cluster) {
    if (!cluster)
        return;
    loop_cancel_timer(cluster->loop, &cluster->timer);
    lookup_cancel(cluster->lookup);
    dialer_free(cluster->dialer);
    listener_free(cluster->listener);
    links_close(&cluster->links);
    free(cluster->members);
    free(cluster);
}
