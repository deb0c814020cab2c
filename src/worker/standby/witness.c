#include "worker/standby/witness.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "worker/standby/notes.h"

static PyObject *call_bracketed(PyObject *parts, PyObject *arguments, PyObject *keywords) {
    PyObject *name = PyTuple_GetItem(arguments, 0);
    PyObject *token = name ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(parts, 1), name, NULL) : NULL;
    if (!token)
        return NULL;
    PyObject *result = PyObject_Call(PyTuple_GetItem(parts, 0), arguments, keywords);
    if (token != Py_None) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyObject *done = PyObject_CallObject(token, NULL);
        if (done) {
            PyErr_Restore(type, value, traceback);
        } else {
            Py_DecRef(type);
            Py_DecRef(value);
            Py_DecRef(traceback);
            Py_CLEAR(result);
        }
        Py_DecRef(done);
    }
    Py_DecRef(token);
    return result;
}

PyObject *witness_bracket(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static PyMethodDef method = {"bracketed", (PyCFunction)(void (*)(void))call_bracketed,
                                 METH_VARARGS | METH_KEYWORDS, NULL};
    return PyCFunction_New(&method, arguments);
}

/* It touches no reference count, which in a fork would copy the pages of every module's objects. */
static bool has_same_items(PyObject *one, PyObject *other) {
    PyObject *key, *value, *other_key, *other_value;
    for (Py_ssize_t i = 0, j = 0; PyDict_Next(one, &i, &key, &value);)
        if (!PyDict_Next(other, &j, &other_key, &other_value) || key != other_key || value != other_value)
            return false;
    return true;
}

/* How every dictionary begins. Up to Python 3.13, each change gives it a new version. */
typedef struct {
    PyObject head;
    Py_ssize_t used;
    uint64_t version;
} DictHead;

static uint64_t version_of(PyObject *dictionary) {
    return ((const DictHead *)dictionary)->version;
}

static bool has_versions(void) {
    PyObject *trial = Py_BuildValue("{OO}", Py_None, Py_False);
    uint64_t before = trial ? version_of(trial) : 0;
    bool has_moved = trial && PyDict_SetItem(trial, Py_None, Py_True) == 0 && version_of(trial) != before;
    Py_DecRef(trial);
    return has_moved;
}

PyObject *witness_version_of(PyObject *Py_UNUSED(module), PyObject *names) {
    if (!PyDict_Check(names))
        return PyErr_Format(PyExc_TypeError, "only a dictionary has a version");
    return PyLong_FromUnsignedLongLong(version_of(names));
}

PyObject *witness_changed(PyObject *Py_UNUSED(module), PyObject *copies) {
    bool trusts_versions = has_versions();
    PyObject *changed = PyList_New(0), *name, *entry;
    for (Py_ssize_t i = 0; changed && PyDict_Next(copies, &i, &name, &entry);) {
        PyObject *names = PyTuple_GetItem(entry, 0);
        if (trusts_versions && version_of(names) == PyLong_AsUnsignedLongLong(PyTuple_GetItem(entry, 2)))
            continue;
        if (!has_same_items(PyTuple_GetItem(entry, 1), names) && PyList_Append(changed, name) < 0)
            Py_CLEAR(changed);
    }
    return changed;
}

PyObject *witness_environment(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *entries = PyList_New(0);
    for (char **entry = environ; entries && entry && *entry; entry++) {
        PyObject *text = PyUnicode_DecodeFSDefault(*entry);
        if (!text || PyList_Append(entries, text) < 0)
            Py_CLEAR(entries);
        Py_DecRef(text);
    }
    return entries;
}

static char notes[1 << 20];
static _Atomic size_t notes_length;

/* Any thread may call it, with or without the GIL. */
static void take_note(char kind, const char *name) {
    size_t size = strlen(name) + 1;
    size_t at = atomic_fetch_add(&notes_length, size + 1);
    if (at + size < sizeof notes) {
        notes[at] = kind;
        memcpy(notes + at + 1, name, size);
    }
}

PyObject *witness_take_notes(PyObject *Py_UNUSED(module), PyObject *go_on) {
    NoteTaker *_Atomic *taker = dlsym(RTLD_DEFAULT, NOTE_TAKER_SYMBOL);
    if (!taker)
        return PyErr_Format(PyExc_OSError, "this Python ignores LD_PRELOAD");
    *taker = go_on == Py_True ? take_note : NULL;
    size_t length = atomic_exchange(&notes_length, 0);
    if (length > sizeof notes)
        return PyErr_Format(PyExc_OSError, "it reads more than heeler can keep track of");
    return PyUnicode_DecodeFSDefaultAndSize(notes, (Py_ssize_t)length);
}
