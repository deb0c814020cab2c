#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

int error_set(Error *error, int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    errno = -code;
    (void)vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return code;
}
