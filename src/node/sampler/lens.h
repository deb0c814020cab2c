/* Reads one Python process's stacks again and again, and never stops it. */
#pragma once

#include "model/probe_request.h"
#include "node/probe/python_stack.h"
#include "node/probe/target.h"
#include "node/sampler/stacks.h"

#define NO_STACK (-1)

typedef struct Lens Lens;

/* NULL where the process is no Python that can be read. `error` is filled where it might be one. */
Lens *lens_open(pid_t pid, const OpenedMemoryList *memories, Stacks *stacks, Error *error);
void lens_close(Lens *lens);

pid_t lens_pid(const Lens *lens);

/* The threads as they were a moment ago. The main one is number 0. */
size_t lens_count_threads(Lens *lens, Nanos now);

/* The kernel's id for the thread, or 0 where Python does not have it. */
pid_t lens_thread_id(const Lens *lens, size_t thread);

/* A node of the stacks, or NO_STACK. */
int lens_look(Lens *lens, size_t thread);

/* These are of the last look, which must have given a stack. */
bool lens_saw_collection(const Lens *lens);
bool lens_saw_gil_held(const Lens *lens);
