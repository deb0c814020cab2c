/* Sorts ranks into sides by what they did. Start from {0}. */
#pragma once

#include "core/verdict/ledger.h"
#include "model/numbers.h"

typedef struct {
    Numbers *sides; /* in order of first appearance */
    size_t count;
    size_t capacity;
    Map by_key;
} Sides;

#define AUTO_SIDES AUTO(sides_release)

void sides_add(Sides *sides, const char *key, int rank);
void sides_add_by_key(Sides *sides, Key key, int rank);
void sides_add_by_id(Sides *sides, int id, int rank);
void sides_release(Sides *sides);

/* The side that is larger than every other, or NULL. */
const Numbers *sides_largest(const Sides *sides);

/* Adds the ranks of every side but `spared`, which may be NULL. */
void sides_collect(const Sides *sides, const Numbers *spared, Numbers *ranks);
