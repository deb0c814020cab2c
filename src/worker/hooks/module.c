/* The extension module behind python/heeler/_hooks. */
#include "worker/hooks/callback.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "worker/hooks/calls.h"
#include "worker/hooks/fatal.h"
#include "worker/hooks/faults.h"
#include "worker/hooks/guest.h"
#include "worker/hooks/interpreter.h"
#include "worker/hooks/landmarks.h"
#include "worker/hooks/nonfinite.h"
#include "worker/hooks/numbering.h"
#include "worker/hooks/observer.h"
#include "worker/hooks/pedometer.h"
#include "worker/hooks/place.h"
#include "worker/hooks/rank.h"
#include "worker/hooks/recorder.h"
#include "worker/hooks/sampler.h"
#include "worker/hooks/saves.h"
#include "worker/hooks/variables.h"

/* Every function takes a tuple, so that one that needs no arguments can serve as an observer's callback. */
#define FUNCTION(name) \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args __attribute__((unused)))

static PyObject *none(void) {
    return object_retain(Py_None);
}

static PyObject *none_or_error(int result) {
    errno = -result;
    return result < 0 ? PyErr_SetFromErrno(PyExc_OSError) : none();
}

FUNCTION(in_main_interpreter) {
    return PyBool_FromLong(PyInterpreterState_GetID(PyInterpreterState_Get()) == 0);
}

static bool forgets_at_exit;

/* A program that embeds Python may start another interpreter after this one. */
static void forget_interpreter(void) {
    forgets_at_exit = false;
    interpreter_forget();
    callback_forget();
    pedometer_forget();
    landmarks_stop();
}

FUNCTION(attach) {
    if (!rank_attach())
        return none();
    if (!forgets_at_exit && Py_AtExit(forget_interpreter) < 0)
        return PyErr_Format(PyExc_RuntimeError,
                            "the interpreter has no room for another function at its end");
    forgets_at_exit = true;
    fatal_install();
    variables_note_all();
    place_watch_exit();
    return PyLong_FromLong(rank_page->rank);
}

FUNCTION(is_child) {
    return PyBool_FromLong(rank_is_child());
}

FUNCTION(is_principal) {
    return PyBool_FromLong(rank_is_principal());
}

FUNCTION(claim_training) {
    return PyBool_FromLong(rank_claim_training());
}

FUNCTION(keeps_in_frameworks) {
    return PyBool_FromLong(rank_page->keep.orders.in_frameworks);
}

FUNCTION(set_judge) {
    PyObject *judge;
    if (!PyArg_ParseTuple(args, "O", &judge))
        return NULL;
    callback_set_judge(judge);
    return none();
}

FUNCTION(set_shield) {
    PyObject *shield;
    if (!PyArg_ParseTuple(args, "O", &shield))
        return NULL;
    callback_set_shield(shield);
    return none();
}

FUNCTION(keep_for_ever) {
    Py_IncRef(args);
    return none();
}

FUNCTION(count_batch) {
    pulse_count(&rank_page->progress.batches);
    numbering_take_arrival();
    landmark_pass(LANDMARK_BATCH);
    return none();
}

FUNCTION(count_collective) {
    rank_page->progress.collectives++;
    return none();
}

FUNCTION(record_failure) {
    unsigned kind;
    long long time;
    int code;
    const char *details;
    if (!PyArg_ParseTuple(args, "ILiy", &kind, &time, &code, &details))
        return NULL;
    PulseFailure *failure = rank_begin_failure(kind % FAILURE_KINDS);
    evidence_text_write(TEXT_PARTS(failure->details), details, strlen(details));
    failure->number = code;
    failure->time = time;
    return none();
}

FUNCTION(record_killed) {
    int pid, number;
    if (!PyArg_ParseTuple(args, "ii", &pid, &number))
        return NULL;
    PulseFailure *failure = rank_begin_failure(FAILURE_KILLED);
    failure->pid = failure->tid = pid;
    failure->number = number;
    failure->time = clock_now();
    return none();
}

FUNCTION(withdraw_task) {
    long long time;
    if (!PyArg_ParseTuple(args, "L", &time))
        return NULL;
    rank_withdraw_failure(FAILURE_TASK_EXCEPTION, time);
    return none();
}

FUNCTION(guard_thread) {
    fatal_guard_thread();
    return none();
}

FUNCTION(guard_worker) {
    fatal_reinstall_in_worker();
    return none();
}

FUNCTION(write_groups) {
    const char *text;
    if (!PyArg_ParseTuple(args, "y", &text))
        return NULL;
    return PyBool_FromLong(evidence_text_write(TEXT_PARTS(rank_page->evidence.groups), text, strlen(text)));
}

FUNCTION(write_transfer) {
    unsigned index;
    int state;
    int sending = 0;
    int peer = 0;
    int tag = 0;
    const char *group = NULL;
    if (!PyArg_ParseTuple(args, "Ii|piis", &index, &state, &sending, &peer, &tag, &group))
        return NULL;
    PulseTransfer *transfer = &rank_page->evidence.transfers[index % EVIDENCE_TRANSFERS];
    if (group) {
        transfer->sending = sending;
        transfer->peer = peer;
        transfer->tag = tag;
        (void)snprintf(transfer->group, sizeof transfer->group, "%s", group);
    }
    if (state != TRANSFER_FREE)
        transfer->tid = current_tid();
    int before = atomic_exchange(&transfer->state, state);
    sampler_add_waiters((state == TRANSFER_AWAITED) - (before == TRANSFER_AWAITED));
    return none();
}

FUNCTION(start_sampler) {
    int reports;
    return PyArg_ParseTuple(args, "p", &reports) ? none_or_error(sampler_start(reports)) : NULL;
}

FUNCTION(serve_stacks) {
    PyObject *dump;
    return PyArg_ParseTuple(args, "O", &dump) ? none_or_error(guest_serve_stacks(dump)) : NULL;
}

FUNCTION(know_collector) {
    PyObject *is_enabled, *disable, *enable;
    if (!PyArg_ParseTuple(args, "OOO", &is_enabled, &disable, &enable))
        return NULL;
    guest_know_collector(is_enabled, disable, enable);
    return none();
}

FUNCTION(forget_guests) {
    guest_forget_in_child();
    return none();
}

FUNCTION(part) {
    pedometer_finish();
    sampler_part();
    guest_close();
    rank_begin_wind_down();
    return none();
}

#define ENTRY(name) {#name, name, METH_VARARGS, NULL}

static PyMethodDef FUNCTIONS[] = {
    ENTRY(in_main_interpreter),
    ENTRY(attach),
    ENTRY(is_child),
    ENTRY(is_principal),
    ENTRY(claim_training),
    ENTRY(keeps_in_frameworks),
    ENTRY(set_judge),
    ENTRY(set_shield),
    ENTRY(keep_for_ever),
    ENTRY(count_batch),
    ENTRY(count_collective),
    ENTRY(record_failure),
    ENTRY(record_killed),
    ENTRY(withdraw_task),
    ENTRY(guard_thread),
    ENTRY(guard_worker),
    ENTRY(write_groups),
    ENTRY(write_transfer),
    ENTRY(start_sampler),
    ENTRY(serve_stacks),
    ENTRY(know_collector),
    ENTRY(forget_guests),
    ENTRY(part),
    {"watch_uncaught", interpreter_watch_uncaught, METH_O, NULL},
    {"watch_exits", interpreter_watch_exits, METH_O, NULL},
    {"watch_prints", interpreter_watch_prints, METH_O, NULL},
    {"list_faults", faults_list, METH_NOARGS, NULL},
    {"listen_for_faults", faults_listen, METH_NOARGS, NULL},
    {"strike_called", faults_strike_called, METH_NOARGS, NULL},
    {"strike_slot", faults_strike_slot, METH_O, NULL},
    {"mark_slot", faults_mark_slot, METH_O, NULL},
    {0},
};

static const struct {
    const char *name;
    long value;
} CONSTANTS[] = {
    {"EXCEPTION", FAILURE_EXCEPTION},
    {"THREAD_EXCEPTION", FAILURE_THREAD_EXCEPTION},
    {"EXIT", FAILURE_EXIT},
    {"LOGGED", FAILURE_LOGGED},
    {"TEARDOWN", FAILURE_TEARDOWN},
    {"TASK_EXCEPTION", FAILURE_TASK_EXCEPTION},
    {"FAILURE_BYTES", sizeof((PulseFailure *)NULL)->details.bytes},
    {"FREE", TRANSFER_FREE},
    {"POSTED", TRANSFER_POSTED},
    {"AWAITED", TRANSFER_AWAITED},
    {"FAILED", TRANSFER_FAILED},
    {"TRANSFERS", EVIDENCE_TRANSFERS},
    {"FAULT_CALL_SIGNAL", FAULT_CALL_SIGNAL},
};

static int fill_module(PyObject *module) {
    AUTO_OBJECT PyObject *observer = observer_type_new();
    if (!observer || PyObject_SetAttrString(module, "Observer", observer) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(CONSTANTS); i++)
        if (PyModule_AddIntConstant(module, CONSTANTS[i].name, CONSTANTS[i].value) < 0)
            return -1;
    if (calls_add_to_module(module) < 0 || landmarks_add_to_module(module) < 0)
        return -1;
    if (pedometer_add_to_module(module) < 0 || numbering_add_to_module(module) < 0 ||
        nonfinite_add_to_module(module) < 0)
        return -1;
    return recorder_add_to_module(module) < 0 || place_add_to_module(module) < 0
               ? -1
               : saves_add_to_module(module);
}

/* Any interpreter may load this module, to ask in_main_interpreter(). From 3.12 on a module must say so, with
 * a slot that older versions refuse and their headers lack. */
#define MULTIPLE_INTERPRETERS_SLOT 3
#define OWN_GIL_SUPPORTED ((void *)2)

static PyModuleDef_Slot SLOTS[] = {
    {MULTIPLE_INTERPRETERS_SLOT, OWN_GIL_SUPPORTED}, {Py_mod_exec, fill_module}, {0}};
static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = FUNCTIONS};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    long minor = strtol(Py_GetVersion() + strlen("3."), NULL, 10);
    MODULE.m_slots = minor >= 12 ? SLOTS : SLOTS + 1;
    return PyModuleDef_Init(&MODULE);
}
