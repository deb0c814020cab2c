#include "worker/keep/finite.h"

#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/cleanup.h"

#define LINE 64
#define READ_AHEAD 1024

typedef uint64_t Words __attribute__((vector_size(16)));

/* The bits that are all set in a value that is not finite, for each value in a word. Adding the lowest of
 * them to a value's share of them carries into its sign only then. */
static const uint64_t EXPONENTS[FLOATS_KINDS] = {
    [FLOATS_F64] = 0x7ff0000000000000,     [FLOATS_F32] = 0x7f8000007f800000,
    [FLOATS_F16] = 0x7c007c007c007c00,     [FLOATS_BF16] = 0x7f807f807f807f80,
    [FLOATS_F8_E5M2] = 0x7c7c7c7c7c7c7c7c, [FLOATS_F8_E4M3] = 0x7f7f7f7f7f7f7f7f,
};

static uint64_t lowest_of(uint64_t exponents) {
    return exponents & ~(exponents << 1);
}

static uint64_t signs_of(uint64_t exponents) {
    return (exponents << 1) & ~exponents;
}

static uint64_t copy_words(char *target, const char *source, size_t size, uint64_t exponents) {
    uint64_t carries = 0;
    for (size_t done = 0; done < size; done += sizeof carries) {
        uint64_t word = 0;
        size_t length = MIN(size - done, sizeof word);
        memcpy(&word, source + done, length);
        memcpy(target + done, &word, length);
        carries |= (word & exponents) + lowest_of(exponents);
    }
    return carries;
}

/* The stores go around the cache where they can, since the training needs it more. */
static uint64_t copy_lines(char *target, const char *source, size_t size, uint64_t exponents) {
    Words mask = {exponents, exponents};
    Words lowest = {lowest_of(exponents), lowest_of(exponents)};
    Words carries = {0};
    for (size_t line = 0; line < size; line += LINE) {
        __builtin_prefetch(source + MIN(line + READ_AHEAD, size));
#pragma GCC unroll 4
        for (size_t part = 0; part < LINE; part += sizeof(Words)) {
            Words words;
            memcpy(&words, source + line + part, sizeof words);
            carries |= (words & mask) + lowest;
#ifdef __SSE2__
            _mm_stream_si128((__m128i *)(target + line + part), (__m128i)words);
#else
            memcpy(target + line + part, &words, sizeof words);
#endif
        }
    }
#ifdef __SSE2__
    _mm_sfence();
#endif
    return carries[0] | carries[1];
}

bool finite_copy(char *target, const char *source, size_t size, Floats floats) {
    uint64_t exponents = EXPONENTS[floats];
    size_t head = MIN(-(uintptr_t)target % LINE, size);
    size_t tail = size - (size - head) % LINE;
    uint64_t carries = copy_words(target, source, head, exponents) |
                       copy_lines(target + head, source + head, tail - head, exponents) |
                       copy_words(target + tail, source + tail, size - tail, exponents);
    return !(carries & signs_of(exponents));
}

/* Without its sign, a NaN is greater than infinity. So adding all that infinity lacks carries only for it. */
Grade finite_grade(const char *values, size_t size, Floats floats) {
    uint64_t exponents = EXPONENTS[floats], signs = signs_of(exponents);
    Words beyond_finite = {0}, beyond_infinite = {0};
    for (size_t done = 0; done < size; done += sizeof(Words)) {
        Words words = {0};
        if (size - done >= sizeof words)
            memcpy(&words, values + done, sizeof words);
        else
            memcpy(&words, values + done, size - done);
        words &= ~signs;
        beyond_finite |= words + lowest_of(exponents);
        beyond_infinite |= words + ~(signs | exponents);
    }
    if ((beyond_infinite[0] | beyond_infinite[1]) & signs)
        return GRADE_NAN;
    return (beyond_finite[0] | beyond_finite[1]) & signs ? GRADE_INFINITE : GRADE_FINITE;
}
