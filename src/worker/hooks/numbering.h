/* Publishes the number that the job itself gives to its step. python/heeler/_hooks/numbering.py finds it. */
#pragma once

#include "worker/hooks/callback.h"

#include "page/page.h"

int numbering_add_to_module(PyObject *module);

/* A negative number says that the job has none. */
void numbering_tell(Numberer numberer, int64_t number);

/* Call at each step of an optimizer. */
void numbering_note_step(void);

/* Publishes a count that was on its way from a GPU, if it has arrived. It needs no GIL, and calls no CUDA. */
void numbering_take_arrival(void);
