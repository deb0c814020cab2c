/* A ledger is a Map of numbers, whose keys are written as by printf. Start from {0}. */
#pragma once

#include "model/map.h"

/* The number under the key. A new key gets `initial`. */
int64_t *ledger_at(Map *ledger, int64_t initial, const char *format, ...) PRINTF_LIKE(3, 4);

/* Numbers the keys from 0, in order of first appearance. */
#define ledger_number(ledger, ...) ((int)*ledger_at(ledger, (int64_t)(ledger)->values.count, __VA_ARGS__))

/* The same for a key that is ready, which saves printing one for each rank. */
int ledger_number_of(Map *ledger, Key key);
