/* Values of one type, found by a key of any bytes. Start from {.type = &T_type}. */
#pragma once

#include <string.h>

#include "model/model.h"

typedef struct {
    const void *bytes;
    size_t size;
} Key;

/* For an object with no padding. */
#define KEY_OF(object) ((Key){&(object), sizeof(typeof(object))})

static inline Key key_of_text(const char *text) {
    return (Key){text, strlen(text)};
}

typedef struct {
    const Type *type;
    struct MapEntry **slots; /* a power of two of them, at most half in use */
    size_t slot_count;
    LIST_OF(void *) values; /* in order of arrival; they never move */
} Map;

#define AUTO_MAP AUTO(map_clear)

/* The value under the key, or NULL. */
void *map_find(const Map *map, Key key);

/* The same, but a value of all zeroes is added where there is none. */
NEVER_NULL void *map_entry(Map *map, Key key);

/* Frees the values. The map can be used again. */
void map_clear(Map *map);
