/* Calls the hooks' Python code in such a way that the script cannot tell. All of it needs the GIL. */
#pragma once

#include <Python.h>
#include <stdbool.h>

#include "base/cleanup.h"

#define AUTO_OBJECT AUTO(object_release)

static inline void object_release(PyObject **object) {
    Py_DecRef(*object);
}

static inline PyObject *object_retain(PyObject *object) {
    Py_IncRef(object);
    return object;
}

/* `judge(callback, exception)` rules on an exception that left a callback: true if it is the script's own,
 * such as one from a signal handler, false to turn the callback off, and None to ignore it. */
void callback_set_judge(PyObject *judge);

/* `shield` is torch.compile's switch. It is off during a callback, or dynamo would try to compile that. */
void callback_set_shield(PyObject *shield);

/* Drops both, once their interpreter has ended. */
void callback_forget(void);

/* Calls *callback, if there is one. One that fails is set to NULL. Returns -1, with an exception set, only
 * for an exception that belongs to the script. */
int callback_run_with(PyObject **callback, PyObject *const *values, size_t count);

#define callback_run(callback, ...) \
    callback_run_with(callback, (PyObject *[]){__VA_ARGS__}, COUNT_OF(((PyObject *[]){__VA_ARGS__})))

/* Takes the exception that is being raised, as an instance with its traceback, and raises it again. */
PyObject *exception_take(void);
void exception_restore(PyObject *exception);
