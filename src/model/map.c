#include "model/map.h"

#define FEWEST_SLOTS 8

/* The key's bytes follow the value. */
typedef struct MapEntry {
    Key key;
    uint64_t hash;
    max_align_t value[];
} Entry;

static uint64_t mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Keys come from workers and other nodes. The seed is an address, so none of them can know which collide. */
static uint64_t hash_of(Key key) {
    uint64_t hash = mix((uintptr_t)MODEL_EMPTY, 0) + key.size;
    for (size_t at = 0; at < key.size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)key.bytes + at, MIN(sizeof word, key.size - at));
        hash = mix(hash, word);
    }
    return mix(hash, 0);
}

/* The key's own slot, or the empty one in which it belongs. */
static Entry **slot_for(const Map *map, Key key, uint64_t hash) {
    for (size_t at = hash;; at++) {
        Entry **slot = &map->slots[at & (map->slot_count - 1)];
        const Entry *entry = *slot;
        if (!entry || (entry->hash == hash && entry->key.size == key.size &&
                       memcmp(entry->key.bytes, key.bytes, key.size) == 0))
            return slot;
    }
}

static Entry *entry_of(void *value) {
    return (Entry *)((char *)value - offsetof(Entry, value));
}

static void grow(Map *map) {
    free(map->slots);
    map->slot_count = MAX(2 * map->slot_count, FEWEST_SLOTS);
    map->slots = xcalloc(map->slot_count, sizeof(Entry *));
    FOR_EACH (value, map->values) {
        Entry *entry = entry_of(value);
        *slot_for(map, entry->key, entry->hash) = entry;
    }
}

void *map_find(const Map *map, Key key) {
    Entry *entry = map->slots ? *slot_for(map, key, hash_of(key)) : NULL;
    return entry ? entry->value : NULL;
}

void *map_entry(Map *map, Key key) {
    if (2 * map->values.count >= map->slot_count)
        grow(map);
    uint64_t hash = hash_of(key);
    Entry **slot = slot_for(map, key, hash);
    if (*slot)
        return (*slot)->value;
    Entry *entry = *slot = xcalloc(1, sizeof *entry + map->type->size + key.size);
    entry->key = (Key){memcpy((char *)entry->value + map->type->size, key.bytes, key.size), key.size};
    entry->hash = hash;
    LIST_ADD(map->values, entry->value);
    return entry->value;
}

void map_clear(Map *map) {
    FOR_EACH (value, map->values) {
        value_release(map->type, value);
        free(entry_of(value));
    }
    free(map->values.items);
    free(map->slots);
    *map = (Map){.type = map->type};
}
