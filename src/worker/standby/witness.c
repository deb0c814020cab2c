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

/* These lie side by side, so that a look at thousands of modules touches little more than their versions. */
typedef struct {
    PyObject *original; /* kept alive by its pair; NULL until it has been compared */
    uint64_t version;
} Checked;

static Checked *make_room(PyObject *bytes, Py_ssize_t count) {
    Py_ssize_t had = PyByteArray_Size(bytes), size = count * (Py_ssize_t)sizeof(Checked);
    if (had < size) {
        if (PyByteArray_Resize(bytes, size) < 0)
            return NULL;
        memset(PyByteArray_AsString(bytes) + had, 0, (size_t)(size - had));
    }
    return (void *)PyByteArray_AsString(bytes);
}

PyObject *witness_changed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *copies, *bytes, *name, *pair;
    int counts_additions = 0;
    if (!PyArg_ParseTuple(arguments, "O!Y|p", &PyDict_Type, &copies, &bytes, &counts_additions))
        return NULL;
    bool trusts_versions = has_versions();
    PyObject *names = PyList_New(0);
    Checked *checked = names ? make_room(bytes, PyDict_Size(copies)) : NULL;
    if (!checked)
        Py_CLEAR(names);
    for (Py_ssize_t i = 0; names && PyDict_Next(copies, &i, &name, &pair); checked++) {
        if (trusts_versions && checked->original && checked->version == version_of(checked->original))
            continue;
        PyObject *original = PyTuple_GetItem(pair, 0);
        *checked = (Checked){original, version_of(original)};
        PyObject *copy = PyTuple_GetItem(pair, 1);
        bool has_grown = counts_additions && PyDict_Size(original) > PyDict_Size(copy);
        if ((has_grown || !has_same_items(copy, original)) && PyList_Append(names, name) < 0)
            Py_CLEAR(names);
    }
    return names;
}

static bool has_same_elements(PyObject *one, PyObject *other) {
    Py_ssize_t size = PyList_Size(one), i = 0;
    if (size != PyList_Size(other))
        return false;
    while (i < size && PyList_GetItem(one, i) == PyList_GetItem(other, i))
        i++;
    return i == size;
}

PyObject *witness_changed_lists(PyObject *Py_UNUSED(module), PyObject *copies) {
    PyObject *keys = PyList_New(0), *key, *pair;
    for (Py_ssize_t i = 0; keys && PyDict_Next(copies, &i, &key, &pair);)
        if (!has_same_elements(PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1)) &&
            PyList_Append(keys, key) < 0)
            Py_CLEAR(keys);
    return keys;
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
