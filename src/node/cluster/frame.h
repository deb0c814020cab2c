/* Messages as bytes, with no socket in sight. A frame is a four-byte big-endian length, that many bytes of
 * JSON and, in a job with a token, a MAC over those and the frame's number. */
#pragma once

#include "base/error.h"
#include "model/memo.h"
#include "model/message.h"

enum {
    FRAME_HEADER_SIZE = 4,
    FRAME_KEY_SIZE = 32,
    FRAME_MAC_SIZE = 16,
    FRAME_LIMIT = 64 << 20
};

/* One direction of one link. Counting the frames exposes any that is replayed, dropped or reordered. */
typedef struct {
    bool keyed;
    uint8_t key[FRAME_KEY_SIZE];
    uint64_t count;
    Memo *memo; /* for decoding what comes this way; may be NULL */
} FrameSeal;

/* A frame without its MAC, which every link that it is sent on can share. */
typedef struct {
    size_t references;
    Buffer bytes;
    MessageType type; /* of one that payload_new() made */
} Payload;

Payload *payload_new(const Message *message);
Payload *payload_of_bytes(const void *bytes, size_t length);
Payload *payload_share(Payload *payload);
void payload_release(Payload *payload);

/* Fills in what follows the payload on one link, and returns its length. */
size_t frame_seal(FrameSeal *seal, const Payload *payload, uint8_t mac[FRAME_MAC_SIZE]);

/* Returns the length of the first frame and its message, 0 if it is not whole yet, or a negative errno. A
 * message that lacks a field, or has a wrong one, is refused with -EPROTO. */
ssize_t frame_decode(FrameSeal *seal, const char *bytes, size_t length, size_t limit, Message **message,
                     Error *error);
