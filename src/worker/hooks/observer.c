#include "worker/hooks/observer.h"

#include <dlfcn.h>
#include <structmember.h>

typedef struct {
    PyObject_HEAD PyObject *function;
    PyObject *before;
    PyObject *after;
    PyObject *failed;
    PyObject *only_type;
    PyObject *weak_references;
} Observer;

/* Every CPython has it, though the stable ABI does not. */
static PyObject *(*method_new)(PyObject *function, PyObject *instance);

static PyObject *retain_unless_none(PyObject *object) {
    return object == Py_None ? NULL : object_retain(object);
}

static PyObject *observer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    Observer given;
    if (!PyArg_ParseTuple(args, "OOOOO", &given.function, &given.before, &given.after, &given.failed,
                          &given.only_type))
        return NULL;
    Observer *self = (Observer *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->function = object_retain(given.function);
    self->before = retain_unless_none(given.before);
    self->after = retain_unless_none(given.after);
    self->failed = retain_unless_none(given.failed);
    self->only_type = retain_unless_none(given.only_type);
    return (PyObject *)self;
}

/* Without this, a function's module and all that it holds would outlive the interpreter. */
static int observer_traverse(Observer *self, visitproc visit, void *arg) {
    Py_VISIT(self->function);
    Py_VISIT(self->before);
    Py_VISIT(self->after);
    Py_VISIT(self->failed);
    Py_VISIT(self->only_type);
    return 0;
}

static void observer_free(Observer *self) {
    AUTO_OBJECT PyObject *type = (PyObject *)Py_TYPE((PyObject *)self);
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs((PyObject *)self);
    Py_DecRef(self->function);
    Py_DecRef(self->before);
    Py_DecRef(self->after);
    Py_DecRef(self->failed);
    Py_DecRef(self->only_type);
    PyObject_GC_Del(self);
}

static void report_failure(Observer *self, PyObject *args, PyObject *keywords) {
    PyObject *exception = exception_take();
    if (callback_run(&self->failed, args, keywords, exception) < 0)
        Py_DecRef(exception);
    else
        exception_restore(exception);
}

static PyObject *observer_call(Observer *self, PyObject *args, PyObject *kwargs) {
    PyObject *keywords = kwargs ? kwargs : Py_None;
    if (callback_run(&self->before, args, keywords) < 0)
        return NULL;
    AUTO_OBJECT PyObject *result = PyObject_Call(self->function, args, kwargs);
    if (!result && self->failed)
        report_failure(self, args, keywords);
    if (!result || callback_run(&self->after, args, keywords, result) < 0)
        return NULL;
    return object_retain(result);
}

/* One observer may stand in for another. */
static PyObject *bare_function(Observer *self) {
    while (Py_TYPE(self->function) == Py_TYPE((PyObject *)self))
        self = (Observer *)self->function;
    return self->function;
}

static PyObject *observer_bind(Observer *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    if (!instance || instance == Py_None)
        return object_retain(self->only_type ? bare_function(self) : (PyObject *)self);
    bool bare = self->only_type && (PyObject *)Py_TYPE(instance) != self->only_type;
    return method_new(bare ? bare_function(self) : (PyObject *)self, instance);
}

/* The function's attributes are the observer's, so that inspect, functools and mock see the function. */
static PyObject *observer_get(Observer *self, PyObject *name) {
    if (PyUnicode_CompareWithASCIIString(name, "__reduce_ex__") == 0 ||
        PyUnicode_CompareWithASCIIString(name, "__call__") == 0 ||
        PyUnicode_CompareWithASCIIString(name, "__get__") == 0)
        return PyObject_GenericGetAttr((PyObject *)self, name);
    return PyObject_GetAttr(self->function, name);
}

static int observer_set(Observer *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(self->function, name, value);
}

static PyObject *observer_repr(Observer *self) {
    return PyObject_Repr(self->function);
}

/* Pickled by name, as the function is. */
static PyObject *observer_reduce(PyObject *self, PyObject *Py_UNUSED(protocol)) {
    return PyObject_GetAttrString(self, "__qualname__");
}

static PyMethodDef METHODS[] = {{"__reduce_ex__", observer_reduce, METH_O, NULL}, {0}};

static PyMemberDef MEMBERS[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Observer, weak_references), READONLY, NULL},
    {0},
};

static PyType_Slot SLOTS[] = {
    {Py_tp_members, MEMBERS},
    {Py_tp_new, observer_new},
    {Py_tp_traverse, observer_traverse},
    {Py_tp_dealloc, observer_free},
    {Py_tp_call, observer_call},
    {Py_tp_descr_get, observer_bind},
    {Py_tp_getattro, observer_get},
    {Py_tp_setattro, observer_set},
    {Py_tp_repr, observer_repr},
    {Py_tp_methods, METHODS},
    {0},
};

static PyType_Spec SPEC = {
    .name = "heeler.Observer",
    .basicsize = sizeof(Observer),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = SLOTS,
};

PyObject *observer_type_new(void) {
    method_new = dlsym(RTLD_DEFAULT, "PyMethod_New");
    if (!method_new)
        return PyErr_Format(PyExc_NotImplementedError, "this interpreter's methods are of an unknown kind");
    return PyType_FromSpec(&SPEC);
}
