#include "worker/hooks/pedometer.h"

#include "worker/hooks/landmarks.h"
#include "worker/hooks/numbering.h"
#include "worker/hooks/rank.h"
#include "worker/strike/strike_python.h"

static PyObject *step_callback, *end_callback;

static struct {
    PyObject *optimizer; /* a weak reference, or NULL */
    Nanos until;
    long long number;
    long long steps;
} coasting;

static bool coast_through(PyObject *optimizer) {
    if (!coasting.optimizer || clock_now() >= coasting.until)
        return false;
    AUTO_OBJECT PyObject *expected = PyObject_CallObject(coasting.optimizer, NULL);
    if (expected != optimizer)
        return false;
    coasting.steps++;
    numbering_tell(NUMBERER_OPTIMIZER, coasting.number < 0 ? -1 : coasting.number + coasting.steps);
    return true;
}

static PyObject *get_stepped(PyObject *Py_UNUSED(self), void *Py_UNUSED(context)) {
    return PyBool_FromLong(false);
}

static int set_stepped(PyObject *Py_UNUSED(self), PyObject *optimizer, void *Py_UNUSED(context)) {
    rank_count_step();
    numbering_note_step();
    landmark_pass(LANDMARK_STEP);
    if (optimizer && !coast_through(optimizer) && callback_run(&step_callback, optimizer) < 0)
        return -1;
    return faults_strike_python(rank_page, NULL);
}

static PyGetSetDef ATTRIBUTES[] = {{"stepped", get_stepped, set_stepped, NULL, NULL}, {0}};
static PyType_Slot SLOTS[] = {{Py_tp_getset, ATTRIBUTES}, {0}};
static PyType_Spec SPEC = {.name = "heeler.Pedometer", .flags = Py_TPFLAGS_DEFAULT, .slots = SLOTS};

static PyObject *new_pedometer(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *on_step, *on_end;
    if (!PyArg_ParseTuple(args, "OO", &on_step, &on_end))
        return NULL;
    step_callback = object_retain(on_step);
    end_callback = object_retain(on_end);
    AUTO_OBJECT PyObject *type = PyType_FromSpec(&SPEC);
    return type ? PyObject_CallObject(type, NULL) : NULL;
}

static PyObject *coast(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *optimizer;
    double until;
    if (!PyArg_ParseTuple(args, "OdL", &optimizer, &until, &coasting.number))
        return NULL;
    AUTO_OBJECT PyObject *replaced = coasting.optimizer;
    coasting.optimizer = object_retain(optimizer);
    coasting.until = (Nanos)(until * SECOND);
    return object_retain(Py_None);
}

static PyObject *stop_coasting(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    long long steps = coasting.steps;
    coasting.until = coasting.steps = 0;
    return PyLong_FromLongLong(steps);
}

int pedometer_add_to_module(PyObject *module) {
    static PyMethodDef functions[] = {
        {"new_pedometer", new_pedometer, METH_VARARGS, NULL},
        {"coast", coast, METH_VARARGS, NULL},
        {"stop_coasting", stop_coasting, METH_NOARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}

void pedometer_finish(void) {
    numbering_take_arrival();
    if (callback_run_with(&end_callback, NULL, 0) < 0)
        PyErr_Clear(); /* nothing may keep the process from ending */
}

void pedometer_forget(void) {
    step_callback = end_callback = NULL;
    coasting = (typeof(coasting)){0};
}
