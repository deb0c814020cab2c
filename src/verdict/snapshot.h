/* Builds the document that docs/snapshot.md describes. Makes no system call. */
#pragma once

#include "base/json.h"

#ifndef MAX_RANKS
#define MAX_RANKS (1 << 20)
#endif

#define SNAPSHOT_FORMAT 1

/* Joins the snapshots in the array `parts`, each with "ranks" and perhaps "stacks", into a new one that holds
 * each distinct stack once. Every "frames" array becomes a "stack" index. The parts may come from other
 * nodes and are not trusted; they are taken apart in the process. Of the job's own fields, lists are joined,
 * and otherwise the first part that has the field wins. */
json_t *snapshot_merge(json_t *parts);
