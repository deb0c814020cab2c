/* Builds the document that docs/reference/snapshot.md describes. Makes no system call. */
#pragma once

#include "model/snapshot.h"

/* Joins the parts into a new snapshot, in which each distinct stack is in `stacks` once and its holders have
 * its index. Of the job's own fields, lists are joined, and otherwise the first part that has the field wins,
 * as does the first that has a rank. The parts are not changed, and may share records with the result. */
Snapshot *snapshot_merge(const SnapshotList *parts);
