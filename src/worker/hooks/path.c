#include "worker/hooks/path.h"

#include <dlfcn.h>
#include <limits.h>

#include "core/backend/packages.h"
#include "worker/hooks/route_write.h"

#define MOST_FRAMES_WALKED 256
#define CODE_BITS 11

/* Not in the stable ABI, and several times quicker than the attributes. The second came with Python 3.11. */
static PyObject *(*frame_back)(PyObject *);
static int (*frame_position)(PyObject *);
static PyObject *position_name;
static char script_file[PATH_MAX];

/* Each holds its code, so that no other can take its address. */
static struct {
    PyObject *code;
    bool is_users;
} codes[1 << CODE_BITS];

bool path_prepare(const char *script) {
    /* They may be of an interpreter that has ended, so they are not released. */
    if (position_name)
        memset(codes, 0, sizeof codes);
    (void)snprintf(script_file, sizeof script_file, "%s", script);
    frame_back = dlsym(RTLD_DEFAULT, "PyFrame_GetBack");
    frame_position = dlsym(RTLD_DEFAULT, "PyFrame_GetLasti");
    position_name = PyUnicode_InternFromString("f_lasti");
    return frame_back && position_name;
}

/* An attribute of a code object, as bytes. */
static PyObject *name_in(PyObject *code, const char *attribute) {
    AUTO_OBJECT PyObject *name = PyObject_GetAttrString(code, attribute);
    PyObject *bytes = name ? PyUnicode_EncodeFSDefault(name) : NULL;
    PyErr_Clear();
    return bytes;
}

static const char *text_of(PyObject *bytes) {
    return bytes ? PyBytes_AsString(bytes) : "";
}

static bool is_users(PyObject *code) {
    typeof(*codes) *known = &codes[route_mix(0, (uintptr_t)code) >> (64 - CODE_BITS)];
    if (known->code == code)
        return known->is_users;
    AUTO_OBJECT PyObject *name = name_in(code, "co_filename");
    AUTO_OBJECT PyObject *replaced = known->code;
    const char *file = text_of(name);
    known->code = object_retain(code);
    known->is_users = origin_of_file(file) == ORIGIN_USER || (*file && strcmp(file, script_file) == 0);
    return known->is_users;
}

static PyObject *code_of(PyObject *frame) {
    return (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
}

static long position_in(PyObject *frame) {
    if (frame_position)
        return frame_position(frame);
    AUTO_OBJECT PyObject *position = PyObject_GetAttr(frame, position_name);
    return position ? PyLong_AsLong(position) : 0;
}

/* The key has positions in the code, since a line's number takes a search. */
void path_take(Path *path) {
    path->count = path->key = 0;
    AUTO_OBJECT PyObject *frame = object_retain((PyObject *)PyEval_GetFrame());
    for (int i = 0; frame && i < MOST_FRAMES_WALKED && path->count < PATH_FRAMES; i++) {
        AUTO_OBJECT PyObject *callee = frame;
        AUTO_OBJECT PyObject *code = code_of(frame);
        if (is_users(code)) {
            path->key = route_mix(path->key, (uintptr_t)code);
            path->key = route_mix(path->key, (uint64_t)position_in(frame));
            path->frames[path->count++] = frame;
        }
        frame = frame_back(frame);
    }
    PyErr_Clear();
}

void path_describe(const Path *path, char *out, size_t size) {
    *out = '\0';
    for (size_t i = 0, length = 0; i < path->count; i++) {
        AUTO_OBJECT PyObject *code = code_of(path->frames[i]);
        AUTO_OBJECT PyObject *function = name_in(code, "co_name");
        AUTO_OBJECT PyObject *file = name_in(code, "co_filename");
        int line = PyFrame_GetLineNumber((PyFrameObject *)path->frames[i]);
        char folder[PATH_MAX];
        bool is_relative = *text_of(file) != '/' && getcwd(folder, sizeof folder);
        size_t added =
            (size_t)snprintf(out + length, size - length, "%d\t%s\t%s%s%s\n", line, text_of(function),
                             is_relative ? folder : "", is_relative ? "/" : "", text_of(file));
        if (added >= size - length) {
            out[length] = '\0';
            return;
        }
        length += added;
    }
}
