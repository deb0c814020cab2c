/* The entries in a dump of one of PyTorch's flight recorders. */
#pragma once

#include "base/json.h"
#include "pulse/evidence.h"

/* Returns the unfinished entries and each group's last `history` others, oldest first. `in_order` says that a
 * group's collectives finish in the order of their start. */
json_t *evidence_entries(const PulseRecorder *recorder, bool in_order, unsigned history);

const char *entry_group(const json_t *entry);
const char *entry_operation(const json_t *entry);
bool entry_finished(const json_t *entry);
