#include "node/cluster/cluster.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/say.h"
#include "node/cluster/dialer.h"
#include "node/cluster/envoys.h"
#include "node/cluster/listener.h"
#include "node/cluster/parting.h"
#include "node/cluster/role.h"
#include "node/cluster/scouts.h"
#include "node/cluster/signpost.h"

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
    Role role; /* as it was at the start */
    bool leads;
    Seat seat;           /* the leader's */
    bool has_met_leader; /* that proved the secret */

    Nanos opened;
    Timer timer;
    Lookup *lookup;
    AddressList addresses; /* of the config's host */
    Error unresolved;      /* empty until a lookup of it has failed */

    Listener *listener;
    int port;         /* on which that listens */
    char *listens_at; /* NULL for every address */
    Envoys *envoys;
    Scouts *scouts;
    Signpost *signpost;

    Link **members; /* by ascending peer number */
    size_t member_count;
    size_t member_capacity;
    int last_peer;
    unsigned refusals_told; /* a bit for each HandshakeResult */

    Dialer *dialer;
    Link *leader;
    bool is_led; /* a leader has spoken over that */
    bool was_ever_led;
    bool may_lead;
};

static const char *endpoint_host(const Cluster *cluster) {
    return text_or(cluster->config->host, "127.0.0.1");
}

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
    if (link == cluster->leader) {
        cluster->leader = NULL;
        cluster->is_led = false;
    }
}

static void on_foreign(void *context, int fd) {
    const Cluster *cluster = context;
    if (cluster->leads)
        cluster->callbacks->store_client(cluster->context, fd);
    else
        close(fd);
}

static void refer(Cluster *cluster, Link *link) {
    if (!cluster->config->job_name || !link->handshake.receiving.keyed)
        return;
    AUTO(Message_release)
    Message referral = cluster->callbacks->refer(cluster->context,
                                                 cluster->is_led || cluster->leads ? &cluster->seat : NULL);
    Payload *payload = payload_new(&referral);
    link_send(link, payload);
    payload_release(payload);
}

static void close_port(Cluster *cluster) {
    listener_free(cluster->listener);
    cluster->listener = NULL;
    cluster->port = 0;
    free(cluster->listens_at);
    cluster->listens_at = NULL;
}

/* Where it would lead as an heir. With other endpoints that is the job's port, at which a new node can find
 * it under any of its addresses. */
static void open_own_port(Cluster *cluster) {
    const ClusterConfig *config = cluster->config;
    if (cluster->listener || !config->job_name || !cluster_is_proven(cluster, PEER_LEADER))
        return;
    AUTO_FREE char *host = cluster_own_host(cluster);
    AddressList own;
    int fd = config->other_hosts ? address_listen(NULL, config->port) : -1;
    if (fd < 0 && host && address_parse(host, 0, &own) && (fd = address_listen(&own.items[0], 0)) >= 0)
        cluster->listens_at = xstrdup(host);
    if (fd < 0 && (fd = address_listen(NULL, 0)) < 0)
        return;
    cluster->port = socket_port(fd);
    cluster->listener = listener_new(&cluster->links, fd);
}

/* Only the leader knows whether the job may restart, and so whether it names heirs. An earlier one may have
 * named this node. */
static void close_needless_port(Cluster *cluster, const WelcomeMessage *welcome) {
    bool has_heirs = welcome->restarts->max_restarts > 0 && welcome->node_timeout > 0;
    if (!has_heirs && !cluster->role.leads && !cluster->was_ever_led)
        close_port(cluster);
}

static void on_opened(void *context, Link *link) {
    Cluster *cluster = context;
    if (link == cluster->leader) {
        link->peer = PEER_LEADER;
        cluster->has_met_leader |= link->handshake.receiving.keyed;
        cluster->links.credentials.has_met_leader = cluster->has_met_leader;
        signpost_rest(cluster->signpost);
        dialer_stop(cluster->dialer);
        open_own_port(cluster);
        cluster->callbacks->connected(cluster->context);
        return;
    }
    if (!cluster->leads) {
        refer(cluster, link);
        parting_say(link, false);
        return;
    }
    link->peer = ++cluster->last_peer;
    cluster->members =
        xgrow(cluster->members, &cluster->member_capacity, cluster->member_count + 1, sizeof(Link *));
    cluster->members[cluster->member_count++] = link;
}

static void on_received(void *context, Link *link, Message *message) {
    Cluster *cluster = context;
    if (message->type == MESSAGE_PARTING) {
        forget_link(cluster, link);
        link_drop(link);
        cluster->callbacks->closed(cluster->context, link->peer, "its connection closed",
                                   message->parting.exits ? DEPARTURE_FAREWELL : DEPARTURE_GAVE_UP);
        return;
    }
    if (message->type == MESSAGE_SEEK) {
        refer(cluster, link);
        return;
    }
    if (link == cluster->leader && message->type == MESSAGE_WELCOME)
        close_needless_port(cluster, &message->welcome);
    cluster->is_led |= link == cluster->leader && message->type != MESSAGE_REDIRECT;
    cluster->was_ever_led |= cluster->is_led;
    cluster->callbacks->received(cluster->context, link->peer, message);
}

static void on_answered(void *context, Message *answer) {
    Cluster *cluster = context;
    if (cluster->config->token_is_exposed)
        return;
    if (answer->type == MESSAGE_REDIRECT || answer->type == MESSAGE_CLAIM)
        cluster->callbacks->received(cluster->context, PEER_CALLED, answer);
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
        cluster->callbacks->closed(cluster->context, link->peer, reason, parting_read_end(link));
    else if (link->accepted && cluster->leads)
        tell_of_refusal(cluster, link);
    else if (!link->accepted)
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
    cluster->leads = cluster->role.leads;
    close_port(cluster);
    cluster->port = cluster->role.port;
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
    /* While the endpoint's name did not resolve, it may have found the leader in another way. */
    if (cluster->was_ever_led)
        return;
    if (cluster->leader) {
        loop_set_timer(cluster->loop, &cluster->timer, now + PORT_RETRY_DELAY, take_role, cluster);
        return;
    }
    close_port(cluster);
    int result = role_take(cluster->config, &cluster->addresses, &cluster->role, &error);
    if (cluster->role.leads) {
        cluster_drop(cluster, PEER_LEADER);
        cluster_turn_to(cluster, &(Seat){0});
    }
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
    if (!cluster->may_lead || !seat_is_endpoint(&cluster->seat) || !cluster->role.found_port_taken ||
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
    if (addresses->count == 0 && !cluster->was_ever_led && !config->alone &&
        config->leadership == LEADS_IF_LOCAL && !host_names_this_machine(config->host))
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
    if (config->job_name)
        cluster->signpost = signpost_open(loop, config->job_name, callbacks->rumour, context);
    loop_set_timer(loop, &cluster->timer, 0, begin, cluster);
    return cluster;
}

void cluster_turn_to(Cluster *cluster, const Seat *seat) {
    if (value_equal(&Seat_type, &cluster->seat, seat))
        return;
    cluster_drop(cluster, PEER_LEADER);
    dialer_free(cluster->dialer);
    cluster->dialer = NULL;
    value_assign(&Seat_type, &cluster->seat, seat);
}

void cluster_stand(Cluster *cluster, const Seat *seat) {
    cluster_drop(cluster, PEER_LEADER);
    cluster_turn_to(cluster, cluster->role.leads ? &(Seat){0} : seat);
    cluster->leads = true;
    cluster->links.credentials.has_met_leader = false; /* which is no demand on its own members */
}

void cluster_resign(Cluster *cluster) {
    while (cluster->member_count > 0)
        cluster_drop(cluster, cluster->members[cluster->member_count - 1]->peer);
    cluster->leads = false;
    cluster->links.credentials.has_met_leader = cluster->has_met_leader = true;
}

bool cluster_has_endpoint(const Cluster *cluster) {
    return cluster->role.leads;
}

Seat cluster_own_seat(const Cluster *cluster) {
    if (!cluster->config->job_name)
        return (Seat){0};
    return (Seat){cluster->listens_at ? xstrdup(cluster->listens_at) : cluster_own_host(cluster),
                  MAX(cluster->port, 0)};
}

int cluster_members_port(const Cluster *cluster, int peer) {
    const Link *link = find_link(cluster, peer);
    return !link ? 0 : link->accepted ? ntohs(link->origin.v4.sin_port) : MAX(socket_port(link->fd), 0);
}

void cluster_call(Cluster *cluster, const SeatList *seats, Message *message) {
    if (message->type == MESSAGE_SEEK) {
        if (!cluster->scouts)
            cluster->scouts =
                scouts_new(cluster->loop, &cluster->links.credentials, cluster->config, on_answered, cluster);
        scouts_send(cluster->scouts);
        return;
    }
    if (!cluster->envoys)
        cluster->envoys = envoys_new(cluster->loop, &cluster->links.credentials, endpoint_host(cluster),
                                     cluster->config->port, on_answered, cluster);
    envoys_send(cluster->envoys, seats, message);
}

void cluster_post_seat(Cluster *cluster, const Seat *seat) {
    if (seat_is_endpoint(seat))
        signpost_rest(cluster->signpost);
    else
        signpost_write(cluster->signpost, seat);
}

void cluster_dial(Cluster *cluster) {
    static const DialerCallbacks callbacks = {on_dialed, on_unanswered, fail};
    if (!cluster->dialer)
        cluster->dialer =
            dialer_new(cluster->loop, text_or(cluster->seat.host, endpoint_host(cluster)),
                       cluster->seat.port ? cluster->seat.port : cluster->config->port, &callbacks, cluster);
    signpost_read(cluster->signpost);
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
    if (peer == PEER_CALLED) /* no other answer is passed on */
        return true;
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
    parting_say(link, false);
}

const char *cluster_master_address(const Cluster *cluster) {
    if (cluster->leads && cluster->role.leads)
        return cluster->role.master_address;
    return text_or(cluster->seat.host, endpoint_host(cluster));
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
        return cluster->port;
    AUTO_CLOSE int fd = address_listen(NULL, 0);
    return fd < 0 ? fd : socket_port(fd);
}

void cluster_close(Cluster *cluster) {
    if (!cluster)
        return;
    loop_cancel_timer(cluster->loop, &cluster->timer);
    lookup_cancel(cluster->lookup);
    dialer_free(cluster->dialer);
    close_port(cluster);
    for (size_t i = 0; i < cluster->member_count; i++)
        parting_say(cluster->members[i], true);
    if (cluster->leader)
        parting_say(cluster->leader, true);
    signpost_close(cluster->signpost);
    links_close(&cluster->links);
    envoys_free(cluster->envoys);
    scouts_free(cluster->scouts);
    Seat_release(&cluster->seat);
    free(cluster->members);
    free(cluster);
}
