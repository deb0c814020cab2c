#include "node/probe/python.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

#define MAX_INTERPRETERS 256
#define MAX_THREAD_STATES 16384
#define MAX_OFFSET (1 << 20)
#define LIST_ATTEMPTS 4
#define DEBUG_COOKIE "xdebugpy"

typedef struct {
    PythonThread *items;
    size_t count;
    size_t capacity;
} ThreadList;

static void set_version(Python *python, uint64_t hex) {
    python->minor = (hex >> 24 & 0xff) == 3 ? (int)(hex >> 16 & 0xff) : -1;
    (void)snprintf(python->version, sizeof python->version, "%d.%d.%d", (int)(hex >> 24 & 0xff),
                   (int)(hex >> 16 & 0xff), (int)(hex >> 8 & 0xff));
}

/* Py_Version came with 3.11. Older ones are told apart by a function that each added. */
static void find_version(Python *python, const LoadedObject *object) {
    static const char *const ADDED[] = {[8] = "PyConfig_Read", [9] = "PyCMethod_New", [10] = "Py_NewRef"};
    uint64_t symbol = linker_symbol(python->memory, object, "Py_Version");
    if (symbol) {
        set_version(python, memory_word(python->memory, symbol));
        return;
    }
    python->minor = 10;
    while (ADDED[python->minor] && !linker_symbol(python->memory, object, ADDED[python->minor]))
        python->minor--;
    (void)snprintf(python->version, sizeof python->version, "3.%d", python->minor);
}

static bool adopt_published_offsets(Python *python, const PythonRelease *release) {
    char cookie[sizeof DEBUG_COOKIE] = "";
    memory_read(python->memory, python->runtime, cookie, strlen(DEBUG_COOKIE));
    if (strcmp(cookie, DEBUG_COOKIE) != 0)
        return false;
    const uint32_t *places = (const uint32_t *)&release->published;
    uint32_t *offsets = (uint32_t *)&python->layout;
    for (size_t i = 0; i < sizeof python->layout / sizeof *offsets; i++) {
        uint64_t offset = places[i] ? memory_word(python->memory, python->runtime + places[i]) : offsets[i];
        if (offset > MAX_OFFSET)
            return false;
        offsets[i] = (uint32_t)offset;
    }
    return true;
}

static uint64_t first_interpreter(const Python *python) {
    return PYTHON_FIELD(python, python->runtime, runtime_interpreters);
}

/* New interpreters go to the front of the list. */
static uint64_t main_interpreter(const Python *python) {
    uint64_t interpreter = first_interpreter(python);
    for (int i = 0; i < MAX_INTERPRETERS && PYTHON_FIELD(python, interpreter, interpreter_next); i++)
        interpreter = PYTHON_FIELD(python, interpreter, interpreter_next);
    return interpreter;
}

static uint64_t sys_attribute(const Python *python, const char *name) {
    return python_dict_find(python, PYTHON_FIELD(python, main_interpreter(python), interpreter_sys), name);
}

/* A layout is believed once a thread points back at its interpreter, and objects have their types. */
static int check_layout(Python *python) {
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        memory_refresh(python->memory);
        uint64_t interpreter = main_interpreter(python);
        if (!interpreter)
            return -ENOENT;
        uint64_t thread = PYTHON_FIELD(python, interpreter, interpreter_threads);
        uint64_t sys = PYTHON_FIELD(python, interpreter, interpreter_sys);
        if (PYTHON_FIELD(python, thread, thread_interpreter) == interpreter &&
            (!sys || python_type_is(python, sys, "dict")))
            return 0;
    }
    return -ENOTSUP;
}

static int try_release(Python *python, const PythonRelease *release) {
    python->layout = release->layout;
    if (release->published.runtime_interpreters && !adopt_published_offsets(python, release))
        return -ENOTSUP;
    return check_layout(python);
}

int python_open(Python *python, Memory *memory, Map *frames, const LoadedObject *object, Error *error) {
    *python =
        (Python){.memory = memory, .frames = frames, .runtime = linker_symbol(memory, object, "_PyRuntime")};
    find_version(python, object);
    const char *reason = "is a version that heeler does not know";
    for (const PythonRelease *release = PYTHON_RELEASES; release->minor; release++) {
        uint32_t flag = release->layout.debug_free_threaded;
        if (release->minor != python->minor)
            continue;
        python->free_threaded = flag && memory_word(memory, python->runtime + flag);
        if (python->free_threaded != release->free_threaded) {
            reason = python->free_threaded ? "is a free-threaded build that heeler does not know" : reason;
            continue;
        }
        reason = "is a build with a layout that heeler does not know";
        int result = try_release(python, release);
        int64_t hex;
        if (result == 0 && python->minor < 11 &&
            python_int(python, sys_attribute(python, "hexversion"), &hex) &&
            hex >> 16 == (3 << 8 | python->minor))
            set_version(python, (uint64_t)hex);
        if (result != -ENOTSUP)
            return result;
    }
    return error_set(error, -ENOTSUP, "Python %s %s, so its frames cannot be read from outside",
                     python->version, reason);
}

static uint64_t gil_holder(const Python *python, uint64_t interpreter) {
    const PythonLayout *layout = &python->layout;
    uint64_t gil = layout->runtime_gil ? python->runtime + layout->runtime_gil
                                       : PYTHON_FIELD(python, interpreter, interpreter_gil);
    return memory_int(python->memory, gil + layout->gil_locked) == 1 ? PYTHON_FIELD(python, gil, gil_holder)
                                                                     : 0;
}

/* Fails if a thread came or went under the reader. */
static bool add_threads(const Python *python, uint64_t interpreter, ThreadList *list) {
    uint64_t holder = gil_holder(python, interpreter);
    uint64_t state = PYTHON_FIELD(python, interpreter, interpreter_threads);
    for (; state && list->count < MAX_THREAD_STATES; state = PYTHON_FIELD(python, state, thread_next)) {
        if (PYTHON_FIELD(python, state, thread_interpreter) != interpreter)
            return false;
        list->items = xgrow(list->items, &list->capacity, list->count + 1, sizeof *list->items);
        list->items[list->count++] = (PythonThread){
            .state = state,
            .pthread = PYTHON_FIELD(python, state, thread_pthread),
            .native_id = python->minor >= 11 ? (pid_t)PYTHON_FIELD(python, state, thread_native_id) : 0,
            .holds_gil = state == holder,
        };
    }
    return true;
}

static int compare_entries(const void *left, const void *right) {
    const PythonIntEntry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static void find_thread_objects(const Python *python, ThreadList *list) {
    uint64_t module = python_dict_find(python, sys_attribute(python, "modules"), "threading");
    uint64_t registry = python_dict_find(python, PYTHON_FIELD(python, module, module_dict), "_active");
    size_t count;
    AUTO_FREE PythonIntEntry *entries = python_dict_int_entries(python, registry, &count);
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < list->count; i++) {
        PythonIntEntry wanted = {.key = (int64_t)list->items[i].pthread};
        const PythonIntEntry *found = bsearch(&wanted, entries, count, sizeof *entries, compare_entries);
        list->items[i].object = found ? found->value : 0;
    }
}

PythonThread *python_list_threads(const Python *python, size_t *count) {
    ThreadList list = {0};
    bool whole = false;
    for (int attempt = 0; attempt < LIST_ATTEMPTS && !whole; attempt++) {
        memory_refresh(python->memory);
        list.count = 0;
        whole = true;
        uint64_t interpreter = first_interpreter(python);
        for (int i = 0; interpreter && i < MAX_INTERPRETERS; i++) {
            whole = add_threads(python, interpreter, &list) && whole;
            interpreter = PYTHON_FIELD(python, interpreter, interpreter_next);
        }
    }
    find_thread_objects(python, &list);
    *count = list.count;
    return list.items;
}

char *python_thread_name(const Python *python, const PythonThread *thread) {
    AUTO_BUFFER Buffer name = {0};
    return python_string(python, python_attribute(python, thread->object, "_name"), &name)
               ? buffer_take(&name)
               : NULL;
}

bool python_holds_gil(const Python *python, const PythonThread *thread) {
    return gil_holder(python, PYTHON_FIELD(python, thread->state, thread_interpreter)) == thread->state;
}

bool python_is_collecting(const Python *python, const PythonThread *thread) {
    uint64_t gc = PYTHON_FIELD(python, thread->state, thread_interpreter) + python->layout.interpreter_gc;
    return memory_int(python->memory, gc + python->layout.gc_collecting) == 1;
}

uint64_t python_digest_globals(const Python *python) {
    uint64_t script = python_dict_find(python, sys_attribute(python, "modules"), "__main__");
    return script ? python_digest_dict(python, 0, PYTHON_FIELD(python, script, module_dict)) : 0;
}
