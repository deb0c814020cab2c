/* Looks for NaN and infinity, at no cost beyond that of reading or moving the bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    FLOATS_UNCHECKED,
    FLOATS_F64,
    FLOATS_F32,
    FLOATS_F16,
    FLOATS_BF16,
    FLOATS_F8_E5M2,
    FLOATS_F8_E4M3,
    FLOATS_KINDS
} Floats;

/* Returns whether all values are finite. `target` and `size` are multiples of a value's size. */
bool finite_copy(char *target, const char *source, size_t size, Floats floats);

typedef enum {
    GRADE_FINITE,
    GRADE_INFINITE,
    GRADE_NAN
} Grade;

/* That of the worst value. `size` is a multiple of a value's size. */
Grade finite_grade(const char *values, size_t size, Floats floats);
