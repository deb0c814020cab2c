/* Connections between nodes: the handshake, then frames. Each is bounded in time until it has shown itself to
 * be a node's, and in memory always. */
#pragma once

#include <sys/queue.h>

#include "node/cluster/address.h"
#include "node/cluster/handshake.h"
#include "node/cluster/outbox.h"

typedef struct Link Link;
typedef TAILQ_HEAD(LinkList, Link) LinkList;

/* These run from the loop. After `ended` the link is no longer its owner's. */
typedef struct {
    void (*foreign)(void *context, int fd); /* an accepted connection that is not heeler's, still unread */
    void (*opened)(void *context, Link *link);
    void (*received)(void *context, Link *link, Message *message);
    void (*ended)(void *context, Link *link, const char *reason);
} LinkCallbacks;

typedef struct {
    Loop *loop;
    Credentials credentials;
    const LinkCallbacks *callbacks;
    void *context;
    LinkList strangers; /* links that have brought no message yet, oldest first */
    size_t stranger_count;
    LinkList known;
    size_t known_count;
    Memo memo;
} Links;

typedef enum {
    LINK_SORTING,
    LINK_GREETING,
    LINK_OPEN,
    LINK_BROKEN, /* and its owner has yet to hear */
    LINK_CLOSING
} LinkState;

struct Link {
    int fd;
    Address origin;          /* of one that was accepted */
    int peer;                /* the owner's number for it */
    HandshakeResult outcome; /* of the handshake */
    Handshake handshake;
    bool hung_up; /* the other end closed it */

    Links *links;
    TAILQ_ENTRY(Link) entry;
    LinkState state;
    bool accepted;
    bool known;
    bool half_closed;
    const char *breakage;
    Nanos since; /* it was made, or began to close */
    Buffer inbox;
    Outbox outbox;
    Watch watch;
    Timer timer;
};

void links_init(Links *links, Loop *loop, const LinkCallbacks *callbacks, void *context);

/* Closes the oldest stranger, if it has had time enough to speak. */
bool links_evict_stranger(Links *links);

/* Sends what is queued, for two seconds at most, and frees every link. */
void links_close(Links *links);

/* These take a connected, non-blocking socket. */
void link_accept(Links *links, int fd, const Address *origin);
Link *link_to_leader(Links *links, int fd);

void link_send(Link *link, Payload *payload);

/* Gives the link up. It closes once what is queued has arrived, or after two seconds. */
void link_drop(Link *link);
