#include "worker/hooks/landmarks.h"

#include <pthread.h>

#include "worker/hooks/path.h"
#include "worker/hooks/rank.h"
#include "worker/hooks/route_write.h"

#define PATH_TEXT_SIZE 4096
#define LABEL_SIZE 128

#define FUNCTION(name) \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args __attribute__((unused)))

typedef struct {
    LandmarkKind kind;
    PyObject *operation; /* a str, or NULL */
    PyObject *label;     /* the same */
    bool for_all;
} Passage;

static PulsePage *begun_in; /* NULL while no route is kept */
static pthread_t traveller;
static const void *default_group;
static int backward_depth;
static PyObject *unit_name; /* of the FSDP unit that is being gathered */
static PyObject *unit_attribute, *accumulate_keyword;

void landmarks_stop(void) {
    begun_in = NULL;
    unit_name = NULL;
}

static void copy_text(char out[LABEL_SIZE], PyObject *text) {
    AUTO_OBJECT PyObject *bytes = text ? PyUnicode_AsUTF8String(text) : NULL;
    (void)snprintf(out, LABEL_SIZE, "%s", bytes ? PyBytes_AsString(bytes) : "");
    PyErr_Clear();
}

static int add(const Passage *passage, const Path *path, uint64_t key) {
    char text[PATH_TEXT_SIZE], operation[LABEL_SIZE], label[LABEL_SIZE];
    path_describe(path, text, sizeof text);
    copy_text(operation, passage->operation);
    copy_text(label, passage->label);
    LandmarkFacts facts = {passage->kind, text, operation, label, passage->for_all};
    return begun_in ? route_add(&begun_in->route, key, &facts) : -1;
}

static bool is_traveller(void) {
    return begun_in && pthread_equal(traveller, pthread_self());
}

/* What happens inside a backward pass is left out, since on a GPU it happens in other threads. */
static void pass(const Passage *passage) {
    if (!is_traveller() || backward_depth > 0 || begun_in->route.overflowed)
        return;
    Path path;
    path_take(&path);
    uint64_t key = route_mix(path.key, (uint64_t)passage->kind << 1 | passage->for_all);
    key = route_mix(key, (uintptr_t)passage->operation);
    key = route_mix(key, passage->label ? (uint64_t)PyObject_Hash(passage->label) : 0);
    int index = route_find(key);
    if (index < 0 && path.count > 0)
        index = add(passage, &path, key);
    /* A collection of garbage may have run any code meanwhile. */
    if (index >= 0 && is_traveller())
        route_pass(&begun_in->route, index);
}

void landmark_pass(LandmarkKind kind) {
    if (kind == LANDMARK_STEP && backward_depth == 0)
        traveller = pthread_self();
    pass(&(Passage){.kind = kind});
}

static PyObject *text_or_null(PyObject *object) {
    return object && PyUnicode_CheckExact(object) ? object : NULL;
}

/* The first of an observed call's arguments, given the callback's. */
static PyObject *receiver_in(PyObject *args) {
    PyObject *given = PyTuple_GetItem(args, 0);
    PyObject *receiver = given ? PyTuple_GetItem(given, 0) : NULL;
    PyErr_Clear();
    return receiver;
}

FUNCTION(begin_route) {
    static bool stops_in_children;
    const char *script;
    if (!PyArg_ParseTuple(args, "y", &script))
        return NULL;
    if (!stops_in_children)
        stops_in_children = pthread_atfork(NULL, NULL, landmarks_stop) == 0;
    if (begun_in != rank_page && stops_in_children && path_prepare(script) &&
        (accumulate_keyword = PyUnicode_InternFromString("accumulate_grad")) &&
        (unit_attribute = PyUnicode_InternFromString("_module_fqn"))) {
        begun_in = rank_page;
        backward_depth = 0;
        route_clear(&begun_in->route);
    }
    traveller = pthread_self();
    return PyErr_Occurred() ? NULL : object_retain(Py_None);
}

FUNCTION(know_default_group) {
    PyObject *group;
    if (!PyArg_ParseTuple(args, "O", &group))
        return NULL;
    default_group = group;
    return object_retain(Py_None);
}

FUNCTION(pass_landmark) {
    unsigned kind;
    PyObject *label = NULL;
    if (!PyArg_ParseTuple(args, "I|O", &kind, &label))
        return NULL;
    pass(&(Passage){.kind = kind % LANDMARK_KINDS, .label = text_or_null(label)});
    return object_retain(Py_None);
}

static PyObject *pass_collective(PyObject *operation, PyObject *args) {
    pass(&(Passage){LANDMARK_COLLECTIVE, operation, unit_name, receiver_in(args) == default_group});
    return object_retain(Py_None);
}

FUNCTION(new_collective_callback) {
    static PyMethodDef definition = {"pass_collective", pass_collective, METH_VARARGS, NULL};
    PyObject *operation;
    return PyArg_ParseTuple(args, "U", &operation) ? PyCFunction_NewEx(&definition, operation, NULL) : NULL;
}

FUNCTION(pass_forward) {
    landmark_pass(LANDMARK_FORWARD);
    return object_retain(Py_None);
}

FUNCTION(pass_exhausted) {
    PyObject *error = PyTuple_GetItem(args, 2);
    if (error && PyErr_GivenExceptionMatches(error, PyExc_StopIteration))
        landmark_pass(LANDMARK_EXHAUSTED);
    return error ? object_retain(Py_None) : NULL;
}

/* autograd.grad is no landmark: DDP reduces nothing in it, and torch.compile calls it whenever it compiles.
 */
FUNCTION(enter_backward) {
    PyObject *keywords = PyTuple_GetItem(args, 1);
    if (!keywords)
        return NULL;
    if (is_traveller() &&
        (!PyDict_Check(keywords) || PyDict_GetItem(keywords, accumulate_keyword) != Py_False))
        landmark_pass(LANDMARK_BACKWARD);
    backward_depth += is_traveller();
    return object_retain(Py_None);
}

FUNCTION(leave_backward) {
    backward_depth -= is_traveller() && backward_depth > 0;
    return object_retain(Py_None);
}

static void set_unit(PyObject *name) {
    AUTO_OBJECT PyObject *replaced = unit_name;
    unit_name = object_retain(name);
}

FUNCTION(enter_unit) {
    PyObject *unit = is_traveller() ? receiver_in(args) : NULL;
    AUTO_OBJECT PyObject *name = unit ? PyObject_GetAttr(unit, unit_attribute) : NULL;
    PyErr_Clear();
    if (unit)
        set_unit(text_or_null(name));
    return object_retain(Py_None);
}

FUNCTION(leave_unit) {
    if (is_traveller())
        set_unit(NULL);
    return object_retain(Py_None);
}

#define ENTRY(name) {#name, name, METH_VARARGS, NULL}

int landmarks_add_to_module(PyObject *module) {
    static PyMethodDef functions[] = {
        ENTRY(begin_route),
        ENTRY(know_default_group),
        ENTRY(pass_landmark),
        ENTRY(new_collective_callback),
        ENTRY(pass_forward),
        ENTRY(pass_exhausted),
        ENTRY(enter_backward),
        ENTRY(leave_backward),
        ENTRY(enter_unit),
        ENTRY(leave_unit),
        {0},
    };
    bool failed = PyModule_AddFunctions(module, functions) < 0 ||
                  PyModule_AddIntMacro(module, LANDMARK_JOIN) < 0 ||
                  PyModule_AddIntMacro(module, LANDMARK_CAUGHT) < 0 ||
                  PyModule_AddIntMacro(module, LANDMARK_LOGGED) < 0;
    return failed ? -1 : 0;
}
