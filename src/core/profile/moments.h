/* A rank's samples in order, as text. Each is two letters, which give the index of one of its counts. */
#pragma once

#include "base/buffer.h"

#define MOMENT_LETTERS 26
#define MOMENT_MISSED (MOMENT_LETTERS * MOMENT_LETTERS - 1)

static inline void moments_append(Buffer *moments, size_t index) {
    buffer_append(moments,
                  (char[]){(char)('A' + index / MOMENT_LETTERS), (char)('a' + index % MOMENT_LETTERS)}, 2);
}

/* `moment` is less than half of the text's length. Other letters give a meaningless index. */
static inline size_t moments_at(const char *moments, size_t moment) {
    return (size_t)(moments[2 * moment] - 'A') * MOMENT_LETTERS + (size_t)(moments[2 * moment + 1] - 'a');
}
