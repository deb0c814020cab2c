/* Dynamo, TorchScript, Numba and pickle know print and sys.exit by identity, so those objects must stay.
 * They are pointed at other C functions instead. That reaches past the stable ABI, so each change first
 * checks that memory is laid out as it expects. */
#include "worker/hooks/interpreter.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>

#include "worker/hooks/pedometer.h"
#include "worker/hooks/place.h"
#include "worker/hooks/sampler.h"
#include "worker/hooks/variables.h"

#define RECORDING_TRIES 4

#define FASTCALL 0x80 /* METH_FASTCALL, in the stable ABI from 3.10 */
#define TYPE_WORDS 48

typedef PyObject *FastFunction(PyObject *self, PyObject *const *args, Py_ssize_t count);
typedef PyObject *KeywordFunction(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names);
typedef int AuditHook(const char *event, PyObject *args, void *context);

typedef struct {
    PyMethodDef definition;
    void *original;
} Diversion;

static Diversion sys_exit, os_exit, print;
static initproc *exit_init_slot, original_exit_init;
static PyObject *on_uncaught, *on_exit_call, *on_print;

/* The callbacks belong to the interpreter that set them, and the C functions to all. */
static PyInterpreterState *home;

static bool at_home(void) {
    return PyInterpreterState_Get() == home;
}

static void adopt(PyObject **slot, PyObject *callback) {
    home = PyInterpreterState_Get();
    *slot = object_retain(callback);
}

static PyObject *unsupported(const char *what) {
    return PyErr_Format(PyExc_NotImplementedError, "this interpreter's %s is of an unknown kind", what);
}

static bool divert(Diversion *diversion, const char *module_name, const char *name, int flags, void *to) {
    AUTO_OBJECT PyObject *module = PyImport_ImportModule(module_name);
    AUTO_OBJECT PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    if (!function || !PyCFunction_Check(function) || PyCFunction_GetFlags(function) != flags)
        return false;
    PyMethodDef **definition = (PyMethodDef **)(function + 1);
    if ((*definition)->ml_meth != PyCFunction_GetFunction(function))
        return false;
    diversion->definition = **definition;
    diversion->original = (void *)diversion->definition.ml_meth;
    diversion->definition.ml_meth = (PyCFunction)to;
    *definition = &diversion->definition;
    return true;
}

static int audit(const char *event, PyObject *args, void *Py_UNUSED(context)) {
    if (strcmp(event, "os.putenv") == 0)
        variables_note_change(args);
    if (strcmp(event, "sys.excepthook") != 0 || PyTuple_Size(args) != 4 || !at_home())
        return 0;
    /* A signal handler may raise in the middle, as a DataLoader's does when its worker has died. */
    for (int tries = 0; tries < RECORDING_TRIES && callback_run(&on_uncaught, PyTuple_GetItem(args, 2)) < 0;
         tries++)
        PyErr_Clear(); /* an error here would keep the script's exception from being printed */
    return 0;
}

PyObject *interpreter_watch_uncaught(PyObject *Py_UNUSED(module), PyObject *callback) {
    /* A hook in Python would slow every audited call, such as id(). */
    int (*add_hook)(AuditHook *, void *) = dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
    if (!add_hook)
        return unsupported("auditing");
    adopt(&on_uncaught, callback);
    return add_hook(audit, NULL) < 0 ? NULL : object_retain(Py_None);
}

static int exit_init(PyObject *self, PyObject *args, PyObject *kwargs) {
    int result = original_exit_init(self, args, kwargs);
    if (result < 0 || !at_home())
        return result;
    Py_ssize_t count = PyTuple_Size(args);
    return callback_run(&on_exit_call, count == 0 ? Py_None : count == 1 ? PyTuple_GetItem(args, 0) : args);
}

/* Before 3.12, sys.exit puts off making its exception until the caller's frame has gone. */
static PyObject *sys_exit_diverted(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    PyObject *result = ((FastFunction *)sys_exit.original)(self, args, count);
    bool would_unpack = count == 1 && PyTuple_Check(args[0]);
    if (!result && !would_unpack)
        exception_restore(exception_take());
    return result;
}

static PyObject *os_exit_diverted(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    if (count + (names ? PyTuple_Size(names) : 0) == 1 && PyLong_Check(args[0]) && at_home()) {
        if (callback_run(&on_exit_call, args[0]) < 0)
            PyErr_Clear(); /* nothing may keep os._exit from exiting */
        pedometer_finish();
        sampler_part_at_once();
        place_say_farewell(W_EXITCODE((int)(PyLong_AsUnsignedLongMask(args[0]) & UINT8_MAX), 0));
    }
    return ((KeywordFunction *)os_exit.original)(self, args, count, names);
}

static int marker_init(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs)) {
    return 0;
}

/* Finds where types keep their __init__, by making one whose __init__ is known. */
static initproc *find_init_slot(PyObject *type) {
    static PyType_Slot slots[] = {{Py_tp_init, marker_init}, {0}};
    static PyType_Spec spec = {.name = "heeler.Marker", .flags = Py_TPFLAGS_DEFAULT, .slots = slots};
    AUTO_OBJECT PyObject *marker = PyType_FromSpec(&spec);
    for (size_t i = 0; marker && i < TYPE_WORDS; i++)
        if (((initproc *)marker)[i] == marker_init)
            return (initproc *)type + i;
    return NULL;
}

PyObject *interpreter_watch_exits(PyObject *Py_UNUSED(module), PyObject *callback) {
    adopt(&on_exit_call, callback);
    initproc *init = find_init_slot(PyExc_SystemExit);
    if (!init || !*init)
        return unsupported("SystemExit");
    exit_init_slot = init;
    original_exit_init = *init;
    *init = exit_init;
    if (!divert(&os_exit, "posix", "_exit", FASTCALL | METH_KEYWORDS, os_exit_diverted))
        return unsupported("os._exit");
    if (!divert(&sys_exit, "sys", "exit", FASTCALL, sys_exit_diverted))
        return unsupported("sys.exit");
    return object_retain(Py_None);
}

static bool is_handling_exception(void) {
    AUTO_OBJECT PyObject *type = NULL;
    AUTO_OBJECT PyObject *exception = NULL;
    AUTO_OBJECT PyObject *traceback = NULL;
    PyErr_GetExcInfo(&type, &exception, &traceback);
    return exception && exception != Py_None;
}

static PyObject *print_diverted(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    if (is_handling_exception() && at_home() && callback_run_with(&on_print, args, (size_t)count) < 0)
        return NULL;
    return ((KeywordFunction *)print.original)(self, args, count, names);
}

PyObject *interpreter_watch_prints(PyObject *Py_UNUSED(module), PyObject *callback) {
    adopt(&on_print, callback);
    if (!divert(&print, "builtins", "print", FASTCALL | METH_KEYWORDS, print_diverted))
        return unsupported("print");
    return object_retain(Py_None);
}

/* The diverted functions and the audit hook end with their interpreter. SystemExit is static, and does not.
 */
void interpreter_forget(void) {
    if (exit_init_slot)
        *exit_init_slot = original_exit_init;
    exit_init_slot = NULL;
    on_uncaught = on_exit_call = on_print = NULL;
    home = NULL;
}
