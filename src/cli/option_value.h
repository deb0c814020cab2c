/* Readers for the values of options. Each error says what was expected, and leaves the caller to name the
 * option. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/string_list.h"

int value_integer(const char *text, int min, int max, int *value, Error *error);
int value_switch(const char *text, bool *on, Error *error);
int value_duration(const char *text, Nanos *duration, Error *error);
int value_duration_or_auto(const char *text, Nanos *duration, Error *error);
int value_signal(const char *text, int *number, Error *error);

/* `choices` is written as "a, b, c". */
int value_choice(const char *text, const char *choices, Error *error);

/* "host", "host:port", "[::1]", "[::1]:port" or "::1". `port` is left alone if there is none. The caller
 * frees `host`. */
int value_endpoint(const char *text, char **host, int *port, Error *error);

/* Adds the parts between commas, without the spaces around them. Blank text has no parts. */
void value_split(const char *text, StringList *parts);
