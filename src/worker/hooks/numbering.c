#include "worker/hooks/numbering.h"

#include <pthread.h>

#include "worker/hooks/rank.h"

static int64_t last_told;
static const volatile float *_Atomic awaited; /* negative until a GPU has written it */

void numbering_tell(Numberer numberer, int64_t number) {
    atomic_store_explicit(&awaited, NULL, memory_order_relaxed);
    if (rank_speaks() && pulse_number_step(&rank_page->progress, numberer, MAX(number, -1)))
        last_told = MIN(number, INT64_MAX - 1);
}

/* A trainer counts a step some time after its optimizer has made it, and a rank can fail in between. */
void numbering_note_step(void) {
    Numberer numberer = rank_page->progress.numberer;
    if ((numberer == NUMBERER_ENGINE || numberer == NUMBERER_TRAINER) && rank_speaks())
        pulse_number_step(&rank_page->progress, numberer, last_told + 1);
}

void numbering_take_arrival(void) {
    const volatile float *word = awaited;
    float count = word ? *word : -1;
    if (count >= 0 && count < (float)INT32_MAX && atomic_exchange(&awaited, NULL) && rank_is_principal())
        pulse_number_step(&rank_page->progress, NUMBERER_OPTIMIZER, (int64_t)count);
}

static PyObject *number_step(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned numberer;
    long long number;
    if (!PyArg_ParseTuple(args, "IL", &numberer, &number))
        return NULL;
    numbering_tell(numberer, number);
    return object_retain(Py_None);
}

static PyObject *stop_numbering(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned numberer;
    if (!PyArg_ParseTuple(args, "I", &numberer))
        return NULL;
    if (rank_speaks())
        pulse_stop_numbering(&rank_page->progress, numberer);
    return object_retain(Py_None);
}

/* A child does not inherit pinned memory. */
static void forget_in_child(void) {
    awaited = NULL;
}

static PyObject *await_number(PyObject *Py_UNUSED(module), PyObject *address) {
    static bool watches_forks;
    if (!watches_forks)
        watches_forks = pthread_atfork(NULL, NULL, forget_in_child) == 0;
    awaited = PyLong_AsVoidPtr(address);
    return PyErr_Occurred() ? NULL : object_retain(Py_None);
}

static PyMethodDef FUNCTIONS[] = {
    {"number_step", number_step, METH_VARARGS, NULL},
    {"stop_numbering", stop_numbering, METH_VARARGS, NULL},
    {"await_number", await_number, METH_O, NULL},
    {0},
};

int numbering_add_to_module(PyObject *module) {
    bool failed = PyModule_AddFunctions(module, FUNCTIONS) < 0 ||
                  PyModule_AddIntMacro(module, NUMBERER_OPTIMIZER) < 0 ||
                  PyModule_AddIntMacro(module, NUMBERER_ENGINE) < 0 ||
                  PyModule_AddIntMacro(module, NUMBERER_TRAINER) < 0;
    return failed ? -1 : 0;
}
