#include "node/cluster/frame.h"

#include <endian.h>
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "model/codec.h"

Payload *payload_of_bytes(const void *bytes, size_t length) {
    Payload *payload = xcalloc(1, sizeof *payload);
    payload->references = 1;
    buffer_append(&payload->bytes, bytes, length);
    return payload;
}

Payload *payload_new(const Message *message) {
    uint32_t header = 0;
    Payload *payload = payload_of_bytes(&header, sizeof header);
    value_encode(&payload->bytes, &Message_type, message, LAYOUT_WIRE);
    header = htobe32((uint32_t)(payload->bytes.length - sizeof header));
    memcpy(payload->bytes.data, &header, sizeof header);
    payload->type = message->type;
    return payload;
}

Payload *payload_share(Payload *payload) {
    payload->references++;
    return payload;
}

void payload_release(Payload *payload) {
    if (!payload || --payload->references > 0)
        return;
    buffer_release(&payload->bytes);
    free(payload);
}

_Static_assert(FRAME_KEY_SIZE == crypto_aead_chacha20poly1305_KEYBYTES &&
                   FRAME_MAC_SIZE == crypto_aead_chacha20poly1305_ABYTES,
               "the sizes are libsodium's");

/* The frame is associated data, so nothing is encrypted. Its number is the nonce: each direction of each link
 * has a key of its own. */
static void compute_mac(const FrameSeal *seal, const char *bytes, size_t length,
                        uint8_t mac[FRAME_MAC_SIZE]) {
    uint64_t number = htobe64(seal->count);
    uint8_t nothing[1] = {0};
    crypto_aead_chacha20poly1305_encrypt_detached(nothing, mac, NULL, nothing, 0, (const uint8_t *)bytes,
                                                  length, NULL, (const uint8_t *)&number, seal->key);
}

size_t frame_seal(FrameSeal *seal, const Payload *payload, uint8_t mac[FRAME_MAC_SIZE]) {
    if (!seal->keyed)
        return 0;
    compute_mac(seal, payload->bytes.data, payload->bytes.length, mac);
    seal->count++;
    return FRAME_MAC_SIZE;
}

static bool is_authentic(const FrameSeal *seal, const char *frame, size_t length_before_mac) {
    uint8_t expected[FRAME_MAC_SIZE];
    compute_mac(seal, frame, length_before_mac, expected);
    return crypto_verify_16(expected, (const uint8_t *)frame + length_before_mac) == 0;
}

ssize_t frame_decode(FrameSeal *seal, const char *bytes, size_t length, size_t limit, Message **message,
                     Error *error) {
    uint32_t header;
    if (length < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    size_t body = be32toh(header);
    if (body > limit)
        return error_set(error, -EMSGSIZE, "it sent a message of %zu bytes, and the limit is %zu", body,
                         limit);
    size_t whole = sizeof header + body + (seal->keyed ? FRAME_MAC_SIZE : 0);
    if (length < whole)
        return 0;
    if (seal->keyed && !is_authentic(seal, bytes, sizeof header + body))
        return error_set(error, -EBADMSG, "a message was changed on its way");
    seal->count++;
    Error cause;
    AUTO_MODEL Message *decoded = MODEL_NEW(Message);
    if (value_decode_with(seal->memo, &Message_type, decoded, bytes + sizeof header, body, &cause) < 0)
        return error_set(error, -EPROTO, "it sent a bad message: %.700s", cause.text);
    *message = model_ref(decoded);
    return (ssize_t)whole;
}
