/* The part of the page where the hooks leave what only the inside of a rank can know. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t unused;
} PulseEvidence;
