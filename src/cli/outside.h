/* Looks at processes that heeler did not start, for `heeler stacks`, `why` and `profile`. */
#pragma once

#include "core/secret/secrets.h"
#include "model/snapshot.h"
#include "node/probe/probe.h"

/* /proc answers for a thread's id too, and tools such as top show those. */
pid_t outside_process_of(pid_t id);

/* These processes and their descendants, parents first, with their source lines and without secrets. Pids
 * that do not exist are added to `gone`. */
SeenProcessList outside_look(const pid_t *pids, size_t count, const ProbeOptions *options, Numbers *gone);

/* Adds those of these processes and their descendants, and heeler's own. */
void outside_learn_secrets(const pid_t *pids, size_t count, Secrets *secrets);

/* The merged snapshot of the ranks among them, or NULL where those are of several jobs. */
Snapshot *outside_snapshot(const SeenProcessList *processes);
