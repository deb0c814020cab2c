#include "node/cluster/parting.h"

#include <netinet/tcp.h>

void parting_say(Link *link, bool exits) {
    Payload *payload = payload_new(&(Message){MESSAGE_PARTING, .parting = {exits}});
    link_send(link, payload);
    payload_release(payload);
    /* The word may never get out. */
    if (link->outbox.first || link->state == LINK_BROKEN)
        setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    if (link->state == LINK_BROKEN)
        (void)parting_read_end(link);
    link_drop(link);
}

Departure parting_read_end(Link *link) {
    if (!link->hung_up) {
        (void)connect(link->fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
        return DEPARTURE_UNKNOWN;
    }
    struct tcp_info info = {0};
    getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_state == TCP_CLOSE_WAIT ? DEPARTURE_DIED : DEPARTURE_UNKNOWN;
}
