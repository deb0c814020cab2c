/* Jansson, with getters that forgive a missing or mistyped field, and setters that take any bytes. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback);
double json_get_number(const json_t *object, const char *key, double fallback);
const char *json_get_text(const json_t *object, const char *key, const char *fallback);
bool json_get_flag(const json_t *object, const char *key);

/* A string from untrusted bytes; Jansson alone refuses invalid UTF-8. NULL gives null. */
json_t *json_text(const char *text);
json_t *json_text_sized(const char *bytes, size_t length);

void json_set_integer(json_t *object, const char *key, int64_t value);
void json_set_number(json_t *object, const char *key, double value);
void json_set_text(json_t *object, const char *key, const char *text);
void json_set_flag(json_t *object, const char *key, bool value);

/* The array under `key`, which is created if there is none. */
json_t *json_ensure_array(json_t *object, const char *key);

/* Appends the document; `flags` are Jansson's, such as JSON_COMPACT. */
void json_append_to(Buffer *out, const json_t *document, size_t flags);
