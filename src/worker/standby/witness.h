/* What the fork server and its workers need in order to see what an import depends on. _native.pyi describes
 * each. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

PyObject *witness_bracket(PyObject *module, PyObject *arguments);
PyObject *witness_changed(PyObject *module, PyObject *arguments);
PyObject *witness_changed_lists(PyObject *module, PyObject *copies);
PyObject *witness_environment(PyObject *module, PyObject *unused);
PyObject *witness_take_notes(PyObject *module, PyObject *go_on);
