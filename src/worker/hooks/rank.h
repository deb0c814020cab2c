/* This process's place in its rank, and the page that they share. */
#pragma once

#include "page/page.h"

/* NULL until rank_attach() has succeeded. */
extern PulsePage *rank_page;

/* Maps the page that the environment names, and claims to be the rank if no other process is. */
bool rank_attach(void);

/* Whether the rank's own process started this one, however indirectly. */
bool rank_is_child(void);

/* Tells that this process trains. Returns whether it is the one that speaks for the rank's groups. */
bool rank_claim_training(void);

/* Whether this process's failures are the rank's own, and not a child's. */
bool rank_is_principal(void);

/* The same for its steps. It makes no system call in a process that has trained. */
bool rank_speaks(void);

void rank_count_step(void);

/* For the last of Python's exit handlers. */
void rank_begin_wind_down(void);

/* Takes a slot and fills all but its details and time. Safe in a signal handler. */
PulseFailure *rank_begin_failure(FailureKind kind);

int32_t current_tid(void);

/* Takes back the record that this process made at `time`, if it is still there. */
void rank_withdraw_failure(FailureKind kind, Nanos time);
