/* A CPython runtime in another process, and its threads. Nothing here makes a system call of its own. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "model/process.h"
#include "node/probe/linker.h"
#include "node/probe/python_object.h"

typedef struct {
    uint64_t state; /* the address of its PyThreadState */
    uint64_t pthread;
    pid_t native_id; /* 0 before 3.11, and stale after a fork */
    uint64_t object; /* its threading.Thread, or 0 */
    bool holds_gil;
} PythonThread;

/* Works out the version and layout of the runtime in `object`. Returns -ENOENT for one that has not started
 * or has ended, and -ENOTSUP, with `version` and `error` filled, for one that cannot be read. */
int python_open(Python *python, Memory *memory, Map *frames, const LoadedObject *object, Error *error);

/* The threads of every interpreter, in an array for the caller to free. */
PythonThread *python_list_threads(const Python *python, size_t *count);

/* The name that the `threading` module has for the thread, or NULL. */
char *python_thread_name(const Python *python, const PythonThread *thread);

/* As of now, and not of when the thread was listed. */
bool python_holds_gil(const Python *python, const PythonThread *thread);

/* Whether any thread of this one's interpreter is collecting garbage. */
bool python_is_collecting(const Python *python, const PythonThread *thread);

/* A digest of what the script's global variables are bound to. */
uint64_t python_digest_globals(const Python *python);
