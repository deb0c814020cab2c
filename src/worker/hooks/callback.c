#include "worker/hooks/callback.h"

static PyObject *the_judge;
static PyObject *the_shield;

void callback_set_judge(PyObject *judge) {
    the_judge = object_retain(judge);
}

void callback_set_shield(PyObject *shield) {
    the_shield = object_retain(shield);
}

void callback_forget(void) {
    the_judge = the_shield = NULL;
}

PyObject *exception_take(void) {
    AUTO_OBJECT PyObject *type = NULL;
    AUTO_OBJECT PyObject *traceback = NULL;
    PyObject *exception = NULL;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (exception && traceback)
        PyException_SetTraceback(exception, traceback);
    return exception;
}

void exception_restore(PyObject *exception) {
    if (exception)
        PyErr_Restore(PyObject_Type(exception), exception, PyException_GetTraceback(exception));
}

static PyObject *switch_compiler(PyObject *setting) {
    PyObject *before = the_shield && setting ? PyObject_CallFunctionObjArgs(the_shield, setting, NULL) : NULL;
    PyErr_Clear();
    return before;
}

/* Returns the exception if it is the script's. */
static PyObject *judge_failure(PyObject **callback, PyObject *function) {
    AUTO_OBJECT PyObject *exception = exception_take();
    AUTO_OBJECT PyObject *ruling = PyObject_CallFunctionObjArgs(the_judge, function, exception, NULL);
    PyErr_Clear();
    if (ruling == Py_False && *callback == function) {
        *callback = NULL;
        Py_DecRef(function);
    }
    return ruling == Py_True ? object_retain(exception) : NULL;
}

int callback_run_with(PyObject **callback, PyObject *const *values, size_t count) {
    /* Python is no longer initialised once it has begun to take its modules apart. */
    if (!*callback || !Py_IsInitialized())
        return 0;
    AUTO_OBJECT PyObject *function = object_retain(*callback);
    AUTO_OBJECT PyObject *compiler = PyCFunction_Check(function) ? NULL : switch_compiler(Py_None);
    AUTO_OBJECT PyObject *arguments = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; arguments && i < count; i++)
        PyTuple_SetItem(arguments, (Py_ssize_t)i, object_retain(values[i]));
    AUTO_OBJECT PyObject *result = arguments ? PyObject_Call(function, arguments, NULL) : NULL;
    PyObject *foreign = result ? NULL : judge_failure(callback, function);
    if (compiler != Py_None)
        Py_DecRef(switch_compiler(compiler));
    exception_restore(foreign);
    return foreign ? -1 : 0;
}
