#include "core/verdict/sides.h"

#include "base/alloc.h"

void sides_add_by_key(Sides *sides, Key key, int rank) {
    size_t index = (size_t)ledger_number_of(&sides->by_key, key);
    if (index == sides->count) {
        sides->sides = xgrow(sides->sides, &sides->capacity, index + 1, sizeof *sides->sides);
        sides->sides[sides->count++] = (Numbers){0};
    }
    numbers_add(&sides->sides[index], rank);
}

void sides_add(Sides *sides, const char *key, int rank) {
    sides_add_by_key(sides, key_of_text(key), rank);
}

void sides_add_by_id(Sides *sides, int id, int rank) {
    sides_add_by_key(sides, KEY_OF(id), rank);
}

void sides_release(Sides *sides) {
    for (size_t i = 0; i < sides->count; i++)
        numbers_release(&sides->sides[i]);
    free(sides->sides);
    map_clear(&sides->by_key);
    *sides = (Sides){0};
}

const Numbers *sides_largest(const Sides *sides) {
    const Numbers *largest = NULL;
    size_t most = 0;
    for (size_t i = 0; i < sides->count; i++) {
        if (sides->sides[i].count >= most)
            largest = sides->sides[i].count > most ? &sides->sides[i] : NULL;
        most = MAX(most, sides->sides[i].count);
    }
    return largest;
}

void sides_collect(const Sides *sides, const Numbers *spared, Numbers *ranks) {
    for (size_t i = 0; i < sides->count; i++)
        if (&sides->sides[i] != spared)
            numbers_add_all(ranks, &sides->sides[i]);
    numbers_sort(ranks);
}
