#include "worker/hooks/pedometer.h"

#include "worker/hooks/landmarks.h"
#include "worker/hooks/numbering.h"
#include "worker/hooks/rank.h"
#include "worker/strike/strike_python.h"

static PyObject *step_callback, *end_callback;

static PyObject *get_stepped(PyObject *Py_UNUSED(self), void *Py_UNUSED(context)) {
    return PyBool_FromLong(false);
}

static int set_stepped(PyObject *Py_UNUSED(self), PyObject *optimizer, void *Py_UNUSED(context)) {
    rank_count_step();
    numbering_note_step();
    landmark_pass(LANDMARK_STEP);
    if (optimizer && callback_run(&step_callback, "(O)", optimizer) < 0)
        return -1;
    return faults_strike_python(rank_page, NULL);
}

static PyGetSetDef ATTRIBUTES[] = {{"stepped", get_stepped, set_stepped, NULL, NULL}, {0}};
static PyType_Slot SLOTS[] = {{Py_tp_getset, ATTRIBUTES}, {0}};
static PyType_Spec SPEC = {.name = "heeler.Pedometer", .flags = Py_TPFLAGS_DEFAULT, .slots = SLOTS};

PyObject *pedometer_new(PyObject *on_step, PyObject *on_end) {
    step_callback = object_retain(on_step);
    end_callback = object_retain(on_end);
    AUTO_OBJECT PyObject *type = PyType_FromSpec(&SPEC);
    return type ? PyObject_CallObject(type, NULL) : NULL;
}

void pedometer_finish(void) {
    numbering_take_arrival();
    if (callback_run(&end_callback, "()") < 0)
        PyErr_Clear(); /* nothing may keep the process from ending */
}

void pedometer_forget(void) {
    step_callback = end_callback = NULL;
}
