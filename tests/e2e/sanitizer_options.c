/* Linked into the sanitized executable. The options are built in, since tests clear the environment. Reports
 * go to files, since no test looks at a helper's standard error or exit code. */
#include <sanitizer/asan_interface.h>
#include <sanitizer/ubsan_interface.h>

#define COMMON "log_path='" REPORTS "/report' print_cmdline=1 "

const char *__asan_default_options(void) {
    return COMMON "allocator_may_return_null=1";
}

const char *__ubsan_default_options(void) {
    return COMMON "print_stacktrace=1";
}
