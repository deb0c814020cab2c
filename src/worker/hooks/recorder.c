#include "worker/hooks/recorder.h"

#include "worker/hooks/dump_guard.h"
#include "worker/hooks/guest.h"
#include "worker/hooks/native_dump.h"
#include "worker/hooks/sites.h"
#include "worker/hooks/tables.h"

typedef struct {
    _Atomic bool is_connected; /* set last */
    _Atomic bool ends_unknown;
    _Atomic bool is_withheld;
    bool counts_from_zero;
    DumpGuard guard;
    NativeDump native;
    Tables tables;
    bool has_unlocked_table;
    uint64_t issued;    /* as last seen */
    PyObject *fallback; /* gives the dump with entries, where there is no native dump */
} Source;

static Source sources[RECORDERS];

/* A child that was forked during a dump would find the recorder locked for ever. */
static pthread_mutex_t fork_gate = PTHREAD_MUTEX_INITIALIZER;

static void close_gate(void) {
    pthread_mutex_lock(&fork_gate);
}

static void open_gate(void) {
    pthread_mutex_unlock(&fork_gate);
}

static void watch_forks(void) {
    pthread_atfork(close_gate, open_gate, open_gate);
}

RecorderTraits recorder_traits(Recorder which) {
    const Source *source = &sources[which];
    if (!source->is_connected)
        return (RecorderTraits){0};
    return (RecorderTraits){true, source->fallback != NULL, source->ends_unknown};
}

static bool enter(const Source *source, bool with_entries) {
    if (!dump_guard_enter(&source->guard, with_entries))
        return false;
    if (!with_entries || !source->is_withheld)
        return true;
    dump_guard_leave(&source->guard, with_entries);
    return false;
}

static char *dump_natively(const Source *source, bool with_entries) {
    char *text = NULL;
    close_gate();
    if (enter(source, with_entries)) {
        text = native_dump_call(&source->native, with_entries);
        dump_guard_leave(&source->guard, with_entries);
    }
    open_gate();
    return text;
}

char *recorder_list(Recorder which) {
    const Source *source = &sources[which];
    if (!source->is_connected)
        return NULL;
    return source->fallback ? guest_call(source->fallback, 0) : dump_natively(source, true);
}

static bool has_counters(const Source *source) {
    return source->tables.groups || !(source->has_unlocked_table || source->fallback);
}

uint64_t recorder_count(Recorder which, Counters *counters) {
    Source *source = &sources[which];
    if (!source->is_connected)
        return 0;
    uint64_t before = source->issued;
    source->issued = source->tables.issued ? *source->tables.issued : 0;
    /* With no word of what has ended, that the host still issues is the sign of life. */
    if (source->ends_unknown || !has_counters(source))
        return source->issued > before ? source->issued - before : 0;
    if (source->tables.groups)
        return tables_count(&source->tables, counters);
    AUTO_FREE char *dump = dump_natively(source, false);
    return dump ? counters_update(counters, dump, source->counts_from_zero) : 0;
}

static bool try_dump(void *function, bool with_entries) {
    AUTO_OBJECT PyObject *result = PyObject_CallFunction(function, "O", with_entries ? Py_True : Py_False);
    return result != NULL;
}

static PyObject *learn_recorder(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned which;
    int has_events;
    PyObject *dump;
    if (!PyArg_ParseTuple(args, "IpO", &which, &has_events, &dump))
        return NULL;
    bool is_known = dump_guard_learn(&sources[which % RECORDERS].guard, has_events, try_dump, dump);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_known);
}

/* Returns whether it found the number of operations, and whether the groups' counters. */
static PyObject *find_tables(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned which;
    Py_ssize_t size;
    int is_known, is_unlocked;
    if (!PyArg_ParseTuple(args, "Inpp", &which, &size, &is_known, &is_unlocked))
        return NULL;
    Source *source = &sources[which % RECORDERS];
    source->has_unlocked_table = is_unlocked;
    source->tables = tables_find(source->guard.lock, (size_t)size, is_known);
    return Py_BuildValue("OO", source->tables.issued ? Py_True : Py_False,
                         source->tables.groups ? Py_True : Py_False);
}

static PyObject *connect_recorder(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned which;
    const char *library, *name, *backend;
    int counts_from_zero;
    PyObject *fallback;
    if (!PyArg_ParseTuple(args, "IssspO", &which, &library, &name, &backend, &counts_from_zero, &fallback))
        return NULL;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    Source *source = &sources[which % RECORDERS];
    if (!source->is_connected) {
        bool is_native = native_dump_find(&source->native, library, name, backend);
        source->fallback = is_native ? NULL : object_retain(fallback);
        source->counts_from_zero = counts_from_zero;
        source->is_connected = true;
    }
    return PyBool_FromLong(!source->fallback);
}

/* Calls a dump with entries that is written in C++, so that the GIL is not given up before it begins. */
static PyObject *read_recorder(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned which;
    PyObject *dump, *arguments;
    if (!PyArg_ParseTuple(args, "IOO!", &which, &dump, &PyTuple_Type, &arguments))
        return NULL;
    const Source *source = &sources[which % RECORDERS];
    if (!enter(source, true))
        return PyErr_Format(PyExc_BlockingIOError, "the flight recorder cannot be read now");
    PyObject *result = PyObject_Call(dump, arguments, NULL);
    dump_guard_leave(&source->guard, true);
    return result;
}

static PyObject *distrust_ends(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned which;
    if (!PyArg_ParseTuple(args, "I", &which))
        return NULL;
    sources[which % RECORDERS].ends_unknown = true;
    return object_retain(Py_None);
}

static PyObject *withhold_entries(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned which;
    if (!PyArg_ParseTuple(args, "I", &which))
        return NULL;
    if (!atomic_exchange(&sources[which % RECORDERS].is_withheld, true)) {
        PyThreadState *state = PyEval_SaveThread();
        dump_guard_await();
        PyEval_RestoreThread(state);
    }
    return object_retain(Py_None);
}

/* Returns whether this backend's sites are looked up. */
static PyObject *offer_sites(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned which;
    PyObject *describe;
    if (!PyArg_ParseTuple(args, "IO", &which, &describe))
        return NULL;
    bool has_sites = backend_of_recorder(which % RECORDERS)->recorder->has_sites;
    if (has_sites)
        sites_connect(describe);
    return PyBool_FromLong(has_sites);
}

static PyMethodDef FUNCTIONS[] = {
    {"learn_recorder", learn_recorder, METH_VARARGS, NULL},
    {"find_tables", find_tables, METH_VARARGS, NULL},
    {"connect_recorder", connect_recorder, METH_VARARGS, NULL},
    {"read_recorder", read_recorder, METH_VARARGS, NULL},
    {"distrust_ends", distrust_ends, METH_VARARGS, NULL},
    {"withhold_entries", withhold_entries, METH_VARARGS, NULL},
    {"offer_sites", offer_sites, METH_VARARGS, NULL},
    {0},
};

int recorder_add_to_module(PyObject *module) {
    AUTO_OBJECT PyObject *slots = PyDict_New();
    if (!slots || PyObject_SetAttrString(module, "RECORDERS", slots) < 0)
        return -1;
    for (Recorder which = 0; which < RECORDERS; which++) {
        AUTO_OBJECT PyObject *slot = PyLong_FromLong(which);
        if (!slot || PyDict_SetItemString(slots, backend_of_recorder(which)->name, slot) < 0)
            return -1;
    }
    return PyModule_AddFunctions(module, FUNCTIONS);
}
