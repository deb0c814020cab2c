#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

/* Enough for a microsecond in seconds since the epoch, and few enough to print 0.1 as 0.1. */
#define REAL_DIGITS 15

int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

double json_get_number(const json_t *object, const char *key, double fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

const char *json_get_text(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

bool json_get_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

json_t *json_text_sized(const char *bytes, size_t length) {
    AUTO_BUFFER Buffer clean = {0};
    text_append_utf8(&clean, bytes, length);
    return json_stringn_nocheck(buffer_text(&clean), clean.length);
}

json_t *json_text(const char *text) {
    return text ? json_text_sized(text, strlen(text)) : json_null();
}

void json_set_integer(json_t *object, const char *key, int64_t value) {
    json_object_set_new(object, key, json_integer(value));
}

void json_set_number(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, isfinite(value) ? json_real(value) : json_null());
}

void json_set_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_text(text));
}

void json_set_flag(json_t *object, const char *key, bool value) {
    json_object_set_new(object, key, json_boolean(value));
}

json_t *json_ensure_array(json_t *object, const char *key) {
    if (!json_is_array(json_object_get(object, key)))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

static int append_chunk(const char *bytes, size_t length, void *out) {
    buffer_append(out, bytes, length);
    return 0;
}

void json_append_to(Buffer *out, const json_t *document, size_t flags) {
    json_dump_callback(document, append_chunk, out,
                       flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(REAL_DIGITS));
}
