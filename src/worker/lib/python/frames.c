#include "worker/lib/python/frames.h"

/* The values of inspect.CO_*. */
enum {
    GENERATOR = 0x20,
    COROUTINE = 0x80,
    ASYNC_GENERATOR = 0x200
};

static PyObject *f_back;
static PyObject *f_code;
static PyObject *f_lasti;
static PyObject *co_flags;
static PyObject *co_name;
static PyObject *type_name;
static PyObject *relay_names;
static PyObject *gevent_hub;

int frames_start(void) {
    /* Functions that enter or leave a section on behalf of a `with` in their caller. */
    AUTO_DECREF PyObject *names = Py_BuildValue("(ssssss)", "__enter__", "__exit__", "__aenter__",
                                                "__aexit__", "enter_context", "enter_async_context");
    bool made = names && (relay_names = PyFrozenSet_New(names)) &&
                (f_back = PyUnicode_InternFromString("f_back")) &&
                (f_code = PyUnicode_InternFromString("f_code")) &&
                (f_lasti = PyUnicode_InternFromString("f_lasti")) &&
                (gevent_hub = PyUnicode_InternFromString("gevent.hub")) &&
                (type_name = PyUnicode_InternFromString("__name__")) &&
                (co_flags = PyUnicode_InternFromString("co_flags")) &&
                (co_name = PyUnicode_InternFromString("co_name"));
    return made ? 0 : -1;
}

/* NULL for None, and for an attribute of NULL. */
static PyObject *attribute(PyObject *object, PyObject *name) {
    AUTO_DECREF PyObject *value = object ? PyObject_GetAttr(object, name) : NULL;
    if (object && !value)
        PyErr_Clear();
    return value == Py_None ? NULL : new_reference(value);
}

static PyObject *code_attribute(PyObject *frame, PyObject *name) {
    AUTO_DECREF PyObject *code = attribute(frame, f_code);
    return attribute(code, name);
}

static bool has_flag(PyObject *frame, long wanted) {
    AUTO_DECREF PyObject *flags = code_attribute(frame, co_flags);
    return flags && (PyLong_AsLong(flags) & wanted);
}

static bool is_relay(PyObject *frame) {
    AUTO_DECREF PyObject *name = code_attribute(frame, co_name);
    return name && PySet_Contains(relay_names, name) == 1;
}

static void frame_step_out(PyObject **frame) {
    AUTO_DECREF PyObject *inner = *frame;
    *frame = attribute(inner, f_back);
}

/* A generator under @contextmanager is suspended for the whole of its caller's block, which is the real one.
 */
static PyObject *find_generator(void) {
    AUTO_DECREF PyObject *frame = new_reference((PyObject *)PyEval_GetFrame());
    for (; frame; frame_step_out(&frame)) {
        if (is_relay(frame))
            continue;
        if (!has_flag(frame, GENERATOR | COROUTINE | ASYNC_GENERATOR))
            return NULL;
        AUTO_DECREF PyObject *caller = attribute(frame, f_back);
        if (!is_relay(caller))
            return new_reference(frame);
    }
    return NULL;
}

static PyObject *find_outermost(void) {
    PyObject *frame = new_reference((PyObject *)PyEval_GetFrame());
    for (PyObject *caller; (caller = attribute(frame, f_back)); frame = caller)
        Py_DecRef(frame);
    return frame;
}

bool frames_may_be_greenlets(void) {
    return PyDict_GetItem(PyImport_GetModuleDict(), gevent_hub) != NULL;
}

PyObject *frames_find_suspendable(void) {
    PyObject *generator = find_generator();
    return generator || !frames_may_be_greenlets() ? generator : find_outermost();
}

bool frame_is_asynchronous(PyObject *frame) {
    return has_flag(frame, COROUTINE | ASYNC_GENERATOR);
}

bool frame_is_on_stack(PyObject *frame, PyObject *innermost) {
    AUTO_DECREF PyObject *found = new_reference(innermost);
    while (found && found != frame)
        frame_step_out(&found);
    return found != NULL;
}

bool frame_yields_to_wait(PyObject *frame, PyObject *value) {
    AUTO_DECREF PyObject *kind = attribute((PyObject *)Py_TYPE(value), type_name);
    return frame_is_asynchronous(frame) && kind &&
           PyUnicode_CompareWithASCIIString(kind, "async_generator_wrapped_value") != 0;
}

long frame_position(PyObject *frame) {
    AUTO_DECREF PyObject *offset = attribute(frame, f_lasti);
    return offset ? PyLong_AsLong(offset) : -1;
}

static PyObject *all_stacks(void) {
    PyObject *current_frames = PySys_GetObject("_current_frames");
    PyObject *stacks = current_frames ? PyObject_CallObject(current_frames, NULL) : NULL;
    PyErr_Clear();
    return stacks;
}

PyObject *frames_of_thread(unsigned long thread) {
    AUTO_DECREF PyObject *stacks = all_stacks();
    AUTO_DECREF PyObject *key = PyLong_FromUnsignedLong(thread);
    PyErr_Clear();
    return stacks && key ? new_reference(PyDict_GetItem(stacks, key)) : NULL;
}

unsigned long frame_find_thread(PyObject *frame) {
    AUTO_DECREF PyObject *stacks = all_stacks();
    PyObject *thread;
    PyObject *innermost;
    for (Py_ssize_t at = 0; stacks && PyDict_Next(stacks, &at, &thread, &innermost);)
        if (frame_is_on_stack(frame, innermost))
            return PyLong_AsUnsignedLong(thread);
    return 0;
}
