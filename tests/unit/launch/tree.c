#include "tree.h"

#include "../unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

static char *root;

int tree_create(void **state) {
    *state = root = xstrdup("/tmp/heeler-test-XXXXXX");
    return mkdtemp(root) ? setenv("HEELER_SYSROOT", root, 1) : -1;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused))) {
    return remove(path);
}

int tree_remove(void **state __attribute__((unused))) {
    int result = nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(root);
    return result;
}

void tree_write(const char *contents, const char *path_format, ...) {
    AUTO_BUFFER Buffer path = {0};
    buffer_printf(&path, "%s/", root);
    va_list arguments;
    va_start(arguments, path_format);
    buffer_vprintf(&path, path_format, arguments);
    va_end(arguments);
    AUTO_FREE char *folder = xstrndup(path.data, (size_t)(strrchr(path.data, '/') - path.data));
    assert_int_equal(directory_create(folder, 0700), 0);
    AUTO_CLOSE int fd = open(path.data, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(dprintf(fd, "%s\n", contents) > 0);
}
