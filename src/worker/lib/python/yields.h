/* Has a function called just before a frame's code yields, through sys.monitoring. */
#pragma once

#include "worker/lib/python/native.h"

/* The function gets the code, an offset and the value. Returns false before Python 3.13, and if other tools
 * have all the ids. Sets no exception. */
bool yields_watch(PyObject *frame, PyObject *function);

/* Once for each yields_watch() that returned true. The last one gives the id back. */
void yields_unwatch(PyObject *frame);
