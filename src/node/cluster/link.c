#include "node/cluster/link.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/alloc.h"

#define STRANGER_TIMEOUT (30 * SECOND)
#define STRANGER_GRACE (2 * SECOND)
#define CROWD_PATIENCE (2 * SECOND)
#define CLOSE_TIMEOUT (2 * SECOND)
#define CLOSE_INTERVAL (2 * MILLISECOND)

enum {
    CROWD = 32, /* of strangers, which shows that many nodes are joining at once */
    MOST_LINKS_FOR_PROMPT_NOTES = 3000,
    FIRST_FRAME_LIMIT = 1 << 20,
    OUTBOX_LIMIT = 4 * FRAME_LIMIT,
    READ_SIZE = 64 << 10
};

static void on_ready(void *context, uint32_t events);

void links_init(Links *links, Loop *loop, const LinkCallbacks *callbacks, void *context) {
    static const Type *const same_on_most_nodes[] = {&StackList_type, &RouteList_type, &ListingList_type,
                                                     NULL};
    *links =
        (Links){.loop = loop, .callbacks = callbacks, .context = context, .memo.lists = same_on_most_nodes};
    TAILQ_INIT(&links->strangers);
    TAILQ_INIT(&links->known);
}

static void link_free(Link *link) {
    Links *links = link->links;
    TAILQ_REMOVE(link->known ? &links->known : &links->strangers, link, entry);
    --*(link->known ? &links->known_count : &links->stranger_count);
    loop_cancel_timer(links->loop, &link->timer);
    loop_unwatch(links->loop, &link->watch);
    fd_close(&link->fd);
    buffer_release(&link->inbox);
    outbox_clear(&link->outbox);
    free(link);
}

static void make_known(Link *link) {
    Links *links = link->links;
    if (link->known)
        return;
    link->known = true;
    TAILQ_REMOVE(&links->strangers, link, entry);
    links->stranger_count--;
    links->known_count++;
    TAILQ_INSERT_TAIL(&links->known, link, entry);
    loop_cancel_timer(links->loop, &link->timer);
}

/* Closing a socket with input unread resets it, and the last message, often the verdict, would be lost. */
static bool is_delivered(Link *link) {
    char unread[4096];
    ssize_t count = recv(link->fd, unread, sizeof unread, 0);
    if (count == 0 || (count < 0 && errno != EAGAIN) || outbox_flush(&link->outbox, link->fd) < 0)
        return true;
    if (link->outbox.first)
        return false;
    if (!link->half_closed)
        shutdown(link->fd, SHUT_WR);
    link->half_closed = true;
    int unacknowledged = 0;
    return ioctl(link->fd, SIOCOUTQ, &unacknowledged) < 0 || unacknowledged <= 1; /* the FIN counts as one */
}

static void continue_closing(void *context) {
    Link *link = context;
    Nanos now = clock_now();
    Nanos waited = now - link->since;
    if (is_delivered(link) || waited > CLOSE_TIMEOUT)
        link_free(link);
    else
        loop_set_timer(link->links->loop, &link->timer, now + CLOSE_INTERVAL + waited / 16, continue_closing,
                       link);
}

void link_drop(Link *link) {
    if (link->state == LINK_CLOSING)
        return;
    link->state = LINK_CLOSING;
    link->since = clock_now();
    loop_unwatch(link->links->loop, &link->watch);
    loop_set_timer(link->links->loop, &link->timer, 0, continue_closing, link);
}

static void end(Link *link, const char *reason) {
    bool owned = link->state != LINK_CLOSING;
    link_drop(link);
    if (owned)
        link->links->callbacks->ended(link->links->context, link, reason);
}

static void report_breakage(void *context) {
    Link *link = context;
    end(link, link->breakage);
}

static void end_later(Link *link, const char *reason) {
    link->state = LINK_BROKEN;
    link->breakage = reason;
    outbox_clear(&link->outbox);
    loop_unwatch(link->links->loop, &link->watch);
    loop_set_timer(link->links->loop, &link->timer, 0, report_breakage, link);
}

static void flush(void *context) {
    Link *link = context;
    /* The reading side reports a dead connection, once it has passed on all that did arrive. */
    if (outbox_flush(&link->outbox, link->fd) < 0) {
        outbox_clear(&link->outbox);
        shutdown(link->fd, SHUT_RDWR);
    }
    uint32_t events = EPOLLIN | (link->outbox.first ? EPOLLOUT : 0);
    if (loop_watch(link->links->loop, &link->watch, link->fd, events, on_ready, link) < 0)
        end_later(link, "the connection cannot be watched");
}

static void send_bytes(Link *link, const Buffer *bytes) {
    if (bytes->length == 0)
        return;
    Payload *payload = payload_of_bytes(bytes->data, bytes->length);
    outbox_add(&link->outbox, payload, NULL);
    payload_release(payload);
    flush(link);
}

/* A packet costs the leader more than anything else that it does for a node. So a message that an order often
 * follows may wait for it. Returns until when, which is 0 for the end of the loop's turn, or NEVER for one
 * that does not wait. */
static Nanos waits_until(const Links *links, MessageType type) {
    switch (type) {
    case MESSAGE_REPORT:
        return 0;
    case MESSAGE_NOTE: /* consoles come first, unless that would hold the order up noticeably */
        return links->known_count > MOST_LINKS_FOR_PROMPT_NOTES ? 0 : NEVER;
    case MESSAGE_WELCOME:
        return links->stranger_count >= CROWD ? clock_now() + CROWD_PATIENCE : NEVER;
    default:
        return NEVER;
    }
}

/* Until a link is known, its timer has another use. */
static void flush_when_due(Link *link, MessageType type) {
    Nanos due = link->known ? waits_until(link->links, type) : NEVER;
    if (link->known)
        loop_set_timer(link->links->loop, &link->timer, due, flush, link);
    if (due == NEVER)
        flush(link);
}

void link_send(Link *link, Payload *payload) {
    if (link->state != LINK_OPEN)
        return;
    if (payload->bytes.length - FRAME_HEADER_SIZE > FRAME_LIMIT) {
        end_later(link, "a message for it is over the limit of 64 MiB");
    } else if (link->outbox.bytes > OUTBOX_LIMIT) {
        end_later(link, "it has left 256 MiB of messages unread");
    } else {
        outbox_add(&link->outbox, payload, &link->handshake.sending);
        flush_when_due(link, payload->type);
    }
}

static void greet(Link *link) {
    AUTO_BUFFER Buffer greeting = {0};
    setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Each of the first messages gets an answer, which can carry its acknowledgement. */
    setsockopt(link->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
    handshake_start(&link->handshake, &link->links->credentials, link->accepted, &greeting);
    link->state = LINK_GREETING;
    send_bytes(link, &greeting);
}

/* A client of the store starts with an operation's number, and those are far below any letter. */
static void sort(Link *link) {
    char first;
    ssize_t count = recv(link->fd, &first, 1, MSG_PEEK);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count == 1 && first == HANDSHAKE_MAGIC[0]) {
        greet(link);
        return;
    }
    Links *links = link->links;
    loop_unwatch(links->loop, &link->watch);
    int fd = count == 1 ? fd_take(&link->fd) : -1;
    link_free(link);
    if (fd >= 0)
        links->callbacks->foreign(links->context, fd);
}

static void shake_hands(Link *link) {
    AUTO_BUFFER Buffer answer = {0};
    link->outcome = handshake_step(&link->handshake, &link->inbox, &answer);
    send_bytes(link, &answer);
    if (link->outcome == HANDSHAKE_PENDING || link->state != LINK_GREETING)
        return;
    if (link->outcome != HANDSHAKE_DONE) {
        end(link, "the handshake failed");
        return;
    }
    link->state = LINK_OPEN;
    link->handshake.receiving.memo = &link->links->memo;
    if (!link->accepted)
        make_known(link);
    link->links->callbacks->opened(link->links->context, link);
}

static void deliver(Link *link) {
    size_t used = 0;
    while (link->state == LINK_OPEN && used < link->inbox.length) {
        Error error;
        AUTO_MODEL Message *message = NULL;
        ssize_t size =
            frame_decode(&link->handshake.receiving, link->inbox.data + used, link->inbox.length - used,
                         link->known ? FRAME_LIMIT : FIRST_FRAME_LIMIT, &message, &error);
        if (size < 0)
            end(link, error.text);
        if (size <= 0)
            break;
        used += (size_t)size;
        make_known(link);
        link->links->callbacks->received(link->links->context, link, message);
    }
    buffer_consume(&link->inbox, used);
    if (link->inbox.length == 0)
        buffer_release(&link->inbox);
}

static void receive(Link *link) {
    char bytes[READ_SIZE];
    ssize_t count = recv(link->fd, bytes, sizeof bytes, 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        link->hung_up = count == 0 || errno == ECONNRESET;
        end(link, link->hung_up ? "its connection closed" : strerror(errno));
        return;
    }
    buffer_append(&link->inbox, bytes, (size_t)count);
    if (link->state == LINK_GREETING)
        shake_hands(link);
    deliver(link);
}

static void on_ready(void *context, uint32_t events) {
    Link *link = context;
    if (link->state == LINK_SORTING) {
        sort(link);
        return;
    }
    if (events & EPOLLOUT)
        flush(link);
    if (events & ~(uint32_t)EPOLLOUT && link->state != LINK_BROKEN)
        receive(link);
}

static void on_too_slow(void *context) {
    end(context, "it did not answer");
}

static Link *link_new(Links *links, int fd, bool accepted) {
    Link *link = xmalloc(sizeof *link);
    *link = (Link){.links = links, .fd = fd, .accepted = accepted, .since = clock_now()};
    TAILQ_INSERT_TAIL(&links->strangers, link, entry);
    links->stranger_count++;
    loop_set_timer(links->loop, &link->timer, link->since + STRANGER_TIMEOUT, on_too_slow, link);
    return link;
}

void link_accept(Links *links, int fd, const Address *origin) {
    Link *link = link_new(links, fd, true);
    link->origin = *origin;
    flush(link);
}

Link *link_to_leader(Links *links, int fd) {
    Link *link = link_new(links, fd, false);
    greet(link);
    return link;
}

bool links_evict_stranger(Links *links) {
    Link *oldest = TAILQ_FIRST(&links->strangers);
    if (!oldest || clock_now() - oldest->since < STRANGER_GRACE)
        return false;
    end(oldest, "it did not answer");
    link_free(oldest);
    return true;
}

static void free_delivered(LinkList *list, bool regardless) {
    for (Link *link = TAILQ_FIRST(list), *next; link; link = next) {
        next = TAILQ_NEXT(link, entry);
        if (is_delivered(link) || regardless)
            link_free(link);
    }
}

void links_close(Links *links) {
    Nanos deadline = clock_now() + CLOSE_TIMEOUT;
    free_delivered(&links->strangers, true);
    free_delivered(&links->known, false);
    while (!TAILQ_EMPTY(&links->known)) {
        usleep(CLOSE_INTERVAL / MICROSECOND);
        free_delivered(&links->known, clock_now() > deadline);
    }
    memo_clear(&links->memo);
}
