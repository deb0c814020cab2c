#include "parse.h"

#include "../unit.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"

static AgentConfig config;
static StringList arguments;
static int file = -1;

static int parse(const char *line, Error *error) {
    run_options_release(&config);
    string_list_release(&arguments);
    clearenv();
    string_list_add(&arguments, "run");
    AUTO_FREE char *copy = xstrdup(line);
    for (char *rest = copy, *word; *line && (word = strsep(&rest, " "));) {
        if (arguments.count == 1 && isupper((unsigned char)*word)) {
            const char *name = strsep(&word, "=");
            setenv(name, word ? word : "", 1);
        } else {
            string_list_add(&arguments, word);
        }
    }
    return run_options_parse((int)arguments.count, arguments.items, &config, error);
}

const AgentConfig *parsed(const char *line) {
    Error error = {""};
    if (parse(line, &error) != 0)
        fail_msg("`%s` was refused: %s", line, error.text);
    return &config;
}

void assert_refused(const char *line, const char *expected) {
    Error error = {""};
    if (parse(line, &error) >= 0 || !strstr(error.text, expected))
        fail_msg("`%s` gave \"%s\", and not \"%s\"", line, error.text, expected);
}

const char *temporary_file(const char *bytes, size_t length) {
    static char path[32];
    fd_close(&file);
    file = memfd_create("test", MFD_CLOEXEC);
    assert_int_equal(fd_write_all(file, bytes, length), 0);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

int parse_teardown(void **state __attribute__((unused))) {
    run_options_release(&config);
    string_list_release(&arguments);
    fd_close(&file);
    return 0;
}
