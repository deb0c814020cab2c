/* An object that counts a step when its `stepped` attribute is set to the optimizer. torch.compile cannot
 * trace a call to C, but it repeats an assignment after each run of the graph, with no break and no
 * recompilation. */
#pragma once

#include "worker/hooks/callback.h"

/* It calls on_step(optimizer) at each step, before any fault strikes, and on_end() from pedometer_finish(). */
PyObject *pedometer_new(PyObject *on_step, PyObject *on_end);

/* Call with the GIL as the process ends. */
void pedometer_finish(void);

/* Drops the callbacks, once their interpreter has ended. */
void pedometer_forget(void);
