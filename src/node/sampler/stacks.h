/* Every stack that one recording has met, in all its processes. */
#pragma once

#include "core/profile/time_use.h"
#include "core/profile/tree.h"

typedef struct {
    Frame *frame;
    bool is_read;
    Occupation occupation;
} MetStack;

typedef struct {
    TreeBuilder builder;
    LIST_OF(MetStack) met; /* for each node */
} Stacks;

Stacks stacks_new(void);
void stacks_release(Stacks *stacks);

int stacks_add(Stacks *stacks, int parent, Frame *frame);

/* Until stacks_read_sources() it goes by the frames alone, and misses a wait such as .item(). */
Occupation stacks_occupation(Stacks *stacks, int node);

/* `pid` is a process that can see the files. */
void stacks_read_sources(Stacks *stacks, pid_t pid, Nanos deadline);
