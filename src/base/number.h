/* Arithmetic without libm, which would be a tenth of heeler's resident memory. */
#pragma once

#include <stdint.h>

/* To the nearest whole number, with halves away from zero. */
static inline double number_round(double value) {
    const double all_whole_from = 0x1p52;
    if (!(value > -all_whole_from && value < all_whole_from))
        return value;
    return (double)(int64_t)(value < 0 ? value - 0.5 : value + 0.5);
}
