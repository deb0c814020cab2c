/* The part of the page that holds a rank's open sections, and the times of finished ones. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t unused;
} PulseSections;
