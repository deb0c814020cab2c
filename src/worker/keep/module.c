/* The extension module behind python/heeler/_hooks/keep, whose _native.pyi describes it. */
#define PY_SSIZE_T_CLEAN
#include "worker/keep/tripwire.h"

#include <errno.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "worker/keep/audit.h"
#include "worker/keep/finite.h"
#include "worker/keep/link.h"
#include "worker/keep/sample.h"
#include "worker/keep/waiting.h"
#include "worker/keep/way.h"

/* A forked child inherits the script's objects, and may still call on them. */
#define FUNCTION(name)                                                        \
    static PyObject *name##_enlisted(PulsePage *page, PyObject *args);        \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args) {      \
        return link_page() ? name##_enlisted(link_page(), args) : none();     \
    }                                                                         \
    static PyObject *name##_enlisted(PulsePage *page __attribute__((unused)), \
                                     PyObject *args __attribute__((unused)))

/* The hooks may load this module a second time, under another name, so what both must know is here. */
static long calls_of_keep;
static bool is_restore_over;
static PyObject *held; /* what the last copy reads */

static PyObject *none(void) {
    Py_IncRef(Py_None);
    return Py_None;
}

static PyObject *raise_errno(int result) {
    errno = -result;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static void hold(PyObject *object) {
    PyObject *earlier = held;
    Py_IncRef(object);
    held = object;
    Py_DecRef(earlier);
}

static PyObject *enlist(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    int result = link_enlist();
    if (result < 0)
        return result == -ENOENT ? none() : raise_errno(result);
    copier_settle(false);
    hold(NULL);
    if (waiting_for_restore() < 0)
        return NULL;
    const PulsePage *page = link_page();
    const KeepOrders *orders = &page->keep.orders;
    return Py_BuildValue("liiLLN", ++calls_of_keep, page->rank, page->place.world_size,
                         (long long)page->keep.answers.step, (long long)orders->every,
                         PyBool_FromLong(orders->writes_shared));
}

FUNCTION(latest_call) {
    return PyLong_FromLong(calls_of_keep);
}

FUNCTION(pieces_to_restore) {
    const KeepOrders *orders = &page->keep.orders;
    if (is_restore_over || orders->restore != RESTORE_READY)
        return none();
    return Py_BuildValue("iii", orders->restore_from[PIECE_OWN], orders->restore_from[PIECE_SHARED],
                         orders->restore_witness);
}

FUNCTION(open_piece) {
    int agents_fd;
    if (!PyArg_ParseTuple(args, "i", &agents_fd))
        return NULL;
    int fd = link_open(agents_fd, O_RDONLY);
    return fd < 0 ? raise_errno(fd) : PyLong_FromLong(fd);
}

static void *address_of(unsigned long long number) {
    return (void *)(uintptr_t)number; // NOLINT(performance-no-int-to-ptr)
}

FUNCTION(read_into) {
    int fd;
    long long offset;
    unsigned long long target;
    long long size;
    if (!PyArg_ParseTuple(args, "iLKL", &fd, &offset, &target, &size))
        return NULL;
    for (long long done = 0; done < size;) {
        PyThreadState *thread = PyEval_SaveThread();
        ssize_t count = pread(fd, address_of(target + done), MIN(size - done, 1 << 28), offset + done);
        int failure = count < 0 ? errno : ENODATA;
        PyEval_RestoreThread(thread);
        if (count <= 0 && failure != EINTR)
            return raise_errno(-failure);
        if (PyErr_CheckSignals() < 0)
            return NULL;
        done += MAX(count, 0);
    }
    return none();
}

static void note_step(PulsePage *page, int64_t step) {
    page->keep.answers.step = step;
    pulse_number_step(&page->progress, NUMBERER_KEPT, step);
}

FUNCTION(start_from) {
    long long step;
    if (!PyArg_ParseTuple(args, "L", &step))
        return NULL;
    is_restore_over = true;
    note_step(page, step);
    copier_start_from(step);
    return none();
}

FUNCTION(tell_step) {
    long long step;
    if (!PyArg_ParseTuple(args, "L", &step))
        return NULL;
    note_step(page, step);
    return none();
}

FUNCTION(stop_numbering) {
    pulse_stop_numbering(&page->progress, NUMBERER_KEPT);
    return none();
}

FUNCTION(session) {
    return PyLong_FromLongLong(page->keep.orders.session);
}

FUNCTION(begin_way) {
    long long lineage, copied_at, entered_at, edited_at;
    if (!PyArg_ParseTuple(args, "LLLL", &lineage, &copied_at, &entered_at, &edited_at) || audit_install() < 0)
        return NULL;
    way_begin(lineage, (Times){copied_at, entered_at, edited_at});
    return none();
}

FUNCTION(go_on) {
    int leg;
    if (!PyArg_ParseTuple(args, "i", &leg))
        return NULL;
    way_go_on((Leg)leg);
    return none();
}

FUNCTION(arrive) {
    const char *inexact;
    int ending;
    if (!PyArg_ParseTuple(args, "iy", &ending, &inexact) || waiting_for_saves() < 0)
        return NULL;
    bool has_stashed = way_stop();
    link_tell_resumed(inexact);
    if (has_stashed && waiting_for_peers() < 0) {
        way_end(ENDING_CUT_SHORT, false);
        return NULL;
    }
    way_end((StashEnding)ending, false);
    return none();
}

FUNCTION(leave_way) {
    int ending, is_exit;
    if (!PyArg_ParseTuple(args, "ip", &ending, &is_exit))
        return NULL;
    (void)way_stop();
    way_end((StashEnding)ending, is_exit);
    return none();
}

FUNCTION(refuse) {
    const char *reason;
    if (!PyArg_ParseTuple(args, "y", &reason))
        return NULL;
    link_refuse(reason);
    return none();
}

FUNCTION(count_progress) {
    waiting_count_progress();
    return none();
}

FUNCTION(is_due) {
    long long step;
    return PyArg_ParseTuple(args, "L", &step) ? PyBool_FromLong(copier_is_due(step)) : NULL;
}

static bool take_bytes(PyObject *object, Bytes *bytes) {
    *bytes = (Bytes){PyBytes_AsString(object), (size_t)PyBytes_Size(object)};
    return bytes->bytes != NULL;
}

FUNCTION(begin) {
    long long step, began, ticket;
    int is_finite;
    PyObject *own, *shared, *sources;
    unsigned long long extents, signposts;
    Py_ssize_t words, signpost_count;
    if (!PyArg_ParseTuple(args, "LLpSS(Kn)(Kn)LO", &step, &began, &is_finite, &own, &shared, &extents, &words,
                          &signposts, &signpost_count, &ticket, &sources))
        return NULL;
    Copy copy = {
        .step = step,
        .began = began,
        .is_finite = is_finite,
        .extents = address_of(extents),
        .extent_count = (size_t)words * sizeof(uint64_t) / sizeof(Extent),
        .signposts = address_of(signposts),
        .signpost_count = (size_t)signpost_count,
        .ticket = ticket,
    };
    if (!take_bytes(own, &copy.headers[PIECE_OWN]) || !take_bytes(shared, &copy.headers[PIECE_SHARED]))
        return NULL;
    int goal = copier_begin(&copy);
    if (goal < 0)
        return raise_errno(goal);
    hold(args);
    return waiting_for_copy((Stage)goal) < 0 ? NULL : none();
}

FUNCTION(sample) {
    unsigned long long places;
    Py_ssize_t words;
    if (!PyArg_ParseTuple(args, "(Kn)", &places, &words))
        return NULL;
    const uint64_t *pairs = address_of(places);
    PyObject *samples = PyBytes_FromStringAndSize(NULL, words / 2 * (Py_ssize_t)sizeof(uint64_t));
    for (Py_ssize_t i = 0; samples && i < words / 2; i++) {
        uint64_t digest = sample_digest(address_of(pairs[2 * i]), pairs[2 * i + 1]);
        memcpy(PyBytes_AsString(samples) + i * (Py_ssize_t)sizeof digest, &digest, sizeof digest);
    }
    return samples;
}

FUNCTION(is_copying) {
    return PyBool_FromLong(copier_stage() != STAGE_IDLE && copier_stage() != STAGE_COPIED);
}

FUNCTION(await_copy) {
    return waiting_for_copy(STAGE_COPIED) < 0 ? NULL : none();
}

FUNCTION(settle) {
    int stood_still;
    if (!PyArg_ParseTuple(args, "p", &stood_still))
        return NULL;
    copier_settle(stood_still);
    hold(NULL);
    return PyLong_FromLong(-copier_take_error());
}

FUNCTION(skip) {
    long long step;
    if (!PyArg_ParseTuple(args, "L", &step))
        return NULL;
    copier_skip(step);
    return none();
}

FUNCTION(parks) {
    return PyBool_FromLong(copier_parks());
}

FUNCTION(park) {
    return waiting_while_parked() < 0 ? NULL : none();
}

#define ENTRY(name) {#name, name, METH_VARARGS, NULL}

static PyMethodDef FUNCTIONS[] = {
    ENTRY(enlist),
    ENTRY(latest_call),
    ENTRY(pieces_to_restore),
    ENTRY(open_piece),
    ENTRY(read_into),
    ENTRY(start_from),
    ENTRY(tell_step),
    ENTRY(stop_numbering),
    ENTRY(session),
    ENTRY(begin_way),
    ENTRY(go_on),
    ENTRY(arrive),
    ENTRY(leave_way),
    ENTRY(refuse),
    ENTRY(is_due),
    ENTRY(count_progress),
    ENTRY(begin),
    ENTRY(is_copying),
    ENTRY(await_copy),
    ENTRY(settle),
    ENTRY(skip),
    ENTRY(parks),
    ENTRY(park),
    ENTRY(sample),
    {0},
};

static int set_new(PyObject *module, const char *name, PyObject *value) {
    int result = value ? PyObject_SetAttrString(module, name, value) : -1;
    Py_DecRef(value);
    return result;
}

static int fill_module(PyObject *module) {
    static const struct {
        const char *name;
        long value;
    } NUMBERS[] = {
        {"OWN", PIECE_OWN},
        {"SHARED", PIECE_SHARED},
        {"INSIDE", LEG_INSIDE},
        {"AFTER", LEG_AFTER},
        {"ARRIVED", ENDING_ARRIVED},
        {"FINISHED", ENDING_FINISHED},
        {"CUT_SHORT", ENDING_CUT_SHORT},
    };
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        if (PyModule_AddIntConstant(module, NUMBERS[i].name, NUMBERS[i].value) < 0)
            return -1;
    if (set_new(module, "Tripwire", tripwire_type_new()) < 0)
        return -1;
    return set_new(module, "FLOATS",
                   Py_BuildValue("{sisisisisisi}", "F64", FLOATS_F64, "F32", FLOATS_F32, "F16", FLOATS_F16,
                                 "BF16", FLOATS_BF16, "F8_E5M2", FLOATS_F8_E5M2, "F8_E4M3", FLOATS_F8_E4M3));
}

static PyModuleDef_Slot SLOTS[] = {{Py_mod_exec, fill_module}, {0}};
static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = FUNCTIONS,
                             .m_slots = SLOTS};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&MODULE);
}
