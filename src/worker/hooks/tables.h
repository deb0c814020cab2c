/* Reads two things straight from a flight recorder's memory, which its lock leads to: how many operations it
 * has recorded, and on PyTorch 2.5 to 2.14 its groups' counters. A dump costs far more, and up to 2.12 it can
 * crash, as a group is added to that table before the lock is taken. This takes no lock. */
#pragma once

#include <pthread.h>

#include "worker/hooks/counters.h"

typedef struct TreeNode TreeNode;

typedef struct {
    const volatile uint64_t *issued; /* NULL where it was not found */
    const volatile TreeNode *groups; /* the same */
} Tables;

/* For a recorder of `size` entries that has recorded nothing yet. Ask `with_groups` only of the versions
 * above. */
Tables tables_find(const pthread_mutex_t *lock, size_t size, bool with_groups);

/* Returns how many collectives have finished since the last call. */
uint64_t tables_count(const Tables *tables, Counters *counters);
