/* heeler._native. */
#include <Python.h>

#include "heeler.h"

static PyObject *beat(PyObject *module __attribute__((unused)), PyObject *arguments) {
    long long step = -1;
    if (!PyArg_ParseTuple(arguments, "|L:beat", &step))
        return NULL;
    heeler_beat_step(step);
    Py_RETURN_NONE;
}

static PyMethodDef FUNCTIONS[] = {
    {"beat", beat, METH_VARARGS, "Tell the supervisor of progress."},
    {0},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "heeler._native", .m_size = -1,
                             .m_methods = FUNCTIONS};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    return PyModule_Create(&MODULE);
}
