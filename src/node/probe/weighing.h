/* Weighs processes' anonymous memory page by page, so that what forks share counts once and what they have
 * copied counts too. The kernel walks their page tables under a lock that a stuck process may hold, so this
 * runs on a thread. Before Linux 5.3 every weight is 0. */
#pragma once

#include "base/clock.h"
#include "model/model.h"

typedef struct {
    pid_t owner; /* the caller's own note */
    pid_t pid;
    int64_t share;    /* bytes, with a page that N processes map counted as 1/N */
    int64_t copyable; /* what the share would grow by if it copied every page */
} Weight;

typedef LIST_OF(Weight) WeightList;

typedef struct Weighing Weighing;

/* Takes the list over. Returns NULL if there can be no thread. */
Weighing *weighing_start(WeightList weights);

/* NULL while it is at work. Otherwise the list is filled in, and `took` is the CPU time that it cost. */
const WeightList *weighing_result(const Weighing *weighing, Nanos *took);

/* Does not wait for the thread. */
void weighing_free(Weighing *weighing);
