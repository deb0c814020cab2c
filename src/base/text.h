/* Small operations on text, and the places where untrusted bytes become safe to show. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

bool text_equal(const char *a, const char *b);          /* NULL equals NULL alone */
bool text_contains(const char *text, const char *part); /* NULL contains nothing */
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
const char *path_base_name(const char *path);

/* The whole text as a decimal integer within [min, max]. Returns -EINVAL or -ERANGE. */
int text_parse_integer(const char *text, int64_t min, int64_t max, int64_t *value);

/* Appends the bytes as valid UTF-8: NUL and each invalid byte become U+FFFD. */
void text_append_utf8(Buffer *out, const char *bytes, size_t length);

/* Appends text that cannot steer a terminal: control characters (newline too), text-direction overrides and
 * invalid bytes are spelled out, as in \x1b. A tab becomes a space. */
void text_append_printable(Buffer *out, const char *text);

/* Appends ascending numbers as "0-1,3,5-7". */
void text_append_ranges(Buffer *out, const int *numbers, size_t count);

/* "" for one, and "s" for any other count. */
const char *text_plural(size_t count);

typedef struct {
    char text[32];
} SizeText;

/* "12.5 MB" or "1.2 GB". */
SizeText size_text(int64_t bytes);
