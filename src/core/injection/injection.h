/* A fault to inject, as plain data, so that it can lie in a rank's page. docs/reference/faults.md has the
 * grammar. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/section_buckets.h"

#define MAX_FAULTS 32
#define FAULT_TEXT_SIZE 256
#define NUMBER_SET_SPANS 16

typedef enum {
    INJECT_KILL,
    INJECT_SEGV,
    INJECT_EXIT,
    INJECT_RAISE,
    INJECT_HANG,
    INJECT_SPIN,
    INJECT_STOP,
    INJECT_PREEMPT,
    INJECT_LOSE_NODE,
    INJECT_SLOW,
    INJECT_FAIL,
    INJECT_DELAY,
    INJECT_RANDOM,
    INJECT_KINDS
} InjectionKind;

typedef struct {
    int64_t first;
    int64_t last;
} Span;

typedef struct {
    size_t count; /* 0 for every number */
    Span spans[NUMBER_SET_SPANS];
} NumberSet;

typedef struct {
    InjectionKind kind;
    char text[FAULT_TEXT_SIZE]; /* as it was typed */
    NumberSet ranks;
    NumberSet nodes;
    NumberSet attempts;

    /* `first` is -1 where there is none. Only a random fault's `last` differs from it. */
    Span step;
    Span time;
    bool step_is_relative; /* it counts the attempt's steps, whatever numbers the script gives them */
    char section[SECTION_NAME_SIZE];
    bool during_save;

    int exit_code;
    Nanos pause;
    int64_t count;       /* how many times it strikes each rank */
    uint32_t operations; /* a bit for each of FAULT_OPERATIONS */
    uint32_t kinds;      /* a bit for each that a random fault may be */
    int64_t seed;        /* -1 for none */
} Injection;

static inline bool number_set_has(const NumberSet *set, int64_t number) {
    for (size_t i = 0; i < set->count; i++)
        if (number >= set->spans[i].first && number <= set->spans[i].last)
            return true;
    return set->count == 0;
}

/* It strikes operations, and not steps or sections. */
static inline bool fault_is_for_messages(const Injection *fault) {
    return fault->kind == INJECT_FAIL || fault->kind == INJECT_DELAY;
}

/* It strikes the node, so the agent carries it out. */
static inline bool fault_is_for_node(const Injection *fault) {
    return fault->kind == INJECT_PREEMPT || fault->kind == INJECT_LOSE_NODE;
}

static inline bool fault_has_trigger(const Injection *fault) {
    return fault->step.first >= 0 || fault->time.first >= 0 || fault->section[0] || fault->during_save;
}
