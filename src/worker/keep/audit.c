#include "worker/keep/audit.h"

#include <dlfcn.h>
#include <fcntl.h>

#include "page/tree.h"
#include "worker/keep/way.h"

#define NONE (-1)

typedef int AuditHook(const char *event, PyObject *args, void *context);

typedef enum {
    ACT_OPEN,
    ACT_SAVE,
    ACT_MOVE,
    ACT_CHANGE,
    ACT_REMOVE_TREE,
} Act;

/* The places of a path among an event's arguments, and of the folder's descriptor that it is relative to. */
typedef struct {
    int path, folder;
} Places;

static const struct {
    const char *event;
    Act act;
    Places first, second;
} EVENTS[] = {
    {"open", ACT_OPEN, {0, NONE}, {NONE, NONE}},
    {"heeler.save", ACT_SAVE, {0, NONE}, {NONE, NONE}}, /* from earlier_saves.py, for native writers */
    {"os.rename", ACT_MOVE, {0, 2}, {1, 3}},
    {"os.link", ACT_CHANGE, {1, 3}, {NONE, NONE}},
    {"os.symlink", ACT_CHANGE, {1, 2}, {NONE, NONE}},
    {"os.remove", ACT_CHANGE, {0, 1}, {NONE, NONE}},
    {"shutil.rmtree", ACT_REMOVE_TREE, {0, 1}, {NONE, NONE}},
};

static PyObject *argument_at(PyObject *args, int place) {
    return place != NONE && place < PyTuple_Size(args) ? PyTuple_GetItem(args, place) : Py_None;
}

static long number_at(PyObject *args, int place) {
    PyObject *number = argument_at(args, place);
    long value = PyLong_Check(number) ? PyLong_AsLong(number) : NONE;
    PyErr_Clear();
    return value;
}

/* Empty where it is no path. The script's own call will say what is wrong. */
static Path path_at(PyObject *args, Places places) {
    PyObject *given = argument_at(args, places.path), *name = NULL;
    if (given == Py_None || PyLong_Check(given) || !PyUnicode_FSConverter(given, &name)) {
        PyErr_Clear();
        return (Path){0};
    }
    const char *text = PyBytes_AsString(name);
    long folder = *text && *text != '/' ? number_at(args, places.folder) : NONE;
    Path path = folder >= 0 ? path_format("/proc/self/fd/%ld/%s", folder, text) : path_format("%s", text);
    Py_DecRef(name);
    return path;
}

static void note_open(const char *given, long flags) {
    if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && flags & (O_TRUNC | O_EXCL))
        way_write(path_resolve(given).text, false, !(flags & O_EXCL));
}

static int note(Act act, const char *path, const char *other) {
    if (act == ACT_REMOVE_TREE && strncmp(basename(path), STASH_PREFIX, strlen(STASH_PREFIX)) == 0) {
        PyErr_Format(PyExc_PermissionError, "%s holds earlier checkpoints, which heeler has yet to put back",
                     path);
        return -1;
    }
    if (act == ACT_SAVE)
        way_write(path, true, true);
    else if (act == ACT_CHANGE)
        way_change(path);
    else
        way_move(path, *other ? path_resolve(other).text : NULL);
    return 0;
}

/* Not inlined, so that its paths take no room on the stack at each event of the job. */
__attribute__((noinline)) static int hear(size_t row, PyObject *args) {
    Path first = path_at(args, EVENTS[row].first), second = path_at(args, EVENTS[row].second);
    if (!*first.text || !way_is_open())
        return 0;
    if (EVENTS[row].act != ACT_OPEN)
        return note(EVENTS[row].act, path_resolve(first.text).text, second.text);
    note_open(first.text, number_at(args, 2));
    return 0;
}

static int on_event(const char *event, PyObject *args, void *Py_UNUSED(context)) {
    if (!way_is_open())
        return 0;
    for (size_t row = 0; row < COUNT_OF(EVENTS); row++)
        if (strcmp(event, EVENTS[row].event) == 0)
            return hear(row, args);
    return 0;
}

int audit_install(void) {
    static bool is_installed;
    int (*add_hook)(AuditHook *, void *) = is_installed ? NULL : dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
    is_installed = true;
    return add_hook ? add_hook(on_event, NULL) : 0;
}
