/* The job's one port: it carries messages between the leader and the other nodes, and the store's clients. */
#pragma once

#include "base/loop.h"
#include "model/message.h"
#include "node/cluster/config.h"

/* On the leader, each link that is let in gets a new peer number from 1 up. Elsewhere the one peer is: */
enum {
    PEER_LEADER = -1,
    PEER_CALLED = -2 /* whoever answers cluster_call() */
};

/* These run from the loop, never from inside a cluster_ call. */
typedef struct {
    void (*ready)(void *context, bool leads);
    void (*failed)(void *context, const char *reason); /* for good: the port is taken, the token is wrong */
    void (*store_client)(void *context, int fd);
    void (*connected)(void *context); /* cluster_dial() reached the leader */
    void (*received)(void *context, int peer, Message *message);
    /* Not after cluster_drop(). */
    void (*closed)(void *context, int peer, const char *reason, Departure departure);
    void (*rumour)(void *context, const Seat *seat);     /* the home folder says that a leader is there */
    Message (*refer)(void *context, const Seat *leader); /* see member_refer() */
} ClusterCallbacks;

typedef struct Cluster Cluster;

/* Finds out whether this node leads, and if so listens. `config` and `callbacks` outlive the result. */
Cluster *cluster_open(Loop *loop, const ClusterConfig *config, const ClusterCallbacks *callbacks,
                      void *context);

/* Where the leader is called from now on. That begins as the endpoint. */
void cluster_turn_to(Cluster *cluster, const Seat *seat);

/* Leads at its own port, which others know as that seat. */
void cluster_stand(Cluster *cluster, const Seat *seat);

/* Closes the members' links. Callers are then sent on to this node's leader. */
void cluster_resign(Cluster *cluster);

bool cluster_has_endpoint(const Cluster *cluster);

/* Where this node would lead, to release. It has no port if it cannot. */
Seat cluster_own_seat(const Cluster *cluster);

/* The port at the member's end of a link, as this end sees it. A proxy changes it. */
int cluster_members_port(const Cluster *cluster, int peer);

/* See envoys_send(). MESSAGE_SEEK needs no seats, and goes to the other endpoints. */
void cluster_call(Cluster *cluster, const SeatList *seats, Message *message);

/* Keeps this leader's seat in the home folder, unless it is the endpoint. */
void cluster_post_seat(Cluster *cluster, const Seat *seat);

/* Keeps trying to reach the leader until it does. */
void cluster_dial(Cluster *cluster);

/* The same, but where it found the port of its own host taken and that comes free, `ready` is called again
 * and this node leads. The holder may have been a leader on its way out. */
void cluster_dial_or_lead(Cluster *cluster);

/* Why the leader has not been reached yet, and the likely cause, in a sentence that names its address. */
const char *cluster_dial_problem(const Cluster *cluster);

/* Whether the leader's host has said, since this was last asked, that nobody listens on the port. */
bool cluster_found_no_leader(Cluster *cluster);

/* Whether the peer has shown that it knows the token. */
bool cluster_is_proven(const Cluster *cluster, int peer);

/* Messages arrive in order. Those for a peer that has gone are dropped. */
void cluster_send(Cluster *cluster, int peer, const Message *message);
void cluster_send_to_many(Cluster *cluster, const int *peers, size_t count, const Message *message);

/* Closes the link, after sending what it can of the messages that are queued. */
void cluster_drop(Cluster *cluster, int peer);

/* MASTER_ADDR for this node's workers. */
const char *cluster_master_address(const Cluster *cluster);

/* How other nodes can reach this one, to free. NULL where that is as they reach the leader. */
char *cluster_own_host(const Cluster *cluster);

/* On the leader, MASTER_PORT: the job's own port where heeler hosts the store, and otherwise a free one. */
int cluster_store_port(Cluster *cluster, bool agent_store);

/* Sends what is queued, for two seconds at most, and frees everything. Accepts NULL. */
void cluster_close(Cluster *cluster);
