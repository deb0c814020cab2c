/* The nodes that the leader knows, and their places in the job. */
#pragma once

#include "base/buffer.h"
#include "core/job/config.h"

/* A node that was the only culprit this often gives way to a spare. */
enum {
    BLAMES_TO_GIVE_WAY = 2
};

typedef struct {
    int peer;
    char *host;
    int64_t instance; /* the same when this agent comes back over a new link */
    int workers;
    Nanos timeout;   /* of silence; 0 for none */
    Nanos stop_time; /* that it needs to end its ranks, once it could know that it is lost */
    Nanos last_stop; /* that it takes beyond this, where it expects its loss to end the job */
    int node_rank;   /* asked for, or kept from the last attempt; -1 for none */
    int first_rank;
    Roll *roll; /* in place of those two, once another launcher has started ranks in this attempt */
    int blames;
    FailureCause blamed_for; /* in the last attempt, if it was */
    Nanos last_heard;
    Nanos asked; /* for a licence, on its own clock */
    Seat seat;
    int voter;             /* its number under the leader's charter, or 0 */
    bool is_direct;        /* no proxy is between, so an end of its link is its kernel's word */
    int rival_peer;        /* a newcomer that asked for this node's rank, or 0 */
    Nanos refuse_rival_at; /* if this node is heard then or later; 0 until it is heard at all */
    int signal;            /* that told it to leave */
    int dismissal;         /* the exit code with which it is sent away once the attempt has stopped, or 0 */
    MemoryGauge *memory;   /* from its last sample, or NULL */

    KeepStatus *kept;   /* its last word on kept state, or NULL */
    int64_t owed_fetch; /* these two are ids of directives, or 0 */
    int64_t owed_write;
    bool was_let_go;
    bool has_stashes;
    bool is_putting_back;

    bool contender; /* is such a newcomer, and holds no place until the holder is lost */
    bool accounted; /* it has come back from the last attempt of a leader that was lost */
    bool unproven;  /* it has shown no secret */
    bool tried;     /* it is no longer on trial */
    bool in_attempt;
    bool finished; /* its ranks all ended with 0 */
    bool stopped;  /* its tree is empty */
    bool leaving;
    bool has_check;
    bool owes_check;
    bool owes_snapshot;
    bool owes_recording;
    bool limited; /* a section with a limit is open on it */
    bool overdue; /* one is open well after its limit */
    int64_t progress;
    NameList faults; /* the specs that it asks for, until it is in an attempt */
} Node;

static inline bool node_holds(const Node *node, int rank) {
    return node->roll ? numbers_contain(&node->roll->ranks, rank)
                      : rank >= node->first_rank && rank < node->first_rank + node->workers;
}

/* Its GPU's or its own failure is enough by itself. */
static inline void node_blame(Node *node, FailureCause cause) {
    node->blames += cause == DUE_TO_GPU || cause == DUE_TO_NODE ? BLAMES_TO_GIVE_WAY : 1;
    node->blamed_for = cause ? cause : DUE_TO_UNKNOWN;
}

typedef struct {
    const JobConfig *config;
    Node **nodes; /* by ascending peer */
    size_t count;
    size_t capacity;
    Node **by_rank; /* where ranks are fixed, who holds each */
    int available;  /* nodes that could take part in an attempt */
    int unproven;
} Roster;

void roster_init(Roster *roster, const JobConfig *config);
void roster_release(Roster *roster);

/* Whether each node says which rank it has, as in torchrun's static form. */
bool roster_is_fixed(const Roster *roster);
int roster_nodes_needed(const Roster *roster);

Node *roster_find(const Roster *roster, int peer);

/* Searches the nodes from `first_peer` up. */
Node *roster_find_instance(const Roster *roster, int64_t instance, int first_peer);

/* Copies `node`, and takes what it owns. Where its fixed rank is held, it is added as a contender. */
Node *roster_add(Roster *roster, const Node *node);

/* Frees the node. A contender for its rank takes its place. */
void roster_remove(Roster *roster, Node *node);
void roster_mark_leaving(Roster *roster, Node *node, int signal);

typedef struct {
    int node_count;
    int64_t world_size;
} Lineup;

/* Chooses the next attempt's nodes, and sets their `in_attempt`, `node_rank` and `first_rank`. */
Lineup roster_choose(Roster *roster);

/* Why another node cannot have this one's rank. */
char *roster_describe_duplicate(const Node *holder);

/* Appends "node 2", "nodes 1,3-4" or "2 more nodes". */
void roster_describe_missing(const Roster *roster, Buffer *out);

/* Appends "2 of 4 here: gpu1, gpu2". */
void roster_describe_present(const Roster *roster, int wanted, Buffer *out);
