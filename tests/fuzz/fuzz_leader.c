/* What members send to their leader. */
#include "node.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    node_play(data, size, true);
    return 0;
}
