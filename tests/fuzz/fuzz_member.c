/* What a leader sends to a member. */
#include "node.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    node_play(data, size, false);
    return 0;
}
