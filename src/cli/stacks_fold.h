/* Threads with equal stacks, folded into one, and shown as text. */
#pragma once

#include "base/json.h"

/* Returns [{"ranks", "pids", "threads": [{"pid", "tid"}], "frames"}], main threads' stacks first. Threads
 * fold only if they are handling the same exception, which the group then has as "exception". */
json_t *stacks_fold(const json_t *processes);

/* Appends each group, who is in it and what they are doing, and then what could not be read. */
void stacks_to_text(Buffer *out, const json_t *groups, const json_t *processes);
