/* A failure's explanation for the user. Functions return a negative errno and fill one of these. */
#pragma once

#include "base/cleanup.h"

typedef struct {
    char text[1024]; /* one sentence, with no "heeler: " before it and no newline after */
} Error;

/* Fills the error and returns `code`, for `return error_set(error, -EINVAL, ...)`. "%m" is -code's text. */
int error_set(Error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);
