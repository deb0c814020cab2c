#include "worker/lib/python/yields.h"

enum {
    PY_YIELD = 1 << 3, /* of sys.monitoring.events */
    FIRST_TOOL = 3,    /* CPython sets these two ids aside for nobody */
    LAST_TOOL = 4,
};

static int tool;
static PyObject *watched; /* a list, with the code of each watch */

static bool has_succeeded(PyObject *result) {
    PyErr_Clear();
    Py_DecRef(result);
    return result != NULL;
}

#define MONITORING(...) has_succeeded(PyObject_CallMethod(PySys_GetObject("monitoring"), __VA_ARGS__))

static Py_ssize_t find_watch(const PyObject *code) {
    Py_ssize_t at = PyList_Size(watched) - 1;
    while (at >= 0 && PyList_GetItem(watched, at) != code)
        at--;
    return at;
}

static bool take_tool(void) {
    for (int id = LAST_TOOL; !tool && id >= FIRST_TOOL; id--)
        if (MONITORING("use_tool_id", "is", id, "heeler"))
            tool = id;
    return tool != 0;
}

bool yields_watch(PyObject *frame, PyObject *function) {
    if (strtol(Py_GetVersion() + strlen("3."), NULL, 10) < 13)
        return false;
    AUTO_DECREF PyObject *code = PyObject_GetAttrString(frame, "f_code");
    watched = watched ? watched : PyList_New(0);
    bool is_noted = code && watched && take_tool() && PyList_Append(watched, code) == 0;
    PyErr_Clear();
    if (is_noted && MONITORING("register_callback", "iiO", tool, PY_YIELD, function))
        MONITORING("set_local_events", "iOi", tool, code, PY_YIELD);
    return is_noted;
}

void yields_unwatch(PyObject *frame) {
    AUTO_DECREF PyObject *code = PyObject_GetAttrString(frame, "f_code");
    PyErr_Clear();
    if (!code)
        return;
    PySequence_DelItem(watched, find_watch(code));
    if (find_watch(code) < 0)
        MONITORING("set_local_events", "iOi", tool, code, 0);
    if (PyList_Size(watched) == 0 && MONITORING("free_tool_id", "i", tool))
        tool = 0;
}
