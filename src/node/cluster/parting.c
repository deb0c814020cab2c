#include "node/cluster/parting.h"

#include <netinet/tcp.h>

static void reset(const Link *link) {
    (void)!connect(link->fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

void parting_say(Link *link, bool exits) {
    Payload *payload = payload_new(&(Message){MESSAGE_PARTING, .parting = {exits}});
    link_send(link, payload);
    payload_release(payload);
    /* The word may never get out. */
    if (link->outbox.first)
        setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    if (link->breakage) /* it has dropped messages, so none can follow */
        reset(link);
    link_drop(link);
}

Departure parting_read_end(Link *link) {
    if (!link->hung_up) {
        link->state = link->breakage ? LINK_BROKEN : LINK_OPEN; /* for that one word */
        parting_say(link, false);
        return DEPARTURE_UNKNOWN;
    }
    struct tcp_info info = {0};
    getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_state == TCP_CLOSE_WAIT ? DEPARTURE_DIED : DEPARTURE_UNKNOWN;
}
