#include "worker/hooks/nonfinite.h"

#include "worker/hooks/rank.h"
#include "worker/keep/finite.h"

static PyObject *grade_floats(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long address;
    Py_ssize_t size;
    unsigned floats;
    if (!PyArg_ParseTuple(args, "KnI", &address, &size, &floats))
        return NULL;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): torch gives addresses as numbers
    const char *values = (const char *)(uintptr_t)address;
    return PyLong_FromLong(finite_grade(values, (size_t)size, floats % FLOATS_KINDS));
}

static PyObject *mark_nonfinite(PyObject *Py_UNUSED(module), PyObject *is_so) {
    if (rank_speaks())
        rank_page->progress.nonfinite = is_so == Py_True ? NONFINITE_MARK : 0;
    return object_retain(Py_None);
}

static PyMethodDef FUNCTIONS[] = {
    {"grade_floats", grade_floats, METH_VARARGS, NULL},
    {"mark_nonfinite", mark_nonfinite, METH_O, NULL},
    {0},
};

int nonfinite_add_to_module(PyObject *module) {
    AUTO_OBJECT PyObject *kinds =
        Py_BuildValue("{sisisisisisi}", "float64", FLOATS_F64, "complex128", FLOATS_F64, "float32",
                      FLOATS_F32, "complex64", FLOATS_F32, "float16", FLOATS_F16, "bfloat16", FLOATS_BF16);
    bool failed = !kinds || PyObject_SetAttrString(module, "FLOATS", kinds) < 0 ||
                  PyModule_AddFunctions(module, FUNCTIONS) < 0 ||
                  PyModule_AddIntMacro(module, GRADE_FINITE) < 0 ||
                  PyModule_AddIntMacro(module, GRADE_NAN) < 0;
    return failed ? -1 : 0;
}
