#include "core/backend/backend.h"

#include <string.h>

#define BACKEND_ADDRESS(NAME) &BACKEND_##NAME,
const Backend *const BACKENDS[] = {EACH_BACKEND(BACKEND_ADDRESS) NULL};

static bool contains(const char *text, const char *part) {
    return text && part && strstr(text, part);
}

const Backend *backend_of_recorder(Recorder slot) {
    const Backend *const *backend = BACKENDS;
    while (*backend && !((*backend)->recorder && (*backend)->recorder->slot == slot))
        backend++;
    return *backend;
}

bool backend_is_asynchronous(const char *names) {
    for (const Backend *const *backend = BACKENDS; *backend; backend++)
        if ((*backend)->is_asynchronous && contains(names, (*backend)->name))
            return true;
    return false;
}

bool backend_is_recorded(const char *names) {
    for (const Backend *const *backend = BACKENDS; *backend; backend++)
        if ((*backend)->recorder && contains(names, (*backend)->name))
            return true;
    return false;
}

bool backend_raised(const char *error) {
    for (const Backend *const *backend = BACKENDS; *backend; backend++)
        if (contains(error, (*backend)->own_error))
            return true;
    return false;
}

/* An assertion may quote any of the phrases. */
static bool may_tell(const char *text) {
    return text && !strstr(text, "AssertionError");
}

ErrorKind error_kind_of(const char *text) {
    if (!may_tell(text))
        return ERROR_OTHER;
    FOR_EACH_BACKEND_ROW (row, errors)
        if (strstr(text, row->phrase) && (!row->also || strstr(text, row->also)))
            return row->kind;
    return ERROR_OTHER;
}

Ailment ailment_of_text(const char *text) {
    if (!may_tell(text))
        return AILMENT_NONE;
    FOR_EACH_BACKEND_ROW (row, ailments)
        if (strstr(text, row->phrase))
            return row->ailment;
    return AILMENT_NONE;
}
