/* An object that counts a step when its `stepped` attribute is set to the optimizer. torch.compile cannot
 * trace a call to C, but it repeats an assignment after each run of the graph, with no break and no
 * recompilation. */
#pragma once

#include "worker/hooks/callback.h"

/* new_pedometer(on_step, on_end): it calls on_step(optimizer) at each step, before any fault strikes, and
 * on_end() from pedometer_finish().
 *
 * coast(weak_optimizer, until, number) spares that optimizer's steps the call, up to a monotonic time. They
 * are numbered on from `number`, unless it is negative. stop_coasting() returns how many there were. */
int pedometer_add_to_module(PyObject *module);

/* Call with the GIL as the process ends. */
void pedometer_finish(void);

/* Drops what belongs to an interpreter that has ended. */
void pedometer_forget(void);
