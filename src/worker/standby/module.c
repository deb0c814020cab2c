/* The system calls that turn a forked Python into a rank, which Python itself does not offer. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "page/standby_orders.h"
#include "worker/standby/confine.h"
#include "worker/standby/prefault.h"
#include "worker/standby/witness.h"

/* Returns 0 if the agent has closed the socket. */
static int receive_orders(int socket, int fds[STANDBY_DESCRIPTORS]) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int) * STANDBY_DESCRIPTORS)];
    char byte;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    const struct cmsghdr *header = got > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!header || header->cmsg_len != CMSG_LEN(sizeof(int) * STANDBY_DESCRIPTORS))
        return 0;
    memcpy(fds, CMSG_DATA(header), sizeof(int) * STANDBY_DESCRIPTORS);
    return 1;
}

static PyObject *await_orders(PyObject *module, PyObject *argument) {
    (void)module;
    int socket = (int)PyLong_AsLong(argument);
    if (PyErr_Occurred())
        return NULL;
    int fds[STANDBY_DESCRIPTORS];
    if (!receive_orders(socket, fds))
        _exit(0);
    close(socket);
    /* As spawn_process() does for a rank that starts cold. */
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        dup2(fds[STANDBY_STDOUT], STDOUT_FILENO) < 0 || dup2(fds[STANDBY_STDERR], STDERR_FILENO) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    prctl(PR_SET_PTRACER, getppid());
    /* The server may have been working in the background. */
    if (sched_getscheduler(0) == SCHED_BATCH && sched_getscheduler(getppid()) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    close(fds[STANDBY_STDOUT]);
    close(fds[STANDBY_STDERR]);
    return PyLong_FromLong(fds[STANDBY_COMMAND]);
}

static PyObject *overwrite_variable(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    PyObject *entries;
    if (!PyArg_ParseTuple(arguments, "sS", &name, &entries))
        return NULL;
    char *value = getenv(name);
    size_t size = (size_t)PyBytes_Size(entries);
    if (value && size <= strlen(value)) {
        char *entry = value - strlen(name) - 1;
        unsetenv(name);
        memset(entry, 0, strlen(entry));
        memcpy(entry, PyBytes_AsString(entries), size);
    }
    Py_RETURN_NONE;
}

static PyObject *become_subreaper(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    Py_RETURN_NONE;
}

static PyObject *open_memory_file(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    int fd = memfd_create("heeler-sightings", MFD_CLOEXEC);
    return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

static PyObject *confine(PyObject *module, PyObject *arguments) {
    (void)module;
    int channel;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "id", &channel, &seconds))
        return NULL;
    if (confine_to_reading(channel, (Nanos)(seconds * (double)SECOND)) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    Py_RETURN_NONE;
}

static PyObject *prefault(PyObject *module, PyObject *arguments) {
    (void)module;
    int model;
    if (!PyArg_ParseTuple(arguments, "i", &model))
        return NULL;
    prefault_like(model);
    Py_RETURN_NONE;
}

static PyMethodDef METHODS[] = {
    {"await_orders", await_orders, METH_O, NULL},
    {"overwrite_variable", overwrite_variable, METH_VARARGS, NULL},
    {"become_subreaper", become_subreaper, METH_NOARGS, NULL},
    {"open_memory_file", open_memory_file, METH_NOARGS, NULL},
    {"confine_to_reading", confine, METH_VARARGS, NULL},
    {"prefault_like", prefault, METH_VARARGS, NULL},
    {"bracket", witness_bracket, METH_VARARGS, NULL},
    {"changed", witness_changed, METH_VARARGS, NULL},
    {"changed_lists", witness_changed_lists, METH_O, NULL},
    {"environment", witness_environment, METH_NOARGS, NULL},
    {"take_notes", witness_take_notes, METH_O, NULL},
    {0},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = METHODS};

/* The prototype is for -Wmissing-prototypes. */
PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&MODULE);
}
