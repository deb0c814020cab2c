#include "node/cluster/outbox.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/alloc.h"

#define PARCELS_IN_ONE_CALL 8

struct Parcel {
    Parcel *next;
    Payload *payload;
    size_t mac_size;
    uint8_t mac[FRAME_MAC_SIZE];
};

void outbox_add(Outbox *outbox, Payload *payload, FrameSeal *seal) {
    Parcel *parcel = xmalloc(sizeof *parcel);
    *parcel = (Parcel){.payload = payload_share(payload)};
    if (seal)
        parcel->mac_size = frame_seal(seal, payload, parcel->mac);
    *(outbox->first ? &outbox->last->next : &outbox->first) = parcel;
    outbox->last = parcel;
    outbox->bytes += sizeof *parcel + payload->bytes.length;
}

static void remove_first(Outbox *outbox) {
    Parcel *parcel = outbox->first;
    outbox->first = parcel->next;
    outbox->sent = 0;
    outbox->bytes -= sizeof *parcel + parcel->payload->bytes.length;
    payload_release(parcel->payload);
    free(parcel);
}

static size_t size_of(const Parcel *parcel) {
    return parcel->payload->bytes.length + parcel->mac_size;
}

static ssize_t send_some(const Outbox *outbox, int fd) {
    struct iovec parts[2 * PARCELS_IN_ONE_CALL];
    size_t count = 0, sent = outbox->sent;
    for (Parcel *parcel = outbox->first; parcel && count < COUNT_OF(parts); parcel = parcel->next, sent = 0) {
        const Buffer *body = &parcel->payload->bytes;
        size_t of_body = MIN(sent, body->length);
        size_t of_mac = sent - of_body;
        parts[count++] = (struct iovec){body->data + of_body, body->length - of_body};
        parts[count++] = (struct iovec){parcel->mac + of_mac, parcel->mac_size - of_mac};
    }
    return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, MSG_NOSIGNAL);
}

int outbox_flush(Outbox *outbox, int fd) {
    while (outbox->first) {
        ssize_t sent = send_some(outbox, fd);
        if (sent < 0)
            return errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM ? 0 : -errno;
        size_t left = outbox->sent + (size_t)sent;
        while (outbox->first && left >= size_of(outbox->first)) {
            left -= size_of(outbox->first);
            remove_first(outbox);
        }
        outbox->sent = left;
    }
    return 0;
}

void outbox_clear(Outbox *outbox) {
    while (outbox->first)
        remove_first(outbox);
}
